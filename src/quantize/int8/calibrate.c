#include "quantize/int8/calibrate.h"

#include <math.h>

#include "quantize/observe.h"

/* Above this, a quantizer's scale would be too large for lonnx's integer layers. */
#define MAX_VALUE 0x1p40F

enum { MIN_TASK = 1 << 15 }; /* The elements that make a task worth handing out. */

typedef struct calibration {
    lnx_edit_value **values;
    lnx_statistics *statistics;
} calibration;

/* A tensor as [outer, channels, inner]. Each task takes whole channels, so that the sums do not
 * depend on the threads. */
typedef struct tensor_job {
    const float *x;
    size_t outer, channels, inner, task_channels;
    lnx_channel_statistics *statistics;
} tensor_job;

static void add_elements(lnx_channel_statistics *to, const float *x, size_t count)
{
    lnx_channel_statistics s = *to;
    double before = x[0];
    for (size_t i = 0; i < count; i++) {
        s.low = x[i] < s.low ? x[i] : s.low;
        s.high = x[i] > s.high ? x[i] : s.high;
        s.sum += x[i];
        s.squares += (double)x[i] * x[i];
        s.neighbours += before * x[i];
        before = x[i];
    }
    *to = s;
}

static void add_channels(const void *argument, size_t task, size_t worker)
{
    (void)worker;
    const tensor_job *job = argument;
    const size_t first = task * job->task_channels;
    const size_t end = lnx_min(first + job->task_channels, job->channels);
    for (size_t i = 0; i < job->outer; i++)
        for (size_t c = first; c < end; c++)
            add_elements(&job->statistics[c], job->x + (i * job->channels + c) * job->inner,
                         job->inner);
}

static lnx_status observe(void *user, size_t index, const lnx_tensor *x, lnx_threads *threads,
                          lnx_error *error)
{
    const calibration *c = user;
    const size_t count = lnx_tensor_count(x);
    for (const lnx_point *point = c->values[index]->note; point; point = point->other) {
        lnx_statistics *s = &c->statistics[point->index];
        const int axis = x->rank - 1 - point->trailing;
        const bool has_channels = point->trailing != LNX_NO_CHANNELS;
        if (!s->channels)
            continue;
        if (has_channels && lnx_dim(x, axis) != (int64_t)point->channels)
            return lnx_fail(error, LNX_INVALID_INPUT,
                            "\"%.200s\" is %s, but its reader needs %zu channels",
                            point->value->name, LNX_TYPE(x), point->channels);
        const size_t inner = has_channels ? (size_t)lnx_dims_product(x, axis + 1, x->rank) : count;
        const size_t each = count / point->channels;
        const tensor_job job = {x->data,
                                each / inner,
                                point->channels,
                                inner,
                                lnx_max(lnx_divide_up(MIN_TASK, each), LNX_CACHE_LINE / inner),
                                s->channels};
        lnx_threads_run(threads, add_channels, &job,
                        lnx_divide_up(job.channels, job.task_channels));
        s->count += (double)each;
        s->columns = x->rank ? (double)x->dims[x->rank - 1] : 1;
    }
    return LNX_OK;
}

static lnx_status run_batches(lnx_quantize_job *job, lnx_observer *observer, lnx_error *error)
{
    for (size_t batch = 0; batch < job->batch_count; batch++) {
        LNX_TRY(lnx_report_progress(job, "calibrating", batch, job->batch_count, error));
        LNX_TRY(lnx_observe_batch(observer, job, batch, error));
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
                     *out = lnx_arena_alloc(&job->arena, placement->point_count, sizeof **out)};
    if (!c.values || !c.statistics)
        return lnx_no_memory(error);
    size_t count = 0;
    for (const lnx_point *point = placement->points; point; point = point->next) {
        if (!point->is_rounded)
            continue;
        lnx_statistics *s = &c.statistics[point->index];
        if (!(s->channels = lnx_arena_alloc(&job->arena, point->channels, sizeof *s->channels)))
            return lnx_no_memory(error);
        const lnx_point *twin = point->other;
        while (twin && !twin->is_rounded)
            twin = twin->other;
        if (!twin)
            c.values[count++] = point->value;
    }
    lnx_observer observer = {observe, .user = &c};
    lnx_status status = lnx_observer_open(&observer, draft, c.values, count, job->options, error);
    if (status == LNX_OK)
        status = run_batches(job, &observer, error);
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

double lnx_channel_smoothness(const lnx_statistics *s, size_t channel)
{
    const double mean = lnx_channel_mean(s, channel), variance = lnx_channel_variance(s, channel);
    const double covariance = s->channels[channel].neighbours / s->count - mean * mean;
    return covariance > 0 && variance > 0 ? fmin(covariance / variance, 1) : 0;
}
