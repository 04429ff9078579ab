/* Short ways to emit core operators, for rules and passes. Some skip work that would do nothing. */
#pragma once

#include "ir/builder.h"
#include "ops/ops.h"

/* Makes a constant. A float type rounds the number, and any other refuses one that it cannot
 * hold. */
lnx_value *lnx_scalar(lnx_builder *b, lnx_dtype dtype, double number);
lnx_value *lnx_scalar_like(lnx_builder *b, const lnx_value *like, double number);

/* Makes a constant int64 vector. */
lnx_value *lnx_ints(lnx_builder *b, const int64_t *items, size_t count);
#define LNX_INTS(b, ...) \
    lnx_ints(b, (int64_t[]){__VA_ARGS__}, sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t))

lnx_value *lnx_unary(lnx_builder *b, lnx_unary_kind kind, lnx_value *x);
lnx_value *lnx_binary(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, lnx_value *y);
lnx_value *lnx_compare(lnx_builder *b, lnx_compare_kind kind, lnx_value *x, lnx_value *y);
lnx_value *lnx_select(lnx_builder *b, lnx_value *condition, lnx_value *x, lnx_value *y);
lnx_value *lnx_clamp_to(lnx_builder *b, lnx_value *x, lnx_value *low, lnx_value *high);
lnx_value *lnx_cast(lnx_builder *b, lnx_value *x, lnx_dtype dtype);

/* Quantizes per tensor, in float32. zero may be NULL, which gives uint8. */
lnx_value *lnx_quantize_linear(lnx_builder *b, lnx_value *x, lnx_value *scale, lnx_value *zero);

lnx_value *lnx_shape(lnx_builder *b, lnx_value *x);
lnx_value *lnx_reshape(lnx_builder *b, lnx_reshape_kind kind, lnx_value *x, lnx_value *list);
lnx_value *lnx_flatten(lnx_builder *b, lnx_value *x, int32_t axis);
/* Gives all elements as a vector. */
lnx_value *lnx_ravel(lnx_builder *b, lnx_value *x);
/* Gives the elements of a vector from start up to end, which count as in ONNX's Slice. */
lnx_value *lnx_sublist(lnx_builder *b, lnx_value *list, int64_t start, int64_t end);
/* Lists the axes of x from first on, whether or not its rank is known yet. */
lnx_value *lnx_axes_from(lnx_builder *b, lnx_value *x, int64_t first);

enum { LNX_KEEP_DIMS = 1, LNX_NO_AXES_NO_OP = 2 }; /* The options of lnx_reduce. */
lnx_value *lnx_reduce(lnx_builder *b, lnx_reduce_kind kind, lnx_value *x, lnx_value *axes,
                      int options);

/* perm must be a permutation of 0 to rank - 1. */
lnx_value *lnx_transpose(lnx_builder *b, lnx_value *x, const int32_t *perm, int rank);
/* These two move axis 1 to the end, and the last axis to position 1. */
lnx_value *lnx_to_channels_last(lnx_builder *b, lnx_value *x, int rank);
lnx_value *lnx_to_channels_first(lnx_builder *b, lnx_value *x, int rank);
