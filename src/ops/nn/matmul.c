/* Float and integer matrix products. */
#include "ops/nn/matmul.h"

#include "ops/nn/epilogue.h"

static lnx_tensor batch_shape(const lnx_tensor *operand)
{
    lnx_tensor batch = *operand;
    batch.rank = operand->rank > 2 ? operand->rank - 2 : 0;
    return batch;
}

static int column_axis(const lnx_call *call)
{
    return call->in[LNX_LAYER_W]->rank - (call->attrs->layer.transposed_w ? 2 : 1);
}

static lnx_status infer_matmul(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    lnx_tensor *y = call->out[0];
    y->rank = LNX_ANY_RANK;
    if (x->rank < 0 || w->rank < 0)
        return lnx_infer_epilogue(call);
    int depth_axis = w->rank > 1 ? 2 * w->rank - 3 - column_axis(call) : 0;
    if (x->rank == 0 || w->rank == 0 ||
        lnx_dims_conflict(x->dims[x->rank - 1], w->dims[depth_axis]))
        return lnx_refuse(call, "%s cannot be multiplied by %s", LNX_TYPE(x), LNX_TYPE(w));
    lnx_tensor x_batch = batch_shape(x), w_batch = batch_shape(w);
    lnx_set_type(y, x->dtype, &x_batch);
    LNX_TRY(lnx_broadcast_into(call, y, &w_batch));
    if (x->rank > 1)
        y->dims[y->rank++] = x->dims[x->rank - 2];
    if (w->rank > 1)
        y->dims[y->rank++] = w->dims[column_axis(call)];
    LNX_TRY(lnx_check_fits(call, call->in[LNX_LAYER_W_ZERO], w, "the weights' zero point"));
    return lnx_infer_epilogue(call);
}

lnx_product lnx_call_product(const lnx_call *call)
{
    const lnx_tensor *x = call->in[LNX_LAYER_X], *w = call->in[LNX_LAYER_W];
    lnx_product p = {.rows = x->rank > 1 ? (size_t)x->dims[x->rank - 2] : 1,
                     .depth = (size_t)x->dims[x->rank - 1],
                     .columns = w->rank > 1 ? (size_t)w->dims[column_axis(call)] : 1,
                     .batch = *call->out[0],
                     .x_batch = batch_shape(x),
                     .w_batch = batch_shape(w)};
    p.batch.rank -= (x->rank > 1) + (w->rank > 1);
    return p;
}

size_t lnx_batch_source(const lnx_tensor *batch, const lnx_tensor *operand_batch, size_t matrix)
{
    size_t source = 0, stride = 1;
    for (int back = 1; back <= operand_batch->rank; back++) {
        size_t size = (size_t)batch->dims[batch->rank - back];
        if (operand_batch->dims[operand_batch->rank - back] != 1) {
            source += matrix % size * stride;
            stride *= size;
        }
        matrix /= size;
    }
    return source;
}

/* Sums in wrapping integers, since double cannot hold the products of 32-bit and 64-bit ones. */
static uint64_t exact_sum(const lnx_call *call, size_t depth, size_t row, size_t column,
                          size_t step)
{
    uint64_t sum = 0;
    for (size_t k = 0; k < depth && lnx_poll(call, 1); k++)
        sum += (uint64_t)lnx_get_int(call->in[LNX_LAYER_X], row + k) *
               (uint64_t)lnx_get_int(call->in[LNX_LAYER_W], column + k * step);
    return sum;
}

static lnx_status evaluate_matmul(const lnx_call *call)
{
    const double *x, *w;
    LNX_TRY(lnx_widen_operands(call, call->in[LNX_LAYER_W_ZERO], &x, &w));
    bool is_exact = call->op == &lnx_op_matmul && !lnx_dtype_in(call->out[0]->dtype, LNX_FLOATS);
    lnx_product p = lnx_call_product(call);
    bool is_transposed = call->attrs->layer.transposed_w;
    size_t column_step = is_transposed ? p.depth : 1, depth_step = is_transposed ? 1 : p.columns;
    for (size_t matrix = 0, index = 0; matrix < lnx_tensor_count(&p.batch); matrix++) {
        size_t x_first = lnx_batch_source(&p.batch, &p.x_batch, matrix) * p.rows * p.depth;
        size_t w_first = lnx_batch_source(&p.batch, &p.w_batch, matrix) * p.depth * p.columns;
        for (size_t i = 0; i < p.rows * p.columns; i++, index++) {
            size_t row = x_first + i / p.columns * p.depth;
            size_t column = w_first + i % p.columns * column_step;
            LNX_TRY(lnx_count_work(call, lnx_max(p.depth, 1)));
            if (is_exact) {
                lnx_set_bits(call->out[0], index,
                             exact_sum(call, p.depth, row, column, depth_step));
                continue;
            }
            double sum = 0;
            for (size_t k = 0; k < p.depth && lnx_cancel_poll_at(call->cancel, k); k++)
                sum += x[row + k] * w[column + k * depth_step];
            lnx_finish_element(call, index, sum);
        }
    }
    return LNX_OK;
}

const lnx_op lnx_op_matmul = LNX_OP(
    matmul, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 2, .optional = LNX_LAYER_OPERANDS - 2, .results = 1, .traits = LNX_PACKS,
    LNX_ATTRS(LNX_ATTR(FLAG, layer, transposed_w), LNX_EPILOGUE_ATTRS), .check = lnx_check_layer,
    .multiply_adds = lnx_layer_multiply_adds, .infer = infer_matmul, .evaluate = evaluate_matmul);

const lnx_op lnx_op_qmatmul = LNX_OP(
    qmatmul, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
    .required = 2, .optional = LNX_LAYER_OPERANDS - 2, .results = 1, .traits = LNX_PACKS,
    LNX_ATTRS(LNX_EPILOGUE_ATTRS), .check = lnx_check_layer,
    .multiply_adds = lnx_layer_multiply_adds, .infer = infer_matmul, .evaluate = evaluate_matmul);
