/* Joins the nodes of an activation into one activate, which a layer may then absorb. A longer
 * activation is built from a shorter one: hard_swish is x times its hard_sigmoid. */
#include "passes/pass.h"

static lnx_value *activate(lnx_builder *b, lnx_value *x, lnx_value *slopes,
                           lnx_fused_activation activation)
{
    return LNX_EMIT(b, &lnx_op_activate, &(lnx_attrs){.activate = activation}, x, slopes);
}

/* If the value is unshared and a binary of this kind with a number, returns its other operand and
 * sets *number. Otherwise it returns the value. */
static lnx_value *peel_number(lnx_value *value, lnx_binary_kind kind, float *number)
{
    double found;
    lnx_value *rest =
        lnx_beside_number(lnx_made_by_kind(lnx_if_unshared(value), &lnx_op_binary, kind), &found);
    if (!rest)
        return value;
    *number = (float)found;
    return rest;
}

static const lnx_node *made_by_activation(lnx_value *value, lnx_fused_kind kind)
{
    const lnx_node *node = lnx_made_by(lnx_if_unshared(value), &lnx_op_activate);
    return node && node->attrs.activate.kind == (int32_t)kind ? node : NULL;
}

/* Whether only arithmetic with constants lies between a layer and the value. The layer then takes a
 * ramp as its scale, bias and clamp, which is faster and lets it take a quantize too. */
static bool follows_layer(lnx_value *value)
{
    enum { MAX_DEPTH = 6 }; /* A round figure, which keeps the pass linear. */
    for (int depth = 0; depth < MAX_DEPTH && lnx_if_unshared(value) && value->producer; depth++) {
        const lnx_node *node = value->producer;
        if (lnx_is_layer(node->op))
            return true;
        if (node->op != &lnx_op_cast && node->op != &lnx_op_dequantize &&
            !(node->op == &lnx_op_binary && lnx_is_constant(node->in[1])))
            break;
        value = node->in[0];
    }
    return false;
}

/* clamp(x * alpha + beta, 0, high), where the product may be missing. */
static lnx_value *as_hard_sigmoid(lnx_builder *b, const lnx_node *clamp)
{
    lnx_fused_activation ramp = {.kind = LNX_FUSED_HARD_SIGMOID, .alpha = 1, .gamma = 1};
    lnx_value *product = peel_number(clamp->in[0], LNX_ADD, &ramp.beta);
    lnx_value *x = peel_number(product, LNX_MUL, &ramp.alpha);
    float low;
    bool fits = product != clamp->in[0] && lnx_read_bounds(clamp, &low, &ramp.high) && low == 0 &&
                !signbit(low) && isfinite(ramp.high) && !follows_layer(x);
    return fits ? activate(b, x, NULL, ramp) : NULL;
}

/* The division by 6 in x * clamp(x + 3, 0, 6) / 6, before or after the product with x. */
static lnx_value *as_normalized(lnx_builder *b, const lnx_node *binary)
{
    double number;
    lnx_value *operand = lnx_beside_number(binary, &number);
    const lnx_node *inner = made_by_activation(operand, LNX_FUSED_HARD_SIGMOID);
    inner = inner ? inner : made_by_activation(operand, LNX_FUSED_HARD_SWISH);
    if (!inner || inner->attrs.activate.gamma != 1 || lnx_is_sensitive(binary))
        return NULL;
    lnx_fused_activation ramp = inner->attrs.activate;
    ramp.gamma = (float)(binary->attrs.kind == LNX_DIV ? 1 / number : number);
    /* Exporters write a sixth with as few as four digits. */
    bool rises_to_one = ramp.high >= 1 && fabsf(ramp.high * ramp.gamma - 1) <= 1e-3F;
    return rises_to_one ? activate(b, inner->in[0], NULL, ramp) : NULL;
}

/* x * sigmoid(x * alpha), or x times its hard_sigmoid. */
static lnx_value *as_swish(lnx_builder *b, const lnx_node *mul, lnx_value *x, lnx_value *gate)
{
    const lnx_node *hard = made_by_activation(gate, LNX_FUSED_HARD_SIGMOID);
    if (hard && hard->in[0] == x) {
        lnx_fused_activation hard_swish = hard->attrs.activate;
        hard_swish.kind = LNX_FUSED_HARD_SWISH;
        return activate(b, x, NULL, hard_swish);
    }
    /* A sensitive sigmoid may have to keep its subnormal results, which only unary can. */
    const lnx_node *sigmoid = lnx_made_by_kind(lnx_if_unshared(gate), &lnx_op_unary, LNX_SIGMOID);
    lnx_fused_activation swish = {.kind = LNX_FUSED_SWISH, .alpha = 1};
    bool fits = sigmoid && !lnx_is_sensitive(mul) &&
                (sigmoid->in[0] == x || peel_number(sigmoid->in[0], LNX_MUL, &swish.alpha) == x);
    return fits ? activate(b, x, NULL, swish) : NULL;
}

/* max(x, x * alpha), which is LeakyRelu for an alpha above 0 and up to 1. */
static lnx_value *as_leaky_relu(lnx_builder *b, lnx_value *x, lnx_value *product)
{
    lnx_fused_activation leaky = {.kind = LNX_FUSED_PRELU};
    bool fits =
        peel_number(product, LNX_MUL, &leaky.alpha) == x && leaky.alpha > 0 && leaky.alpha <= 1;
    return fits ? activate(b, x, NULL, leaky) : NULL;
}

/* select(x < 0, x * slopes, x). */
static lnx_value *as_prelu(lnx_builder *b, const lnx_node *select)
{
    lnx_value *x = select->in[2];
    const lnx_node *less =
        lnx_made_by_kind(lnx_if_unshared(select->in[0]), &lnx_op_compare, LNX_LESS);
    const lnx_node *mul = lnx_made_by_kind(lnx_if_unshared(select->in[1]), &lnx_op_binary, LNX_MUL);
    if (!less || !mul || less->in[0] != x || mul->in[0] != x ||
        lnx_number_beside(less->in[1], x) != 0 || !lnx_shapes_equal(&x->type, &mul->out[0]->type))
        return NULL;
    return activate(b, x, mul->in[1], (lnx_fused_activation){.kind = LNX_FUSED_PRELU});
}

/* The operand of an unshared unary of this kind, or NULL. */
static lnx_value *peel_unary(lnx_value *value, lnx_unary_kind kind)
{
    const lnx_node *node = lnx_made_by_kind(lnx_if_unshared(value), &lnx_op_unary, kind);
    return node ? node->in[0] : NULL;
}

/* The operand of an unshared clamp with these bounds, or NULL. */
static lnx_value *peel_clamp(lnx_value *value, float low, float high)
{
    const lnx_node *node = lnx_made_by(lnx_if_unshared(value), &lnx_op_clamp);
    float bounds[2];
    bool fits = node && lnx_read_bounds(node, &bounds[0], &bounds[1]) && bounds[0] == low &&
                bounds[1] == high && !signbit(bounds[low != 0]);
    return fits ? node->in[0] : NULL;
}

/* The value v of an unshared binary of this kind, of v and v + 2, that are v's only uses. */
static lnx_value *peel_with_two_more(lnx_value *value, lnx_binary_kind kind)
{
    const lnx_node *node = lnx_made_by_kind(value, &lnx_op_binary, kind);
    float term = 0;
    bool fits = node && node->in[0]->uses == 2 &&
                peel_number(node->in[1], LNX_ADD, &term) == node->in[0] && term == 2;
    return fits ? node->in[0] : NULL;
}

/* x * tanh(softplus(x)), or the form that Mish is lowered to. */
static lnx_value *as_mish(lnx_builder *b, const lnx_node *mul, lnx_value *x, lnx_value *gate)
{
    const lnx_node *exp = lnx_made_by_kind(
        peel_with_two_more(peel_with_two_more(lnx_if_unshared(gate), LNX_DIV), LNX_MUL),
        &lnx_op_unary, LNX_EXP);
    bool fits =
        exp ? peel_clamp(exp->in[0], -INFINITY, LNX_MISH_LIMIT) == x
            : peel_unary(peel_unary(gate, LNX_TANH), LNX_SOFTPLUS) == x && !lnx_is_sensitive(mul);
    return fits ? activate(b, x, NULL, (lnx_fused_activation){.kind = LNX_FUSED_MISH}) : NULL;
}

/* The sum that Elu and Celu are lowered to. */
static lnx_value *as_elu(lnx_builder *b, lnx_value *positive, lnx_value *negative)
{
    lnx_fused_activation elu = {.kind = LNX_FUSED_ELU, .alpha = 1, .beta = 1, .gamma = 1};
    lnx_value *x = peel_clamp(positive, 0, INFINITY);
    lnx_value *exponent = peel_unary(peel_number(negative, LNX_MUL, &elu.alpha), LNX_EXPM1);
    bool fits = x && peel_clamp(peel_number(exponent, LNX_MUL, &elu.beta), -INFINITY, 0) == x;
    return fits ? activate(b, x, NULL, elu) : NULL;
}

/* Selu is a multiple of Elu. */
static lnx_value *as_selu(lnx_builder *b, const lnx_node *mul)
{
    double number;
    const lnx_node *elu = made_by_activation(lnx_beside_number(mul, &number), LNX_FUSED_ELU);
    if (!elu || elu->attrs.activate.gamma != 1)
        return NULL;
    lnx_fused_activation selu = elu->attrs.activate;
    selu.gamma = (float)number;
    return activate(b, elu->in[0], NULL, selu);
}

/* A table has fewer bytes to look up before an image is enlarged than after. */
static lnx_value *look_up_first(lnx_builder *b, const lnx_node *lut)
{
    const lnx_node *resize = lnx_made_by(lnx_if_unshared(lut->in[0]), &lnx_op_resize);
    if (!resize || !lnx_only_moves(resize) || lut->out[0]->type.rank < 0)
        return NULL;
    const lnx_tensor *x = &resize->in[0]->type, *y = &resize->out[0]->type;
    for (int axis = 0; axis < y->rank; axis++)
        if (lnx_dim(x, axis) >= 0
                ? y->dims[axis] < x->dims[axis]
                : y->dims[axis] != lnx_dim(x, axis) || !lnx_is_symbol(y->dims[axis]))
            return NULL;
    return lnx_reapply(b, resize, lnx_reapply(b, lut, resize->in[0]));
}

static lnx_value *fuse_binary(lnx_builder *b, const lnx_node *node)
{
    int kind = node->attrs.kind;
    lnx_value *y = kind == LNX_MUL || kind == LNX_DIV ? as_normalized(b, node) : NULL;
    if (!y && kind == LNX_MUL)
        y = as_selu(b, node);
    for (int side = 0; !y && side < 2; side++) {
        if (kind == LNX_MUL) {
            y = as_swish(b, node, node->in[side], node->in[!side]);
            y = y ? y : as_mish(b, node, node->in[side], node->in[!side]);
        } else if (kind == LNX_ADD) {
            y = as_elu(b, node->in[side], node->in[!side]);
        } else if (kind == LNX_MAX) {
            y = as_leaky_relu(b, node->in[side], node->in[!side]);
        }
    }
    return y;
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_lut)
        return look_up_first(b, node);
    if (node->out[0]->type.dtype != LNX_FLOAT32)
        return NULL;
    if (node->op == &lnx_op_binary)
        return fuse_binary(b, node);
    if (node->op == &lnx_op_clamp)
        return as_hard_sigmoid(b, node);
    return node->op == &lnx_op_select ? as_prelu(b, node) : NULL;
}

const lnx_pass lnx_fuse_activations = {.rewrite = fuse, .hazards = LNX_ALL_HAZARDS};
