/* Softmax, and layer and RMS normalization. */
#include "ops/nn/normalize.h"

#include <math.h>

#include "base/elementary.h"

static lnx_status infer_along_axis(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_set_type(call->out[0], x->dtype, x);
    int axis;
    if (x->rank >= 0)
        LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    return lnx_check_family(call, x, LNX_FLOATS);
}

static void softmax_line(const lnx_call *call, size_t first, size_t length, size_t step)
{
    const lnx_tensor *x = call->in[0];
    size_t end = first + length * step;
    double greatest = -INFINITY;
    for (size_t i = first; i < end && lnx_poll(call, 1); i += step)
        greatest = fmax(greatest, lnx_get_real(x, i));
    /* The terms that are 1 are counted apart, so that the logarithm of a sum near 1 is precise. */
    double ones = 0, rest = 0;
    for (size_t i = first; i < end && lnx_poll(call, 1); i += step) {
        double shifted = lnx_get_real(x, i) - greatest;
        ones += shifted == 0;
        rest += shifted == 0 ? 0 : lnx_exp(shifted);
    }
    bool is_log = call->attrs->kind == LNX_LOG_SOFTMAX;
    double sum = ones + rest, log_sum = is_log ? lnx_log1p(ones - 1 + rest) : 0;
    for (size_t i = first; i < end && lnx_poll(call, 1); i += step) {
        double shifted = lnx_get_real(x, i) - greatest;
        lnx_set_real(call->out[0], i, is_log ? shifted - log_sum : lnx_exp(shifted) / sum);
    }
}

static lnx_status evaluate_softmax(const lnx_call *call)
{
    int axis = lnx_call_axis(call);
    lnx_span span = lnx_span_of(call->in[0], axis, axis + 1);
    for (size_t outer = 0; outer < span.outer && lnx_poll(call, 1); outer++)
        for (size_t inner = 0; inner < span.inner && lnx_poll(call, 1); inner++)
            softmax_line(call, outer * span.length * span.inner + inner, span.length, span.inner);
    return LNX_OK;
}

/* (x): with keeps_subnormals, the kernel may not give 0 for a subnormal result. */
const lnx_op lnx_op_softmax =
    LNX_OP(softmax, LNX_HALF_COMPUTES, LNX_LAYOUT_AXIS, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 1, .results = 1, LNX_KINDS(LNX_SOFTMAX_KINDS),
           LNX_ATTRS(LNX_AXIS_ATTR, LNX_ATTR(FLAG, activation, keeps_subnormals)),
           .infer = infer_along_axis, .evaluate = evaluate_softmax);

static lnx_status infer_norm(const lnx_call *call)
{
    for (size_t i = 1; i < call->input_count; i++) {
        LNX_TRY(lnx_check_family(call, call->in[i], LNX_FLOATS));
        LNX_TRY(lnx_check_fits(call, call->in[i], call->in[0], i == 1 ? "the scale" : "the bias"));
    }
    return infer_along_axis(call);
}

bool lnx_norm_has_row_parameters(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    const int axes = x->rank - lnx_call_axis(call);
    const int64_t length = lnx_dims_product(x, x->rank - axes, x->rank);
    for (size_t i = 1; i < call->input_count; i++) {
        const lnx_tensor *p = call->in[i];
        if (p && (lnx_dims_product(p, 0, p->rank) != length ||
                  lnx_dims_product(p, p->rank < axes ? 0 : p->rank - axes, p->rank) != length))
            return false;
    }
    return true;
}

typedef struct moments {
    double mean, deviation;
} moments;

static moments moments_of(const lnx_call *call, size_t first, size_t length)
{
    const lnx_tensor *x = call->in[0];
    const lnx_attrs *attrs = call->attrs;
    double sum = 0, squares = 0;
    for (size_t i = first; i < first + length && lnx_poll(call, 1); i++)
        sum += lnx_get_real(x, i);
    double mean = attrs->norm.uncentered ? 0 : sum / (double)length;
    for (size_t i = first; i < first + length && lnx_poll(call, 1); i++)
        squares += (lnx_get_real(x, i) - mean) * (lnx_get_real(x, i) - mean);
    return (moments){mean, sqrt(squares / (double)length + attrs->norm.epsilon)};
}

static lnx_status evaluate_norm(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *scale = call->in[1], *bias = call->in[2];
    size_t length = lnx_span_of(x, lnx_call_axis(call), x->rank).length;
    moments row = {0, 1};
    lnx_iterator iter;
    lnx_iter_init(&iter, x);
    lnx_iter_add_broadcast(&iter, scale ? scale : x);
    lnx_iter_add_broadcast(&iter, bias ? bias : x);
    for (lnx_iter_start(&iter); iter.rows_left && lnx_poll(call, 1); lnx_iter_next(&iter)) {
        for (int64_t i = 0; i < iter.length && lnx_poll(call, 1); i++) {
            size_t at = lnx_iter_at(&iter, 0, i);
            if (at % length == 0)
                row = moments_of(call, at, length);
            double y = (lnx_get_real(x, at) - row.mean) / row.deviation;
            y *= scale ? lnx_get_real(scale, lnx_iter_at(&iter, 1, i)) : 1;
            y += bias ? lnx_get_real(bias, lnx_iter_at(&iter, 2, i)) : 0;
            lnx_set_real(call->out[0], at, y);
        }
    }
    return LNX_OK;
}

/* (x, [scale], [bias]): layer normalization over the axes from axis on. uncentered takes the mean
 * as 0, which is RMS normalization. */
const lnx_op lnx_op_norm = LNX_OP(
    norm, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
    .required = 1, .optional = 2, .results = 1,
    LNX_ATTRS(LNX_AXIS_ATTR, LNX_ATTR(REAL, norm, epsilon), LNX_ATTR(FLAG, norm, uncentered)),
    .infer = infer_norm, .evaluate = evaluate_norm);
