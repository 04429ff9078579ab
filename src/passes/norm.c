/* Layer or RMS normalization that is spelled out becomes norm, which then absorbs its scale and
 * bias. */
#include "passes/pass.h"

typedef struct moments {
    lnx_value *x, *mean, *centered; /* centered is x - mean, or x if mean is NULL. */
    lnx_attrs attrs;
} moments;

static const lnx_node *made_by_binary(const lnx_value *value, lnx_binary_kind kind)
{
    return lnx_made_by_kind(value, &lnx_op_binary, kind);
}

/* Returns x if the value is mean(x) over the axes from *axis on, with those kept, or else NULL. */
static lnx_value *averaged(const lnx_value *mean, int32_t *axis)
{
    const lnx_node *node = lnx_made_by_kind(mean, &lnx_op_reduce, LNX_REDUCE_MEAN);
    uint32_t axes = node && node->attrs.reduce.keep_dims ? lnx_axes_reduced_by(node) : 0;
    if (!axes)
        return NULL;
    *axis = __builtin_ctz(axes);
    return axes + (1U << *axis) == 1U << node->in[0]->type.rank ? node->in[0] : NULL;
}

/* Matches mean((x - mean(x))^2) + epsilon, or else mean(x^2) + epsilon. */
static bool match_variance(const lnx_value *sum, moments *m)
{
    double epsilon = 0;
    int32_t axis = 0;
    const lnx_value *variance = lnx_beside_number(made_by_binary(sum, LNX_ADD), &epsilon);
    const lnx_node *square = made_by_binary(averaged(variance, &axis), LNX_MUL);
    if (!square || square->in[1] != square->in[0] || sum->type.dtype != LNX_FLOAT32)
        return false;
    lnx_value *centered = square->in[0];
    const lnx_node *sub = made_by_binary(centered, LNX_SUB);
    int32_t mean_axis = 0;
    *m = (moments){centered, NULL, centered, {.axis = axis, .norm.epsilon = (float)epsilon}};
    if (sub && averaged(sub->in[1], &mean_axis) == sub->in[0] && mean_axis == axis)
        *m = (moments){sub->in[0], sub->in[1], centered, m->attrs};
    else
        m->attrs.norm.uncentered = true;
    return true;
}

static bool match_deviation(const lnx_value *deviation, moments *m)
{
    const lnx_node *root = lnx_made_by_kind(deviation, &lnx_op_unary, LNX_SQRT);
    double exponent = 0;
    const lnx_value *base = lnx_beside_number(made_by_binary(deviation, LNX_POW), &exponent);
    return root ? match_variance(root->in[0], m) : exponent == 0.5 && match_variance(base, m);
}

static bool match_inverse_deviation(const lnx_value *inverse, moments *m)
{
    const lnx_node *div = made_by_binary(inverse, LNX_DIV);
    if (div)
        return lnx_number_beside(div->in[0], div->in[1]) == 1 && match_deviation(div->in[1], m);
    double exponent = 0;
    const lnx_value *base = lnx_beside_number(made_by_binary(inverse, LNX_POW), &exponent);
    return exponent == -0.5 && match_variance(base, m);
}

/* Whether the parameter has one entry for each element of a row that is normalized. */
static bool spans_row(const lnx_value *parameter, const lnx_value *x, int axis)
{
    const lnx_tensor *p = &parameter->type;
    int rank = x->type.rank, missing = rank - p->rank;
    if (p->rank < 0 || missing < 0 || missing > lnx_axis_of(x, axis))
        return false;
    for (int i = missing; i < rank; i++)
        if (p->dims[i - missing] != (i < lnx_axis_of(x, axis) ? 1 : x->type.dims[i]))
            return false;
    return true;
}

/* Matches 1 / deviation, or its product with a scale. */
static bool match_gain(const lnx_value *gain, moments *m, lnx_value **scale)
{
    const lnx_node *mul = made_by_binary(gain, LNX_MUL);
    for (int side = 0; mul && side < 2; side++) {
        *scale = mul->in[!side];
        if (*scale && match_inverse_deviation(mul->in[side], m) &&
            spans_row(*scale, m->x, m->attrs.axis))
            return true;
    }
    *scale = NULL;
    return match_inverse_deviation(gain, m);
}

/* The operand of a mul that is not this one, or NULL. */
static const lnx_value *cofactor(const lnx_node *mul, const lnx_value *factor)
{
    return !mul                   ? NULL
           : mul->in[0] == factor ? mul->in[1]
           : mul->in[1] == factor ? mul->in[0]
                                  : NULL;
}

/* Fuses TensorFlow's x * gain + (bias - mean * gain), unless a huge scale could make that NaN. */
static lnx_value *fuse_distributed(lnx_builder *b, const lnx_value *scaled, const lnx_value *shift)
{
    const lnx_node *mul = made_by_binary(scaled, LNX_MUL), *sub = made_by_binary(shift, LNX_SUB);
    for (int side = 0; mul && sub && side < 2; side++) {
        moments m;
        lnx_value *scale, *gain = mul->in[side];
        if (match_gain(gain, &m, &scale) && mul->in[!side] == m.x && m.mean &&
            (!scale || lnx_is_within(scale, LNX_MAX_SCALE)) &&
            cofactor(made_by_binary(sub->in[1], LNX_MUL), gain) == m.mean &&
            spans_row(sub->in[0], m.x, m.attrs.axis))
            return LNX_EMIT(b, &lnx_op_norm, &m.attrs, m.x, scale, sub->in[0]);
    }
    return NULL;
}

/* Fuses the division by the deviation, or else a scale or a bias after a norm. */
static lnx_value *fuse_ordered(lnx_builder *b, int kind, lnx_value *left, lnx_value *right)
{
    moments m;
    lnx_value *scale = NULL;
    bool divides = kind == LNX_DIV ? match_deviation(right, &m)
                                   : kind == LNX_MUL && match_gain(right, &m, &scale);
    if (divides && left == m.centered)
        return LNX_EMIT(b, &lnx_op_norm, &m.attrs, m.x, scale);

    const lnx_node *norm = lnx_made_by(lnx_if_unshared(left), &lnx_op_norm);
    if (!norm || norm->in[2] || !spans_row(right, left, norm->attrs.axis))
        return kind == LNX_ADD ? fuse_distributed(b, left, right) : NULL;
    if (kind == LNX_MUL && !norm->in[1])
        return LNX_EMIT(b, &lnx_op_norm, &norm->attrs, norm->in[0], right);
    if (kind == LNX_ADD)
        return LNX_EMIT(b, &lnx_op_norm, &norm->attrs, norm->in[0], norm->in[1], right);
    return NULL;
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_binary || lnx_is_sensitive(node)) /* norm rounds a reciprocal. */
        return NULL;
    int kind = node->attrs.kind;
    lnx_value *fused = fuse_ordered(b, kind, node->in[0], node->in[1]);
    return fused || kind == LNX_DIV ? fused : fuse_ordered(b, kind, node->in[1], node->in[0]);
}

const lnx_pass lnx_fuse_norm = {.rewrite = fuse, .hazards = LNX_DISCONTINUITIES};
