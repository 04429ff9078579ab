/* sample, and roi_pool's RoiAlign kinds, on float32. Each pixel of the result is a weighted sum of
 * some pixels of the image, or the greatest such term. They are listed in the reference evaluator's
 * order, and summed in double. */
#include "ops/nn/sample.h"

#include "cpu/parallel.h"

enum {
    MAX_SAMPLES = 16, /* Along one side of a bin. Models have 2, or a few more. */
    MAX_TERMS = 4 * MAX_SAMPLES * MAX_SAMPLES,
    MAX_SAMPLED_AXES = 3,
    BAND = 16, /* The channels of a maximum. A loop of this constant length is vectorized. */
    /* The points whose pixels are fetched together. A cubic one has 4 taps along each axis. */
    BATCH = MAX_TERMS / (4 * 4 * 4),
    MAX_CHANNELS = 1 << 16, /* A pixel cannot be cancelled, so its cost has a bound. */
    TAP_COST = 16           /* A round figure for finding one term. */
};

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

static void sample_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_attrs *attrs = job->call.attrs;
    const lnx_tensor *x = job->call.in[0], *grid = job->call.in[1];
    const size_t rank = (size_t)x->rank - 2, missing = MAX_SAMPLED_AXES - rank;
    const size_t channels = (size_t)x->dims[rank + 1];
    const size_t points = (size_t)lnx_dims_product(grid, 1, grid->rank - 1);
    /* An image with fewer axes is taken to have leading ones of size 1. */
    size_t sizes[MAX_SAMPLED_AXES];
    lnx_taps taps[MAX_SAMPLED_AXES];
    for (size_t axis = 0; axis < MAX_SAMPLED_AXES; axis++) {
        sizes[axis] = axis < missing ? 1 : (size_t)x->dims[axis - missing + 1];
        taps[axis] = (lnx_taps){1, {0}, {1}};
    }
    terms list;
    for (size_t image = first / points, batch; first < end; first += batch) {
        size_t starts[BATCH + 1] = {0}, count = 0;
        batch = lnx_min(end - first, BATCH);
        for (size_t point = first; point < first + batch; starts[++point - first] = count) {
            image += point == (image + 1) * points;
            const float *coordinates = (const float *)grid->data + point * rank;
            for (size_t axis = 0; axis < rank; axis++)
                lnx_find_taps(attrs, coordinates[attrs->sample.in_pixels ? axis : rank - 1 - axis],
                              (double)x->dims[axis + 1], &taps[missing + axis]);
            for (size_t i = 0; i < taps[0].count; i++) {
                size_t plane = (image * sizes[0] + taps[0].at[i]) * sizes[1] * sizes[2];
                count = add_plane(&list, count, (const float *)x->data + plane * channels, sizes[2],
                                  channels, &taps[1], &taps[2], taps[0].weights[i]);
            }
        }
        for (size_t i = 0; i < batch; i++)
            job->kernels->resampling->weigh_pixels(
                (float *)job->call.out[0]->data + (first + i) * channels, list.pixels + starts[i],
                list.weights + starts[i], starts[i + 1] - starts[i], channels);
    }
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
    size_t channels = (size_t)x->dims[x->rank - 1];
    size_t taps = (size_t)1 << (x->rank - 2) * (job->call.attrs->kind == LNX_RESIZE_CUBIC ? 2 : 1);
    lnx_for_ranges(job, lnx_tensor_count(job->call.out[0]) / channels, taps * (channels + TAP_COST),
                   sample_range, job);
    return LNX_OK;
}

static bool matches_sample(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_takes_float32(node, kernels) && node->in[1]->type.dtype == LNX_FLOAT32;
}

const lnx_executor lnx_sample_executor = {
    .name = "vector", .op = &lnx_op_sample, .matches = matches_sample, .run = run_sample};

/* Sets the taps of each sample along one side of a bin, and gives their number. */
static size_t find_samples(const lnx_box_axis *side, size_t bin, lnx_taps *taps)
{
    lnx_interval samples = lnx_samples_of(side, bin);
    size_t count = 0;
    for (size_t sample = samples.first; sample < samples.end; sample++)
        taps[count++] = lnx_sample_taps(side, bin, sample);
    return count;
}

static inline __attribute__((always_inline)) void
maximize_channels(float *y, const terms *list, size_t count, size_t first, size_t channels)
{
    double most[BAND];
    for (size_t c = 0; c < channels; c++)
        most[c] = count ? list->weights[0] * list->pixels[0][first + c] : 0;
    for (size_t i = 1; i < count; i++) {
#pragma GCC unroll 4
        for (size_t c = 0; c < channels; c++) {
            const double term = list->weights[i] * list->pixels[i][first + c];
            most[c] = term > most[c] ? term : most[c];
        }
    }
    for (size_t c = 0; c < channels; c++)
        y[first + c] = (float)most[c];
}

static void maximize_pixels(float *y, const terms *list, size_t count, size_t channels)
{
    size_t c = 0;
    for (; c + BAND <= channels; c += BAND)
        maximize_channels(y, list, count, c, BAND);
    for (; c < channels; c++)
        maximize_channels(y, list, count, c, 1);
}

/* An item is one bin of one box. In a maximum, a sample outside the image has weights of 0. */
static void align_range(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_call *call = &job->call;
    const lnx_tensor *x = call->in[0], *y = call->out[0];
    const size_t width = (size_t)x->dims[2], channels = (size_t)x->dims[3];
    const size_t across = (size_t)y->dims[2], bins = (size_t)y->dims[1] * across;
    const bool takes_max = call->attrs->kind == LNX_ROI_MAX;
    terms list;
    while (first < end) {
        size_t box = first / bins, image = (size_t)lnx_get_int(call->in[2], box);
        const float *plane = (const float *)x->data + image * (size_t)x->dims[1] * width * channels;
        lnx_box_axis sides[] = {lnx_read_box_axis(call, box, 0), lnx_read_box_axis(call, box, 1)};
        double share = takes_max ? 1 : 1 / ((double)sides[0].samples * sides[1].samples);
        for (size_t bin = first % bins; bin < bins && first < end; bin++, first++) {
            lnx_taps rows[MAX_SAMPLES], columns[MAX_SAMPLES];
            size_t row_count = find_samples(&sides[0], bin / across, rows), count = 0;
            size_t column_count = find_samples(&sides[1], bin % across, columns);
            for (size_t i = 0; i < row_count; i++)
                for (size_t j = 0; j < column_count; j++)
                    count = takes_max ? add_taps(&list, count, plane, width, channels, &rows[i], 2,
                                                 &columns[j], 2, share)
                                      : add_plane(&list, count, plane, width, channels, &rows[i],
                                                  &columns[j], share);
            float *pixel = (float *)y->data + first * channels;
            if (takes_max)
                maximize_pixels(pixel, &list, count, channels);
            else
                job->kernels->resampling->weigh_pixels(pixel, list.pixels, list.weights, count,
                                                       channels);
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
        for (int axis = 0; axis < 2; axis++) {
            float samples = lnx_read_box_axis(call, box, axis).samples;
            if (!(samples <= MAX_SAMPLES))
                return lnx_run_reference(job);
            most = samples > (float)most ? (size_t)samples : most;
        }
    }
    lnx_for_ranges(job, lnx_tensor_count(y) / channels, 4 * most * most * (channels + TAP_COST),
                   align_range, job);
    return LNX_OK;
}

static bool matches_roi_align(const lnx_node *node, const lnx_kernels *kernels)
{
    return node->attrs.kind != LNX_ROI_MAX_PIXEL && lnx_takes_float32(node, kernels);
}

const lnx_executor lnx_roi_align_executor = {
    .name = "vector", .op = &lnx_op_roi_pool, .matches = matches_roi_align, .run = run_roi_align};
