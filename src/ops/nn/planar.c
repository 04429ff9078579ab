#include "ops/nn/planar.h"

#include "ops/infer.h"

bool lnx_can_be_planar(const lnx_node *node)
{
    if (node->op != &lnx_op_conv || node->attrs.dtype != LNX_FLOAT32)
        return false;
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    return lnx_shape_known(w) && lnx_tensor_count(w) > 0;
}

bool lnx_is_narrow(const lnx_node *conv)
{
    const lnx_tensor *w = &conv->in[LNX_LAYER_W]->type;
    const int64_t groups = conv->attrs.layer.group, filters = w->dims[0] / groups;
    if (filters == 1 && w->dims[1] == 1) /* A depthwise layer has its groups in the lanes. */
        return groups <= LNX_FEW_CHANNELS;
    /* One tap of channels-last inputs costs a dense layer less than their copy to planes would. */
    bool has_one_tap = lnx_dims_product(w, 2, w->rank) == 1;
    return filters <= (int64_t)2 * LNX_FEW_CHANNELS && (groups > 1 || !has_one_tap);
}

static lnx_tensor channels_last(const lnx_tensor *image)
{
    lnx_tensor moved = *image;
    for (int axis = 1; axis < image->rank; axis++)
        moved.dims[axis] = image->dims[axis + 1 < image->rank ? axis + 1 : 1];
    return moved;
}

lnx_status lnx_infer_in_any_layout(const lnx_call *call, lnx_status (*infer)(const lnx_call *call))
{
    const lnx_window *window = &call->attrs->window;
    if (!lnx_is_planar(window))
        return infer(call);
    const lnx_tensor *in[LNX_LAYER_OPERANDS] = {0};
    for (size_t i = 0; i < (size_t)call->op->required + call->op->optional; i++)
        in[i] = call->in[i];
    lnx_tensor x, residual;
    if (window->planar_input) {
        x = channels_last(call->in[0]);
        in[0] = &x;
    }
    if (window->planar_result && in[LNX_LAYER_RESIDUAL]) {
        residual = channels_last(in[LNX_LAYER_RESIDUAL]);
        in[LNX_LAYER_RESIDUAL] = &residual;
    }
    lnx_call moved = *call;
    moved.in = in;
    LNX_TRY(infer(&moved));
    const lnx_tensor y = *call->out[0];
    for (int axis = 1; window->planar_result && axis < y.rank; axis++)
        call->out[0]->dims[axis] = y.dims[axis == 1 ? y.rank - 1 : axis - 1];
    return LNX_OK;
}

void lnx_select_channel(lnx_channel_call *one, const lnx_call *call, size_t channel)
{
    const size_t channels = (size_t)call->in[LNX_LAYER_W]->dims[0];
    one->call = *call;
    one->call.in = one->in;
    for (size_t i = 0; i < LNX_LAYER_OPERANDS; i++) {
        const lnx_tensor *operand = one->in[i] = call->in[i];
        if (!operand || i <= LNX_LAYER_W || i == LNX_LAYER_RESIDUAL ||
            lnx_tensor_count(operand) != channels)
            continue;
        one->entries[i] =
            (lnx_tensor){.dtype = operand->dtype,
                         .data = (char *)operand->data + lnx_dtype_bytes(operand->dtype, channel)};
        one->in[i] = &one->entries[i];
    }
}
