/* A plugin that adds com.example's Swish, x * sigmoid(beta * x), by expanding it.
 *
 *     cc -shared -fPIC -I PREFIX/include swish.c -o swish.so
 *     lonnx run model.onnx x.npy --plugin swish.so
 */
#include <lonnx/plugin.h>

/* y may be NULL. */
static lnx_term *apply(lnx_invocation *call, const char *name, lnx_term *x, lnx_term *y)
{
    lnx_term *result;
    call->host->apply(call, name, 13, NULL, 0, (lnx_term *[]){x, y}, 2, &result, 1);
    return result;
}

static void expand_swish(lnx_invocation *call)
{
    float beta = call->host->attribute(call, "beta")->floats[0];
    lnx_term *x = call->arguments[0];
    lnx_term *scaled = apply(call, "Mul", x, call->host->scalar(call, call->inputs[0].dtype, beta));
    call->results[0] = apply(call, "Mul", x, apply(call, "Sigmoid", scaled, NULL));
}

void lnx_plugin_v1(const lnx_host *host, lnx_plugin *plugin)
{
    const lnx_operator swish = {
        .size = sizeof swish,
        .domain = "com.example",
        .name = "Swish",
        .first_opset = 1,
        .min_inputs = 1,
        .max_inputs = 1,
        .min_outputs = 1,
        .max_outputs = 1,
        .attributes = "beta:f=1",
        .expand = expand_swish,
    };
    host->add_operator(plugin, &swish);
}
