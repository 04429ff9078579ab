#include "rules/rounding.h"

/* Adding a half before a Floor would round twice, and take 0.49999997 to 1. */
static lnx_term *round_to_nearest(lnx_node_context *n, lnx_term *x, lnx_term *tie_step)
{
    lnx_term *even = APPLY("Round", x);
    lnx_term *is_tie = APPLY("Equal", APPLY("Abs", APPLY("Sub", x, even)), FLOAT(0.5));
    return APPLY("Where", is_tie, APPLY("Add", x, tie_step), even);
}

lnx_term *lnx_apply_rounding(lnx_node_context *n, lnx_term *x, lnx_rounding mode)
{
    if (mode == LNX_HALF_TO_EVEN)
        return APPLY("Round", x);
    if (mode == LNX_UPWARD || mode == LNX_DOWNWARD)
        return APPLY(mode == LNX_UPWARD ? "Ceil" : "Floor", x);
    if (mode == LNX_HALF_UPWARD)
        return round_to_nearest(n, x, FLOAT(0.5));
    lnx_term *sign = APPLY("Sign", x);
    if (mode == LNX_AWAY || mode == LNX_TO_ZERO)
        return APPLY("Mul", APPLY(mode == LNX_AWAY ? "Ceil" : "Floor", APPLY("Abs", x)), sign);
    return round_to_nearest(n, x, APPLY("Mul", sign, FLOAT(mode == LNX_HALF_AWAY ? 0.5 : -0.5)));
}

lnx_term *lnx_apply_saturation(lnx_node_context *n, lnx_term *x, lnx_dtype dtype)
{
    if (lnx_dtype_is_byte(dtype))
        return APPLY("QuantizeLinear", x, FLOAT(1), lnx_term_scalar(n, dtype, 0));
    lnx_term *low = lnx_term_scalar(n, LNX_FLOAT64, (double)lnx_dtype_lowest(dtype));
    lnx_term *high = lnx_term_scalar(n, LNX_FLOAT64, (double)lnx_dtype_highest(dtype));
    x = lnx_apply_cast(n, APPLY("Round", x), LNX_FLOAT64);
    return lnx_apply_cast(n, APPLY("Clip", x, low, high), dtype);
}

/* This is Rump's "unit in the first place": the gap between x (2^52 + 1) and the float64 before it.
 * A logarithm would not be exact next to a power of two. Rump multiplies by 1 - 2^-53, which
 * onnxruntime's optimizer would take for 1. */
lnx_term *lnx_apply_binade(lnx_node_context *n, lnx_term *x)
{
    lnx_term *raised = lnx_apply_scalar(n, "Mul", lnx_apply_cast(n, x, LNX_FLOAT64), 0x1p52 + 1);
    lnx_term *before = APPLY("Sub", raised, lnx_apply_scalar(n, "Mul", raised, 0x1p-53));
    return APPLY("Abs", FLOAT32(APPLY("Sub", raised, before)));
}

lnx_term *lnx_apply_minifloat(lnx_node_context *n, lnx_term *x, lnx_term *least_normal,
                              lnx_term *epsilon, lnx_rounding mode)
{
    lnx_term *step = APPLY("Mul", APPLY("Max", lnx_apply_binade(n, x), least_normal), epsilon);
    return APPLY("Mul", lnx_apply_rounding(n, APPLY("Div", x, step), mode), step);
}
