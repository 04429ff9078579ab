/* What the expansions of com.microsoft share. The macros take the site from a variable named n. */
#pragma once

#include "import/expand.h"
#include "rules/require.h"

#define APPLY(op, ...) LNX_APPLY(n, op, NULL, __VA_ARGS__)
#define APPLY_ALONG(op, axis, ...) LNX_APPLY(n, op, LNX_WITH(LNX_INT("axis", axis)), __VA_ARGS__)
#define INTS(...) LNX_TERM_INTS(n, __VA_ARGS__)

static inline lnx_dtype lnx_term_dtype(const lnx_term *term)
{
    return lnx_term_type(term)->dtype;
}

/* Applies a binary operator to x and a number of its type. */
lnx_term *lnx_apply_number(lnx_node_context *n, const char *op, lnx_term *x, double number);

/* The sum of two terms, either of which may be NULL. */
lnx_term *lnx_apply_sum(lnx_node_context *n, lnx_term *a, lnx_term *b);

/* A cast to or from the type that an operator is computed in. See LNX_FOR_PRECISION. */
lnx_term *lnx_apply_precision(lnx_node_context *n, lnx_term *x, lnx_dtype dtype);

/* Casts a narrow float to float32, in which onnxruntime computes a whole fused operator. */
lnx_term *lnx_apply_widening(lnx_node_context *n, lnx_term *x);

/* The sum of the widened terms, or a as it is if b is NULL. */
lnx_term *lnx_apply_wide_sum(lnx_node_context *n, lnx_term *a, lnx_term *b);

/* The size of one axis, as a scalar. */
lnx_term *lnx_term_size(lnx_node_context *n, lnx_term *x, int64_t axis);

/* 0, 1, ... up to an int64 scalar. */
lnx_term *lnx_term_indices(lnx_node_context *n, lnx_term *count);

/* The term with its elements checked, as by lnx_require_range. An export has no such check. */
lnx_term *lnx_term_in_range(lnx_node_context *n, lnx_subject subject, lnx_term *x, float least,
                            lnx_term *end);

/* Transposes one axis to another place. Either may count from the end. */
lnx_term *lnx_move_axis(lnx_node_context *n, lnx_term *x, int from, int to);

/* (A - zero) (B - zero) * scales + bias. The zero points and the bias may be NULL. */
typedef struct lnx_quantized {
    lnx_term *values, *scale, *zero;
} lnx_quantized;

lnx_term *lnx_apply_integer_matmul(lnx_node_context *n, lnx_quantized a, lnx_quantized b,
                                   lnx_term *bias);
