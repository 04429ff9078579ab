/* The public functions that report the time and the work of each step of a run. */
#include "api/context.h"
#include "ops/ops.h"

const lnx_model *lnx_context_model(const lnx_context *context)
{
    return context->latest->model;
}

void lnx_context_set_profiling(lnx_context *context, int enabled)
{
    for (size_t r = 0; enabled && r < LNX_COUNT_OF(context->runners); r++) {
        const lnx_runner *runner = &context->runners[r];
        for (size_t i = 0; runner->model && i < runner->model->step_count; i++)
            runner->profiles[i]->seconds = 0;
    }
    context->workspace.is_profiling = enabled;
}

double lnx_context_step_seconds(const lnx_context *context, size_t index)
{
    return index < context->latest->model->step_count ? context->latest->profiles[index]->seconds
                                                      : 0;
}

static bool has_run(const lnx_context *context, size_t index)
{
    return context->has_outputs && index < context->latest->model->step_count &&
           context->latest->profiles[index]->tensors;
}

double lnx_context_step_multiply_adds(const lnx_context *context, size_t index)
{
    if (!has_run(context, index))
        return 0;
    const lnx_node *node = context->latest->model->steps[index]->node;
    lnx_call call = lnx_node_call(node, context->latest->profiles[index]->tensors, NULL);
    return node->op->multiply_adds ? node->op->multiply_adds(&call) : 0;
}

bool lnx_falls_back_to_float(const lnx_node *node)
{
    return lnx_is_layer(node->op) && !lnx_is_integer_layer(node->op) &&
           (lnx_made_by(node->in[LNX_LAYER_X], &lnx_op_dequantize) ||
            lnx_made_by(node->in[LNX_LAYER_W], &lnx_op_dequantize));
}

const char *lnx_context_step_warning(const lnx_context *context, size_t index)
{
    if (!has_run(context, index))
        return NULL;
    const lnx_step *step = context->latest->model->steps[index];
    if (context->latest->profiles[index]->took_reference && !step->follows_shapes)
        return "ran on the reference evaluator";
    return lnx_falls_back_to_float(step->node) ? "has a quantized input, but ran in float" : NULL;
}
