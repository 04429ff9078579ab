#include "rules/standard/compose.h"

#include "rules/standard/common.h"

lnx_value *lnx_with_number(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, double number)
{
    return lnx_binary(b, kind, x, lnx_scalar_like(b, x, number));
}

lnx_value *lnx_as_real(lnx_builder *b, lnx_value *x)
{
    return lnx_dtype_in(x->type.dtype, LNX_FLOATS) ? lnx_at_least_float32(b, x)
                                                   : lnx_cast(b, x, LNX_FLOAT64);
}

lnx_value *lnx_blank_like(lnx_builder *b, const lnx_value *x)
{
    lnx_string empty = {"", 0};
    double zeros[2] = {0};
    return lnx_constant(
        b, &(lnx_tensor){.dtype = x->type.dtype,
                         .data = x->type.dtype == LNX_STRING ? (void *)&empty : zeros});
}

lnx_value *lnx_axis_size(lnx_builder *b, lnx_value *x, int64_t axis)
{
    if (x->type.rank >= 0 && (axis < -x->type.rank || axis >= x->type.rank))
        return lnx_invalid(b, "axis %" PRId64 " is out of range for rank %d", axis, x->type.rank);
    return LNX_EMIT(b, &lnx_op_gather, NULL, lnx_shape(b, x), LNX_INTS(b, axis));
}

lnx_value *lnx_count_up_to(lnx_builder *b, lnx_value *count)
{
    return LNX_EMIT(b, &lnx_op_range, NULL, lnx_scalar_like(b, count, 0), count,
                    lnx_scalar_like(b, count, 1));
}

lnx_value *lnx_along_axis(lnx_builder *b, lnx_value *vector, lnx_value *x, int64_t axis)
{
    lnx_value *rank = axis < 0 ? LNX_INTS(b, -axis) : lnx_shape(b, lnx_axes_from(b, x, axis));
    lnx_value *later = lnx_sublist(b, lnx_count_up_to(b, rank), 1, INT64_MAX);
    return lnx_reshape(b, LNX_UNSQUEEZE, vector, later);
}

lnx_value *lnx_coordinates(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_along_axis(b, lnx_count_up_to(b, lnx_axis_size(b, x, axis)), x, axis);
}

lnx_value *lnx_insert_axis(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_reshape(b, LNX_UNSQUEEZE, x, LNX_INTS(b, axis));
}
