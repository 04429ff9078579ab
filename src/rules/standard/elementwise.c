/* Operators that work element by element. */
#include <math.h>

#include "rules/lowering.h"
#include "rules/standard/legacy.h"

static void lower_unary(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_unary(b, n->rule->variant, n->in[0]);
}

static lnx_value *second_input(lnx_builder *b, lnx_node_context *n)
{
    int64_t axes[LNX_MAX_RANK];
    size_t count = lnx_legacy_broadcast_axes(n, axes);
    return count ? lnx_reshape(b, LNX_UNSQUEEZE, n->in[1], lnx_ints(b, axes, count)) : n->in[1];
}

static void lower_binary(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_binary(b, n->rule->variant, n->in[0], second_input(b, n));
}

static void lower_variadic(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = n->in[0];
    for (size_t i = 1; i < n->input_count; i++)
        n->out[0] = lnx_binary(b, n->rule->variant, n->out[0], n->in[i]);
}

static void lower_mean(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *sum = lnx_at_least_float32(b, n->in[0]);
    for (size_t i = 1; i < n->input_count; i++)
        sum = lnx_add(b, sum, n->in[i] ? lnx_at_least_float32(b, n->in[i]) : NULL);
    lnx_cast_output(n, lnx_div_scalar(b, sum, (double)n->input_count));
}

static void lower_mod(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_binary(b, lnx_attr_flag(n, "fmod") ? LNX_FMOD : LNX_MOD, n->in[0], n->in[1]);
}

static void lower_bit_shift(lnx_builder *b, lnx_node_context *n)
{
    bool is_right = lnx_attr_choice(n, "direction", "LEFT RIGHT");
    n->out[0] = lnx_binary(b, is_right ? LNX_SHIFT_RIGHT : LNX_SHIFT_LEFT, n->in[0], n->in[1]);
}

static void lower_bitwise_not(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_binary(b, LNX_XOR, n->in[0],
                           lnx_cast(b, lnx_scalar(b, LNX_INT64, -1), n->in[0]->type.dtype));
}

static void lower_reciprocal(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_div(b, lnx_scalar_like(b, n->in[0], 1), n->in[0]);
}

static void lower_is_nan(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_unary(b, LNX_NOT, lnx_equal(b, n->in[0], n->in[0]));
}

/* If neither infinity is wanted, x is compared with NaN, which nothing equals. */
static void lower_is_inf(lnx_builder *b, lnx_node_context *n)
{
    bool negative = lnx_attr_flag(n, "detect_negative"),
         positive = lnx_attr_flag(n, "detect_positive");
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_value *wanted = lnx_scalar_like(b, x, positive ? INFINITY : negative ? -INFINITY : NAN);
    n->out[0] = lnx_equal(b, negative && positive ? lnx_unary(b, LNX_ABS, x) : x, wanted);
}

static void lower_compare(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_compare(b, n->rule->variant, n->in[0], second_input(b, n));
}

static void lower_greater(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_compare(b, n->rule->variant, second_input(b, n), n->in[0]);
}

static void lower_where(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_select(b, n->in[0], n->in[1], n->in[2]);
}

static void lower_relu(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_clamp_to(b, n->in[0], lnx_scalar_like(b, n->in[0], 0), NULL);
}

static void lower_clip(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *low = n->opset < 11 ? lnx_clip_bound(n, "min") : n->in[1];
    lnx_value *high = n->opset < 11 ? lnx_clip_bound(n, "max") : n->in[2];
    n->out[0] = lnx_clamp_to(b, n->in[0], low, high);
}

/* Returns x with 0 for each element that is out of the integer type's range once truncated. */
static lnx_value *zero_unless_fits(lnx_builder *b, lnx_value *x, lnx_dtype dtype)
{
    x = lnx_at_least_float32(b, x);
    lnx_value *below = lnx_scalar_like(b, x, (double)lnx_dtype_lowest(dtype) - 1);
    lnx_value *above = lnx_scalar_like(b, x, (double)lnx_dtype_highest(dtype) + 1);
    lnx_value *fits = lnx_binary(b, LNX_AND, lnx_less(b, below, x), lnx_less(b, x, above));
    return lnx_select(b, fits, x, lnx_scalar_like(b, x, 0));
}

/* A float that 4-bit or 2-bit integers cannot hold has no defined result. ONNX's own cases of
 * opset 28 give 0, while those published with earlier opsets wrap around. */
static lnx_value *cast_to(lnx_builder *b, lnx_node_context *n, lnx_dtype dtype)
{
    if (dtype == LNX_STRING || n->in[0]->type.dtype == LNX_STRING)
        return lnx_cast(b, n->in[0], dtype);
    if (n->opset >= 28 && lnx_dtype_in(n->in[0]->type.dtype, LNX_FLOATS) &&
        lnx_dtype_in(dtype, LNX_INTEGERS) && lnx_dtype_bits(dtype) < 8)
        return lnx_cast(b, zero_unless_fits(b, n->in[0], dtype), dtype);
    bool overflows = lnx_attr(n, "saturate") && !lnx_attr_flag(n, "saturate");
    lnx_attrs attrs = {.dtype = dtype, .cast.no_saturate = overflows};
    if (dtype == LNX_FLOAT8_E8M0)
        attrs.cast.rounding = lnx_attr_choice(n, "round_mode", "up down nearest");
    return n->in[0]->type.dtype == dtype ? n->in[0] : LNX_EMIT(b, &lnx_op_cast, &attrs, n->in[0]);
}

static void lower_cast(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = cast_to(b, n, n->input_count > 1 ? n->in[1]->type.dtype : lnx_cast_target(n));
}

static void lower_bitcast(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] =
        LNX_EMIT(b, &lnx_op_bitcast, &(lnx_attrs){.dtype = lnx_attr_dtype(n, "to")}, n->in[0]);
}

#define CAST_ATTRIBUTES "round_mode:s=up saturate:i=1"
#define UNARY(op, first, kind) \
    LNX_RULE(op, first, LNX_LATEST, {1, 1}, {1, 1}, "", lower_unary, kind)
#define BINARY(op, lower, kind)                                              \
    LNX_RULE(op, 1, 6, {2, 2}, {1, 1}, "axis:i broadcast:i=0", lower, kind), \
        LNX_RULE(op, 7, LNX_LATEST, {2, 2}, {1, 1}, "", lower, kind)

const lnx_rule lnx_elementwise_rules[] = {
    UNARY("Abs", 1, LNX_ABS),
    UNARY("Acos", 7, LNX_ACOS),
    UNARY("Acosh", 9, LNX_ACOSH),
    UNARY("Asin", 7, LNX_ASIN),
    UNARY("Asinh", 9, LNX_ASINH),
    UNARY("Atan", 7, LNX_ATAN),
    UNARY("Atanh", 9, LNX_ATANH),
    UNARY("Ceil", 1, LNX_CEIL),
    UNARY("Cos", 7, LNX_COS),
    UNARY("Cosh", 9, LNX_COSH),
    UNARY("Erf", 9, LNX_ERF),
    UNARY("Exp", 1, LNX_EXP),
    UNARY("Expm1", 29, LNX_EXPM1),
    UNARY("Floor", 1, LNX_FLOOR),
    UNARY("Log", 1, LNX_LOG),
    UNARY("Log1p", 29, LNX_LOG1P),
    UNARY("Neg", 1, LNX_NEG),
    UNARY("Not", 1, LNX_NOT),
    UNARY("Round", 11, LNX_ROUND),
    UNARY("Sigmoid", 1, LNX_SIGMOID),
    UNARY("Sign", 9, LNX_SIGN),
    UNARY("Sin", 7, LNX_SIN),
    UNARY("Sinh", 9, LNX_SINH),
    UNARY("Softplus", 1, LNX_SOFTPLUS),
    UNARY("Sqrt", 1, LNX_SQRT),
    UNARY("Tan", 7, LNX_TAN),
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
    LNX_RULE("BitCast", 26, LNX_LATEST, {1, 1}, {1, 1}, "to:i!", lower_bitcast),
    LNX_RULE("BitShift", 11, LNX_LATEST, {2, 2}, {1, 1}, "direction:s!", lower_bit_shift),
    LNX_RULE("BitwiseAnd", 18, LNX_LATEST, {2, 2}, {1, 1}, "", lower_binary, LNX_AND),
    LNX_RULE("BitwiseNot", 18, LNX_LATEST, {1, 1}, {1, 1}, "", lower_bitwise_not),
    LNX_RULE("BitwiseOr", 18, LNX_LATEST, {2, 2}, {1, 1}, "", lower_binary, LNX_OR),
    LNX_RULE("BitwiseXor", 18, LNX_LATEST, {2, 2}, {1, 1}, "", lower_binary, LNX_XOR),
    LNX_RULE("IsInf", 10, LNX_LATEST, {1, 1}, {1, 1}, "detect_negative:i=1 detect_positive:i=1",
             lower_is_inf),
    LNX_RULE("IsNaN", 9, LNX_LATEST, {1, 1}, {1, 1}, "", lower_is_nan),
    LNX_RULE("Mean", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_mean),
    LNX_RULE("Mod", 10, LNX_LATEST, {2, 2}, {1, 1}, "fmod:i=0", lower_mod),
    LNX_RULE("Reciprocal", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_reciprocal),
    LNX_RULE("GreaterOrEqual", 12, LNX_LATEST, {2, 2}, {1, 1}, "", lower_greater, LNX_LESS_EQUAL),
    LNX_RULE("LessOrEqual", 12, LNX_LATEST, {2, 2}, {1, 1}, "", lower_compare, LNX_LESS_EQUAL),
    LNX_RULE("Max", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_variadic, LNX_MAX),
    LNX_RULE("Min", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_variadic, LNX_MIN),
    LNX_RULE("Sum", 1, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_variadic, LNX_ADD),
    LNX_RULE("Where", 9, LNX_LATEST, {3, 3}, {1, 1}, "", lower_where),
    LNX_RULE("Relu", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_relu),
    LNX_RULE("Clip", 1, 10, {1, 1}, {1, 1}, "max:f=3.4028235e38 min:f=-3.4028235e38", lower_clip),
    LNX_RULE("Clip", 11, LNX_LATEST, {1, 3}, {1, 1}, "", lower_clip),
    LNX_RULE("Cast", 1, 5, {1, 1}, {1, 1}, "to:s!", lower_cast),
    LNX_RULE("Cast", 6, LNX_LATEST, {1, 1}, {1, 1}, "to:i! " CAST_ATTRIBUTES, lower_cast),
    LNX_RULE("CastLike", 15, LNX_LATEST, {2, 2}, {1, 1}, CAST_ATTRIBUTES, lower_cast),
    {0},
};
