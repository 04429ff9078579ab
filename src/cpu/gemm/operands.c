#include "cpu/gemm/operands.h"

#include <math.h>

#include "cpu/gemm/input_buffer.h"
#include "ops/nn/planar.h"

static lnx_per_channel per_channel(const lnx_tensor *operand)
{
    return operand ? (lnx_per_channel){operand->data, !lnx_is_single(operand)}
                   : (lnx_per_channel){0};
}

lnx_epilogue lnx_call_epilogue(const lnx_call *call)
{
    const lnx_attrs *attrs = call->attrs;
    const lnx_tensor *y = call->out[0], *x_zero = call->in[LNX_LAYER_X_ZERO];
    const lnx_tensor *residual = call->in[LNX_LAYER_RESIDUAL], *table = call->in[LNX_LAYER_TABLE];
    lnx_finish finish = y->dtype == LNX_INT32   ? LNX_INT_TO_INT
                        : y->dtype == LNX_UINT8 ? LNX_INT_TO_BYTE
                                                : LNX_INT_TO_FLOAT;
    bool clamps = finish == LNX_INT_TO_BYTE || attrs->layer.clamp.applies;
    return (lnx_epilogue){.finish = lnx_is_integer_layer(call->op) ? finish : LNX_FLOAT_TO_FLOAT,
                          .sum_bias = per_channel(call->in[LNX_LAYER_SUM_BIAS]),
                          .scale = per_channel(call->in[LNX_LAYER_SCALE]),
                          .bias = per_channel(call->in[LNX_LAYER_BIAS]),
                          .x_zero = x_zero ? *(const uint8_t *)x_zero->data : 0,
                          .zero = attrs->layer.zero,
                          .low = clamps ? attrs->layer.clamp.low : -INFINITY,
                          .high = clamps ? attrs->layer.clamp.high : INFINITY,
                          .activation = attrs->layer.activation,
                          .slopes = per_channel(call->in[LNX_LAYER_SLOPES]),
                          .gain = per_channel(call->in[LNX_LAYER_GAIN]),
                          .residual_last = attrs->layer.residual_last,
                          .table = table ? table->data : NULL,
                          .add = attrs->layer.add,
                          .result = y->data,
                          .residual = residual ? residual->data : NULL};
}

void lnx_set_strides(lnx_epilogue *epilogue, const lnx_job *job, size_t columns)
{
    epilogue->stride = job->strides ? lnx_result_stride(job, 0) : columns;
    if (job->strides && epilogue->residual)
        epilogue->residual_stride = lnx_operand_stride(job, LNX_LAYER_RESIDUAL);
}

/* The result of a product with a vector has no axis for its one column. */
bool lnx_epilogue_takes_stride(const lnx_node *node, size_t tensor)
{
    return node->in[LNX_LAYER_W]->type.rank > 1 &&
           (tensor == LNX_LAYER_RESIDUAL || tensor == node->input_count);
}

bool lnx_layer_takes_stride(const lnx_node *node, size_t tensor)
{
    return lnx_epilogue_takes_stride(node, tensor == LNX_LAYER_X ? node->input_count : tensor);
}

bool lnx_find_matrices(const lnx_op *op, const lnx_attrs *attrs, const lnx_tensor *w,
                       const lnx_tensor *w_zero, lnx_matrices *out)
{
    if (!lnx_tensor_count(w) || w->rank == 0)
        return false;
    lnx_matrices m = {.first = {.data = w->data, .dtype = w->dtype, .tap_stride = 1},
                      .taps = 1,
                      .taps_per_row = 1};
    bool has_column_zeros = w_zero && !lnx_is_single(w_zero);
    if (lnx_is_convolution(op)) {
        m.count = (size_t)attrs->layer.group;
        m.columns = (size_t)w->dims[0] / m.count;
        m.first.channels = (size_t)w->dims[1];
        m.first.channel_stride = m.taps = (size_t)lnx_dims_product(w, 2, w->rank);
        m.first.column_stride = m.first.channels * m.taps;
        if (lnx_taps_adjoin((size_t)attrs->window.dilation[attrs->window.rank - 1]))
            m.taps_per_row = (size_t)w->dims[w->rank - 1];
    } else {
        m.first.channel_stride = m.columns = w->rank > 1 ? (size_t)w->dims[w->rank - 1] : 1;
        m.first.channels = (size_t)w->dims[w->rank > 1 ? w->rank - 2 : 0];
        m.first.column_stride = 1;
        if (attrs->layer.transposed_w) {
            m.columns = m.first.channels;
            m.first.channels = m.first.column_stride = m.first.channel_stride;
            m.first.channel_stride = 1;
        }
        m.count = w->rank > 2 ? (size_t)lnx_dims_product(w, 0, w->rank - 2) : 1;
        if (has_column_zeros && (lnx_tensor_count(w_zero) != m.columns ||
                                 w_zero->dims[w_zero->rank - 1] != (int64_t)m.columns))
            return false;
    }
    m.stride = lnx_tensor_count(w) / m.count;
    m.first.zeros = w_zero ? w_zero->data : NULL;
    m.first.zero_step = has_column_zeros;
    m.zero_stride = has_column_zeros && lnx_is_convolution(op) ? m.columns : 0;
    *out = m;
    return true;
}

lnx_weights lnx_matrix_weights(const lnx_matrices *matrices, size_t index)
{
    lnx_weights w = matrices->first;
    w.data += lnx_dtype_bytes(w.dtype, index * matrices->stride);
    if (w.zeros)
        w.zeros += index * matrices->zero_stride;
    return w;
}

bool lnx_has_gemm_kernels(const lnx_node *node)
{
    if (!lnx_is_layer(node->op) || node->op == &lnx_op_lowbit_matmul ||
        lnx_is_planar(&node->attrs.window))
        return false;
    const lnx_value *x_zero = node->in[LNX_LAYER_X_ZERO];
    if (!lnx_is_integer_layer(node->op))
        return node->in[LNX_LAYER_X]->type.dtype == LNX_FLOAT32 && node->attrs.dtype == LNX_FLOAT32;
    return node->in[LNX_LAYER_X]->type.dtype == LNX_UINT8 &&
           (!x_zero || lnx_is_convolution(node->op) || lnx_is_single(&x_zero->type));
}

bool lnx_has_constant_weights(const lnx_node *node)
{
    const lnx_value *w_zero = node->in[LNX_LAYER_W_ZERO];
    return lnx_is_constant(node->in[LNX_LAYER_W]) && (!w_zero || lnx_is_constant(w_zero));
}

lnx_matrices lnx_constant_matrices(const lnx_node *node)
{
    lnx_matrices m = {0};
    if (lnx_has_gemm_kernels(node) && lnx_has_constant_weights(node)) {
        const lnx_value *w = node->in[LNX_LAYER_W], *w_zero = node->in[LNX_LAYER_W_ZERO];
        lnx_find_matrices(node->op, &node->attrs, &w->type, w_zero ? &w_zero->type : NULL, &m);
    }
    return m;
}

void lnx_pack_float_matrix(const lnx_panels *panels, const void *data, size_t column_stride,
                           size_t channel_stride, char *to)
{
    lnx_weights w = {.data = data,
                     .dtype = LNX_FLOAT32,
                     .channels = panels->kc,
                     .column_stride = column_stride,
                     .channel_stride = channel_stride};
    for (size_t panel = 0; panel < panels->count; panel++)
        lnx_pack_panel(panels, &w, panel, to);
}
