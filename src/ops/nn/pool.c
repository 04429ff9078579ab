/* Pooling over a sliding window. */
#include <math.h>

#include "ops/infer.h"
#include "ops/nn/planar.h"

static lnx_status infer_pool(const lnx_call *call)
{
    int kind = call->attrs->kind;
    call->out[0]->dtype = kind == LNX_POOL_ARGMAX ? LNX_INT64 : call->in[0]->dtype;
    bool adds = kind == LNX_POOL_AVERAGE || kind == LNX_POOL_SUM;
    LNX_TRY(lnx_check_family(call, call->in[0], adds ? LNX_FLOATS : LNX_NUMBERS));
    return lnx_infer_in_any_layout(call, lnx_infer_window);
}

double lnx_padded_taps(const lnx_geometry *g, const size_t out[LNX_MAX_SPATIAL])
{
    double taps = 1;
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
        size_t room =
            g->pad_before[axis] + g->in[axis] + g->pad_after[axis] - out[axis] * g->stride[axis];
        taps *= (double)lnx_min(g->kernel[axis], lnx_divide_up(room, g->dilation[axis]));
    }
    return taps;
}

static size_t column_major(const lnx_geometry *g, size_t pixel)
{
    size_t at[LNX_MAX_SPATIAL];
    lnx_unravel(pixel, g->in, at);
    return (at[2] * g->in[1] + at[1]) * g->in[0] + at[0];
}

/* The part of a window that lies in the image: its first tap, and its size. */
static void clip_window(const lnx_geometry *g, const size_t out[LNX_MAX_SPATIAL],
                        size_t first[LNX_MAX_SPATIAL], size_t sizes[LNX_MAX_SPATIAL])
{
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
        size_t start = out[axis] * g->stride[axis], step = g->dilation[axis];
        size_t low = g->pad_before[axis], high = low + g->in[axis];
        size_t end = lnx_min(lnx_divide_up(high - lnx_min(start, high), step), g->kernel[axis]);
        first[axis] = lnx_min(lnx_divide_up(low - lnx_min(start, low), step), end);
        sizes[axis] = end - first[axis];
    }
}

static lnx_status pool_element(const lnx_call *call, const lnx_geometry *g, size_t index)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    size_t channel = index % g->channels, image = index / g->channels / lnx_volume(g->out);
    size_t out[LNX_MAX_SPATIAL], tap[LNX_MAX_SPATIAL] = {0}, best = SIZE_MAX;
    lnx_unravel(index / g->channels, g->out, out);
    size_t first[LNX_MAX_SPATIAL], sizes[LNX_MAX_SPATIAL];
    clip_window(g, out, first, sizes);
    size_t taps = lnx_volume(sizes);
    LNX_TRY(lnx_count_work(call, 1 + taps));
    double greatest = -INFINITY, sum = 0;
    for (size_t t = 0; t < taps && lnx_poll(call, 1); t++, lnx_advance(sizes, tap)) {
        size_t pixel = lnx_tap_pixel(
            g, out, (size_t[]){first[0] + tap[0], first[1] + tap[1], first[2] + tap[2]});
        double value = lnx_get_real(x, (image * lnx_volume(g->in) + pixel) * g->channels + channel);
        if (value > greatest || best == SIZE_MAX) {
            greatest = fmax(greatest, value);
            best = pixel;
        }
        sum += value;
    }

    if (call->attrs->kind == LNX_POOL_AVERAGE) {
        lnx_set_real(
            y, index,
            sum / (call->attrs->pool.count_padding ? lnx_padded_taps(g, out) : (double)taps));
    } else if (call->attrs->kind == LNX_POOL_SUM) {
        lnx_set_real(y, index, sum);
    } else if (call->attrs->kind == LNX_POOL_MAX) {
        bool is_empty_integer = best == SIZE_MAX && !lnx_dtype_in(x->dtype, LNX_FLOATS);
        lnx_set_real(y, index, is_empty_integer ? (double)lnx_dtype_lowest(x->dtype) : greatest);
    } else if (best == SIZE_MAX) {
        lnx_set_int(y, index, -1);
    } else {
        size_t plane = (image * g->channels + channel) * lnx_volume(g->in);
        lnx_set_bits(y, index,
                     plane + (call->attrs->pool.column_major ? column_major(g, best) : best));
    }
    return LNX_OK;
}

static lnx_status evaluate_pool(const lnx_call *call)
{
    lnx_geometry g = lnx_call_geometry(call);
    for (size_t i = 0, count = lnx_tensor_count(call->out[0]); i < count; i++)
        LNX_TRY(pool_element(call, &g, i));
    return LNX_OK;
}

/* A pool is planar on both sides or on neither. */
static bool check_pool(const lnx_node *node)
{
    for (int axis = 0; axis < node->attrs.window.rank; axis++)
        if (!node->attrs.window.kernel[axis])
            return false;
    return !node->attrs.window.planar_input == !node->attrs.window.planar_result;
}

/* (x): argmax gives positions in the input as it would lie channels-first, and with column_major
 * its spatial axes reversed. With count_padding an average's divisor counts the padding, and with
 * count_overhang also the taps that reach beyond it. */
const lnx_op lnx_op_pool =
    LNX_OP(pool, LNX_HALF_COMPUTES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
           .required = 1, .results = 1, LNX_KINDS(LNX_POOL_KINDS),
           LNX_ATTRS(LNX_WINDOW_ATTR, LNX_ATTR(FLAG, pool, count_padding),
                     LNX_ATTR(FLAG, pool, count_overhang), LNX_ATTR(FLAG, pool, column_major)),
           .selecting_kinds = LNX_BITS(LNX_POOL_MAX), .check = check_pool, .infer = infer_pool,
           .evaluate = evaluate_pool);
