/* Operators that work element by element. */
#include <math.h>

#include "rules/standard/common.h"

static void lower_unary(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_unary(b, n->rule->variant, n->in[0]);
}

/* Before opset 7, the second input's axes could start at a given axis of the first. */
static lnx_value *second_input(lnx_builder *b, lnx_site *n)
{
    if (!lnx_attr_int(n, "broadcast") || !lnx_attr(n, "axis"))
        return n->in[1];
    int rank = lnx_rank(b, n->in[0]), covered = lnx_rank(b, n->in[1]);
    int64_t axis = lnx_attr_int32(n, "axis"), axes[LNX_MAX_RANK];
    int64_t trailing = (axis < 0 ? -axis : rank - axis) - covered;
    if (trailing < 0 || trailing + covered > rank)
        return lnx_invalid(b, "axis %" PRId64 " does not fit the inputs' ranks", axis);
    for (int i = 0; i < trailing; i++)
        axes[i] = covered + i;
    return lnx_reshape(b, LNX_UNSQUEEZE, n->in[1], lnx_ints(b, axes, (size_t)trailing));
}

static void lower_binary(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_binary(b, n->rule->variant, n->in[0], second_input(b, n));
}

static void lower_variadic(lnx_builder *b, lnx_site *n)
{
    n->out[0] = n->in[0];
    for (size_t i = 1; i < n->input_count; i++)
        n->out[0] = lnx_binary(b, n->rule->variant, n->out[0], n->in[i]);
}

static void lower_compare(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_compare(b, n->rule->variant, n->in[0], second_input(b, n));
}

static void lower_greater(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_compare(b, n->rule->variant, second_input(b, n), n->in[0]);
}

static void lower_where(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_select(b, n->in[0], n->in[1], n->in[2]);
}

static void lower_relu(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_clamp_to(b, n->in[0], lnx_scalar_like(b, n->in[0], 0), NULL);
}

static void lower_leaky_relu(lnx_builder *b, lnx_site *n)
{
    lnx_value *x = n->in[0], *alpha = lnx_scalar_like(b, x, lnx_attr_float(n, "alpha"));
    lnx_value *is_negative = lnx_compare(b, LNX_LESS, x, lnx_scalar_like(b, x, 0));
    n->out[0] = lnx_select(b, is_negative, lnx_binary(b, LNX_MUL, x, alpha), x);
}

static void lower_clip(lnx_builder *b, lnx_site *n)
{
    n->out[0] = lnx_clamp_to(b, n->in[0], n->in[1], n->in[2]);
}

static void lower_clip_by_attributes(lnx_builder *b, lnx_site *n)
{
    lnx_value *x = n->in[0], *low = lnx_scalar_like(b, x, lnx_attr_float(n, "min"));
    n->out[0] = lnx_clamp_to(b, x, low, lnx_scalar_like(b, x, lnx_attr_float(n, "max")));
}

static lnx_value *with_number(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, double number)
{
    return lnx_binary(b, kind, x, lnx_scalar_like(b, x, number));
}

/* x (1 + tanh(u)) / 2 is x sigmoid(2 u), which does not cancel for negative x. */
static void lower_gelu(lnx_builder *b, lnx_site *n)
{
    if (lnx_attr_choice(n, "approximate", "none tanh") == 0) {
        n->out[0] = lnx_unary(b, LNX_GELU, n->in[0]);
        return;
    }
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_value *cube = lnx_binary(b, LNX_MUL, lnx_binary(b, LNX_MUL, x, x), x);
    lnx_value *sum = lnx_binary(b, LNX_ADD, x, with_number(b, LNX_MUL, cube, 0.044715));
    lnx_value *gate = lnx_unary(b, LNX_SIGMOID, with_number(b, LNX_MUL, sum, 2 * sqrt(M_2_PI)));
    n->out[0] = lnx_cast(b, lnx_binary(b, LNX_MUL, x, gate), n->in[0]->type.dtype);
}

static lnx_value *cast_to(lnx_builder *b, lnx_site *n, lnx_dtype dtype)
{
    if (dtype == LNX_FLOAT8_E8M0 && lnx_attr_choice(n, "round_mode", "up down nearest"))
        return lnx_unsupported(b, "only the round_mode \"up\" is supported");
    bool overflows = lnx_attr(n, "saturate") && !lnx_attr_int(n, "saturate");
    lnx_attrs attrs = {.dtype = dtype, .flags = overflows ? LNX_NO_SATURATE : 0};
    return n->in[0]->type.dtype == dtype ? n->in[0] : LNX_EMIT(b, &lnx_op_cast, &attrs, n->in[0]);
}

static void lower_cast(lnx_builder *b, lnx_site *n)
{
    n->out[0] = cast_to(b, n, lnx_attr_dtype(n, "to"));
}

static void lower_cast_by_name(lnx_builder *b, lnx_site *n)
{
    n->out[0] = cast_to(b, n, LNX_FLOAT32 + lnx_attr_choice(n, "to", LNX_OLD_TYPE_NAMES));
}

static void lower_cast_like(lnx_builder *b, lnx_site *n)
{
    n->out[0] = cast_to(b, n, n->in[1]->type.dtype);
}

#define CAST_ATTRIBUTES "round_mode:s=up saturate:i=1"
#define UNARY(op, first, kind) \
    LNX_RULE(op, first, LNX_LATEST, {1, 1}, {1, 1}, "", lower_unary, kind)
#define BINARY(op, lower, kind)                                              \
    LNX_RULE(op, 1, 6, {2, 2}, {1, 1}, "axis:i broadcast:i=0", lower, kind), \
        LNX_RULE(op, 7, LNX_LATEST, {2, 2}, {1, 1}, "", lower, kind)

const lnx_rule lnx_elementwise_rules[] = {
    UNARY("Abs", 1, LNX_ABS),
    UNARY("Ceil", 1, LNX_CEIL),
    UNARY("Erf", 9, LNX_ERF),
    UNARY("Exp", 1, LNX_EXP),
    UNARY("Floor", 1, LNX_FLOOR),
    UNARY("Log", 1, LNX_LOG),
    UNARY("Neg", 1, LNX_NEG),
    UNARY("Not", 1, LNX_NOT),
    UNARY("Round", 11, LNX_ROUND),
    UNARY("Sigmoid", 1, LNX_SIGMOID),
    UNARY("Sign", 9, LNX_SIGN),
    UNARY("Sqrt", 1, LNX_SQRT),
    UNARY("Tanh", 1, LNX_TANH),
    BINARY("Add", lower_binary, LNX_ADD),
    BINARY("And", lower_binary, LNX_AND),
    BINARY("Div", lower_binary, LNX_DIV),
    BINARY("Equal", lower_compare, LNX_EQUAL),
    BINARY("Greater", lower_greater, LNX_LESS),
    BINARY("Less", lower_compare, LNX_LESS),
    BINARY("Mul", lower_binary, LNX_MUL),
    BINARY("Or", lower_binary, LNX_OR),
    BINARY("Pow", lower_binary, LNX_POW),
    BINARY("Sub", lower_binary, LNX_SUB),
    BINARY("Xor", lower_binary, LNX_XOR),
    LNX_RULE("GreaterOrEqual", 12, LNX_LATEST, {2, 2}, {1, 1}, "", lower_greater, LNX_LESS_EQUAL),
    LNX_RULE("LessOrEqual", 12, LNX_LATEST, {2, 2}, {1, 1}, "", lower_compare, LNX_LESS_EQUAL),
    LNX_RULE("Max", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_variadic, LNX_MAX),
    LNX_RULE("Min", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_variadic, LNX_MIN),
    LNX_RULE("Sum", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_variadic, LNX_ADD),
    LNX_RULE("Where", 9, LNX_LATEST, {3, 3}, {1, 1}, "", lower_where),
    LNX_RULE("Relu", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_relu),
    LNX_RULE("LeakyRelu", 1, LNX_LATEST, {1, 1}, {1, 1}, "alpha:f=0.01", lower_leaky_relu),
    LNX_RULE("Clip", 1, 10, {1, 1}, {1, 1}, "max:f=3.4028235e38 min:f=-3.4028235e38",
             lower_clip_by_attributes),
    LNX_RULE("Clip", 11, LNX_LATEST, {1, 3}, {1, 1}, "", lower_clip),
    LNX_RULE("Gelu", 20, LNX_LATEST, {1, 1}, {1, 1}, "approximate:s=none", lower_gelu),
    LNX_RULE("Cast", 1, 5, {1, 1}, {1, 1}, "to:s!", lower_cast_by_name),
    LNX_RULE("Cast", 6, LNX_LATEST, {1, 1}, {1, 1}, "to:i! " CAST_ATTRIBUTES, lower_cast),
    LNX_RULE("CastLike", 15, LNX_LATEST, {2, 2}, {1, 1}, CAST_ATTRIBUTES, lower_cast_like),
    {0},
};
