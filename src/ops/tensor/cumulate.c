/* Running sums and products along an axis. */
#include <math.h>

#include "base/elementary.h"
#include "ops/infer.h"

/* Sets *axis only if the axis and the rank are known. */
static lnx_status read_axis(const lnx_call *call, int *axis)
{
    int64_t given;
    LNX_TRY(lnx_read_number(call, 1, "axis", &given));
    bool known = given != LNX_UNKNOWN && call->in[0]->rank >= 0;
    return known ? lnx_check_axis(call, given, call->in[0]->rank, axis) : LNX_OK;
}

static lnx_status infer_cumulate(const lnx_call *call)
{
    lnx_set_type(call->out[0], call->in[0]->dtype, call->in[0]);
    LNX_TRY(lnx_check_family(call, call->in[0],
                             call->attrs->cumulate.of_logarithms ? LNX_FLOATS : LNX_NUMBERS));
    return read_axis(call, &(int){0});
}

/* log(exp(a) + exp(b)), with no overflow. */
static double add_logarithms(double a, double b)
{
    if (isinf(a) && a == b) /* Their difference would be NaN. */
        return a;
    return (a > b ? a : b) + lnx_log1p(lnx_exp(-fabs(a - b)));
}

static void cumulate_line(const lnx_call *call, lnx_span span, size_t origin)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    bool multiplies = call->attrs->kind == LNX_REDUCE_PRODUCT;
    bool excludes = call->attrs->cumulate.exclusive, is_real = lnx_dtype_in(x->dtype, LNX_FLOATS);
    bool of_logarithms = call->attrs->cumulate.of_logarithms;
    double real = of_logarithms ? -INFINITY : (double)multiplies;
    uint64_t bits = multiplies;
    for (size_t i = 0; i < span.length && lnx_poll(call, 1); i++) {
        size_t at =
            origin + (call->attrs->cumulate.reversed ? span.length - 1 - i : i) * span.inner;
        if (is_real) {
            double before = real, term = lnx_get_real(x, at);
            real = of_logarithms ? add_logarithms(real, term)
                   : multiplies  ? real * term
                                 : real + term;
            lnx_set_real(y, at, excludes ? before : real);
        } else {
            uint64_t before = bits, term = lnx_get_bits(x, at);
            bits = multiplies ? bits * term : bits + term;
            lnx_set_bits(y, at, excludes ? before : bits);
        }
    }
}

static lnx_status evaluate_cumulate(const lnx_call *call)
{
    int axis = 0;
    LNX_TRY(read_axis(call, &axis));
    lnx_span span = lnx_span_of(call->in[0], axis, axis + 1);
    for (size_t outer = 0; outer < span.outer && lnx_poll(call, 1); outer++)
        for (size_t i = 0; i < span.inner && lnx_poll(call, 1); i++)
            cumulate_line(call, span, outer * span.length * span.inner + i);
    return LNX_OK;
}

/* (x, axis): running sums or products. of_logarithms says that the terms of a sum, and the sum, are
 * given as their logarithms. */
const lnx_op lnx_op_cumulate =
    LNX_OP(cumulate, LNX_HALF_ROUNDS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1, LNX_KINDS(LNX_REDUCE_KINDS),
           LNX_ATTRS(LNX_ATTR(FLAG, cumulate, exclusive), LNX_ATTR(FLAG, cumulate, reversed),
                     LNX_ATTR(FLAG, cumulate, of_logarithms)),
           .infer = infer_cumulate, .evaluate = evaluate_cumulate);
