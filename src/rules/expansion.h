/* The pieces from which expansion rules build an operator out of standard ONNX operators, beyond
 * those of import/expand.h. An lnx_term is an ONNX value. */
#pragma once

#include "import/expand.h"
#include "rules/require.h"

/* These let a rule read like its formula. They use the caller's node context, which must be n. */
#define APPLY(op, ...) LNX_APPLY(n, op, NULL, __VA_ARGS__)
#define APPLY_ALONG(op, axis, ...) LNX_APPLY(n, op, LNX_WITH(LNX_INT("axis", axis)), __VA_ARGS__)
#define INTS(...) LNX_TERM_INTS(n, __VA_ARGS__)
#define FLOAT(number) lnx_term_scalar(n, LNX_FLOAT32, number)
#define FLOAT32(x) lnx_apply_cast(n, x, LNX_FLOAT32)

static inline lnx_dtype lnx_term_dtype(const lnx_term *term)
{
    return lnx_term_type(term)->dtype;
}

/* An expansion may take a shorter way in a run, with core operators, than it does in an export. */
bool lnx_is_export(const lnx_node_context *n);
lnx_term *lnx_term_of(lnx_node_context *n, lnx_value *value);

/* ---- The node's attributes and inputs ---- */

/* Returns a list of integers as a constant, or NULL if the attribute is missing or empty. */
lnx_term *lnx_term_list(lnx_node_context *n, const char *name);
/* Returns an input in float32. Unlike a cast, that is a constant at any size if the input is. */
lnx_term *lnx_term_parameter(lnx_node_context *n, size_t input);
/* Returns the number in a constant of one element, or else NaN. */
double lnx_term_number(const lnx_term *term);
/* Whether the value is a constant whose elements are all 0 or false. */
bool lnx_term_is_zero(const lnx_term *term);
/* Sets a result to y, rounded to the type of input 0, or in float32 if that is no float. */
void lnx_set_float_result(lnx_node_context *n, size_t result, lnx_term *y);
/* These refuse, as unsupported, a node that has the input, or whose integer attribute is not 0. */
void lnx_refuse_input(lnx_node_context *n, size_t input, const char *name);
void lnx_refuse_attribute(lnx_node_context *n, const char *name);
/* These check x in a run, as lnx_require_range and lnx_require_shape do. An export has no check. */
lnx_term *lnx_term_in_range(lnx_node_context *n, lnx_subject subject, lnx_term *x, float least,
                            lnx_term *end);
lnx_term *lnx_term_with_shape(lnx_node_context *n, lnx_subject subject, lnx_term *x,
                              lnx_term *shape);

/* ---- Arithmetic ---- */

/* Applies a binary operator to x and a number, which takes x's type. */
lnx_term *lnx_apply_scalar(lnx_node_context *n, const char *op, lnx_term *x, double number);
/* Returns a + b. If either is NULL, it returns the other. */
lnx_term *lnx_apply_sum(lnx_node_context *n, lnx_term *a, lnx_term *b);
/* Returns x + offset, or x if the offset is NULL or a scalar 0. */
lnx_term *lnx_apply_offset(lnx_node_context *n, lnx_term *x, lnx_term *offset);
/* Clamps x. Unlike those of Clip, the bounds broadcast. */
lnx_term *lnx_apply_bounds(lnx_node_context *n, lnx_term *x, lnx_term *low, lnx_term *high);
/* Casts to or from the type that an operator is computed in. See LNX_FOR_PRECISION. */
lnx_term *lnx_apply_precision(lnx_node_context *n, lnx_term *x, lnx_dtype dtype);
/* Casts a narrow float to float32, in which onnxruntime computes a whole fused operator. x may be
 * NULL, and is then returned. */
lnx_term *lnx_apply_widening(lnx_node_context *n, lnx_term *x);
/* Widens a and b, and adds them. If b is NULL, it returns a as it is. */
lnx_term *lnx_apply_wide_sum(lnx_node_context *n, lnx_term *a, lnx_term *b);
/* Returns x * sigmoid(x). */
lnx_term *lnx_apply_silu(lnx_node_context *n, lnx_term *x);
/* Returns 1 / sqrt(mean(x^2) + epsilon) over the axes from that one on, which keep a size of 1. */
lnx_term *lnx_apply_inverse_rms(lnx_node_context *n, lnx_term *x, int64_t axis, float epsilon);

typedef struct lnx_quantized {
    lnx_term *values, *scale, *zero;
} lnx_quantized;

/* Returns (a - a.zero) (b - b.zero) * a.scale * b.scale + bias. Zeros and bias may be NULL. */
lnx_term *lnx_apply_integer_matmul(lnx_node_context *n, lnx_quantized a, lnx_quantized b,
                                   lnx_term *bias);

/* ---- Sizes, and moving elements ---- */

/* Returns the size of one axis, as a scalar. */
lnx_term *lnx_term_size(lnx_node_context *n, lnx_term *x, int64_t axis);
/* Returns the sizes of the axes from first up to end, which count as in ONNX's Slice. */
lnx_term *lnx_term_sizes(lnx_node_context *n, lnx_term *x, int64_t first, int64_t end);
/* Reshapes x to the shape that the parts make up, in which 0 is a size of 0. */
lnx_term *lnx_apply_reshape(lnx_node_context *n, lnx_term *x, lnx_term *const *parts, size_t count);
#define RESHAPE(x, ...)                                  \
    lnx_apply_reshape(n, x, (lnx_term *[]){__VA_ARGS__}, \
                      LNX_COUNT_OF(((lnx_term *[]){__VA_ARGS__})))
/* Slices an axis of x from first up to end. */
lnx_term *lnx_apply_slice(lnx_node_context *n, lnx_term *x, int64_t axis, int64_t first,
                          int64_t end);
/* Returns 0, 1, ..., count - 1, for an int64 scalar count. */
lnx_term *lnx_term_iota(lnx_node_context *n, lnx_term *count);
/* Shapes a vector to broadcast along axis 1 of x. */
lnx_term *lnx_term_along_channels(lnx_node_context *n, lnx_term *vector, const lnx_term *x);
/* The same along any axis, for a parameter of any rank. One of one element becomes a scalar. */
lnx_term *lnx_term_along_axis(lnx_node_context *n, lnx_term *parameter, const lnx_term *x,
                              int64_t axis);
lnx_term *lnx_term_as_scalar(lnx_node_context *n, lnx_term *single);
/* Returns an axis of x as counted from the front. Refuses one out of range, and then gives 0. */
int lnx_term_axis(lnx_node_context *n, const lnx_term *x, int64_t axis);
/* Splits an axis into blocks and their elements. Zeros fill up the last block. */
lnx_term *lnx_split_blocks(lnx_node_context *n, lnx_term *x, int axis, int64_t size);
/* Undoes that for y, which has the shape of x's blocks. */
lnx_term *lnx_join_blocks(lnx_node_context *n, lnx_term *y, lnx_term *x, int axis);
/* Sets count parts of x, which are equal if sizes is NULL. */
void lnx_apply_split(lnx_node_context *n, lnx_term *x, int64_t axis, lnx_term *sizes,
                     lnx_term **parts, size_t count);
lnx_term *lnx_apply_transpose(lnx_node_context *n, lnx_term *x, const int64_t *perm, int rank);
/* Transposes the matrix if the node's attribute of that name is not 0. */
lnx_term *lnx_transposed_if(lnx_node_context *n, const char *flag, lnx_term *matrix);
/* Moves one axis to another position. Either may count from the end. */
lnx_term *lnx_move_axis(lnx_node_context *n, lnx_term *x, int from, int to);
