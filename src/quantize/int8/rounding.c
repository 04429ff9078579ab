#include "quantize/int8/rounding.h"

#include <math.h>

#include "base/buffer.h"
#include "quantize/int8/calibrate.h"
#include "quantize/int8/equalize.h"

/* The correlation that is assumed between the taps of a filter. It is a round figure. */
#define TAP_CORRELATION 0.75F

#define MAX_BIAS_STEPS 0x1p29F /* It leaves the sums of products room in an int32. */
#define MIN_SCALE 0x1p-60F     /* Its product with an input's step is a normal float. */

/* Without VNNI, other runtimes add the products of two neighbours in 16 bits, and saturate. That
 * cannot happen if the two weights add up to at most 128 in size. Their depthwise kernels and
 * tables have no such pairs. */
static float choose_scale(const float *w, size_t size, bool has_pairs)
{
    float largest = 0;
    for (size_t i = 0; i < size; i++) {
        const float own = fabsf(w[i]), pair = has_pairs && i % 2 ? fabsf(w[i] + w[i - 1]) : 0;
        largest = own > largest ? own : largest;
        largest = pair > largest ? pair : largest;
    }
    return largest / INT8_MAX;
}

/* Neighbouring pixels are alike, so the errors of one channel's taps should cancel. This rounds the
 * other way while that lowers (1 - r) * sum of squares + r * square of sum, for a correlation r. */
static void cancel_errors(const float *w, float *codes, size_t taps, size_t stride)
{
    for (;;) {
        float sum = 0, worst = 0;
        size_t at = 0;
        for (size_t i = 0; i < taps * stride; i += stride)
            sum += codes[i] - w[i];
        const float sign = sum < 0 ? -1 : 1;
        for (size_t i = 0; i < taps * stride; i += stride) {
            const float error = (codes[i] - w[i]) * sign;
            if (error > worst && fabsf(codes[i] - sign) <= INT8_MAX) {
                worst = error;
                at = i;
            }
        }
        if (!(worst > 0 && (1 - TAP_CORRELATION) * worst + TAP_CORRELATION * sum * sign > 0.5F))
            return;
        codes[at] -= sign;
    }
}

typedef struct rounder {
    const lnx_filters *f;
    const lnx_point *x;
    lnx_rounded *out;
    float *w, *codes;      /* One filter in steps, before and after rounding. */
    float *means, *drifts; /* Of each of the input's channels, and of its rounding errors. */
    int8_t *all_codes;
    bool has_pairs, cancels;
    double errors, squares;
} rounder;

/* Reads a filter into r->w, in steps, and gives its scale. The gain's size changes only the scale,
 * so that layers with one weight tensor get the same codes. */
static float scale_filter(const rounder *r, size_t j)
{
    const lnx_filters *f = r->f;
    const size_t size = lnx_filter_size(f), first = lnx_first_channel(f, j);
    const float gain = fabsf(f->gain[j]), sign = f->gain[j] < 0 ? -1.0F : gain > 0 ? 1.0F : 0.0F;
    lnx_read_filter(f, j, r->w);
    double shift = 0;
    for (size_t i = 0; i < size; i += f->channels) {
        for (size_t c = 0; c < f->channels; c++) {
            shift += r->x ? r->w[i + c] * lnx_offset_of(r->x, first + c) : 0;
            r->w[i + c] *= r->x ? sign * lnx_factor_of(r->x, first + c) : sign;
        }
    }
    r->out->bias[j] = f->bias[j] + (float)(f->gain[j] * shift);
    const float natural = choose_scale(r->w, size, r->has_pairs);
    const float least = r->x ? fabsf(r->out->bias[j]) / r->x->step / MAX_BIAS_STEPS : 0;
    const float scale = r->out->scales[j] = fmaxf(fmaxf(natural * gain, least), MIN_SCALE);
    const float step =
        scale == natural * gain || gain == 0 ? fmaxf(natural, MIN_SCALE) : scale / gain;
    for (size_t i = 0; i < size; i++)
        r->w[i] /= step;
    return scale;
}

static void round_filter(rounder *r, size_t j)
{
    const lnx_filters *f = r->f;
    const size_t size = lnx_filter_size(f), first = lnx_first_channel(f, j);
    const double scale = scale_filter(r, j);
    for (size_t i = 0; i < size; i++) /* This rounds to the nearest, with no call. */
        r->codes[i] = r->w[i] + 0x1.8p23F - 0x1.8p23F;
    for (size_t c = 0; r->cancels && c < f->channels; c++)
        cancel_errors(r->w + c, r->codes + c, f->taps, f->channels);
    double shift = 0;
    int8_t *to = r->all_codes + lnx_filter_offset(f, j);
    for (size_t c = 0; c < f->channels; c++, to += f->channel_stride) {
        double sum = 0, total = 0;
        for (size_t t = 0, i = c; t < f->taps; t++, i += f->channels) {
            const double error = r->codes[i] - r->w[i];
            to[t] = (int8_t)r->codes[i];
            sum += error;
            total += r->codes[i];
            r->errors += error * error;
            r->squares += (double)r->w[i] * r->w[i];
        }
        shift += sum * r->means[first + c] + total * r->drifts[first + c];
    }
    /* A pixel of a transposed convolution meets only some of the taps. */
    const bool corrects = f->layer->kind != LNX_KIND_CONV_TRANSPOSE;
    r->out->bias[j] -= corrects ? (float)(shift * scale) : 0;
}

static lnx_edit_value *store_once(lnx_editor *e, const lnx_edit_value *w, const int8_t *codes,
                                  lnx_map *known)
{
    lnx_tensor type = w->type;
    const size_t count = lnx_tensor_count(&type);
    lnx_edit_value *stored = lnx_map_get(known, codes, count);
    if (stored && lnx_shapes_equal(&stored->type, &type))
        return stored;
    type.dtype = LNX_INT8;
    type.data = NULL;
    stored = lnx_edit_constant(e, w->name, "quantized", &type);
    if (stored->type.data)
        e->has_failed |=
            !lnx_map_put(known, memcpy(stored->type.data, codes, count), count, stored);
    return stored;
}

lnx_status lnx_round_filters(lnx_editor *e, const lnx_filters *f, const lnx_point *x,
                             lnx_map *known, lnx_rounded *out, lnx_error *error)
{
    const size_t size = lnx_filter_size(f), inputs = f->groups * f->channels;
    *out = (lnx_rounded){.scales = lnx_edit_alloc(e, f->count, sizeof(float)),
                         .bias = lnx_edit_alloc(e, f->count, sizeof(float))};
    if (!out->scales || !out->bias)
        return lnx_no_memory(error);
    lnx_buffer room = {0};
    LNX_TRY(
        lnx_buffer_reserve(&room, 2 * (size + inputs) * sizeof(float) + size * f->count, error));
    const bool is_depthwise = f->groups > 1 && f->channels == 1 && f->count == f->groups;
    float *w = (float *)room.data;
    rounder r = {f,
                 x,
                 out,
                 w,
                 .codes = w + size,
                 .means = w + 2 * size,
                 .drifts = w + 2 * size + inputs,
                 .all_codes = (int8_t *)(w + 2 * (size + inputs)),
                 .has_pairs = f->result && !is_depthwise,
                 .cancels = f->taps > 1 && f->layer->kind == LNX_KIND_CONV};
    for (size_t c = 0; c < inputs; c++) {
        r.means[c] = x ? (float)(lnx_channel_mean(x->statistics, c) - lnx_offset_of(x, c)) /
                             lnx_factor_of(x, c)
                       : 0;
        r.drifts[c] = x ? lnx_mean_error(x, c, x->step * lnx_factor_of(x, c)) * x->step : 0;
    }
    for (size_t j = 0; j < f->count; j++)
        round_filter(&r, j);
    out->noise = r.squares > 0 ? r.errors / r.squares : 0;
    out->codes = store_once(e, f->layer->w, r.all_codes, known);
    lnx_buffer_free(&room);
    return LNX_OK;
}
