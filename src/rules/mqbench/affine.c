/* PyTorch's fake quantization, as MQBench leaves it in its intermediate file. */
#include <math.h>

#include "rules/fake_quantize.h"

enum { X, SCALE, ZERO, AXIS };
enum { PER_CHANNEL = 1 };

/* A learned zero point is a float, which PyTorch rounds. The last two inputs are the bounds. */
static void expand_affine(lnx_node_context *n)
{
    const size_t low = AXIS + (size_t)n->rule->variant;
    double axis = n->rule->variant == PER_CHANNEL ? lnx_term_number(n->arguments[AXIS]) : 0;
    if (!(fabs(axis) <= LNX_MAX_RANK)) {
        lnx_unsupported(n->b, "input %d must be a constant that names an axis", AXIS);
        return;
    }
    lnx_term *x = FLOAT32(n->arguments[X]), *zero = lnx_term_parameter(n, ZERO);
    n->b->folds_large = true;
    zero = APPLY("Round", zero);
    n->b->folds_large = false;
    lnx_grid grid = {lnx_term_along_axis(n, lnx_term_parameter(n, SCALE), x, (int64_t)axis),
                     lnx_term_along_axis(n, zero, x, (int64_t)axis),
                     lnx_term_as_scalar(n, lnx_term_parameter(n, low)),
                     lnx_term_as_scalar(n, lnx_term_parameter(n, low + 1))};
    lnx_set_float_result(n, 0, lnx_fake_quantize(n, x, grid));
}

const lnx_rule lnx_mqbench_rules[] = {
    LNX_VENDOR_RULE("FixedPerChannelAffine", {6, 6}, {1, 1}, "", .variant = PER_CHANNEL,
                    .expand = expand_affine),
    LNX_VENDOR_RULE("FixedPerTensorAffine", {5, 5}, {1, 1}, "", .expand = expand_affine,
                    LNX_ALSO("LearnablePerTensorAffine")),
    {0},
};
