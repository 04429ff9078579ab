/* OpenVINO's FakeQuantize, as NNCF writes it. */
#include "rules/fake_quantize.h"

enum { X, LOW, HIGH, OUT_LOW, OUT_HIGH };

/* How far a zero point may be from a whole number, as a share of the range. That is a few roundings
 * of the float32 bounds, which NNCF moves so that 0 is one of the levels. */
#define ZERO_TOLERANCE 0x1p-21

/* What the constant bounds show. */
typedef struct ranges {
    lnx_grid grid;       /* The output's levels, if has_whole_zero. */
    bool has_whole_zero; /* Whether 0 is a whole number of steps from the output's bounds. */
    bool is_ordered;     /* Whether the input's low bound is below its high one. */
    bool is_same;        /* Whether the input's bounds are the output's. */
} ranges;

static ranges read_ranges(lnx_node_context *n, lnx_term *const *in, double steps)
{
    n->b->folds_large = true;
    lnx_term *low = lnx_apply_cast(n, in[OUT_LOW], LNX_FLOAT64);
    lnx_term *width = APPLY("Sub", lnx_apply_cast(n, in[OUT_HIGH], LNX_FLOAT64), low);
    lnx_term *scale = lnx_apply_scalar(n, "Div", width, steps);
    lnx_term *zero = APPLY("Div", APPLY("Neg", low), scale), *whole = APPLY("Round", zero);
    ranges r = {.grid = {FLOAT32(scale), FLOAT32(whole), FLOAT(0), FLOAT(steps)}};
    r.has_whole_zero = lnx_is_within(APPLY("Sub", zero, whole)->value, steps * ZERO_TOLERANCE);
    r.is_ordered = lnx_term_is_zero(APPLY("LessOrEqual", in[HIGH], in[LOW]));
    r.is_same = lnx_term_is_zero(APPLY("Sub", in[LOW], in[OUT_LOW])) &&
                lnx_term_is_zero(APPLY("Sub", in[HIGH], in[OUT_HIGH]));
    n->b->folds_large = false;
    return r;
}

/* Returns where x lies among the levels. Bounds that are equal are one threshold. */
static lnx_term *position_of(lnx_node_context *n, lnx_term *const *in, const ranges *r)
{
    lnx_term *share = APPLY("Div", APPLY("Sub", in[X], in[LOW]), APPLY("Sub", in[HIGH], in[LOW]));
    if (!r->is_ordered) {
        lnx_term *is_above = APPLY("Greater", in[X], APPLY("Max", in[LOW], in[HIGH]));
        lnx_term *is_below = APPLY("LessOrEqual", in[X], APPLY("Min", in[LOW], in[HIGH]));
        share = APPLY("Where", is_below, FLOAT(0), APPLY("Where", is_above, FLOAT(1), share));
    }
    return APPLY("Mul", share, r->grid.high);
}

/* Whether arithmetic has made the value, as opposed to copies and choices among the elements of an
 * input or of weights. Its last bits then depend on how it was computed. */
static bool is_computed(const lnx_value *value)
{
    enum { MAX_DEPTH = 8 }; /* A round figure, which keeps the import linear. */
    const lnx_node *node = value->producer;
    for (int depth = 0; node && depth < MAX_DEPTH; depth++, node = node->in[0]->producer)
        if (!(node->op->traits & LNX_MOVES) && node->op != &lnx_op_clamp &&
            node->op != &lnx_op_cast)
            return true;
    return node;
}

/* A layer or a sum absorbs a QuantizeLinear by the step, which differs from the formula at ties. So
 * that is used for computed values alone, whose ties depend on rounding errors anyway. */
static void expand_fake_quantize(lnx_node_context *n)
{
    int32_t levels = lnx_attr_int32(n, "levels");
    if (levels < 2)
        lnx_invalid(n->b, "levels is %d, but must be at least 2", levels);
    lnx_term *in[OUT_HIGH + 1] = { FLOAT32(n->arguments[X]) }, *y;
    for (size_t i = LOW; i <= OUT_HIGH; i++)
        in[i] = lnx_term_parameter(n, i);
    ranges r = read_ranges(n, in, levels - 1.0);
    if (!r.has_whole_zero || !lnx_grid_fits_bytes(r.grid, in[X])) {
        y = APPLY("Round", APPLY("Clip", position_of(n, in, &r), r.grid.low, r.grid.high));
        y = APPLY("Mul", APPLY("Div", y, r.grid.high), APPLY("Sub", in[OUT_HIGH], in[OUT_LOW]));
        y = APPLY("Add", y, in[OUT_LOW]);
    } else if (r.is_same && r.is_ordered && is_computed(n->in[X])) {
        y = lnx_fake_quantize(n, in[X], r.grid);
    } else {
        y = lnx_snap_to_grid(n, position_of(n, in, &r), r.grid, LNX_HALF_TO_EVEN);
    }
    lnx_set_float_result(n, 0, y);
}

const lnx_rule lnx_openvino_rules[] = {
    LNX_VENDOR_RULE("FakeQuantize", {5, 5}, {1, 1}, "levels:i!", .expand = expand_fake_quantize),
    {0},
};
