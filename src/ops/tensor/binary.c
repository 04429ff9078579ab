/* The elementwise operators of several operands: binary, compare and select. */
#include "ops/tensor/binary.h"

#include <math.h>

#include "base/elementary.h"
#include "ops/infer.h"

static lnx_status infer_binary(const lnx_call *call)
{
    const lnx_tensor *a = call->in[0], *b = call->in[1];
    int kind = call->attrs->kind;
    bool is_bitwise = kind == LNX_AND || kind == LNX_OR || kind == LNX_XOR;
    bool is_shift = kind == LNX_SHIFT_LEFT || kind == LNX_SHIFT_RIGHT;
    LNX_TRY(lnx_check_family(call, a,
                             is_bitwise ? LNX_INTEGERS | LNX_BOOLS
                             : is_shift ? LNX_INTEGERS
                                        : LNX_NUMBERS));
    LNX_TRY(kind == LNX_POW ? lnx_check_family(call, b, LNX_NUMBERS)
                            : lnx_check_dtype(call, b, a->dtype));
    return lnx_infer_broadcast(call, a->dtype);
}

static inline double combine_reals(int kind, double a, double b)
{
    switch (kind) {
    case LNX_ADD:
        return a + b;
    case LNX_SUB:
        return a - b;
    case LNX_MUL:
        return a * b;
    case LNX_DIV:
        return a / b;
    case LNX_MIN:
        return a < b || isnan(a) ? a : b;
    case LNX_MAX:
        return a > b || isnan(a) ? a : b;
    case LNX_MOD:
        a = fmod(a, b);
        return a == 0 ? copysign(0, b) : (a < 0) != (b < 0) ? a + b : a;
    case LNX_FMOD:
        return fmod(a, b);
    default:
        return lnx_pow(a, b);
    }
}

static uint64_t signed_remainder(int kind, int64_t a, int64_t b)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return (uint64_t)(kind == LNX_MOD && rest && (rest < 0) != (b < 0) ? rest + b : rest);
}

/* Combines integers as unsigned bits, where overflow is defined. A divisor must not be 0. */
static uint64_t combine_ints(int kind, int64_t a, int64_t b, bool is_unsigned)
{
    uint64_t x = (uint64_t)a, y = (uint64_t)b;
    switch (kind) {
    case LNX_ADD:
        return x + y;
    case LNX_SUB:
        return x - y;
    case LNX_MUL:
        return x * y;
    case LNX_DIV:
        return is_unsigned ? x / y : b == -1 ? 0 - x : (uint64_t)(a / b);
    case LNX_MIN:
        return (is_unsigned ? x < y : a < b) ? x : y;
    case LNX_MAX:
        return (is_unsigned ? x > y : a > b) ? x : y;
    case LNX_MOD:
    case LNX_FMOD:
        return is_unsigned ? x % y : signed_remainder(kind, a, b);
    case LNX_SHIFT_LEFT:
        return y < 64 ? x << y : 0;
    case LNX_SHIFT_RIGHT:
        return is_unsigned ? (y < 64 ? x >> y : 0) : (uint64_t)(a >> (y < 64 ? y : 63));
    case LNX_AND:
        return x & y;
    case LNX_OR:
        return x | y;
    case LNX_XOR:
        return x ^ y;
    default:
        return lnx_integer_power(a, b);
    }
}

bool lnx_combine_elements(int kind, const lnx_tensor *y, size_t to, const lnx_tensor *a,
                          size_t left, const lnx_tensor *b, size_t right)
{
    if (lnx_dtype_in(a->dtype, LNX_FLOATS) || lnx_dtype_in(b->dtype, LNX_FLOATS)) {
        lnx_set_real(y, to, combine_reals(kind, lnx_get_real(a, left), lnx_get_real(b, right)));
        return true;
    }
    int64_t second = lnx_get_int(b, right);
    if (second == 0 && (kind == LNX_DIV || kind == LNX_MOD || kind == LNX_FMOD))
        return false;
    lnx_set_int(y, to,
                (int64_t)combine_ints(kind, lnx_get_int(a, left), second, a->dtype == LNX_UINT64));
    return true;
}

/* Arithmetic on weights is folded by this, without a call for each element. */
static void combine_float32_row(const lnx_call *call, const lnx_iterator *iter)
{
    float *y = call->out[0]->data;
    for (int64_t i = 0; i < iter->length && lnx_poll(call, 1); i++)
        y[lnx_iter_at(iter, 0, i)] = (float)combine_reals(
            call->attrs->kind, lnx_get_float32(call->in[0], lnx_iter_at(iter, 1, i)),
            lnx_get_float32(call->in[1], lnx_iter_at(iter, 2, i)));
}

static lnx_status evaluate_binary(const lnx_call *call)
{
    const bool is_float32 = call->in[0]->dtype == LNX_FLOAT32 && call->in[1]->dtype == LNX_FLOAT32;
    lnx_iterator iter;
    for (lnx_start_broadcast(&iter, call); iter.rows_left && lnx_poll(call, 1);
         lnx_iter_next(&iter)) {
        if (is_float32) {
            combine_float32_row(call, &iter);
            continue;
        }
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++)
            if (!lnx_combine_elements(call->attrs->kind, call->out[0], lnx_iter_at(&iter, 0, i),
                                      call->in[0], lnx_iter_at(&iter, 1, i), call->in[1],
                                      lnx_iter_at(&iter, 2, i)))
                return lnx_refuse(call, "an integer is divided by zero");
    }
    return LNX_OK;
}

static lnx_hazards binary_hazards(const lnx_node *node, size_t operand)
{
    int kind = node->attrs.kind;
    if (kind == LNX_POW || (kind == LNX_DIV && operand == 1))
        return LNX_SINGULARITIES;
    return kind == LNX_MOD || kind == LNX_FMOD ? LNX_DISCONTINUITIES : 0;
}

/* (a, b): integers wrap around, and their division rounds toward zero. pow's exponent may be of any
 * type. mod has the divisor's sign, and fmod the dividend's. */
const lnx_op lnx_op_binary =
    LNX_OP(binary, LNX_HALF_COMPUTES, LNX_LAYOUT_ANY, binary_hazards, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1, .traits = LNX_ELEMENTWISE, LNX_KINDS(LNX_BINARY_KINDS),
           .selecting_kinds = LNX_BITS(LNX_MIN, LNX_MAX), .infer = infer_binary,
           .evaluate = evaluate_binary);

static lnx_status infer_compare(const lnx_call *call)
{
    if (call->attrs->kind != LNX_EQUAL || call->in[0]->dtype != LNX_STRING)
        LNX_TRY(lnx_check_family(call, call->in[0], LNX_SCALARS));
    LNX_TRY(lnx_check_dtype(call, call->in[1], call->in[0]->dtype));
    return lnx_infer_broadcast(call, LNX_BOOL);
}

static lnx_status evaluate_compare(const lnx_call *call)
{
    const lnx_tensor *a = call->in[0], *b = call->in[1];
    int kind = call->attrs->kind;
    lnx_iterator iter;
    for (lnx_start_broadcast(&iter, call); iter.rows_left && lnx_poll(call, 1);
         lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            size_t left = lnx_iter_at(&iter, 1, i), right = lnx_iter_at(&iter, 2, i);
            if (a->dtype == LNX_STRING)
                LNX_TRY(lnx_count_work(call, lnx_element_work(a, left)));
            bool holds = (kind != LNX_EQUAL && lnx_element_less(a, left, b, right)) ||
                         (kind != LNX_LESS && lnx_element_equal(a, left, b, right));
            lnx_set_bits(call->out[0], lnx_iter_at(&iter, 0, i), holds);
        }
    }
    return LNX_OK;
}

/* Comparing a value with itself only tests for NaN. */
static lnx_hazards compare_hazards(const lnx_node *node, size_t operand)
{
    return node->in[operand] != node->in[!operand] ? LNX_DISCONTINUITIES : 0;
}

/* (a, b): strings can only be compared for equality. */
const lnx_op lnx_op_compare =
    LNX_OP(compare, LNX_HALF_AS_IS, LNX_LAYOUT_ANY, compare_hazards, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1, .traits = LNX_ELEMENTWISE, LNX_KINDS(LNX_COMPARE_KINDS),
           .infer = infer_compare, .evaluate = evaluate_compare);

static lnx_status infer_select(const lnx_call *call)
{
    LNX_TRY(lnx_check_dtype(call, call->in[0], LNX_BOOL));
    LNX_TRY(lnx_check_dtype(call, call->in[2], call->in[1]->dtype));
    return lnx_infer_broadcast(call, call->in[1]->dtype);
}

static lnx_status evaluate_select(const lnx_call *call)
{
    lnx_iterator iter;
    for (lnx_start_broadcast(&iter, call); iter.rows_left && lnx_poll(call, 1);
         lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            int chosen = lnx_get_bits(call->in[0], lnx_iter_at(&iter, 1, i)) ? 1 : 2;
            lnx_copy_elements(call->out[0], lnx_iter_at(&iter, 0, i), call->in[chosen],
                              lnx_iter_at(&iter, chosen + 1, i), 1);
        }
    }
    return LNX_OK;
}

/* (condition, a, b) */
const lnx_op lnx_op_select =
    LNX_OP(select, LNX_HALF_SELECTS, LNX_LAYOUT_ANY, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .results = 1, .traits = LNX_ELEMENTWISE, .infer = infer_select,
           .evaluate = evaluate_select);
