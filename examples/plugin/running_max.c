/* A plugin that adds com.example's RunningMax, the maximum so far along the last axis, with shape
 * and run functions of its own. Build it as swish.c says. */
#include <lonnx/plugin.h>

static void shape_running_max(lnx_invocation *call)
{
    if (call->inputs[0].dtype != LNX_FLOAT32 || call->inputs[0].rank == 0)
        call->host->fail(call, "the input must be float32, with at least one axis");
    call->outputs[0] = call->inputs[0];
}

static void run_running_max(lnx_invocation *call)
{
    const lnx_array *input = &call->inputs[0];
    const float *x = input->data;
    float *y = call->outputs[0].data;
    int64_t count = 1, length = input->dims[input->rank - 1];
    for (int axis = 0; axis < input->rank; axis++)
        count *= input->dims[axis];
    for (int64_t i = 0; i < count; i++)
        y[i] = i % length && y[i - 1] > x[i] ? y[i - 1] : x[i];
}

void lnx_plugin_v1(const lnx_host *host, lnx_plugin *plugin)
{
    const lnx_operator running_max = {
        .size = sizeof running_max,
        .domain = "com.example",
        .name = "RunningMax",
        .first_opset = 1,
        .min_inputs = 1,
        .max_inputs = 1,
        .min_outputs = 1,
        .max_outputs = 1,
        .shape = shape_running_max,
        .run = run_running_max,
    };
    host->add_operator(plugin, &running_max);
}
