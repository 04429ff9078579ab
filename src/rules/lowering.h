/* The pieces from which lowering rules build an operator out of core operators, beyond those of
 * ops/emit.h. None of them needs a shape or a rank to be known before the run. */
#pragma once

#include "import/rule.h"
#include "rules/require.h"

/* Lowers a node that is one core operator, the row's core, on the same inputs. The operator's kind
 * is the row's variant, and its axis is the attribute "axis", if the row declares one. */
void lnx_lower_directly(lnx_builder *b, lnx_node_context *n);

/* ---- Types ---- */

/* Casts a narrower float to float32, and leaves any other type as it is. */
lnx_value *lnx_at_least_float32(lnx_builder *b, lnx_value *x);
/* Casts a narrower float to float32, and a type that is no float to float64. */
lnx_value *lnx_as_float(lnx_builder *b, lnx_value *x);
/* Returns a scalar of x's type that holds 0, false or the empty string. */
lnx_value *lnx_zero_like(lnx_builder *b, const lnx_value *x);
/* Casts a number of any rank to a vector of one element. */
lnx_value *lnx_one_element(lnx_builder *b, lnx_value *x, lnx_dtype dtype);
/* Sets output 0 to y, cast back to the type of input 0. */
void lnx_cast_output(lnx_node_context *n, lnx_value *y);

/* ---- Arithmetic ---- */

#define lnx_add(b, x, y) lnx_binary(b, LNX_ADD, x, y)
#define lnx_sub(b, x, y) lnx_binary(b, LNX_SUB, x, y)
#define lnx_mul(b, x, y) lnx_binary(b, LNX_MUL, x, y)
#define lnx_div(b, x, y) lnx_binary(b, LNX_DIV, x, y)
#define lnx_less(b, x, y) lnx_compare(b, LNX_LESS, x, y)
#define lnx_equal(b, x, y) lnx_compare(b, LNX_EQUAL, x, y)

/* These apply a binary operator to x and a number, which takes x's type. */
lnx_value *lnx_binary_scalar(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, double number);
#define lnx_add_scalar(b, x, number) lnx_binary_scalar(b, LNX_ADD, x, number)
#define lnx_sub_scalar(b, x, number) lnx_binary_scalar(b, LNX_SUB, x, number)
#define lnx_mul_scalar(b, x, number) lnx_binary_scalar(b, LNX_MUL, x, number)
#define lnx_div_scalar(b, x, number) lnx_binary_scalar(b, LNX_DIV, x, number)

/* Multiplies x by the factor, and emits nothing if that is 1. */
lnx_value *lnx_scaled(lnx_builder *b, lnx_value *x, double factor);
lnx_value *lnx_matmul(lnx_builder *b, lnx_value *x, lnx_value *y);
lnx_value *lnx_softmax(lnx_builder *b, lnx_value *x, int32_t axis);
/* Returns the indices that lnx_op_topk finds with the attributes. k is a vector of one element. */
lnx_value *lnx_top_indices(lnx_builder *b, lnx_value *x, lnx_value *k, lnx_attrs attrs);
/* Requantizes the int32 sums of a convolution or a product. The scales broadcast to the sums. */
lnx_value *lnx_quantize_sums(lnx_builder *b, lnx_value *sums, lnx_value *x_scale,
                             lnx_value *w_scale, lnx_value *y_scale, lnx_value *y_zero);

/* ---- Sizes and coordinates ---- */

/* Returns the sizes of the axes from first up to end, which count as in ONNX's Slice. */
lnx_value *lnx_sizes(lnx_builder *b, lnx_value *x, int64_t first, int64_t end);
/* Returns the size of one axis, as a vector of one element. */
lnx_value *lnx_axis_size(lnx_builder *b, lnx_value *x, int64_t axis);
/* Returns the size of one axis, as a scalar. Axis 0 of a container counts its items. */
lnx_value *lnx_length_along(lnx_builder *b, lnx_value *x, int64_t axis);
/* Returns 0, 1, ..., count - 1 in the type of count, which has one element. */
lnx_value *lnx_iota(lnx_builder *b, lnx_value *count);
/* Returns each element's coordinate along an axis of x, shaped to broadcast to x. */
lnx_value *lnx_coordinates(lnx_builder *b, lnx_value *x, int64_t axis);

/* ---- Moving elements ---- */

lnx_value *lnx_squeeze(lnx_builder *b, lnx_value *x, int64_t axis);
lnx_value *lnx_unsqueeze(lnx_builder *b, lnx_value *x, int64_t axis);
/* A 0 in the shape is a size of 0, as with Reshape's allowzero. */
lnx_value *lnx_reshape_to(lnx_builder *b, lnx_value *x, lnx_value *shape);
lnx_value *lnx_broadcast_to(lnx_builder *b, lnx_value *x, lnx_value *shape);
/* These shape a vector to broadcast along one axis of x. The channels are axis 1. */
lnx_value *lnx_along_axis(lnx_builder *b, lnx_value *vector, lnx_value *x, int64_t axis);
lnx_value *lnx_along_channels(lnx_builder *b, lnx_value *vector, lnx_value *x);
/* Gathers along axis 0. */
lnx_value *lnx_gather(lnx_builder *b, lnx_value *x, lnx_value *indices);
lnx_value *lnx_concat(lnx_builder *b, lnx_value *x, lnx_value *y, int32_t axis);
/* Concatenates any number of values along axis 0, most often the parts of a shape. */
#define LNX_JOIN(b, ...) LNX_EMIT(b, &lnx_op_concat, NULL, __VA_ARGS__)
