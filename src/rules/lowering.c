#include "rules/lowering.h"

void lnx_lower_directly(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = n->rule->variant, .axis = lnx_attr_int32(n, "axis")};
    n->out[0] = lnx_emit(b, n->rule->core, &attrs, n->in, n->input_count);
}

lnx_value *lnx_binary_scalar(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, double number)
{
    return lnx_binary(b, kind, x, lnx_scalar_like(b, x, number));
}

lnx_value *lnx_as_float(lnx_builder *b, lnx_value *x)
{
    return lnx_dtype_in(x->type.dtype, LNX_FLOATS) ? lnx_at_least_float32(b, x)
                                                   : lnx_cast(b, x, LNX_FLOAT64);
}

lnx_value *lnx_zero_like(lnx_builder *b, const lnx_value *x)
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
    return lnx_gather(b, lnx_shape(b, x), LNX_INTS(b, axis));
}

lnx_value *lnx_iota(lnx_builder *b, lnx_value *count)
{
    return LNX_EMIT(b, &lnx_op_range, NULL, lnx_scalar_like(b, count, 0), count,
                    lnx_scalar_like(b, count, 1));
}

lnx_value *lnx_along_axis(lnx_builder *b, lnx_value *vector, lnx_value *x, int64_t axis)
{
    lnx_value *rank = axis < 0 ? LNX_INTS(b, -axis) : lnx_shape(b, lnx_axes_from(b, x, axis));
    lnx_value *later = lnx_sublist(b, lnx_iota(b, rank), 1, INT64_MAX);
    return lnx_reshape(b, LNX_UNSQUEEZE, vector, later);
}

lnx_value *lnx_coordinates(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_along_axis(b, lnx_iota(b, lnx_axis_size(b, x, axis)), x, axis);
}

lnx_value *lnx_unsqueeze(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_reshape(b, LNX_UNSQUEEZE, x, LNX_INTS(b, axis));
}

lnx_value *lnx_at_least_float32(lnx_builder *b, lnx_value *x)
{
    bool is_narrow = lnx_dtype_in(x->type.dtype, LNX_FLOATS) && lnx_dtype_bits(x->type.dtype) < 32;
    return is_narrow ? lnx_cast(b, x, LNX_FLOAT32) : x;
}

lnx_value *lnx_along_channels(lnx_builder *b, lnx_value *vector, lnx_value *x)
{
    lnx_value *ones = lnx_sub(b, lnx_axes_from(b, x, 2), LNX_INTS(b, 1));
    return lnx_reshape(b, LNX_UNSQUEEZE, lnx_ravel(b, vector), ones);
}

lnx_value *lnx_quantize_sums(lnx_builder *b, lnx_value *sums, lnx_value *x_scale,
                             lnx_value *w_scale, lnx_value *y_scale, lnx_value *y_zero)
{
    lnx_value *step =
        lnx_mul(b, lnx_cast(b, x_scale, LNX_FLOAT32), lnx_cast(b, w_scale, LNX_FLOAT32));
    lnx_value *scale = lnx_div(b, step, lnx_cast(b, y_scale, LNX_FLOAT32));
    lnx_value *steps = lnx_binary_onto(b, LNX_MUL, lnx_cast(b, sums, LNX_FLOAT32), scale);
    return lnx_quantize_linear(b, steps, lnx_scalar(b, LNX_FLOAT32, 1), y_zero);
}

lnx_value *lnx_length_along(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_gather(b, lnx_shape(b, x), lnx_scalar(b, LNX_INT64, (double)axis));
}

lnx_value *lnx_scaled(lnx_builder *b, lnx_value *x, double factor)
{
    return factor == 1 ? x : lnx_mul_scalar(b, x, factor);
}

lnx_value *lnx_matmul(lnx_builder *b, lnx_value *x, lnx_value *y)
{
    return LNX_EMIT(b, &lnx_op_matmul, &(lnx_attrs){.dtype = x->type.dtype}, x, y);
}

lnx_value *lnx_softmax(lnx_builder *b, lnx_value *x, int32_t axis)
{
    return LNX_EMIT(b, &lnx_op_softmax, &(lnx_attrs){.axis = axis}, x);
}

lnx_value *lnx_top_indices(lnx_builder *b, lnx_value *x, lnx_value *k, lnx_attrs attrs)
{
    lnx_value *results[2];
    lnx_emit_all(b, &lnx_op_topk, &attrs, (lnx_value *[]){x, k}, 2, results, 2);
    return results[1];
}

lnx_value *lnx_squeeze(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_reshape(b, LNX_SQUEEZE, x, LNX_INTS(b, axis));
}

lnx_value *lnx_reshape_to(lnx_builder *b, lnx_value *x, lnx_value *shape)
{
    return lnx_reshape(b, LNX_RESHAPE_EXACT, x, shape);
}

lnx_value *lnx_broadcast_to(lnx_builder *b, lnx_value *x, lnx_value *shape)
{
    return LNX_EMIT(b, &lnx_op_broadcast, NULL, x, shape);
}

lnx_value *lnx_gather(lnx_builder *b, lnx_value *x, lnx_value *indices)
{
    return LNX_EMIT(b, &lnx_op_gather, NULL, x, indices);
}

lnx_value *lnx_concat(lnx_builder *b, lnx_value *x, lnx_value *y, int32_t axis)
{
    return LNX_EMIT(b, &lnx_op_concat, &(lnx_attrs){.axis = axis}, x, y);
}

lnx_value *lnx_sizes(lnx_builder *b, lnx_value *x, int64_t first, int64_t end)
{
    return lnx_sublist(b, lnx_shape(b, x), first, end);
}

lnx_value *lnx_one_element(lnx_builder *b, lnx_value *x, lnx_dtype dtype)
{
    return lnx_reshape(b, LNX_RESHAPE, lnx_cast(b, x, dtype), LNX_INTS(b, 1));
}

void lnx_cast_output(lnx_node_context *n, lnx_value *y)
{
    n->out[0] = lnx_cast(n->b, y, n->in[0]->type.dtype);
}
