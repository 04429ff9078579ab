/* What a context says about the steps of its runs. */
#include "api/handles.h"
#include "ops/ops.h"

void lnx_context_set_profiling(lnx_context *context, int enabled)
{
    if (enabled)
        memset(context->seconds, 0, context->model->plan.step_count * sizeof(double));
    context->frame.seconds = enabled ? context->seconds : NULL;
}

double lnx_context_step_seconds(const lnx_context *context, size_t index)
{
    return index < context->model->plan.step_count ? context->seconds[index] : 0;
}

static bool has_run(const lnx_context *context, size_t index)
{
    return context->has_outputs && index < context->model->plan.step_count;
}

double lnx_context_step_multiply_adds(const lnx_context *context, size_t index)
{
    if (!has_run(context, index))
        return 0;
    const lnx_step *step = &context->model->plan.steps[index];
    lnx_call call = lnx_node_call(step->node, context->frame.tensors + step->first_tensor, NULL);
    if (!lnx_is_layer(call.op))
        return 0;
    const lnx_tensor *x = call.in[LNX_LAYER_X], *w = call.in[LNX_LAYER_W];
    int64_t depth =
        lnx_is_convolution(call.op) ? lnx_dims_product(w, 1, w->rank) : x->dims[x->rank - 1];
    return (double)lnx_tensor_count(call.out[0]) * (double)depth;
}

const char *lnx_context_step_warning(const lnx_context *context, size_t index)
{
    if (!has_run(context, index))
        return NULL;
    const lnx_step *step = &context->model->plan.steps[index];
    const lnx_node *node = step->node;
    if (context->frame.took_reference[index] && !step->follows_shapes)
        return "ran on the reference evaluator";
    bool is_float_layer = lnx_is_layer(node->op) && !lnx_is_integer_layer(node->op);
    if (is_float_layer && (lnx_made_by(node->in[LNX_LAYER_X], &lnx_op_dequantize) ||
                           lnx_made_by(node->in[LNX_LAYER_W], &lnx_op_dequantize)))
        return "has a quantized input, but ran in float";
    return NULL;
}
