/* col2im on float32 with vectors along the width, for few channels or planar operands.
 *
 * A task sums a segment of one line of the result. The pixels that a tap reaches lie a stride
 * apart, so the sums are kept as [phase of the stride][channel][step] and interleaved last. */
#include <string.h>

#include "cpu/parallel.h"
#include "ops/infer.h"
#include "ops/nn/planar.h"

/* These are round figures. */
enum {
    SEGMENT_FLOATS = 4096, /* A segment's sums stay in the first cache. */
    MIN_STEPS = 16,        /* A shorter segment would leave lanes empty. */
    POLL_LINES = 64        /* The lines of a window between checks for cancellation. */
};

/* Block b adds a tap to the step b + shift of that phase. */
typedef struct tap_place {
    size_t phase;
    int64_t shift;
} tap_place;

typedef struct folding {
    const lnx_job *job;
    lnx_geometry g;
    size_t channels, bundles; /* Those of a task, and how many such an image has. */
    size_t phases, steps, segments;
    const tap_place *places;
    char *workers;
    size_t worker_bytes;
} folding;

typedef struct segment {
    size_t image, channel, first, steps;
    float *sums, *gathered;
} segment;

/* Adds one line of the window, from one line of blocks. */
static void add_line(const folding *f, const segment *s, size_t block_line, size_t tap_line)
{
    const lnx_kernels *k = f->job->kernels;
    const lnx_geometry *g = &f->g;
    const size_t taps = lnx_volume(g->kernel), blocks = lnx_volume(g->out);
    const bool is_planar = f->job->call.attrs->window.planar_input;
    const size_t block_step = is_planar ? 1 : g->channels * taps, tap_step = is_planar ? blocks : 1;
    const float *x = (const float *)f->job->call.in[0]->data +
                     s->image * blocks * g->channels * taps + block_line * g->out[2] * block_step;
    for (size_t t = 0; t < g->kernel[2]; t++) {
        tap_place place = f->places[t];
        int64_t start = (int64_t)s->first - place.shift; /* The block of the first step. */
        int64_t first = lnx_clamp(start, 0, (int64_t)g->out[2]);
        size_t count =
            (size_t)(lnx_clamp(start + (int64_t)s->steps, 0, (int64_t)g->out[2]) - first);
        for (size_t c = 0; count && place.phase < f->phases && c < f->channels; c++) {
            size_t tap = (s->channel + c) * taps + tap_line * g->kernel[2] + t;
            const float *terms = x + tap * tap_step + (size_t)first * block_step;
            float *sums = s->sums + (place.phase * f->channels + c) * s->steps + (first - start);
            if (!is_planar)
                k->planar->copy_strided(
                    &(lnx_strided_rows){s->gathered, terms, 0, 0, block_step, 1, count});
            k->add(sums, sums, 1, is_planar ? terms : s->gathered, 1, count);
        }
    }
}

/* The block along that axis whose tap falls on the position, or SIZE_MAX. */
static size_t block_under(const lnx_geometry *g, int axis, size_t position, size_t tap)
{
    size_t padded = position + g->pad_before[axis], reach = tap * g->dilation[axis];
    size_t block = (padded - reach) / g->stride[axis];
    bool falls = padded >= reach && block * g->stride[axis] + reach == padded;
    return falls && block < g->out[axis] ? block : SIZE_MAX;
}

/* The line's last step may lack some phases. */
static void store_segment(const folding *f, const segment *s, float *line)
{
    const lnx_kernels *k = f->job->kernels;
    const size_t rows = f->phases * f->channels, stride = s->steps * sizeof(float);
    const size_t left = f->g.in[2] - s->first * f->phases;
    const size_t whole = lnx_min(s->steps, left / f->phases);
    float *y = line + s->first * rows;
    if (rows == 1)
        memcpy(y, s->sums, stride);
    else if (rows <= LNX_MAX_ZIPPED)
        k->zip((char *)y, (const char *)s->sums, stride, rows, whole, sizeof *y);
    else
        k->transpose((char *)y, rows * sizeof *y, (const char *)s->sums, stride, rows, whole);
    for (size_t r = 0; whole < s->steps && r < left % f->phases * f->channels; r++)
        y[whole * rows + r] = s->sums[r * s->steps + whole];
}

static void fold_segments(const void *work, size_t first, size_t end, size_t worker)
{
    const folding *f = work;
    const lnx_geometry *g = &f->g;
    segment s = {.sums = (float *)(f->workers + worker * f->worker_bytes)};
    s.gathered = s.sums + f->phases * f->channels * f->steps;
    for (size_t task = first; task < end; task++) {
        size_t line = task / f->segments, slice = line / g->in[1], plane = slice / g->in[0];
        s.image = plane / f->bundles;
        s.channel = plane % f->bundles;
        s.first = task % f->segments * f->steps;
        s.steps = lnx_min(f->steps, lnx_divide_up(g->in[2], f->phases) - s.first);
        lnx_clear_bytes(&f->job->call, s.sums, f->phases * f->channels * s.steps * sizeof(float));
        for (size_t i = 0, added = 0; i < g->kernel[0]; i++) {
            size_t z = block_under(g, 0, slice % g->in[0], i);
            for (size_t j = 0; z != SIZE_MAX && j < g->kernel[1]; j++) {
                size_t y = block_under(g, 1, line % g->in[1], j);
                if (y != SIZE_MAX)
                    add_line(f, &s, z * g->out[1] + y, i * g->kernel[1] + j);
                if (++added % POLL_LINES == 0 && lnx_is_cancelled(f->job->call.cancel))
                    return;
            }
        }
        store_segment(f, &s, (float *)f->job->call.out[0]->data + line * g->in[2] * f->channels);
    }
}

static lnx_status run_col2im(const lnx_job *job)
{
    if (!lnx_tensor_count(job->call.in[0]))
        return lnx_run_reference(job);
    folding f = {.job = job, .g = lnx_col2im_geometry(&job->call)};
    const lnx_geometry *g = &f.g;
    f.channels = job->call.attrs->window.planar_result ? 1 : g->channels;
    f.bundles = g->channels / f.channels;
    f.phases = lnx_min(g->stride[2], g->in[2]);
    const size_t rows = f.phases * f.channels, steps = lnx_divide_up(g->in[2], f.phases);
    f.steps = lnx_min(steps, lnx_max(SEGMENT_FLOATS / rows, MIN_STEPS));
    f.segments = lnx_divide_up(steps, f.steps);
    f.worker_bytes = lnx_times((rows + 1) * f.steps, sizeof(float));
    LNX_TRY(
        lnx_reserve_scratch(job, g->kernel[2] * sizeof(tap_place), &f.worker_bytes, &f.workers));
    tap_place *places = (tap_place *)job->call.scratch->data;
    for (size_t t = 0; t < g->kernel[2]; t++) {
        int64_t stride = (int64_t)g->stride[2];
        int64_t position = (int64_t)(t * g->dilation[2]) - (int64_t)g->pad_before[2];
        int64_t phase = (position % stride + stride) % stride;
        places[t] = (tap_place){(size_t)phase, (position - phase) / stride};
    }
    f.places = places;
    size_t cost = lnx_times(lnx_volume(g->kernel) + f.phases, f.channels * (f.steps / 2 + 16));
    lnx_for_ranges(job, g->batch * f.bundles * g->in[0] * g->in[1] * f.segments, cost,
                   fold_segments, &f);
    return LNX_OK;
}

static bool matches_col2im(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_takes_float32(node, kernels) &&
           (lnx_is_planar(&node->attrs.window) || lnx_has_few_channels(&node->out[0]->type));
}

const lnx_executor lnx_planar_col2im_executor = {
    .name = "planar", .op = &lnx_op_col2im, .matches = matches_col2im, .run = run_col2im};
