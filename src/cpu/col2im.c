/* col2im on float32 with channels-last columns. A task sums a segment of one line of the result. */
#include "ops/nn/col2im.h"

#include "cpu/parallel.h"

/* These are round figures. */
enum {
    SEGMENT_FLOATS = 8192, /* A segment's sums stay in the cache. */
    MIN_PIXELS = 16,       /* They fill a cache line of each channel of a planar result. */
    POLL_TAPS = 64         /* The taps between checks for cancellation. */
};

typedef struct folding {
    const lnx_job *job;
    lnx_geometry g;
    size_t bundle, columns;
    size_t run; /* The taps that adjoin in both the columns and the result. */
    size_t pixels, segments;
    char *workers;
    size_t worker_bytes;
} folding;

typedef struct segment {
    size_t first, pixels, added;
    float *sums;
} segment;

/* Adds one bundle of a run of taps from each block of a line, the first of which is at x. A run
 * that an end of the segment cuts is added by itself. */
static void add_runs(const folding *f, const segment *s, const float *x, size_t channel, size_t tap)
{
    const lnx_geometry *g = &f->g;
    const int64_t shift = lnx_tap_shift(g, 2, tap, s->first), run = (int64_t)f->run;
    const lnx_block_range blocks = lnx_blocks_within(g, 2, shift + run - 1, s->pixels + f->run - 1);
    lnx_strided_rows rows = {.y_stride = g->stride[2] * g->channels, .x_stride = f->columns};
    for (size_t b = blocks.first, end = b + blocks.count; b < end; b += rows.rows) {
        const int64_t start = (int64_t)(b * g->stride[2]) + shift;
        const size_t low = (size_t)lnx_clamp(start, 0, (int64_t)s->pixels);
        const size_t high = (size_t)lnx_clamp(start + run, 0, (int64_t)s->pixels);
        rows.rows =
            high - low < f->run ? 1 : lnx_min((s->pixels - high) / g->stride[2] + 1, end - b);
        rows.count = (high - low) * f->bundle;
        rows.y = s->sums + low * g->channels + channel;
        rows.x = x + b * f->columns + (size_t)((int64_t)low - start) * f->bundle;
        f->job->kernels->planar->add_rows(&rows);
    }
}

/* Adds one line of the window, from one line of blocks. Returns false if the run is cancelled. */
static bool add_line(const folding *f, segment *s, size_t block_line, size_t tap_line)
{
    const lnx_geometry *g = &f->g;
    const float *x = (const float *)f->job->call.in[0]->data + block_line * g->out[2] * f->columns;
    for (size_t c = 0; c < g->channels; c += f->bundle) {
        for (size_t t = 0; t < g->kernel[2]; t += f->run) {
            add_runs(f, s,
                     x + c * lnx_volume(g->kernel) + (tap_line * g->kernel[2] + t) * f->bundle, c,
                     t);
            if (++s->added % POLL_TAPS == 0 && lnx_is_cancelled(f->job->call.cancel))
                return false;
        }
    }
    return true;
}

static bool sum_segment(const folding *f, segment *s, size_t line)
{
    const lnx_geometry *g = &f->g;
    const lnx_tensor *bias = f->job->call.in[LNX_COL2IM_BIAS];
    const size_t slice = line / g->in[1], pixel_bytes = g->channels * sizeof(float);
    if (bias)
        f->job->kernels->copy_rows((char *)s->sums, pixel_bytes, bias->data, 0, s->pixels,
                                   pixel_bytes);
    else
        memset(s->sums, 0, s->pixels * pixel_bytes);
    for (size_t i = 0; i < g->kernel[0]; i++) {
        lnx_block_range z = lnx_blocks_within(g, 0, lnx_tap_shift(g, 0, i, slice % g->in[0]), 1);
        for (size_t j = 0; z.count && j < g->kernel[1]; j++) {
            lnx_block_range y = lnx_blocks_within(g, 1, lnx_tap_shift(g, 1, j, line % g->in[1]), 1);
            size_t block_line = (slice / g->in[0] * g->out[0] + z.first) * g->out[1] + y.first;
            if (y.count && !add_line(f, s, block_line, i * g->kernel[1] + j))
                return false;
        }
    }
    return true;
}

static void fold_segments(const void *work, size_t first, size_t end, size_t worker)
{
    const folding *f = work;
    const lnx_geometry *g = &f->g;
    const size_t plane = lnx_volume(g->in);
    const bool transposes = f->worker_bytes > 0;
    float *y = f->job->call.out[0]->data;
    segment s = {0};
    for (size_t task = first; task < end; task++) {
        s.first = task % f->segments * f->pixels;
        s.pixels = lnx_min(f->pixels, g->in[2] - s.first);
        const size_t line = task / f->segments, pixel = line * g->in[2] + s.first;
        s.sums =
            transposes ? (float *)(f->workers + worker * f->worker_bytes) : y + pixel * g->channels;
        if (!sum_segment(f, &s, line))
            return;
        if (transposes)
            f->job->kernels->transpose(
                (char *)(y + pixel / plane * plane * g->channels + pixel % plane),
                plane * sizeof *y, (const char *)s.sums, g->channels * sizeof *y, s.pixels,
                g->channels);
    }
}

static lnx_status run_col2im(const lnx_job *job)
{
    if (!lnx_tensor_count(job->call.in[0]))
        return lnx_run_reference(job);
    folding f = {job, lnx_col2im_geometry(&job->call),
                 .bundle = (size_t)job->call.attrs->col2im.bundle};
    const lnx_geometry *g = &f.g;
    f.columns = g->channels * lnx_volume(g->kernel);
    f.run = f.bundle == g->channels && g->dilation[2] == 1 ? g->kernel[2] : 1;
    f.pixels = lnx_min(g->in[2], lnx_round_up(SEGMENT_FLOATS / g->channels + 1, MIN_PIXELS));
    f.segments = lnx_divide_up(g->in[2], f.pixels);
    if (job->call.attrs->window.planar_result && g->channels > 1)
        f.worker_bytes = f.pixels * g->channels * sizeof(float);
    LNX_TRY(lnx_reserve_scratch(job, 0, &f.worker_bytes, &f.workers));
    const size_t tasks = g->batch * g->in[0] * g->in[1] * f.segments;
    lnx_for_ranges(job, tasks,
                   lnx_tensor_count(job->call.in[0]) / tasks + f.pixels * g->channels +
                       4 * g->kernel[0] * g->kernel[1],
                   fold_segments, &f);
    return LNX_OK;
}

static bool matches_col2im(const lnx_node *node, const lnx_kernels *kernels)
{
    return lnx_takes_float32(node, kernels) && !node->attrs.window.planar_input;
}

const lnx_executor lnx_col2im_executor = {
    .name = "vector", .op = &lnx_op_col2im, .matches = matches_col2im, .run = run_col2im};
