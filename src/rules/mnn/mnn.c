/* The operators that MNN's converter knows beyond ONNX's. */
#include "rules/expansion.h"
#include "rules/lowering.h"

static void expand_atan(lnx_node_context *n)
{
    lnx_set_float_result(n, 0, APPLY("Atan", lnx_apply_widening(n, n->arguments[0])));
}

/* ONNX has Log1p and Expm1 only from opset 29, which few runtimes take. In float64 their formulas
 * keep float32's digits, down to where the result is x. */
static void expand_near_zero(lnx_node_context *n)
{
    lnx_term *x = lnx_apply_cast(n, n->arguments[0], LNX_FLOAT64);
    lnx_term *y = n->rule->variant == LNX_LOG1P ? APPLY("Log", lnx_apply_scalar(n, "Add", x, 1))
                                                : lnx_apply_scalar(n, "Sub", APPLY("Exp", x), 1);
    lnx_term *is_tiny = lnx_apply_scalar(n, "Less", APPLY("Abs", x), 0x1p-26);
    lnx_set_float_result(n, 0, APPLY("Where", is_tiny, x, y));
}

/* 1 - Erf(x) would have no digits left from x = 4 on. For z = abs(x) and t = 2 / (2 + z), erfc(z)
 * is t exp(p(t - 1/2) - z^2). p is a least-squares fit up to z = 10.2, where float32 ends, and errs
 * by 6e-8. */
static void expand_erfc(lnx_node_context *n)
{
    static const float coefficients[] = {0.146520957F, -0.0301889479F, -0.262125134F, 0.108579889F,
                                         0.279300928F, -0.157640293F,  -0.375061333F, 0.189365849F,
                                         1.34528542F,  -0.671794057F};
    lnx_term *x = FLOAT32(n->arguments[0]), *p = FLOAT(coefficients[0]);
    lnx_term *t = APPLY("Div", FLOAT(2), APPLY("Add", APPLY("Abs", x), FLOAT(2)));
    lnx_term *centred = APPLY("Sub", t, FLOAT(0.5));
    for (size_t i = 1; i < LNX_COUNT_OF(coefficients); i++)
        p = lnx_apply_scalar(n, "Add", APPLY("Mul", p, centred), coefficients[i]);
    lnx_term *tail = APPLY("Mul", t, APPLY("Exp", APPLY("Sub", p, APPLY("Mul", x, x))));
    lnx_term *is_negative = APPLY("Less", x, FLOAT(0));
    lnx_set_float_result(n, 0, APPLY("Where", is_negative, APPLY("Sub", FLOAT(2), tail), tail));
}

static void expand_layer_norm(lnx_node_context *n)
{
    if (lnx_attr_int(n, "group") > 1)
        lnx_unsupported(n->b, "a group above 1 is not supported");
    lnx_term **in = n->arguments;
    lnx_term *y = LNX_APPLY(n, "LayerNormalization",
                            LNX_WITH(LNX_INT("axis", lnx_attr_int(n, "axis")),
                                     LNX_FLOAT("epsilon", lnx_attr_float(n, "epsilon"))),
                            lnx_apply_widening(n, in[0]), lnx_apply_widening(n, in[1]),
                            lnx_apply_widening(n, in[2]));
    lnx_set_float_result(n, 0, y);
}

const lnx_rule lnx_mnn_rules[] = {
    LNX_VENDOR_RULE("ATan", {1, 1}, {1, 1}, "", .expand = expand_atan),
    LNX_VENDOR_RULE("Erfc", {1, 1}, {1, 1}, "", .expand = expand_erfc),
    LNX_VENDOR_RULE("Expm1", {1, 1}, {1, 1}, "", lnx_lower_directly, LNX_EXPM1, expand_near_zero,
                    .core = &lnx_op_unary),
    LNX_VENDOR_RULE("LayerNorm", {2, 3}, {1, 1}, "axis:i=-1 epsilon:f=1e-5 group:i=1",
                    .expand = expand_layer_norm),
    LNX_VENDOR_RULE("Log1p", {1, 1}, {1, 1}, "", lnx_lower_directly, LNX_LOG1P, expand_near_zero,
                    .core = &lnx_op_unary),
    {0},
};
