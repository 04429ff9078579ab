/* col2im on float32 with vectors along the width, for planar columns or small bundles.
 *
 * A task sums a patch of the result. The pixels that a tap reaches in a line lie a stride apart, so
 * the sums are kept as [phase of the stride][channel][line][step] and interleaved last. */
#include "ops/nn/col2im.h"

#include "cpu/parallel.h"
#include "ops/infer.h"
#include "ops/nn/planar.h"

/* These are round figures. */
enum {
    PATCH_FLOATS = 1 << 14, /* A patch's sums stay in the cache. */
    MIN_STEPS = 64,         /* A shorter line would cost more to start than to add. */
    LINE_CHANNELS = LNX_CACHE_LINE / sizeof(float),
    POLL_TAPS = 64 /* The taps between checks for cancellation. */
};

/* Block b adds a tap to the step b + shift of that phase. */
typedef struct tap_place {
    size_t phase;
    int64_t shift;
} tap_place;

typedef struct folding {
    const lnx_job *job;
    lnx_geometry g;
    size_t pixel_size, channels; /* The channels that adjoin in the result, and those of a task. */
    size_t phases, lines, steps;
    size_t patches[LNX_MAX_SPATIAL]; /* Their number along each axis. */
    size_t plane_size;               /* The room for one phase of one channel. */
    const tap_place *places;
    char *workers;
    size_t worker_bytes;
} folding;

typedef struct patch {
    size_t image, channel, channels;
    size_t slice, line, lines, step, steps;
    float *sums, *gathered;
} patch;

/* Adds one line of the window, from some lines of blocks, the first of which falls on that line of
 * the patch. Returns false if the run is cancelled. */
static bool add_lines(const folding *f, const patch *s, lnx_block_range block_lines, size_t line,
                      size_t tap_line)
{
    const lnx_planar_kernels *k = f->job->kernels->planar;
    const lnx_geometry *g = &f->g;
    const size_t taps = lnx_volume(g->kernel), blocks = lnx_volume(g->out);
    const size_t bundle = (size_t)f->job->call.attrs->col2im.bundle;
    const bool is_planar = f->job->call.attrs->window.planar_input;
    const size_t block_step = is_planar ? 1 : g->channels * taps, tap_step = is_planar ? blocks : 1;
    const float *x = (const float *)f->job->call.in[0]->data +
                     s->image * blocks * g->channels * taps +
                     block_lines.first * g->out[2] * block_step;
    for (size_t t = 0; t < g->kernel[2]; t++) {
        const tap_place place = f->places[t];
        const int64_t start = (int64_t)s->step - place.shift; /* The block of the first step. */
        const int64_t first = lnx_clamp(start, 0, (int64_t)g->out[2]);
        const size_t count =
            (size_t)(lnx_clamp(start + (int64_t)s->steps, 0, (int64_t)g->out[2]) - first);
        for (size_t c = 0; count && place.phase < f->phases && c < s->channels; c++) {
            size_t column =
                lnx_tap_column(bundle, taps, s->channel + c, tap_line * g->kernel[2] + t);
            lnx_strided_rows rows = {
                s->gathered, x + column * tap_step + (size_t)first * block_step,
                count,       g->out[2] * block_step,
                block_step,  block_lines.count,
                count};
            if (!is_planar) {
                k->copy_strided(&rows);
                rows.x = s->gathered;
                rows.x_stride = count;
            }
            rows.y = s->sums + (place.phase * s->channels + c) * f->plane_size + line * s->steps +
                     (first - start);
            rows.y_stride = g->stride[1] * s->steps;
            k->add_rows(&rows);
        }
        if (t % POLL_TAPS == 0 && lnx_is_cancelled(f->job->call.cancel))
            return false;
    }
    return true;
}

static bool sum_patch(const folding *f, const patch *s)
{
    const lnx_geometry *g = &f->g;
    const lnx_tensor *bias = f->job->call.in[LNX_COL2IM_BIAS];
    for (size_t c = 0; c < s->channels; c++)
        for (size_t phase = 0; phase < f->phases; phase++)
            f->job->kernels->planar->fill(s->sums + (phase * s->channels + c) * f->plane_size,
                                          bias ? lnx_get_float32(bias, s->channel + c) : 0,
                                          s->lines * s->steps);
    for (size_t i = 0; i < g->kernel[0]; i++) {
        const lnx_block_range z = lnx_blocks_within(g, 0, lnx_tap_shift(g, 0, i, s->slice), 1);
        for (size_t j = 0; z.count && j < g->kernel[1]; j++) {
            const int64_t shift = lnx_tap_shift(g, 1, j, s->line);
            lnx_block_range y = lnx_blocks_within(g, 1, shift, s->lines);
            const size_t line = (size_t)((int64_t)(y.first * g->stride[1]) + shift);
            y.first += z.first * g->out[1];
            if (y.count && !add_lines(f, s, y, line, i * g->kernel[1] + j))
                return false;
        }
    }
    return true;
}

/* Interleaves the sums of some pixels that adjoin. The last step may lack some phases. */
static void store_pixels(const folding *f, const patch *s, float *y, const float *sums,
                         size_t pixels)
{
    const lnx_kernels *k = f->job->kernels;
    const size_t stride = f->plane_size * sizeof *y, step = f->phases * f->pixel_size;
    const size_t whole = pixels / f->phases, rows = f->phases * s->channels;
    if (step == 1) {
        memcpy(y, sums, pixels * sizeof *y);
    } else if (rows == step && rows <= LNX_MAX_ZIPPED) {
        k->zip((char *)y, (const char *)sums, stride, rows, whole, sizeof *y);
    } else {
        const size_t adjacent = rows == step ? rows : s->channels;
        for (size_t r = 0; r < rows; r += adjacent)
            k->transpose((char *)(y + r / s->channels * f->pixel_size), step * sizeof *y,
                         (const char *)sums + r * stride, stride, adjacent, whole);
    }
    for (size_t phase = 0; whole * f->phases + phase < pixels; phase++)
        for (size_t c = 0; c < s->channels; c++)
            y[whole * step + phase * f->pixel_size + c] =
                sums[(phase * s->channels + c) * f->plane_size + whole];
}

static void store_patch(const folding *f, const patch *s)
{
    const lnx_geometry *g = &f->g;
    const size_t left = s->step * f->phases, width = lnx_min(s->steps * f->phases, g->in[2] - left);
    const size_t adjoining = s->steps * f->phases == g->in[2] && !left ? s->lines : 1;
    float *y = (float *)f->job->call.out[0]->data +
               lnx_image_element(f->pixel_size == 1, g->channels, lnx_volume(g->in), s->image,
                                 (s->slice * g->in[1] + s->line) * g->in[2] + left, s->channel);
    for (size_t line = 0; line < s->lines; line += adjoining)
        store_pixels(f, s, y + line * g->in[2] * f->pixel_size, s->sums + line * s->steps,
                     adjoining * width);
}

static void fold_patches(const void *work, size_t first, size_t end, size_t worker)
{
    const folding *f = work;
    const lnx_geometry *g = &f->g;
    const size_t bundles = lnx_divide_up(g->channels, f->channels);
    patch s = {.sums = (float *)(f->workers + worker * f->worker_bytes)};
    s.gathered = s.sums + f->phases * f->channels * f->plane_size;
    for (size_t task = first; task < end; task++) {
        size_t plane = task / lnx_volume(f->patches), at[LNX_MAX_SPATIAL];
        lnx_unravel(task, f->patches, at);
        s.image = plane / bundles;
        s.channel = plane % bundles * f->channels;
        s.channels = lnx_min(f->channels, g->channels - s.channel);
        s.slice = at[0];
        s.line = at[1] * f->lines;
        s.lines = lnx_min(f->lines, g->in[1] - s.line);
        s.step = at[2] * f->steps;
        s.steps = lnx_min(f->steps, lnx_divide_up(g->in[2], f->phases) - s.step);
        if (!sum_patch(f, &s))
            return;
        store_patch(f, &s);
    }
}

static void place_taps(const lnx_geometry *g, tap_place *places)
{
    const int64_t stride = (int64_t)g->stride[2];
    for (size_t t = 0; t < g->kernel[2]; t++) {
        int64_t position = lnx_tap_shift(g, 2, t, 0), phase = (position % stride + stride) % stride;
        places[t] = (tap_place){(size_t)phase, (position - phase) / stride};
    }
}

static lnx_status run_col2im(const lnx_job *job)
{
    if (!lnx_tensor_count(job->call.in[0]))
        return lnx_run_reference(job);
    folding f = {.job = job, .g = lnx_col2im_geometry(&job->call)};
    const lnx_geometry *g = &f.g;
    f.pixel_size = job->call.attrs->window.planar_result ? 1 : g->channels;
    f.channels = lnx_min(f.pixel_size, LINE_CHANNELS);
    f.phases = lnx_min(g->stride[2], g->in[2]);
    const size_t planes = f.phases * f.channels, steps = lnx_divide_up(g->in[2], f.phases);
    f.steps = lnx_min(steps, lnx_max(PATCH_FLOATS / planes, MIN_STEPS));
    f.lines = lnx_min(g->in[1], lnx_max(PATCH_FLOATS / planes / f.steps, 1));
    f.patches[0] = g->in[0];
    f.patches[1] = lnx_divide_up(g->in[1], f.lines);
    f.patches[2] = lnx_divide_up(steps, f.steps);
    /* With an odd number of cache lines, the planes fall into different sets of the cache. */
    f.plane_size = (lnx_divide_up(f.lines * f.steps, LINE_CHANNELS) | 1) * LINE_CHANNELS;
    f.worker_bytes = lnx_times(planes + 1, f.plane_size * sizeof(float));
    LNX_TRY(
        lnx_reserve_scratch(job, g->kernel[2] * sizeof(tap_place), &f.worker_bytes, &f.workers));
    f.places = (tap_place *)job->call.scratch->data;
    place_taps(g, (tap_place *)job->call.scratch->data);
    const size_t tasks = g->batch * lnx_divide_up(g->channels, f.channels) * lnx_volume(f.patches);
    lnx_for_ranges(job, tasks,
                   lnx_tensor_count(job->call.in[0]) / tasks + planes * f.plane_size +
                       4 * lnx_volume(g->kernel),
                   fold_patches, &f);
    return LNX_OK;
}

/* Channels-last columns come here if few of them adjoin in the result. */
static bool matches_col2im(const lnx_node *node, const lnx_kernels *kernels)
{
    const lnx_window *window = &node->attrs.window;
    const lnx_tensor *y = &node->out[0]->type;
    int64_t adjacent = node->attrs.col2im.bundle;
    if (adjacent == y->dims[window->planar_result ? 1 : y->rank - 1] &&
        window->dilation[window->rank - 1] == 1)
        adjacent *= window->stride[window->rank - 1];
    return lnx_takes_float32(node, kernels) &&
           (window->planar_input || adjacent < (int64_t)2 * LNX_FEW_CHANNELS);
}

const lnx_executor lnx_planar_col2im_executor = {
    .name = "planar", .op = &lnx_op_col2im, .matches = matches_col2im, .run = run_col2im};
