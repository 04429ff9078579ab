/* The elementwise operators of one tensor: unary, clamp, cast and bitcast. */
#include <math.h>

#include "base/elementary.h"
#include "base/minifloat.h"
#include "ops/infer.h"

static double negate(double x)
{
    return -x;
}

static double sign(double x)
{
    return x > 0 ? 1 : x < 0 ? -1 : x;
}

static double sigmoid(double x)
{
    return 1 / (1 + lnx_exp(-x));
}

static double softplus(double x)
{
    return (x > 0 ? x : 0) + lnx_log1p(lnx_exp(-fabs(x)));
}

static double gelu(double x)
{
    return 0.5 * x * lnx_erfc(-x * (LNX_SQRT2 / 2));
}

static int64_t negate_int(int64_t x)
{
    return (int64_t)(0 - (uint64_t)x);
}

static int64_t abs_int(int64_t x)
{
    return x < 0 ? negate_int(x) : x;
}

static int64_t logical_not(int64_t x)
{
    return !x;
}

static int64_t flip_sign(int64_t x)
{
    return x ^ 0x80;
}

/* Integers go through the real function if there is no exact one. */
static const struct {
    double (*real)(double);
    int64_t (*exact)(int64_t);
    unsigned families;
    lnx_hazards hazards;
} functions[LNX_UNARY_COUNT] = {
    [LNX_ABS] = {fabs, abs_int, LNX_NUMBERS, 0},
    [LNX_NEG] = {negate, negate_int, LNX_NUMBERS, 0},
    [LNX_SIGN] = {sign, NULL, LNX_NUMBERS, LNX_DISCONTINUITIES},
    [LNX_NOT] = {NULL, logical_not, LNX_BOOLS, 0},
    [LNX_FLIP_SIGN] = {NULL, flip_sign, LNX_INTEGERS, 0},
    [LNX_FLOOR] = {floor, NULL, LNX_FLOATS, LNX_DISCONTINUITIES},
    [LNX_CEIL] = {ceil, NULL, LNX_FLOATS, LNX_DISCONTINUITIES},
    [LNX_ROUND] = {nearbyint, NULL, LNX_FLOATS, LNX_DISCONTINUITIES},
    [LNX_SQRT] = {sqrt, NULL, LNX_FLOATS, LNX_SINGULARITIES},
    [LNX_EXP] = {lnx_exp, NULL, LNX_FLOATS, 0},
    [LNX_LOG] = {lnx_log, NULL, LNX_FLOATS, LNX_SINGULARITIES},
    [LNX_ERF] = {lnx_erf, NULL, LNX_NUMBERS, 0},
    [LNX_TANH] = {lnx_tanh, NULL, LNX_FLOATS, 0},
    [LNX_SIN] = {lnx_sin, NULL, LNX_FLOATS, 0},
    [LNX_COS] = {lnx_cos, NULL, LNX_FLOATS, 0},
    [LNX_TAN] = {lnx_tan, NULL, LNX_FLOATS, 0},
    [LNX_ASIN] = {lnx_asin, NULL, LNX_FLOATS, LNX_SINGULARITIES},
    [LNX_ACOS] = {lnx_acos, NULL, LNX_FLOATS, LNX_SINGULARITIES},
    [LNX_ATAN] = {lnx_atan, NULL, LNX_FLOATS, 0},
    [LNX_SINH] = {lnx_sinh, NULL, LNX_FLOATS, 0},
    [LNX_COSH] = {lnx_cosh, NULL, LNX_FLOATS, 0},
    [LNX_ASINH] = {lnx_asinh, NULL, LNX_FLOATS, 0},
    [LNX_ACOSH] = {lnx_acosh, NULL, LNX_FLOATS, LNX_SINGULARITIES},
    [LNX_ATANH] = {lnx_atanh, NULL, LNX_FLOATS, LNX_SINGULARITIES},
    [LNX_SOFTPLUS] = {softplus, NULL, LNX_FLOATS, 0},
    [LNX_SIGMOID] = {sigmoid, NULL, LNX_FLOATS, 0},
    [LNX_GELU] = {gelu, NULL, LNX_FLOATS, 0},
    [LNX_EXPM1] = {lnx_expm1, NULL, LNX_FLOATS, 0},
    [LNX_LOG1P] = {lnx_log1p, NULL, LNX_FLOATS, LNX_SINGULARITIES},
};

static lnx_status infer_unary(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_dtype flipped = x->dtype == LNX_INT8 ? LNX_UINT8 : LNX_INT8;
    lnx_set_type(call->out[0], call->attrs->kind == LNX_FLIP_SIGN ? flipped : x->dtype, x);
    if (call->attrs->kind == LNX_FLIP_SIGN && !lnx_dtype_is_byte(x->dtype))
        return lnx_refuse(call, "it takes bytes, and not %s", LNX_TYPE(x));
    return lnx_check_family(call, x, functions[call->attrs->kind].families);
}

static lnx_status evaluate_unary(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    int kind = call->attrs->kind;
    bool is_exact = functions[kind].exact && !lnx_dtype_in(x->dtype, LNX_FLOATS);
    bool is_identity = kind == LNX_ABS && x->dtype == LNX_UINT64;
    for (size_t i = 0, count = lnx_tensor_count(x); i < count && lnx_poll(call, 1); i++) {
        if (is_identity)
            lnx_copy_elements(y, i, x, i, 1);
        else if (is_exact)
            lnx_set_int(y, i, functions[kind].exact(lnx_get_int(x, i)));
        else
            lnx_set_real(y, i, functions[kind].real(lnx_get_real(x, i)));
    }
    return LNX_OK;
}

static lnx_hazards unary_hazards(const lnx_node *node, size_t operand)
{
    (void)operand;
    return functions[node->attrs.kind].hazards;
}

/* (x): flip_sign maps between int8 and uint8 by adding or subtracting 128. With keeps_subnormals,
 * the kernel of sigmoid or softplus may not give 0 for a subnormal result. */
const lnx_op lnx_op_unary =
    LNX_OP(unary, LNX_HALF_COMPUTES, LNX_LAYOUT_ANY, unary_hazards, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .traits = LNX_ELEMENTWISE, LNX_KINDS(LNX_UNARY_KINDS),
           LNX_ATTRS(LNX_ATTR(FLAG, activation, keeps_subnormals)),
           .selecting_kinds = LNX_BITS(LNX_ABS, LNX_NEG), .infer = infer_unary,
           .evaluate = evaluate_unary);

static lnx_status infer_clamp(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_set_type(call->out[0], x->dtype, x);
    for (size_t i = 1; i < call->input_count; i++) {
        LNX_TRY(lnx_check_dtype(call, call->in[i], x->dtype));
        LNX_TRY(lnx_check_single(call, call->in[i], "each bound"));
    }
    return lnx_check_family(call, x, LNX_NUMBERS);
}

/* Quantized weights of a narrow range are folded by this, without a call for each element. */
static lnx_status clamp_bytes(const lnx_call *call)
{
    const int flip = call->in[0]->dtype == LNX_INT8 ? 128 : 0;
    const int64_t low = call->in[1] ? lnx_get_int(call->in[1], 0) + flip : 0;
    const int64_t high = call->in[2] ? lnx_get_int(call->in[2], 0) + flip : UINT8_MAX;
    const uint8_t *x = call->in[0]->data;
    uint8_t *y = call->out[0]->data;
    for (size_t i = 0, count = lnx_tensor_count(call->in[0]); i < count && lnx_poll(call, 1); i++) {
        const int64_t raised = (x[i] ^ flip) < low ? low : x[i] ^ flip;
        y[i] = (uint8_t)((raised > high ? high : raised) ^ flip);
    }
    return LNX_OK;
}

static lnx_status evaluate_clamp(const lnx_call *call)
{
    if (lnx_dtype_is_byte(call->in[0]->dtype))
        return clamp_bytes(call);
    const lnx_tensor *x = call->in[0], *low = call->in[1], *high = call->in[2], *y = call->out[0];
    for (size_t i = 0, count = lnx_tensor_count(x); i < count && lnx_poll(call, 1); i++) {
        bool is_low = low && lnx_element_less(x, i, low, 0);
        lnx_copy_elements(y, i, is_low ? low : x, is_low ? 0 : i, 1);
        if (high && lnx_element_less(high, 0, y, i))
            lnx_copy_elements(y, i, high, 0, 1);
    }
    return LNX_OK;
}

/* (x, [low], [high]): each bound has one element, and high wins if they cross. */
const lnx_op lnx_op_clamp =
    LNX_OP(clamp, LNX_HALF_SELECTS, LNX_LAYOUT_ANY, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .optional = 2, .results = 1, .traits = LNX_ELEMENTWISE,
           .infer = infer_clamp, .evaluate = evaluate_clamp);

static lnx_status infer_cast(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_dtype to = call->attrs->dtype;
    if (!lnx_dtype_in(x->dtype, LNX_SCALARS) || !lnx_dtype_in(to, LNX_SCALARS))
        return lnx_fail(call->error, LNX_UNSUPPORTED, "a cast from %s to %s is not supported",
                        lnx_dtype_name(x->dtype), lnx_dtype_name(to));
    lnx_set_type(call->out[0], to, x);
    return LNX_OK;
}

/* Rounds to a power of two for float8_e8m0, whose encoding would otherwise round up. */
static double round_for_cast(int rounding, double x)
{
    if (rounding == LNX_CAST_UP || x == 0 || !isfinite(x))
        return x;
    double below = ldexp(1, ilogb(x));
    return rounding == LNX_CAST_NEAREST && fabs(x) >= 1.5 * below ? 2 * below : below;
}

static lnx_status evaluate_cast(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    int rounding = call->attrs->cast.rounding;
    bool to_float = lnx_dtype_in(y->dtype, LNX_FLOATS);
    bool overflows = to_float && lnx_dtype_bits(y->dtype) == 8 && call->attrs->cast.no_saturate;
    bool is_real = lnx_dtype_in(x->dtype, LNX_FLOATS) || (x->dtype == LNX_UINT64 && to_float);
    for (size_t i = 0, count = lnx_tensor_count(x); i < count && lnx_poll(call, 1); i++) {
        if (overflows || rounding != LNX_CAST_UP)
            lnx_set_bits(y, i,
                         lnx_minifloat_encode(
                             y->dtype, round_for_cast(rounding, lnx_get_real(x, i)), !overflows));
        else if (is_real)
            lnx_set_real(y, i, lnx_get_real(x, i));
        else
            lnx_set_int(y, i, lnx_get_int(x, i));
    }
    return LNX_OK;
}

static lnx_hazards cast_hazards(const lnx_node *node, size_t operand)
{
    (void)operand;
    lnx_dtype to = node->attrs.dtype;
    return lnx_dtype_in(to, LNX_FLOATS) && lnx_dtype_bits(to) > 8 ? 0 : LNX_DISCONTINUITIES;
}

/* (x): rounding matters only for float8_e8m0, and no_saturate only for float8. for_precision marks
 * a cast to or from the type that an operator is computed in. The model does not ask for such a
 * cast, so a pass may leave it out. */
const lnx_op lnx_op_cast =
    LNX_OP(cast, LNX_HALF_AS_IS, LNX_LAYOUT_ANY, cast_hazards, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, .traits = LNX_ELEMENTWISE,
           LNX_ATTRS(LNX_DTYPE_ATTR, LNX_CHOICE_ATTR(cast, rounding, "up", "down", "nearest"),
                     LNX_ATTR(FLAG, cast, no_saturate), LNX_ATTR(FLAG, cast, for_precision)),
           .infer = infer_cast, .evaluate = evaluate_cast);

static lnx_status infer_bitcast(const lnx_call *call)
{
    lnx_dtype from = call->in[0]->dtype, to = call->attrs->dtype;
    if (from == LNX_STRING || to == LNX_STRING || lnx_dtype_bits(from) != lnx_dtype_bits(to))
        return lnx_refuse(call, "the bits of %s cannot be read as %s", lnx_dtype_name(from),
                          lnx_dtype_name(to));
    lnx_set_type(call->out[0], to, call->in[0]);
    return LNX_OK;
}

/* (x): the same bits, in a type of the same width. */
const lnx_op lnx_op_bitcast =
    LNX_OP(bitcast, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, lnx_discontinuous, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, LNX_ATTRS(LNX_DTYPE_ATTR), .infer = infer_bitcast,
           .evaluate = lnx_copy_operand);
