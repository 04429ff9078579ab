/* Activations that are composed from other operators, mostly those with vector kernels. Narrow
 * floats are widened first, so that they are rounded once. */
#include <math.h>

#include "base/elementary.h"
#include "rules/lowering.h"

enum { SELU = 1, CELU, HARD_SWISH }; /* The rows' variants. */

/* Elu is x where x is positive, and alpha (exp(x) - 1) elsewhere. Celu divides the exponent by
 * alpha, and Selu multiplies the result by gamma. */
static void lower_elu(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]), *zero = lnx_scalar_like(b, x, 0);
    float alpha = lnx_attr_float(n, "alpha");
    double rate = n->rule->variant == CELU ? 1.0 / alpha : 1;
    lnx_value *tail = lnx_unary(b, LNX_EXPM1, lnx_scaled(b, lnx_clamp_to(b, x, NULL, zero), rate));
    lnx_value *y = lnx_add(b, lnx_clamp_to(b, x, zero, NULL), lnx_scaled(b, tail, alpha));
    lnx_cast_output(n, n->rule->variant == SELU ? lnx_scaled(b, y, lnx_attr_float(n, "gamma")) : y);
}

/* HardSwish is x times a HardSigmoid with fixed parameters. */
static void lower_hard_sigmoid(lnx_builder *b, lnx_node_context *n)
{
    bool is_swish = n->rule->variant == HARD_SWISH;
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_value *y = lnx_scaled(b, x, is_swish ? 1.0 / 6 : lnx_attr_float(n, "alpha"));
    y = lnx_add_scalar(b, y, is_swish ? 0.5 : lnx_attr_float(n, "beta"));
    y = lnx_clamp_to(b, y, lnx_scalar_like(b, x, 0), lnx_scalar_like(b, x, 1));
    lnx_cast_output(n, is_swish ? lnx_mul(b, x, y) : y);
}

static lnx_value *swish(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    return lnx_mul(b, x, lnx_unary(b, LNX_SIGMOID, lnx_scaled(b, x, lnx_attr_float(n, "alpha"))));
}

static void lower_swish(lnx_builder *b, lnx_node_context *n)
{
    lnx_cast_output(n, swish(b, n));
}

/* tanh(log(1 + e)) is p / (p + 2) for p = e (e + 2). */
static void lower_mish(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_value *e =
        lnx_unary(b, LNX_EXP, lnx_clamp_to(b, x, NULL, lnx_scalar_like(b, x, LNX_MISH_LIMIT)));
    lnx_value *p = lnx_mul(b, e, lnx_add_scalar(b, e, 2));
    lnx_cast_output(n, lnx_mul(b, x, lnx_div(b, p, lnx_add_scalar(b, p, 2))));
}

/* x (1 + tanh(u)) / 2 is x sigmoid(2 u), which does not cancel for negative x. */
static lnx_value *gelu(lnx_builder *b, lnx_node_context *n, lnx_value *x)
{
    if (lnx_attr_choice(n, "approximate", "none tanh") == 0)
        return lnx_unary(b, LNX_GELU, x);
    x = lnx_at_least_float32(b, x);
    lnx_value *cube = lnx_mul(b, lnx_mul(b, x, x), x);
    lnx_value *sum = lnx_add(b, x, lnx_mul_scalar(b, cube, 0.044715));
    lnx_value *gate = lnx_unary(b, LNX_SIGMOID, lnx_mul_scalar(b, sum, 2 * sqrt(2 / LNX_PI)));
    return lnx_mul(b, x, gate);
}

static void lower_gelu(lnx_builder *b, lnx_node_context *n)
{
    lnx_cast_output(n, gelu(b, n, n->in[0]));
}

enum { GELU_GATE, SWISH_GATE };

/* The result is the activated first input times the second, which must have the same shape. */
static void lower_gated(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *gate =
        n->rule->variant == GELU_GATE ? gelu(b, n, lnx_at_least_float32(b, n->in[0])) : swish(b, n);
    lnx_value *value = lnx_require_like(b, LNX_AN_INPUT, n->in[1], n->in[0]);
    lnx_cast_output(n, lnx_mul(b, gate, lnx_at_least_float32(b, value)));
}

static void lower_softsign(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_cast_output(n, lnx_div(b, x, lnx_add_scalar(b, lnx_unary(b, LNX_ABS, x), 1)));
}

static lnx_value *with_slope(lnx_builder *b, lnx_value *x, lnx_value *slope)
{
    lnx_value *is_negative = lnx_less(b, x, lnx_scalar_like(b, x, 0));
    return lnx_select(b, is_negative, lnx_mul(b, x, slope), x);
}

static void lower_leaky_relu(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    float alpha = lnx_attr_float(n, "alpha");
    lnx_cast_output(n, alpha > 0 && alpha <= 1 ? lnx_binary(b, LNX_MAX, x, lnx_scaled(b, x, alpha))
                                               : with_slope(b, x, lnx_scalar_like(b, x, alpha)));
}

/* Before opset 7, a vector of slopes has one for each channel. */
static void lower_prelu(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *slope = n->in[1];
    bool by_channel = n->opset < 7 && slope->type.rank == 1;
    n->out[0] = with_slope(b, x, by_channel ? lnx_along_channels(b, slope, x) : slope);
}

static void lower_thresholded_relu(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]),
              *alpha = lnx_scalar_like(b, x, lnx_attr_float(n, "alpha"));
    lnx_cast_output(n, lnx_select(b, lnx_less(b, alpha, x), x, lnx_scalar_like(b, x, 0)));
}

static void lower_shrink(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_as_float(b, n->in[0]);
    float bias = lnx_attr_float(n, "bias"), bound = lnx_attr_float(n, "lambd");
    lnx_value *is_low = lnx_less(b, x, lnx_scalar_like(b, x, -bound));
    lnx_value *is_high = lnx_less(b, lnx_scalar_like(b, x, bound), x);
    lnx_value *rest = lnx_select(b, is_high, lnx_sub_scalar(b, x, bias), lnx_scalar_like(b, x, 0));
    lnx_cast_output(n, lnx_select(b, is_low, lnx_add_scalar(b, x, bias), rest));
}

#define ACTIVATION(op, first, ...) LNX_RULE(op, first, LNX_LATEST, {1, 1}, {1, 1}, __VA_ARGS__)

const lnx_rule lnx_activation_rules[] = {
    ACTIVATION("Celu", 12, "alpha:f=1", lower_elu, CELU),
    ACTIVATION("Elu", 1, "alpha:f=1", lower_elu),
    LNX_RULE("GeGLU", 29, LNX_LATEST, {2, 2}, {1, 1}, "approximate:s=none", lower_gated, GELU_GATE),
    ACTIVATION("Gelu", 20, "approximate:s=none", lower_gelu),
    ACTIVATION("HardSigmoid", 1, "alpha:f=0.2 beta:f=0.5", lower_hard_sigmoid),
    ACTIVATION("HardSwish", 14, "", lower_hard_sigmoid, HARD_SWISH),
    ACTIVATION("LeakyRelu", 1, "alpha:f=0.01", lower_leaky_relu),
    ACTIVATION("Mish", 18, "", lower_mish),
    LNX_RULE("PRelu", 1, LNX_LATEST, {2, 2}, {1, 1}, "", lower_prelu),
    LNX_RULE("Selu", 1, 5, {1, 1}, {1, 1}, "alpha:f=1.6732 gamma:f=1.0507", lower_elu, SELU),
    ACTIVATION("Selu", 6, "alpha:f=1.6732632 gamma:f=1.050701", lower_elu, SELU),
    ACTIVATION("Shrink", 9, "bias:f=0 lambd:f=0.5", lower_shrink),
    ACTIVATION("Softsign", 1, "", lower_softsign),
    LNX_RULE("SwiGLU", 28, LNX_LATEST, {2, 2}, {1, 1}, "alpha:f=1", lower_gated, SWISH_GATE),
    ACTIVATION("Swish", 24, "alpha:f=1", lower_swish),
    ACTIVATION("ThresholdedRelu", 10, "alpha:f=1", lower_thresholded_relu),
    {0},
};
