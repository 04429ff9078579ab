/* Small pieces from which rules compose their meaning. None needs a shape or a rank to be known. */
#pragma once

#include "import/rule.h"

/* x joined with a number of its own type. */
lnx_value *lnx_with_number(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, double number);

/* x as float32 or float64, whichever holds it. */
lnx_value *lnx_as_real(lnx_builder *b, lnx_value *x);

/* A scalar of x's type: 0, false or the empty string. */
lnx_value *lnx_blank_like(lnx_builder *b, const lnx_value *x);

/* The size of one axis, as a vector of one element. */
lnx_value *lnx_axis_size(lnx_builder *b, lnx_value *x, int64_t axis);

/* 0, 1, ... up to a count of one element, in the count's type. */
lnx_value *lnx_count_up_to(lnx_builder *b, lnx_value *count);

/* A vector, shaped to broadcast along that axis of x. */
lnx_value *lnx_along_axis(lnx_builder *b, lnx_value *vector, lnx_value *x, int64_t axis);

/* Each element's coordinate along an axis of x, shaped to broadcast to x. */
lnx_value *lnx_coordinates(lnx_builder *b, lnx_value *x, int64_t axis);

lnx_value *lnx_insert_axis(lnx_builder *b, lnx_value *x, int64_t axis);

#define LNX_JOIN(b, ...) LNX_EMIT(b, &lnx_op_concat, NULL, __VA_ARGS__)
