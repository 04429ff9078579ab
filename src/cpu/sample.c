/* sample, and roi_pool's RoiAlign kinds, on float32. Each pixel of the result is a weighted sum of
 * some pixels of the image, or the greatest such term. They are listed in the reference evaluator's
 * order, and summed in double. */
#include "ops/nn/sample.h"

#include "cpu/parallel.h"

enum {
    MAX_SAMPLES = 256, /* In a bin. Models have 4, or a few more. */
    MAX_TERMS = 4 * MAX_SAMPLES,
    MAX_SAMPLED_AXES = 3,
    BAND = 16,  /* The channels of a maximum. A loop of this constant length is vectorized. */
    BATCH = 16, /* The points whose pixels are fetched together. */
    MAX_CHANNELS = 1 << 16, /* A pixel cannot be cancelled, so its cost has a bound. */
    TAP_COST = 16           /* A round figure for finding one term. */
};

_Static_assert(BATCH << 2 * MAX_SAMPLED_AXES <= MAX_TERMS, "a batch of cubic points must fit");

typedef struct terms {
    const float *pixels[MAX_TERMS];
    double weights[MAX_TERMS];
} terms;

static inline __attribute__((always_inline)) size_t
add_taps(terms *list, size_t count, const float *plane, size_t width, size_t channels,
         const lnx_taps *rows, size_t row_count, const lnx_taps *columns, size_t column_count,
         double weight)
{
#pragma GCC unroll 2
    for (size_t i = 0; i < row_count; i++) {
#pragma GCC unroll 2
        for (size_t j = 0; j < column_count; j++, count++) {
            const float *pixel = plane + (rows->at[i] * width + columns->at[j]) * channels;
            __builtin_prefetch(pixel);
            list->pixels[count] = pixel;
            list->weights[count] = weight * rows->weights[i] * columns->weights[j];
        }
    }
    return count;
}

/* Adds the taps of two axes of a plane to the count terms that there are, and gives the new count.
 */
static inline size_t add_plane(terms *list, size_t count, const float *plane, size_t width,
                               size_t channels, const lnx_taps *rows, const lnx_taps *columns,
                               double weight)
{
    if (rows->count == 2 && columns->count == 2) /* Constant counts unroll the loops. */
        return add_taps(list, count, plane, width, channels, rows, 2, columns, 2, weight);
    return add_taps(list, count, plane, width, channels, rows, rows->count, columns, columns->count,
                    weight);
}

/* The most terms that a pixel of sample's result has. */
static size_t count_terms(const lnx_call *call)
{
    const int bits = (call->in[0]->rank - 2) * (call->attrs->kind == LNX_RESIZE_CUBIC ? 2 : 1);
    return lnx_summed_points(call) << bits;
}

static inline __attribute__((always_inline)) void sample_pixels(const lnx_job *job, size_t rank,
                                                                size_t first, size_t end)
{
    const lnx_attrs *attrs = job->call.attrs;
    const lnx_tensor *x = job->call.in[0], *grid = job->call.in[1], *y = job->call.out[0];
    const float *factors = job->call.in[2] ? job->call.in[2]->data : NULL;
    const size_t missing = MAX_SAMPLED_AXES - rank;
    const size_t channels = (size_t)x->dims[rank + 1];
    const size_t pixels = (size_t)lnx_dims_product(y, 1, y->rank - 1);
    const size_t summed = lnx_summed_points(&job->call);
    /* An image with fewer axes is taken to have leading ones of size 1. */
    size_t sizes[MAX_SAMPLED_AXES];
    lnx_taps taps[MAX_SAMPLED_AXES];
    for (size_t axis = 0; axis < MAX_SAMPLED_AXES; axis++) {
        sizes[axis] = axis < missing ? 1 : (size_t)x->dims[axis - missing + 1];
        taps[axis] = (lnx_taps){1, {0}, {1}};
    }
    terms list;
    for (size_t image = first / pixels, batch; first < end; first += batch) {
        size_t starts[BATCH + 1] = {0}, count = 0;
        batch = lnx_min(end - first, lnx_max(BATCH / summed, 1));
        for (size_t pixel = first; pixel < first + batch; starts[++pixel - first] = count) {
            image += pixel == (image + 1) * pixels;
            for (size_t point = pixel * summed; point < (pixel + 1) * summed; point++) {
                const float *at = (const float *)grid->data + point * rank;
                const double factor = factors ? factors[point] : 1;
#pragma GCC unroll 2
                for (size_t axis = 0; axis < rank; axis++)
                    lnx_find_taps(attrs, at[attrs->sample.in_pixels ? axis : rank - 1 - axis],
                                  (double)x->dims[axis + 1], &taps[missing + axis]);
                for (size_t i = 0; i < (missing ? 1 : taps[0].count); i++) {
                    size_t plane = (image * sizes[0] + taps[0].at[i]) * sizes[1] * sizes[2];
                    count =
                        add_plane(&list, count, (const float *)x->data + plane * channels, sizes[2],
                                  channels, &taps[1], &taps[2], factor * taps[0].weights[i]);
                }
            }
        }
        for (size_t i = 0; i < batch; i++)
            job->kernels->resampling->weigh_pixels(
                (float *)y->data + (first + i) * channels, list.pixels + starts[i],
                list.weights + starts[i], starts[i + 1] - starts[i], channels);
    }
}

static void sample_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const size_t rank = (size_t)job->call.in[0]->rank - 2;
    if (rank == 2) /* A constant rank unrolls the loops. */
        sample_pixels(job, 2, first, end);
    else
        sample_pixels(job, rank, first, end);
}

static bool suits_kernel(const lnx_tensor *x)
{
    return lnx_tensor_count(x) && x->dims[x->rank - 1] <= MAX_CHANNELS;
}

static lnx_status run_sample(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[0];
    if (!suits_kernel(x) || x->rank - 2 > MAX_SAMPLED_AXES)
        return lnx_run_reference(job);
    const size_t taps = count_terms(&job->call);
    if (!taps || taps > MAX_TERMS)
        return lnx_run_reference(job);
    size_t channels = (size_t)x->dims[x->rank - 1];
    lnx_for_ranges(job, lnx_tensor_count(job->call.out[0]) / channels, taps * (channels + TAP_COST),
                   sample_range, job);
    return LNX_OK;
}

static bool matches_sample(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_takes_float32(node, kernels) && node->in[1]->type.dtype == LNX_FLOAT32 &&
           (!node->in[2] || node->in[2]->type.dtype == LNX_FLOAT32);
}

const lnx_executor lnx_sample_executor = {
    .name = "vector", .op = &lnx_op_sample, .matches = matches_sample, .run = run_sample};

/* One term, or the sum of a sample's four, which starts at +0 as the reference evaluator's does. */
static inline __attribute__((always_inline)) double sum_group(const terms *list, size_t first,
                                                              size_t group, size_t channel)
{
    const double *w = list->weights + first;
    const float *const *p = list->pixels + first;
    if (group == 1)
        return w[0] * p[0][channel];
    return 0 + w[0] * p[0][channel] + w[1] * p[1][channel] + w[2] * p[2][channel] +
           w[3] * p[3][channel];
}

static inline __attribute__((always_inline)) void maximize_channels(float *y, const terms *list,
                                                                    size_t count, size_t group,
                                                                    size_t first, size_t channels)
{
    double most[BAND];
    for (size_t c = 0; c < channels; c++)
        most[c] = count ? sum_group(list, 0, group, first + c) : 0;
    for (size_t i = group; i < count; i += group) {
#pragma GCC unroll 4
        for (size_t c = 0; c < channels; c++) {
            const double sum = sum_group(list, i, group, first + c);
            most[c] = sum > most[c] ? sum : most[c];
        }
    }
    for (size_t c = 0; c < channels; c++)
        y[first + c] = (float)most[c];
}

static void maximize_pixels(float *y, const terms *list, size_t count, size_t group,
                            size_t channels)
{
    size_t c = 0;
    for (; c + BAND <= channels; c += BAND) {
        if (group == 1)
            maximize_channels(y, list, count, 1, c, BAND);
        else
            maximize_channels(y, list, count, 4, c, BAND);
    }
    for (; c < channels; c++)
        maximize_channels(y, list, count, group, c, 1);
}

/* Lists the terms of a bin, and gives their number. In a maximum, each sample has four, whose
 * weights are 0 outside the image. */
static size_t list_bin(terms *list, const lnx_call *call, const float *plane, const lnx_roi *roi,
                       const size_t bin[2])
{
    const size_t width = (size_t)call->in[0]->dims[2], channels = (size_t)call->in[0]->dims[3];
    const bool takes_max = call->attrs->kind != LNX_ROI_AVERAGE;
    const lnx_box_axis *sides = roi->sides;
    const double share = takes_max ? 1 : 1 / ((double)sides[0].samples * sides[1].samples);
    const lnx_interval rows = lnx_samples_of(&sides[0], bin[0]);
    const lnx_interval columns = lnx_samples_of(&sides[1], bin[1]);
    size_t count = 0;
    for (size_t row = rows.first; row < rows.end; row++) {
        for (size_t column = columns.first; column < columns.end; column++) {
            lnx_taps t[2];
            lnx_find_roi_taps(roi, bin, row, column, t);
            if (takes_max || (t[0].count && t[1].count))
                count = add_taps(list, count, plane, width, channels, &t[0], 2, &t[1], 2, share);
        }
    }
    return count;
}

/* An item is one bin of one box. */
static void align_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_call *call = &job->call;
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    const size_t channels = (size_t)x->dims[3], image_size = (size_t)lnx_dims_product(x, 1, 4);
    const size_t across = (size_t)y->dims[2], bins = (size_t)y->dims[1] * across;
    const int kind = call->attrs->kind;
    terms list;
    while (first < end) {
        size_t box = first / bins, image = (size_t)lnx_get_int(call->in[2], box);
        const float *plane = (const float *)x->data + image * image_size;
        const lnx_roi roi = lnx_read_roi(call, box);
        for (size_t bin = first % bins; bin < bins && first < end; bin++, first++) {
            size_t count =
                list_bin(&list, call, plane, &roi, (size_t[]){bin / across, bin % across});
            float *pixel = (float *)y->data + first * channels;
            if (kind == LNX_ROI_AVERAGE)
                job->kernels->resampling->weigh_pixels(pixel, list.pixels, list.weights, count,
                                                       channels);
            else
                maximize_pixels(pixel, &list, count, kind == LNX_ROI_MAX ? 1 : 4, channels);
        }
    }
}

/* The reference evaluator takes a box with many samples, and reports one that names no image. */
static lnx_status run_roi_align(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    if (!suits_kernel(x))
        return lnx_run_reference(job);
    size_t most = 1, channels = (size_t)x->dims[3];
    for (size_t box = 0; box < (size_t)y->dims[0]; box++) {
        int64_t image = lnx_get_int(call->in[2], box);
        if (image < 0 || image >= x->dims[0] || !lnx_poll(call, TAP_COST))
            return lnx_run_reference(job);
        const lnx_roi roi = lnx_read_roi(call, box);
        float samples = 1;
        for (int axis = 0; axis < 2; axis++)
            samples *= roi.sides[axis].samples < 1 ? 1 : roi.sides[axis].samples;
        if (!(samples <= MAX_SAMPLES))
            return lnx_run_reference(job);
        most = lnx_max(most, (size_t)samples);
    }
    lnx_for_ranges(job, lnx_tensor_count(y) / channels, 4 * most * (channels + TAP_COST),
                   align_range, job);
    return LNX_OK;
}

static bool matches_roi_align(const lnx_node *node, const lnx_kernels *kernels)
{
    return node->attrs.kind != LNX_ROI_MAX_PIXEL && lnx_takes_float32(node, kernels);
}

const lnx_executor lnx_roi_align_executor = {
    .name = "vector", .op = &lnx_op_roi_pool, .matches = matches_roi_align, .run = run_roi_align};
