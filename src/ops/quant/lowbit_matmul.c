/* lowbit_matmul. */
#include "ops/nn/epilogue.h"

lnx_blocks lnx_find_blocks(const lnx_attrs *attrs, const lnx_tensor *w, const lnx_tensor *scale)
{
    bool is_transposed = attrs->flags & LNX_TRANSPOSED_W, varies = !lnx_is_single(scale);
    lnx_blocks b = {.columns = (size_t)w->dims[!is_transposed],
                    .depth = (size_t)w->dims[is_transposed]};
    b.block = attrs->block ? (size_t)attrs->block : lnx_max(b.depth, 1);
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
        call->attrs->block < 0 || call->attrs->block % 8)
        return lnx_refuse(call, "the weights must be a matrix with scales");
    lnx_blocks b = lnx_find_blocks(call->attrs, w, scale);
    if ((!lnx_is_single(scale) && lnx_tensor_count(scale) != b.count * b.columns) ||
        (zero && lnx_tensor_count(zero) != lnx_tensor_count(scale)))
        return lnx_refuse(call, "the scales %s do not suit weights %s", LNX_TYPE(scale),
                          LNX_TYPE(w));
    lnx_set_type(y, LNX_FLOAT32, x);
    if (x->rank == 0 || (x->rank > 0 && lnx_dims_conflict(x->dims[x->rank - 1],
                                                          (int64_t)b.depth - call->attrs->axis)))
        return lnx_refuse(call, "%s cannot be multiplied by a matrix of %" PRId64 " rows",
                          LNX_TYPE(x), (int64_t)b.depth - call->attrs->axis);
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

const lnx_op lnx_op_lowbit_matmul = {.name = "lowbit_matmul",
                                     .required = 2,
                                     .optional = LNX_LAYER_OPERANDS - 2,
                                     .infer = infer_lowbit_matmul,
                                     .evaluate = evaluate_lowbit_matmul};
