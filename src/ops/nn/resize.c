/* Resizing, an axis at a time. A coordinate takes one division of exact numbers, so it lands on a
 * tie between two pixels exactly when its fraction does. */
#include "ops/nn/resize.h"

#include <math.h>

#include "base/elementary.h"

enum { X, ROI, SCALES, SIZES, AXES };

static double scale_of(const lnx_resize_axis *s)
{
    return s->numerator / s->denominator;
}

/* Whether a number needs over 12 binary places, as 0.6 does and 1.5 does not. 12 is a round
 * figure. */
static bool looks_rounded(double number)
{
    return number * 0x1p12 != floor(number * 0x1p12);
}

/* What follows from a rounded number is rounded too, so that 10 * 0.7 is 7, not 6.9999999. */
static double round_like_scale(const lnx_resize_axis *s, double number)
{
    return s->is_rounded ? (float)number : number;
}

static bool is_given(const lnx_tensor *operand)
{
    return operand && !(lnx_shape_known(operand) && lnx_tensor_count(operand) == 0);
}

static lnx_status check_length(const lnx_call *call, size_t operand, const char *what, int length)
{
    const lnx_tensor *list = call->in[operand];
    if (is_given(list) && lnx_shape_known(list) && lnx_tensor_count(list) != (size_t)length)
        return lnx_refuse(call, "%s has %zu entries, but needs %d", what, lnx_tensor_count(list),
                          length);
    return lnx_check_family(call, list, operand == SIZES ? LNX_INTEGERS : LNX_FLOATS);
}

static int64_t whole_size(double size)
{
    return (int64_t)fmin(size, 2.0 * LNX_MAX_ELEMENTS);
}

static lnx_status read_scale(const lnx_call *call, size_t index, lnx_resize_axis *s)
{
    double scale = s->numerator = (float)lnx_get_real(call->in[SCALES], index);
    if (!(scale > 0 && isfinite(scale)))
        return lnx_refuse(call, "a scale is %g, but must be positive", scale);
    s->is_rounded = looks_rounded(scale);
    s->out = scale == 1  ? s->in
             : s->in < 0 ? LNX_UNKNOWN
                         : whole_size(round_like_scale(s, (double)s->in * scale));
    return LNX_OK;
}

static lnx_status read_size(const lnx_call *call, size_t index, lnx_resize_axis *s)
{
    s->out = lnx_read_item(call, SIZES, index);
    if ((s->out < 0 && !lnx_is_unknown(s->out)) || (s->out > 0 && s->in == 0))
        return lnx_refuse(call, "size %" PRId64 " cannot be resized to %" PRId64,
                          lnx_clamp(s->in, -1, INT64_MAX), s->out);
    s->numerator = (double)s->out;
    s->denominator = (double)s->in;
    return LNX_OK;
}

/* Gives all the axes the least or the greatest of their scales. */
static void keep_aspect(const lnx_call *call, const lnx_list *axes, lnx_resize_axis *plan)
{
    bool shrinks = call->attrs->resize.aspect == LNX_NOT_LARGER, known = true;
    lnx_resize_axis chosen = {.numerator = 1, .denominator = 1};
    for (int i = 0; i < axes->count; i++) {
        const lnx_resize_axis *s = &plan[axes->items[i]];
        known &= s->in >= 0 && s->out >= 0;
        if (s->in > 0 && (!chosen.in || (scale_of(s) < scale_of(&chosen)) == shrinks))
            chosen = *s;
    }
    for (int i = 0; i < axes->count; i++) {
        lnx_resize_axis *s = &plan[axes->items[i]];
        s->numerator = chosen.numerator;
        s->denominator = chosen.denominator;
        s->out =
            known ? whole_size(round((double)s->in * s->numerator / s->denominator)) : LNX_UNKNOWN;
    }
}

lnx_status lnx_plan_resize(const lnx_call *call, lnx_resize_axis *plan)
{
    const lnx_tensor *x = call->in[X], *roi = call->in[ROI];
    const lnx_tensor *scales = call->in[SCALES], *sizes = call->in[SIZES];
    lnx_list axes;
    uint32_t bits;
    LNX_TRY(lnx_read_list(call, AXES, "axes", &axes));
    for (; !call->in[AXES] && axes.count < x->rank; axes.count++)
        axes.items[axes.count] = axes.count;
    LNX_TRY(lnx_check_axes(call, &axes, x->rank, &bits));
    LNX_TRY(check_length(call, ROI, "roi", 2 * axes.count));
    LNX_TRY(check_length(call, SCALES, "scales", axes.count));
    LNX_TRY(check_length(call, SIZES, "sizes", axes.count));
    bool by_scales = is_given(scales), by_sizes = is_given(sizes);
    if (by_scales == by_sizes && (!by_sizes || (lnx_shape_known(scales) && lnx_shape_known(sizes))))
        return lnx_refuse(call, "it needs either scales or sizes");
    for (int axis = 0; axis < x->rank; axis++)
        plan[axis] = (lnx_resize_axis){
            x->dims[axis], bits >> axis & 1 ? LNX_UNKNOWN : x->dims[axis], 1, 1, 0, 1, false};
    for (size_t i = 0; i < (size_t)axes.count; i++) {
        lnx_resize_axis *s = &plan[axes.items[i]];
        if (by_scales && scales->data)
            LNX_TRY(read_scale(call, i, s));
        else if (by_sizes && sizes->data)
            LNX_TRY(read_size(call, i, s));
        if (is_given(roi) && roi->data) {
            s->start = (float)lnx_get_real(roi, i);
            s->end = (float)lnx_get_real(roi, (size_t)axes.count + i);
            s->is_rounded = looks_rounded(s->start) || looks_rounded(s->end);
        }
    }
    if (!by_scales && call->attrs->resize.aspect != LNX_STRETCH)
        keep_aspect(call, &axes, plan);
    return LNX_OK;
}

static lnx_status infer_resize(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X];
    lnx_resize_axis plan[LNX_MAX_RANK];
    lnx_set_type(call->out[0], x->dtype, x);
    if (x->rank >= 0)
        LNX_TRY(lnx_plan_resize(call, plan));
    for (int axis = 0; axis < x->rank; axis++)
        call->out[0]->dims[axis] = plan[axis].out;
    bool only_moves = call->attrs->kind == LNX_RESIZE_NEAREST && !call->in[ROI];
    return only_moves ? LNX_OK : lnx_check_family(call, x, LNX_SCALARS);
}

bool lnx_is_resized(const lnx_resize_axis *s)
{
    return s->in != s->out || scale_of(s) != 1 || s->start != 0 || s->end != 1;
}

/* Converts a distance in the result to one in the input. */
static double unscaled(const lnx_resize_axis *s, double distance)
{
    return round_like_scale(s, distance * s->denominator / s->numerator);
}

double lnx_source_coordinate(const lnx_resize_attrs *how, const lnx_resize_axis *s, int64_t index)
{
    double at = (double)index, last = (double)(s->in - 1), steps = (double)(s->out - 1);
    switch (how->coordinates) {
    case LNX_HALF_PIXEL:
        return unscaled(s, at + 0.5) - 0.5;
    case LNX_HALF_PIXEL_SYMMETRIC: /* The two centres meet. */
        return unscaled(s, at - steps / 2) + last / 2;
    case LNX_PYTORCH_HALF_PIXEL:
        return s->out > 1 ? unscaled(s, at + 0.5) - 0.5 : 0;
    case LNX_ALIGN_CORNERS:
        return s->out > 1 ? at * last / steps : 0;
    case LNX_ASYMMETRIC:
        return unscaled(s, at);
    case LNX_HALF_PIXEL_FOR_NN:
        return unscaled(s, at + 0.5);
    default:
        at = round_like_scale(s, s->out > 1 ? (s->start * (steps - at) + s->end * at) * last / steps
                                            : (s->start + s->end) * last / 2);
        return at >= 0 && at <= last ? at : NAN;
    }
}

size_t lnx_nearest_index(const lnx_resize_attrs *how, const lnx_resize_axis *s, double at)
{
    int rule = how->rounding;
    bool goes_up = rule == LNX_ALWAYS_UP || (rule == LNX_UP_IF_SHRINKING && scale_of(s) < 1);
    double index = rule == LNX_TIES_DOWN ? lnx_ceil(at - 0.5)
                   : rule == LNX_TIES_UP ? lnx_floor(at + 0.5)
                   : goes_up             ? lnx_ceil(at)
                                         : lnx_floor(at);
    return index >= (double)s->in ? (size_t)s->in - 1 : index > 0 ? (size_t)index : 0;
}

static void pick_nearest(const lnx_call *call, const lnx_resize_axis *s, lnx_span span,
                         const lnx_tensor *from, const lnx_tensor *to, size_t *indices)
{
    const lnx_resize_attrs *how = &call->attrs->resize;
    for (int64_t i = 0; i < s->out && lnx_poll(call, 1); i++) {
        double at = lnx_source_coordinate(how, s, i);
        indices[i] = isnan(at) && call->in[ROI] ? SIZE_MAX : lnx_nearest_index(how, s, at);
    }
    const size_t row = (size_t)s->out * span.inner;
    const bool is_short = row < LNX_POLL_INTERVAL;
    for (size_t outer = 0, next = 0; outer < span.outer && lnx_poll(call, row); outer++) {
        for (int64_t i = 0; i < s->out && (is_short || lnx_poll(call, span.inner));
             i++, next += span.inner) {
            if (indices[i] != SIZE_MAX)
                lnx_copy_run(call, to, next, from, (outer * span.length + indices[i]) * span.inner,
                             span.inner);
            for (size_t j = 0; indices[i] == SIZE_MAX && j < span.inner && lnx_poll(call, 1); j++)
                lnx_set_real(to, next + j, how->extrapolation);
        }
    }
}

static inline double filter(const lnx_attrs *attrs, double distance)
{
    double a = attrs->resize.cubic_a, d = fabs(distance);
    if (attrs->kind == LNX_RESIZE_LINEAR)
        return d < 1 ? 1 - d : 0;
    return d <= 1  ? ((a + 2) * d - (a + 3)) * d * d + 1
           : d < 2 ? a * (((d - 5) * d + 8) * d - 4)
                   : 0;
}

static double filter_scale_of(const lnx_attrs *attrs, const lnx_resize_axis *s)
{
    return attrs->resize.antialias && s->numerator < s->denominator ? scale_of(s) : 1;
}

double lnx_filter_support(const lnx_attrs *attrs, const lnx_resize_axis *s)
{
    double radius = attrs->kind == LNX_RESIZE_LINEAR ? 1 : 2;
    return attrs->resize.antialias ? radius / filter_scale_of(attrs, s) : radius;
}

size_t lnx_set_tap_weights(const lnx_call *call, const lnx_resize_axis *s, double at,
                           double *weights, size_t *first)
{
    const lnx_attrs *attrs = call->attrs;
    /* A long signal has as many filters as results, so the plainest one takes a short way. */
    if (attrs->kind == LNX_RESIZE_LINEAR && !attrs->resize.antialias && at >= 1 &&
        at < (double)(s->in - 1)) {
        const int64_t below = (int64_t)at;
        weights[below + 1] = at - (double)below;
        weights[below] = 1 - (at - (double)below);
        *first = (size_t)below;
        return *first + 1 + (at > (double)below);
    }
    double filter_scale = filter_scale_of(attrs, s), support = lnx_filter_support(attrs, s),
           total = 0;
    int64_t low = (int64_t)lnx_floor(at - support) + 1, high = (int64_t)lnx_ceil(at + support) - 1;
    if (high == low + 1 && low >= 0 && high < s->in) { /* The usual case needs no loops. */
        double left = filter(attrs, ((double)low - at) * filter_scale),
               right = filter(attrs, ((double)high - at) * filter_scale);
        total = left + right;
        weights[low] = total == 1 ? left : left / total;
        weights[high] = total == 1 ? right : right / total;
        *first = (size_t)low;
        return *first + 2;
    }
    size_t end = (size_t)lnx_clamp(high, 0, s->in - 1) + 1;
    *first = (size_t)lnx_clamp(low, 0, s->in - 1);
    for (size_t i = *first; i < end && lnx_cancel_poll_at(call->cancel, i - *first); i++)
        weights[i] = 0;
    for (int64_t tap = low; tap <= high && lnx_cancel_poll_at(call->cancel, (size_t)(tap - low));
         tap++) {
        int64_t index = lnx_clamp(tap, 0, s->in - 1);
        if (index != tap && attrs->resize.exclude_outside)
            continue;
        double weight = filter(attrs, ((double)tap - at) * filter_scale);
        weights[index] += weight;
        total += weight;
    }
    for (size_t i = *first; total != 1 && i < end && lnx_cancel_poll_at(call->cancel, i - *first);
         i++)
        weights[i] /= total;
    return end;
}

static void interpolate(const lnx_call *call, const lnx_resize_axis *s, lnx_span span,
                        const double *from, double *to, double *weights)
{
    const lnx_resize_attrs *how = &call->attrs->resize;
    for (size_t i = 0; i < (size_t)s->out && lnx_poll(call, 1); i++) {
        double at = lnx_source_coordinate(how, s, (int64_t)i);
        size_t first = 0, end = isnan(at) ? 0 : lnx_set_tap_weights(call, s, at, weights, &first);
        for (size_t column = 0; column < span.inner; column += LNX_POLL_INTERVAL) {
            size_t width = lnx_min(span.inner - column, LNX_POLL_INTERVAL);
            size_t work = width * (1 + end - first);
            for (size_t outer = 0; outer < span.outer && lnx_poll(call, work); outer++) {
                double *line = to + (outer * (size_t)s->out + i) * span.inner + column;
                const double *taps = from + outer * span.length * span.inner + column;
                for (size_t j = 0; j < width; j++)
                    line[j] = isnan(at) ? how->extrapolation : 0;
                for (size_t tap = first; tap < end; tap++)
                    for (size_t j = 0; weights[tap] != 0 && j < width; j++)
                        line[j] += weights[tap] * taps[tap * span.inner + j];
            }
        }
    }
}

/* Divides the scratch into two images as large as any on the way, and a table for one axis. */
static lnx_status reserve(const lnx_call *call, const lnx_resize_axis *plan, size_t width,
                          char *parts[3])
{
    size_t count = lnx_tensor_count(call->in[X]), most = count, longest = 0, total = 0;
    for (int axis = call->in[X]->rank - 1; axis >= 0; axis--) {
        count = lnx_times(count / (size_t)call->in[X]->dims[axis], (size_t)plan[axis].out);
        most = lnx_max(most, count);
        longest = lnx_max(longest, lnx_max((size_t)plan[axis].in, (size_t)plan[axis].out));
    }
    size_t offsets[3];
    for (int i = 0; i < 3; i++)
        offsets[i] =
            lnx_buffer_part(&total, i < 2 ? lnx_times(most, width) : longest * sizeof(double));
    LNX_TRY(lnx_buffer_reserve(call->scratch, total, call->error));
    for (int i = 0; i < 3; i++)
        parts[i] = call->scratch->data + offsets[i];
    return LNX_OK;
}

static void store_rounded(const lnx_call *call, const lnx_tensor *y, const double *image)
{
    bool is_real = lnx_dtype_in(y->dtype, LNX_FLOATS);
    double low = is_real ? 0 : (double)lnx_dtype_lowest(y->dtype);
    double high = is_real ? 0 : (double)lnx_dtype_highest(y->dtype);
    for (size_t i = 0, count = lnx_tensor_count(y); i < count && lnx_poll(call, 1); i++)
        lnx_set_real(y, i, is_real ? image[i] : fmin(fmax(nearbyint(image[i]), low), high));
}

static lnx_status evaluate_resize(const lnx_call *call)
{
    const lnx_tensor *x = call->in[X], *y = call->out[0];
    bool is_nearest = call->attrs->kind == LNX_RESIZE_NEAREST;
    lnx_resize_axis plan[LNX_MAX_RANK] = {0};
    char *parts[3];
    LNX_TRY(lnx_plan_resize(call, plan));
    LNX_TRY(reserve(call, plan, is_nearest ? lnx_dtype_bytes(x->dtype, 1) : sizeof(double), parts));
    lnx_tensor image = *x;
    if (!is_nearest) {
        double *wide = image.data = parts[0];
        for (size_t i = 0, count = lnx_tensor_count(x); i < count && lnx_poll(call, 1); i++)
            wide[i] = lnx_get_real(x, i);
    }
    for (int axis = x->rank - 1; axis >= 0; axis--) {
        const lnx_resize_axis *s = &plan[axis];
        if (!lnx_is_resized(s))
            continue;
        lnx_span span = lnx_span_of(&image, axis, axis + 1);
        lnx_tensor next = image;
        next.dims[axis] = s->out;
        LNX_TRY(lnx_count_work(call, lnx_tensor_count(&next)));
        next.data = parts[image.data == parts[0]];
        if (is_nearest)
            pick_nearest(call, s, span, &image, &next, (size_t *)parts[2]);
        else
            interpolate(call, s, span, image.data, next.data, (double *)parts[2]);
        image = next;
    }
    if (is_nearest)
        lnx_copy_run(call, y, 0, &image, 0, lnx_tensor_count(y));
    else
        store_rounded(call, y, image.data);
    return LNX_OK;
}

static bool has_constant_axes(const lnx_node *node)
{
    return !node->in[AXES] || lnx_is_constant(node->in[AXES]);
}

/* (x, [roi], [scales], [sizes], [constant axes]): as ONNX's Resize. */
const lnx_op lnx_op_resize = LNX_OP(
    resize, LNX_HALF_COMPUTES, LNX_LAYOUT_AXES, lnx_discontinuous_in_coordinates, LNX_FUSIBLE,
    LNX_STORABLE, .required = 1, .optional = 4, .results = 1, LNX_KINDS(LNX_RESIZE_KINDS),
    LNX_ATTRS(
        LNX_CHOICE_ATTR(resize, coordinates, "half_pixel", "half_pixel_symmetric",
                        "pytorch_half_pixel", "align_corners", "asymmetric", "half_pixel_for_nn",
                        "crop"),
        LNX_CHOICE_ATTR(resize, rounding, "ties_down", "ties_up", "down", "up", "up_if_shrinking"),
        LNX_CHOICE_ATTR(resize, aspect, "stretch", "not_larger", "not_smaller"),
        LNX_ATTR(FLAG, resize, antialias), LNX_ATTR(FLAG, resize, exclude_outside),
        LNX_ATTR(REAL, resize, cubic_a), LNX_ATTR(REAL, resize, extrapolation)),
    .shape_operands = LNX_BITS(SCALES, SIZES, AXES),
    .selecting_kinds = LNX_BITS(LNX_RESIZE_NEAREST), .axes_operand = AXES,
    .check = has_constant_axes, .infer = infer_resize, .evaluate = evaluate_resize);
