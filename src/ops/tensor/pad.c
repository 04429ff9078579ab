/* Padding and cropping, with a constant or with the input's own elements. */
#include "ops/tensor/pad.h"

lnx_status lnx_read_pad_amounts(const lnx_call *call, lnx_pad_amounts *m)
{
    const lnx_tensor *x = call->in[0], *pads = call->in[1];
    lnx_list axes;
    LNX_TRY(lnx_read_list(call, 3, "axes", &axes));
    for (; !call->in[3] && axes.count < x->rank; axes.count++)
        axes.items[axes.count] = axes.count;
    for (int axis = 0; axis < x->rank; axis++)
        m->before[axis] = m->after[axis] = axes.known ? 0 : LNX_UNKNOWN;
    if (!axes.known)
        return LNX_OK;
    uint32_t bits;
    LNX_TRY(lnx_check_axes(call, &axes, x->rank, &bits));
    size_t count = (size_t)axes.count;
    if (lnx_shape_known(pads) && lnx_tensor_count(pads) != 2 * count)
        return lnx_refuse(call, "pads has %zu entries, but needs %zu", lnx_tensor_count(pads),
                          2 * count);
    for (size_t i = 0; i < count; i++) {
        m->before[axes.items[i]] = lnx_read_item(call, 1, i);
        m->after[axes.items[i]] = lnx_read_item(call, 1, count + i);
    }
    return LNX_OK;
}

static lnx_status infer_pad(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    LNX_TRY(lnx_check_family(call, call->in[1], LNX_INTEGERS));
    LNX_TRY(lnx_check_dtype(call, call->in[2], x->dtype));
    LNX_TRY(lnx_check_single(call, call->in[2], "the padding's value"));
    lnx_set_type(y, x->dtype, x);
    lnx_pad_amounts m;
    if (x->rank >= 0)
        LNX_TRY(lnx_read_pad_amounts(call, &m));
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t size = x->dims[axis], before = m.before[axis], after = m.after[axis];
        if (size < 0 || lnx_is_unknown(before) || lnx_is_unknown(after)) {
            y->dims[axis] = before || after ? LNX_UNKNOWN : size;
            continue;
        }
        before = lnx_clamp(before, -2 * LNX_MAX_ELEMENTS, 4 * LNX_MAX_ELEMENTS);
        after = lnx_clamp(after, -2 * LNX_MAX_ELEMENTS, 4 * LNX_MAX_ELEMENTS);
        y->dims[axis] = size + before + after;
        if (y->dims[axis] < 0 || before < -LNX_MAX_ELEMENTS || after < -LNX_MAX_ELEMENTS)
            return lnx_refuse(call, "pads removes more than axis %d of %s has", axis, LNX_TYPE(x));
        if (call->attrs->kind != LNX_FILL_CONSTANT && y->dims[axis] &&
            size <= lnx_cropped(before) + lnx_cropped(after))
            return lnx_refuse(call, "axis %d of %s has no elements to pad with", axis, LNX_TYPE(x));
    }
    return LNX_OK;
}

int64_t lnx_pad_source(const lnx_call *call, const lnx_pad_amounts *m, int axis, int64_t index)
{
    int64_t first = lnx_cropped(m->before[axis]);
    int64_t length = call->in[0]->dims[axis] - first - lnx_cropped(m->after[axis]);
    int64_t at = index - m->before[axis] - first;
    if (at >= 0 && at < length)
        return first + at;
    int kind = call->attrs->kind;
    if (kind == LNX_FILL_CONSTANT)
        return -1;
    if (kind == LNX_FILL_EDGE || length == 1)
        return first + lnx_clamp(at, 0, length - 1);
    int64_t period = kind == LNX_FILL_WRAP ? length : 2 * length - 2;
    at = (at % period + period) % period;
    return first + (at < length ? at : period - at);
}

/* The position of the input's row that a row of the result shows, or -1. */
static int64_t source_row(const lnx_call *call, const lnx_pad_amounts *m, int64_t row)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    int64_t position = 0, stride = x->dims[x->rank - 1];
    for (int axis = x->rank - 2; axis >= 0; axis--) {
        int64_t index = lnx_pad_source(call, m, axis, row % y->dims[axis]);
        if (index < 0)
            return -1;
        position += index * stride;
        stride *= x->dims[axis];
        row /= y->dims[axis];
    }
    return position;
}

/* Fills elements with the constant. Each copy doubles what has been filled. */
static void fill(const lnx_call *call, const lnx_tensor *y, size_t first, size_t count,
                 const lnx_tensor *constant)
{
    lnx_copy_run(call, y, first, constant, 0, 1);
    for (size_t done = 1; done < count && lnx_poll(call, done); done *= 2)
        lnx_copy_run(call, y, first + done, y, first, lnx_min(done, count - done));
}

static lnx_status evaluate_pad(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    if (x->rank == 0) {
        lnx_copy_run(call, y, 0, x, 0, 1);
        return LNX_OK;
    }
    lnx_pad_amounts m;
    LNX_TRY(lnx_read_pad_amounts(call, &m));
    const lnx_tensor zero = {.dtype = x->dtype, .data = (uint64_t[2]){0}};
    const lnx_tensor *constant = call->in[2] ? call->in[2] : &zero;
    int last = x->rank - 1;
    int64_t width = y->dims[last], start = lnx_cropped(-m.before[last]);
    int64_t kept = x->dims[last] - lnx_cropped(m.before[last]) - lnx_cropped(m.after[last]);
    for (int64_t row = 0, rows = lnx_dims_product(y, 0, last);
         row < rows && lnx_poll(call, (size_t)width); row++) {
        int64_t from = source_row(call, &m, row);
        for (int64_t i = 0, run; i < width && lnx_poll(call, 1); i += run) {
            int64_t index = from < 0 ? -1 : lnx_pad_source(call, &m, last, i);
            if (index < 0) {
                run = (from >= 0 && i < start ? lnx_clamp(start, 0, width) : width) - i;
                fill(call, y, (size_t)(row * width + i), (size_t)run, constant);
            } else {
                run = i == start ? kept : 1;
                lnx_copy_run(call, y, (size_t)(row * width + i), x, (size_t)(from + index),
                             (size_t)run);
            }
        }
    }
    return LNX_OK;
}

/* (x, pads, [value], [axes]): pads has all amounts before, then all after. Negative amounts crop,
 * before anything is added. */
const lnx_op lnx_op_pad = LNX_OP(pad, LNX_HALF_MOVES, LNX_LAYOUT_AXES, LNX_CONTINUOUS, LNX_FUSIBLE,
                                 LNX_STORABLE, .required = 2, .optional = 2, .results = 1,
                                 LNX_KINDS(LNX_FILL_KINDS), .shape_operands = LNX_BITS(1, 3),
                                 .axes_operand = 3, .infer = infer_pad, .evaluate = evaluate_pad);
