/* Products of floats and weights that stay quantized. */
#include "ops/nn/epilogue.h"

lnx_blocks lnx_find_blocks(const lnx_attrs *attrs, const lnx_tensor *w, const lnx_tensor *scale)
{
    bool is_transposed = attrs->layer.transposed_w, varies = !lnx_is_single(scale);
    lnx_blocks b = {.columns = (size_t)w->dims[!is_transposed],
                    .depth = (size_t)w->dims[is_transposed]};
    b.block = attrs->layer.block ? (size_t)attrs->layer.block : lnx_max(b.depth, 1);
    b.count = lnx_divide_up(b.depth, b.block);
    b.w_column = is_transposed ? b.depth : 1;
    b.w_row = is_transposed ? 1 : b.columns;
    b.scale_column = varies ? (is_transposed ? b.count : 1) : 0;
    b.scale_block = varies ? (is_transposed ? 1 : b.columns) : 0;
    return b;
}

static lnx_status infer_lowbit_matmul(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    const lnx_tensor *scale = call->in[LNX_LAYER_W_SCALE], *zero = call->in[LNX_LAYER_W_ZERO];
    lnx_tensor *y = call->out[0];
    if (w->rank != 2 || !lnx_shape_known(w) || !scale || !lnx_shape_known(scale) ||
        call->attrs->layer.block % 8)
        return lnx_refuse(call, "the weights must be a matrix with scales");
    lnx_blocks b = lnx_find_blocks(call->attrs, w, scale);
    if ((!lnx_is_single(scale) && lnx_tensor_count(scale) != b.count * b.columns) ||
        (zero && lnx_tensor_count(zero) != lnx_tensor_count(scale)))
        return lnx_refuse(call, "the scales %s do not suit weights %s", LNX_TYPE(scale),
                          LNX_TYPE(w));
    lnx_set_type(y, LNX_FLOAT32, x);
    if (x->rank == 0 ||
        (x->rank > 0 && lnx_dims_conflict(x->dims[x->rank - 1],
                                          (int64_t)b.depth - call->attrs->layer.padding_rows)))
        return lnx_refuse(call, "%s cannot be multiplied by a matrix of %" PRId64 " rows",
                          LNX_TYPE(x), (int64_t)b.depth - call->attrs->layer.padding_rows);
    if (x->rank > 0)
        y->dims[y->rank - 1] = (int64_t)b.columns;
    LNX_TRY(lnx_check_dtype(call, x, LNX_FLOAT32));
    return lnx_infer_epilogue(call);
}

static lnx_status evaluate_lowbit_matmul(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    const lnx_tensor *scale = call->in[LNX_LAYER_W_SCALE], *zero = call->in[LNX_LAYER_W_ZERO];
    lnx_blocks b = lnx_find_blocks(call->attrs, w, scale);
    size_t depth = (size_t)x->dims[x->rank - 1];
    for (size_t i = 0, count = lnx_tensor_count(call->out[0]); i < count; i++) {
        size_t row = i / b.columns, column = i % b.columns;
        LNX_TRY(lnx_count_work(call, depth));
        double sum = 0;
        for (size_t k = 0; k < depth && lnx_poll(call, 1); k++) {
            size_t at = column * b.scale_column + k / b.block * b.scale_block;
            double steps = lnx_get_real(w, column * b.w_column + k * b.w_row) -
                           (zero ? lnx_get_real(zero, at) : 0);
            sum += lnx_get_real(x, row * depth + k) * (float)(steps * lnx_get_real(scale, at));
        }
        lnx_finish_element(call, i, sum);
    }
    return LNX_OK;
}

static bool has_constant_weights(const lnx_node *node)
{
    const lnx_value *w = node->in[LNX_LAYER_W], *scale = node->in[LNX_LAYER_W_SCALE];
    const lnx_value *zero = node->in[LNX_LAYER_W_ZERO];
    return lnx_check_layer(node) && lnx_is_constant(w) && lnx_dtype_bits(w->type.dtype) <= 8 &&
           node->attrs.layer.padding_rows <= lnx_dim(&w->type, node->attrs.layer.transposed_w) &&
           lnx_is_constant(scale) && lnx_dtype_in(scale->type.dtype, LNX_NUMBERS) &&
           (!zero || lnx_is_constant(zero));
}

/* A layer that multiplies float32 X by a constant matrix of integers, (W - W_ZERO) * W_SCALE. Those
 * two have one element, or one for each column and block of 8n rows, where block 0 means all rows.
 * W_ZERO may be a float. The last padding_rows rows are unused. With transposed_w all three are
 * transposed. */
const lnx_op lnx_op_lowbit_matmul = LNX_OP(
    lowbit_matmul, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 2, .optional = LNX_LAYER_OPERANDS - 2, .results = 1, .traits = LNX_PACKS,
    LNX_ATTRS(LNX_ATTR(FLAG, layer, transposed_w), LNX_INT_ATTR(layer, block, 0, INT32_MAX),
              LNX_INT_ATTR(layer, padding_rows, 0, INT32_MAX), LNX_EPILOGUE_ATTRS),
    .check = has_constant_weights, .multiply_adds = lnx_layer_multiply_adds,
    .infer = infer_lowbit_matmul, .evaluate = evaluate_lowbit_matmul);
