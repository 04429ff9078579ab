/* sample and roi_pool, which read an image between its pixels, all channels at once. */
#include "ops/nn/sample.h"

#include <math.h>

#include "base/elementary.h"

/* The weighted sum of some pixels, in the call's scratch memory. */
typedef struct accumulator {
    const lnx_tensor *image;
    size_t channels;
    double *sums;
} accumulator;

static lnx_status start_accumulator(const lnx_call *call, accumulator *out)
{
    size_t channels = (size_t)call->in[0]->dims[call->in[0]->rank - 1];
    LNX_TRY(lnx_buffer_reserve(call->scratch, channels * sizeof(double), call->error));
    *out = (accumulator){call->in[0], channels, (double *)call->scratch->data};
    memset(out->sums, 0, channels * sizeof(double));
    return LNX_OK;
}

static void add_pixel(const accumulator *s, size_t pixel, double weight)
{
    size_t first = pixel * s->channels;
    if (s->image->dtype != LNX_FLOAT32) {
        for (size_t c = 0; c < s->channels; c++)
            s->sums[c] += weight * lnx_get_real(s->image, first + c);
        return;
    }
    for (size_t c = 0; c < s->channels; c++)
        s->sums[c] += weight * lnx_get_float32(s->image, first + c);
}

static void maximize_pixel(const accumulator *s, size_t pixel, double weight, bool is_first)
{
    const lnx_tensor *x = s->image;
    const size_t channels = s->channels, at = pixel * channels;
    double *restrict most = s->sums;
    if (x->dtype == LNX_FLOAT32 && !is_first) { /* This loop has no call and no branch. */
        for (size_t c = 0; c < channels; c++) {
            double value = weight * lnx_get_float32(x, at + c);
            most[c] = value > most[c] ? value : most[c];
        }
        return;
    }
    for (size_t c = 0; c < channels; c++) {
        double value = weight * lnx_get_real(x, at + c);
        most[c] = is_first || value > most[c] ? value : most[c];
    }
}

static void maximize_sample(const accumulator *s, const size_t pixels[4], const double weights[4],
                            bool is_first)
{
    for (size_t c = 0; c < s->channels; c++) {
        double value = 0;
        for (size_t i = 0; i < 4; i++)
            value += weights[i] * lnx_get_real(s->image, pixels[i] * s->channels + c);
        s->sums[c] = is_first || value > s->sums[c] ? value : s->sums[c];
    }
}

/* Writes one pixel of the result, and clears the sums. */
static void finish_pixel(const accumulator *s, const lnx_tensor *y, size_t pixel)
{
    for (size_t c = 0; c < s->channels; c++) {
        if (y->dtype == LNX_FLOAT32)
            ((float *)y->data)[pixel * s->channels + c] = (float)s->sums[c];
        else
            lnx_set_real(y, pixel * s->channels + c, s->sums[c]);
    }
    memset(s->sums, 0, s->channels * sizeof(double));
}

static lnx_status infer_sample(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *grid = call->in[1];
    LNX_TRY(lnx_check_family(call, x, LNX_SCALARS));
    LNX_TRY(lnx_check_family(call, grid, LNX_FLOATS));
    LNX_TRY(lnx_check_family(call, call->in[2], LNX_FLOATS));
    bool has_ranks = x->rank >= 0 && grid->rank >= 0;
    if (has_ranks &&
        (x->rank < 3 || grid->rank < 2 || lnx_dims_conflict(x->dims[0], grid->dims[0]) ||
         lnx_dims_conflict(grid->dims[grid->rank - 1], x->rank - 2)))
        return lnx_refuse(call, "the grid %s does not suit the channels-last image %s",
                          LNX_TYPE(grid), LNX_TYPE(x));
    lnx_set_type(call->out[0], x->dtype, grid);
    lnx_tensor *y = call->out[0];
    if (call->in[2] && grid->rank >= 0) {
        if (grid->rank < 3)
            return lnx_refuse(call, "the grid %s has no axis to sum", LNX_TYPE(grid));
        LNX_TRY(lnx_check_dims(call, call->in[2], "the weights", grid->dims, --y->rank));
    }
    if (y->rank > 0)
        y->dims[y->rank - 1] = lnx_dim(x, x->rank - 1);
    return LNX_OK;
}

/* Maps a coordinate into the image, as the padding mode says. NaN stays as it is. */
static double apply_padding(const lnx_attrs *attrs, double x, double size)
{
    if (attrs->sample.padding == LNX_OUTSIDE_ZEROS)
        return x;
    if (attrs->sample.padding == LNX_OUTSIDE_REFLECTION) {
        double margin = attrs->sample.corners_aligned ? 0 : 0.5, span = size - 1 + 2 * margin;
        x = span > 0 ? span - fabs(span - fmod(fabs(x + margin), 2 * span)) - margin : 0;
    }
    return x < 0 ? 0 : x > size - 1 ? size - 1 : x;
}

static double cubic_weight(double distance)
{
    const double a = -0.75, d = distance;
    return d <= 1 ? ((a + 2) * d - (a + 3)) * d * d + 1 : ((d - 5) * d + 8) * d * a - 4 * a;
}

void lnx_find_any_taps(const lnx_attrs *attrs, double x, double size, lnx_taps *found)
{
    bool is_cubic = attrs->kind == LNX_RESIZE_CUBIC, is_linear = attrs->kind == LNX_RESIZE_LINEAR;
    double first = is_cubic ? lnx_floor(x) - 1 : is_linear ? lnx_floor(x) : nearbyint(x);
    found->count = 0;
    for (int i = 0; i < (is_cubic ? 4 : is_linear ? 2 : 1); i++) {
        double at = apply_padding(attrs, first + i, size), distance = fabs(first + i - x);
        if (at >= 0 && at < size) {
            found->at[found->count] = (size_t)at;
            found->weights[found->count++] = is_cubic    ? cubic_weight(distance)
                                             : is_linear ? 1 - distance
                                                         : 1;
        }
    }
}

static void add_taps(const accumulator *s, const lnx_taps *axes, int axis, size_t pixel,
                     double weight)
{
    if (axis == s->image->rank - 2) {
        add_pixel(s, pixel, weight);
        return;
    }
    for (size_t i = 0; i < axes[axis].count; i++)
        add_taps(s, axes, axis + 1, pixel * (size_t)s->image->dims[axis + 1] + axes[axis].at[i],
                 weight * axes[axis].weights[i]);
}

static lnx_status evaluate_sample(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *grid = call->in[1];
    accumulator s;
    LNX_TRY(start_accumulator(call, &s));
    const lnx_span pixels = lnx_span_of(call->out[0], 1, call->out[0]->rank - 1);
    const size_t rank = (size_t)x->rank - 2, summed = lnx_summed_points(call);
    lnx_taps axes[LNX_MAX_RANK] = {0};
    for (size_t pixel = 0; pixel < pixels.outer * pixels.length; pixel++) {
        for (size_t point = pixel * summed; point < (pixel + 1) * summed; point++) {
            size_t work = s.channels;
            for (size_t axis = 0; axis < rank; axis++) {
                size_t component = call->attrs->sample.in_pixels ? axis : rank - 1 - axis;
                double coordinate = lnx_get_real(grid, point * rank + component);
                lnx_find_taps(call->attrs, coordinate, (double)x->dims[axis + 1], &axes[axis]);
                work *= lnx_max(axes[axis].count, 1);
            }
            LNX_TRY(lnx_count_work(call, work));
            add_taps(&s, axes, 0, pixel / pixels.length,
                     call->in[2] ? lnx_get_real(call->in[2], point) : 1);
        }
        LNX_TRY(lnx_count_work(call, s.channels));
        finish_pixel(&s, call->out[0], pixel);
    }
    return LNX_OK;
}

/* (image, grid, [weights]): the pixels at the grid's points, as [N, points..., C]. The grid is [N,
 * points..., spatial rank]. Its coordinates are those of ONNX's GridSample, unless in_pixels makes
 * them pixel indices in the order of the axes. padding says what lies outside the image. With
 * weights [N, points...], the last axis of points is weighted and summed away. */
const lnx_op lnx_op_sample =
    LNX_OP(sample, LNX_HALF_ROUNDS, LNX_LAYOUT_FIXED, lnx_discontinuous_in_coordinates, LNX_FUSIBLE,
           LNX_STORABLE, .required = 2, .optional = 1, .results = 1, LNX_KINDS(LNX_RESIZE_KINDS),
           LNX_ATTRS(LNX_CHOICE_ATTR(sample, padding, "zeros", "border", "reflection"),
                     LNX_ATTR(FLAG, sample, corners_aligned), LNX_ATTR(FLAG, sample, in_pixels)),
           .infer = infer_sample, .evaluate = evaluate_sample);

static lnx_status infer_roi_pool(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    const int32_t *bins = call->attrs->roi_pool.bins;
    int64_t count = lnx_dim(call->in[1], 0);
    LNX_TRY(lnx_check_family(call, x, LNX_FLOATS));
    LNX_TRY(lnx_check_family(call, call->in[1], LNX_FLOATS));
    LNX_TRY(lnx_check_family(call, call->in[2], LNX_INTEGERS));
    LNX_TRY(LNX_CHECK_DIMS(call, x, "the image", -1, -1, -1, -1));
    LNX_TRY(LNX_CHECK_DIMS(call, call->in[1], "the list of boxes", count,
                           call->attrs->roi_pool.rotated ? 5 : 4));
    LNX_TRY(LNX_CHECK_DIMS(call, call->in[2], "batch_indices", count));
    lnx_set_type(call->out[0], x->dtype,
                 &(lnx_tensor){.rank = 4, .dims = {count, bins[0], bins[1], lnx_dim(x, 3)}});
    return LNX_OK;
}

static lnx_box_axis make_side(const lnx_call *call, int axis, float start, float length)
{
    const lnx_attrs *attrs = call->attrs;
    const float bin = length / (float)attrs->roi_pool.bins[axis];
    const float samples = attrs->roi_pool.samples ? (float)attrs->roi_pool.samples : ceilf(bin);
    const double size = (double)call->in[0]->dims[axis + 1];
    return (lnx_box_axis){start, bin, samples, size, -1, size};
}

/* In the frame of a rotated box, the image lies within a circle about its own centre. */
static void rotate(lnx_roi *roi, double angle)
{
    lnx_box_axis *sides = roi->sides;
    roi->cos = (float)lnx_cos(angle);
    roi->sin = (float)lnx_sin(angle);
    const double y = sides[0].size / 2 - roi->centre[0], x = sides[1].size / 2 - roi->centre[1];
    const double middle[] = {y * roi->cos + x * roi->sin, x * roi->cos - y * roi->sin};
    const double radius = (sides[0].size + sides[1].size) / 2 + 2;
    for (int axis = 0; axis < 2; axis++) {
        sides[axis].low = middle[axis] - radius;
        sides[axis].high = middle[axis] + radius;
    }
}

lnx_roi lnx_read_roi(const lnx_call *call, size_t box)
{
    const lnx_attrs *attrs = call->attrs;
    const float shift = attrs->roi_pool.pixels_centered ? 0.5F : 0;
    lnx_roi roi = {.is_rotated = attrs->roi_pool.rotated};
    const size_t row = box * (roi.is_rotated ? 5 : 4);
    for (int axis = 0; axis < 2; axis++) {
        float first = (float)lnx_get_real(call->in[1], row + !axis) * attrs->roi_pool.scale;
        float second = (float)lnx_get_real(call->in[1], row + 2 + !axis) * attrs->roi_pool.scale;
        if (attrs->kind == LNX_ROI_MAX_PIXEL) {
            first = roundf(first);
            second = roundf(second) + 1;
        }
        first -= shift;
        float length = roi.is_rotated ? second : (second - shift) - first;
        length = shift || length > 1 ? length : 1;
        roi.centre[axis] = first;
        roi.sides[axis] = make_side(call, axis, roi.is_rotated ? -length / 2 : first, length);
    }
    if (roi.is_rotated)
        rotate(&roi, lnx_get_real(call->in[1], row + 4));
    return roi;
}

static lnx_interval between(double first, double end, double limit)
{
    return (lnx_interval){(size_t)fmin(fmax(first, 0), limit), (size_t)fmin(fmax(end, 0), limit)};
}

static lnx_interval pixels_of(const lnx_box_axis *s, size_t bin)
{
    return between(floorf((float)bin * s->bin) + s->start,
                   ceilf((float)(bin + 1) * s->bin) + s->start, s->size);
}

static lnx_status pool_pixels(const lnx_call *call, const accumulator *s, size_t image,
                              lnx_interval rows, lnx_interval columns)
{
    size_t height = (size_t)s->image->dims[1], width = (size_t)s->image->dims[2];
    for (size_t row = rows.first; columns.first < columns.end && row < rows.end; row++) {
        LNX_TRY(lnx_count_work(call, (columns.end - columns.first) * s->channels));
        for (size_t column = columns.first; column < columns.end; column++)
            maximize_pixel(s, (image * height + row) * width + column, 1,
                           row == rows.first && column == columns.first);
    }
    return LNX_OK;
}

lnx_interval lnx_samples_of(const lnx_box_axis *s, size_t bin)
{
    double limit = fmin(fmax(s->samples, 0), INT32_MAX), step = s->bin / s->samples;
    double start = s->start + (double)bin * s->bin;
    if (!isfinite(start + step))
        return (lnx_interval){0};
    if (step <= 0)
        return between(0, limit, limit);
    return between((s->low - start) / step - 2, (s->high - start) / step + 2, limit);
}

static float sample_position(const lnx_box_axis *s, size_t bin, size_t sample)
{
    return s->start + (float)bin * s->bin + ((float)sample + 0.5F) * s->bin / s->samples;
}

static lnx_taps roi_taps(float x, double size)
{
    if (!(x >= -1 && x <= size))
        return (lnx_taps){0};
    const double last = size - 1, inside = x < 0 ? 0 : x > last ? last : x;
    const int64_t low = (int64_t)inside;
    const double part = inside - (double)low;
    return (lnx_taps){2, {(size_t)low, (size_t)low + (inside < last)}, {1 - part, part}};
}

void lnx_find_roi_taps(const lnx_roi *roi, const size_t bin[2], size_t row, size_t column,
                       lnx_taps taps[2])
{
    const float v = sample_position(&roi->sides[0], bin[0], row);
    const float u = sample_position(&roi->sides[1], bin[1], column);
    const float y = roi->is_rotated ? v * roi->cos - u * roi->sin + roi->centre[0] : v;
    const float x = roi->is_rotated ? v * roi->sin + u * roi->cos + roi->centre[1] : u;
    taps[0] = roi_taps(y, roi->sides[0].size);
    taps[1] = roi_taps(x, roi->sides[1].size);
}

static lnx_status pool_samples(const lnx_call *call, const accumulator *s, size_t image,
                               const lnx_roi *roi, const size_t bin[2])
{
    const int kind = call->attrs->kind;
    size_t height = (size_t)s->image->dims[1], width = (size_t)s->image->dims[2];
    lnx_interval rows = lnx_samples_of(&roi->sides[0], bin[0]),
                 columns = lnx_samples_of(&roi->sides[1], bin[1]);
    double share = 1 / ((double)roi->sides[0].samples * roi->sides[1].samples);
    for (size_t row = rows.first; height && width && columns.first < columns.end && row < rows.end;
         row++) {
        for (size_t column = columns.first; column < columns.end; column++) {
            LNX_TRY(lnx_count_work(call, 4 * s->channels));
            lnx_taps t[2];
            lnx_find_roi_taps(roi, bin, row, column, t);
            if (kind == LNX_ROI_AVERAGE) {
                add_taps(s, t, 0, image, share);
                continue;
            }
            const bool is_first = row == rows.first && column == columns.first;
            size_t pixels[4];
            double weights[4];
            for (size_t i = 0; i < 4; i++) {
                pixels[i] = (image * height + t[0].at[i / 2]) * width + t[1].at[i % 2];
                weights[i] = t[0].weights[i / 2] * t[1].weights[i % 2];
                if (kind == LNX_ROI_MAX)
                    maximize_pixel(s, pixels[i], weights[i], !i && is_first);
            }
            if (kind == LNX_ROI_MAX_SAMPLE)
                maximize_sample(s, pixels, weights, is_first);
        }
    }
    return LNX_OK;
}

static lnx_status evaluate_roi_pool(const lnx_call *call)
{
    const lnx_tensor *y = call->out[0];
    int kind = call->attrs->kind;
    accumulator s;
    LNX_TRY(start_accumulator(call, &s));
    for (size_t box = 0, pixel = 0; box < (size_t)y->dims[0]; box++) {
        int64_t image = lnx_get_int(call->in[2], box);
        if (image < 0 || image >= s.image->dims[0])
            return lnx_refuse(call, "box %zu names image %" PRId64 ", but there are %" PRId64, box,
                              image, s.image->dims[0]);
        const lnx_roi roi = lnx_read_roi(call, box);
        for (size_t i = 0; i < (size_t)(y->dims[1] * y->dims[2]); i++) {
            size_t bin[2] = {i / (size_t)y->dims[2], i % (size_t)y->dims[2]};
            if (kind == LNX_ROI_MAX_PIXEL)
                LNX_TRY(pool_pixels(call, &s, (size_t)image, pixels_of(&roi.sides[0], bin[0]),
                                    pixels_of(&roi.sides[1], bin[1])));
            else
                LNX_TRY(pool_samples(call, &s, (size_t)image, &roi, bin));
            LNX_TRY(lnx_count_work(call, s.channels));
            finish_pixel(&s, y, pixel++);
        }
    }
    return LNX_OK;
}

/* (image, boxes [R, 4], image indices [R]): pools each box to [R, bins..., C]. The first two kinds
 * are ONNX's RoiAlign, with samples as its sampling ratio, whose max is the greatest weighted
 * pixel. max_sample is the greatest interpolated sample, and max_pixel is MaxRoiPool. A rotated box
 * is (x, y, width, height, radians), and its width lies along (cos, -sin). */
const lnx_op lnx_op_roi_pool =
    LNX_OP(roi_pool, LNX_HALF_ROUNDS, LNX_LAYOUT_FIXED, lnx_discontinuous_in_coordinates,
           LNX_FUSIBLE, LNX_STORABLE, .required = 3, .results = 1, LNX_KINDS(LNX_ROI_KINDS),
           LNX_ATTRS(LNX_ATTR(REAL, roi_pool, scale), LNX_INT_ATTR(roi_pool, bins[0], 1, INT32_MAX),
                     LNX_INT_ATTR(roi_pool, bins[1], 1, INT32_MAX),
                     LNX_INT_ATTR(roi_pool, samples, 0, INT32_MAX),
                     LNX_ATTR(FLAG, roi_pool, pixels_centered), LNX_ATTR(FLAG, roi_pool, rotated)),
           .infer = infer_roi_pool, .evaluate = evaluate_roi_pool);
