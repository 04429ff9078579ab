/* The sizes of a sliding window's result and padding. */
#include "ops/infer.h"

typedef struct placement {
    int64_t out, before, after;
} placement;

static int64_t kernel_size(const lnx_call *call, int axis)
{
    const lnx_tensor *w = lnx_is_convolution(call->op) ? call->in[LNX_LAYER_W] : NULL;
    if (!w)
        return call->attrs->window.kernel[axis];
    return w->rank < 0 ? LNX_UNKNOWN : w->dims[axis + 2];
}

/* The kernel size must be known, and at most INT32_MAX. out is -1 if the window does not fit. A
 * pool's window may be too long, as in onnxruntime: by less than one stride it counts once, and by
 * less than two it gives no result. */
static placement place_window(const lnx_call *call, int axis, int64_t in, int64_t kernel)
{
    const lnx_window *window = &call->attrs->window;
    int64_t stride = window->stride[axis], span = (kernel - 1) * window->dilation[axis] + 1;
    placement p = {.before = window->pad_before[axis], .after = window->pad_after[axis]};
    bool is_same = window->padding != LNX_PAD_EXPLICIT;
    if (in < 0) {
        p.out = stride == 1 && (is_same || p.before + p.after == span - 1) ? in : LNX_UNKNOWN;
    } else if (is_same) {
        p.out = (in + stride - 1) / stride;
        int64_t total = lnx_clamp((p.out - 1) * stride + span - in, 0, INT64_MAX);
        p.before = window->padding == LNX_PAD_SAME_UPPER ? total / 2 : total - total / 2;
        p.after = total - p.before;
    } else if (call->op == &lnx_op_pool && in > 0 && in + p.before + p.after < span) {
        p.out = lnx_clamp(1 - (span - in - p.before - p.after) / stride, -1, 1);
    } else {
        int64_t room = in + p.before + p.after - span + (window->ceil_mode ? stride - 1 : 0);
        p.out = room < 0 ? -1 : room / stride + 1;
        if (window->ceil_mode && p.out > 0 && (p.out - 1) * stride >= in + p.before)
            p.out--; /* A window may not start in the trailing padding. */
    }
    return p;
}

lnx_status lnx_infer_window(const lnx_call *call)
{
    const lnx_window *window = &call->attrs->window;
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    lnx_set_unknown_shape(y, window->rank + 2);
    if (x->rank < 0)
        return LNX_OK;
    if (x->rank != y->rank)
        return lnx_refuse(call, "the input has rank %d, but needs rank %d", x->rank, y->rank);
    y->dims[0] = x->dims[0];
    y->dims[y->rank - 1] = x->dims[x->rank - 1];
    for (int axis = 0; axis < window->rank; axis++) {
        int64_t kernel = kernel_size(call, axis), in = x->dims[axis + 1];
        if (kernel < 0)
            continue;
        if (kernel == 0 || kernel > INT32_MAX ||
            (window->kernel[axis] && window->kernel[axis] != kernel))
            return lnx_refuse(call,
                              "the weights have kernel size %" PRId64 ", and kernel_shape says %d",
                              kernel, window->kernel[axis]);
        y->dims[axis + 1] = place_window(call, axis, in, kernel).out;
        if (y->dims[axis + 1] == -1)
            return lnx_refuse(call,
                              "a kernel of size %" PRId64 " does not fit an input of size %" PRId64,
                              kernel, in);
    }
    return LNX_OK;
}

lnx_geometry lnx_call_geometry(const lnx_call *call)
{
    const lnx_window *window = &call->attrs->window;
    const lnx_tensor *x = call->in[0];
    const int64_t *sizes = x->dims + (window->planar_input ? 2 : 1);
    lnx_geometry g = {.batch = (size_t)x->dims[0],
                      .channels = (size_t)x->dims[window->planar_input ? 1 : x->rank - 1]};
    if (call->op == &lnx_op_pool && window->planar_input) { /* Each plane is an image. */
        g.batch *= g.channels;
        g.channels = 1;
    }
    for (int i = 0; i < LNX_MAX_SPATIAL; i++) {
        int axis = i - (LNX_MAX_SPATIAL - window->rank);
        g.in[i] = g.out[i] = g.kernel[i] = g.stride[i] = g.dilation[i] = 1;
        if (axis < 0)
            continue;
        placement p = place_window(call, axis, sizes[axis], kernel_size(call, axis));
        g.in[i] = (size_t)sizes[axis];
        g.out[i] = (size_t)p.out;
        g.kernel[i] = (size_t)kernel_size(call, axis);
        g.stride[i] = (size_t)window->stride[axis];
        g.dilation[i] = (size_t)window->dilation[axis];
        g.pad_before[i] = (size_t)p.before;
        g.pad_after[i] = (size_t)p.after;
        if (call->op == &lnx_op_pool && call->attrs->pool.count_overhang)
            g.pad_after[i] += g.stride[i];
    }
    return g;
}
