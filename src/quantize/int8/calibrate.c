#include "quantize/int8/calibrate.h"

#include <math.h>

#include "quantize/observe.h"

/* Above this, a quantizer's scale would be too large for lonnx's integer layers. */
#define MAX_VALUE 0x1p40F

enum { MIN_TASK = 1 << 15 }; /* The elements that make a task worth handing out. */

enum { MIN_PICKED_PLANE = 2 * LNX_PICKS }; /* It keeps the picks smaller than the tensors. */

enum { BLOCK_ROWS = 32 }; /* Channels that lie last are read down this many rows at a time. */

typedef struct calibration {
    lnx_edit_value **values;
    bool *channels_last;
    lnx_statistics *statistics;
    lnx_quantize_job *job;
    size_t batch;
} calibration;

/* A tensor as [samples, rows, channels, inner]. Each task takes whole channels, so that the sums do
 * not depend on the threads. */
typedef struct tensor_job {
    const float *x;
    size_t samples, rows, channels, inner, task_channels;
    lnx_channel_statistics *statistics;
} tensor_job;

static void add_elements(lnx_channel_statistics *to, const float *x, size_t count, size_t stride)
{
    lnx_channel_statistics s = *to;
    for (; count; count--, x += stride) {
        s.low = *x < s.low ? *x : s.low;
        s.high = *x > s.high ? *x : s.high;
        s.peak = fabsf(*x) > s.peak ? fabsf(*x) : s.peak;
        s.sum += *x;
        s.squares += (double)*x * *x;
    }
    *to = s;
}

static void add_channels(const void *argument, size_t task, size_t worker)
{
    (void)worker;
    const tensor_job *job = argument;
    const size_t first = task * job->task_channels;
    const size_t end = lnx_min(first + job->task_channels, job->channels);
    const size_t block = job->inner == 1 ? BLOCK_ROWS : 1;
    for (size_t sample = 0; sample < job->samples; sample++) {
        for (size_t row = 0; row < job->rows; row += block) {
            const float *x = job->x + (sample * job->rows + row) * job->channels * job->inner;
            for (size_t c = first; c < end; c++)
                add_elements(&job->statistics[c], x + c * job->inner,
                             lnx_min(block, job->rows - row) * job->inner,
                             job->inner == 1 ? job->channels : 1);
        }
        for (lnx_channel_statistics *s = job->statistics + first; s < job->statistics + end; s++) {
            s->peaks += s->peak;
            s->peak_squares += (double)s->peak * s->peak;
            s->peak = 0;
        }
    }
}

/* Each batch has its share of the picks, whose places the golden ratio spreads over its images. */
static lnx_status pick(const calibration *c, lnx_statistics *s, const tensor_job *t,
                       lnx_error *error)
{
    if (!s->picks) {
        if (!(s->picks = lnx_arena_alloc(&c->job->arena, t->channels, LNX_PICKS * sizeof(float))))
            return lnx_no_memory(error);
        for (size_t i = 0; i < t->channels * LNX_PICKS; i++)
            s->picks[i] = NAN;
    }
    const size_t batches = c->job->batch_count, each = t->samples * t->rows * t->inner;
    for (size_t i = c->batch * LNX_PICKS / batches; i < (c->batch + 1) * LNX_PICKS / batches; i++) {
        const size_t at = (size_t)((uint32_t)(i * 0x9E3779B9U) * 0x1p-32 * (double)each);
        const float *x = t->x + at / t->inner * t->channels * t->inner + at % t->inner;
        for (size_t channel = 0; channel < t->channels; channel++)
            s->picks[channel * LNX_PICKS + i] = x[channel * t->inner];
    }
    return LNX_OK;
}

/* axis is that of the channels, if the point has any. */
static lnx_status add_tensor(const calibration *c, const lnx_point *point, const lnx_tensor *x,
                             int axis, lnx_threads *threads, lnx_error *error)
{
    lnx_statistics *s = &c->statistics[point->index];
    const size_t each = lnx_tensor_count(x) / point->channels;
    const size_t samples = axis > 0 && x->rank > 0 ? (size_t)x->dims[0] : 1;
    const size_t inner = point->trailing == LNX_NO_CHANNELS
                             ? each / samples
                             : (size_t)lnx_dims_product(x, axis + 1, x->rank);
    const tensor_job job = {x->data,
                            samples,
                            .rows = each / samples / inner,
                            point->channels,
                            inner,
                            .task_channels =
                                lnx_max(lnx_divide_up(MIN_TASK, each), LNX_CACHE_LINE / inner),
                            s->channels};
    lnx_threads_run(threads, add_channels, &job, lnx_divide_up(job.channels, job.task_channels));
    s->count += (double)each;
    s->samples += (double)samples;
    s->columns = x->rank ? (double)x->dims[x->rank - 1] : 1;
    return point->trailing > 0 && each / samples >= MIN_PICKED_PLANE ? pick(c, s, &job, error)
                                                                     : LNX_OK;
}

static lnx_status observe(void *user, size_t index, const lnx_tensor *x, lnx_threads *threads,
                          lnx_error *error)
{
    const calibration *c = user;
    for (const lnx_point *point = c->values[index]->note; point; point = point->other) {
        const int axis = x->rank - 1 - (c->channels_last[index] ? 0 : point->trailing);
        if (point->trailing != LNX_NO_CHANNELS && lnx_dim(x, axis) != (int64_t)point->channels)
            return lnx_fail(error, LNX_INVALID_INPUT,
                            "\"%.200s\" is %s, but its reader needs %zu channels",
                            point->value->name, LNX_TYPE(x), point->channels);
        if (point->is_rounded)
            LNX_TRY(add_tensor(c, point, x, axis, threads, error));
    }
    return LNX_OK;
}

static lnx_status run_batches(calibration *c, lnx_observer *observer, lnx_error *error)
{
    for (; c->batch < c->job->batch_count; c->batch++) {
        LNX_TRY(lnx_report_progress(c->job, "calibrating", c->batch, c->job->batch_count, error));
        LNX_TRY(lnx_observe_batch(observer, c->job, c->batch, error));
    }
    return LNX_OK;
}

static bool is_usable(const lnx_statistics *s, size_t channels)
{
    bool is = s->count > 0;
    for (const lnx_channel_statistics *c = s->channels; c < s->channels + channels; c++)
        is &= isfinite(c->sum) && c->high < MAX_VALUE && c->low > -MAX_VALUE;
    return is;
}

lnx_status lnx_calibrate(lnx_quantize_job *job, lnx_draft *draft, const lnx_placement *placement,
                         lnx_statistics **out, lnx_error *error)
{
    calibration c = {lnx_edit_alloc(&draft->editor, placement->point_count, sizeof(void *)),
                     lnx_edit_alloc(&draft->editor, placement->point_count, sizeof(bool)),
                     *out = lnx_arena_alloc(&job->arena, placement->point_count, sizeof **out),
                     .job = job};
    if (!c.values || !c.channels_last || !c.statistics)
        return lnx_no_memory(error);
    size_t count = 0;
    for (const lnx_point *point = placement->points; point; point = point->next) {
        if (!point->is_rounded)
            continue;
        lnx_statistics *s = &c.statistics[point->index];
        if (!(s->channels = lnx_arena_alloc(&job->arena, point->channels, sizeof *s->channels)))
            return lnx_no_memory(error);
        for (size_t i = 0; i < point->channels; i++)
            s->channels[i] = (lnx_channel_statistics){.low = INFINITY, .high = -INFINITY};
        const lnx_point *twin = point->other;
        while (twin && !twin->is_rounded)
            twin = twin->other;
        if (twin)
            continue;
        c.channels_last[count] = point == point->value->note && !point->other &&
                                 point->trailing > 0 &&
                                 point->trailing == point->value->type.rank - 2;
        c.values[count++] = point->value;
    }
    lnx_observer observer = {observe, &c, .channels_last = c.channels_last};
    lnx_status status = lnx_observer_open(&observer, draft, c.values, count, job->options, error);
    if (status == LNX_OK)
        status = run_batches(&c, &observer, error);
    lnx_observer_close(&observer);
    for (const lnx_point *point = placement->points; point; point = point->next) {
        lnx_statistics *s = &c.statistics[point->index];
        s->is_unusable = s->channels && !is_usable(s, point->channels);
    }
    return status;
}

double lnx_channel_variance(const lnx_statistics *s, size_t channel)
{
    const double mean = lnx_channel_mean(s, channel);
    return fmax(s->channels[channel].squares / s->count - mean * mean, 0);
}
