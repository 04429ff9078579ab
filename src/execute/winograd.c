/* float32 3x3 convolutions by Winograd's F(2x2, 3x3): 16 products for each square of 2x2 outputs,
 * in place of 36. Its rounding errors are about those of the direct sums; larger squares have far
 * larger ones. */
#include "execute/layer.h"
#include "execute/parallel.h"

enum {
    POINTS = 16,
    LEAST_CHANNELS = 16, /* Below this, the transforms cost what the products save. */
    MOST_CHANNELS = 512,
    LEAST_SQUARES = 36,              /* Below this, reading the larger weights does. */
    MOST_WEIGHTS_UNSEEN = 256 * 256, /* If the size is unknown: wider layers have small images. */
    BLOCK_SQUARES = 54,
    SQUARES_AT_ONCE = LNX_MAX_TILE_ROWS / 2
};

static lnx_panels lay_out(const lnx_kernels *kernels, const lnx_tensor *w)
{
    return lnx_lay_out_panels(kernels, (lnx_weight_traits){.is_float = true}, (size_t)w->dims[0],
                              POINTS, (size_t)w->dims[1]);
}

bool lnx_suits_winograd(const lnx_node *node)
{
    const lnx_window *window = &node->attrs.window;
    const int64_t *w = node->in[LNX_LAYER_W]->type.dims, *y = node->out[0]->type.dims;
    if (node->op != &lnx_op_conv || window->rank != 2 || node->attrs.group != 1 ||
        w[0] < LEAST_CHANNELS || w[1] < LEAST_CHANNELS || w[1] > MOST_CHANNELS)
        return false;
    for (int axis = 0; axis < 2; axis++)
        if (w[axis + 2] != 3 || window->stride[axis] != 1 || window->dilation[axis] != 1 ||
            y[axis + 1] == 1)
            return false;
    if (y[1] < 0 || y[2] < 0)
        return w[0] * w[1] <= MOST_WEIGHTS_UNSEEN;
    return (y[1] + 1) / 2 * ((y[2] + 1) / 2) >= LEAST_SQUARES;
}

static void spread_taps(float *to, const float *from, size_t step, size_t from_step)
{
    float ends = from[0] + from[2 * from_step];
    to[0] = from[0];
    to[step] = (ends + from[from_step]) / 2;
    to[2 * step] = (ends - from[from_step]) / 2;
    to[3 * step] = from[2 * from_step];
}

/* Each point of the transform is a run of the panels. */
lnx_status lnx_pack_winograd(const lnx_kernels *kernels, const lnx_tensor *w, lnx_buffer *packed,
                             lnx_error *error)
{
    lnx_panels panels = lay_out(kernels, w);
    const size_t channels = panels.run_length;
    LNX_TRY(lnx_buffer_reserve(packed, panels.bytes, error));
    for (size_t panel = 0; panel < panels.count; panel++) {
        size_t first = lnx_panel_start(&panels, panel) * kernels->lanes;
        size_t width = lnx_panel_start(&panels, panel + 1) * kernels->lanes - first;
        float *to = (float *)packed->data + first * POINTS * channels;
        for (size_t c = 0; c < channels; c++) {
            float points[LNX_MAX_PANEL][POINTS];
            for (size_t i = 0; i < width; i++) {
                float taps[9] = {0}, lines[12];
                if (first + i < panels.columns)
                    memcpy(taps, (const char *)w->data + ((first + i) * channels + c) * sizeof taps,
                           sizeof taps);
                for (size_t j = 0; j < 3; j++)
                    spread_taps(lines + j, taps + j, 3, 3);
                for (size_t j = 0; j < 4; j++)
                    spread_taps(points[i] + 4 * j, lines + 3 * j, 1, 1);
            }
            kernels->transpose((char *)(to + c * width), channels * width * sizeof(float),
                               (char *)points, sizeof points[0], width, POINTS);
        }
    }
    return LNX_OK;
}

typedef struct winograd {
    const lnx_job *job;
    lnx_geometry g;
    lnx_panels panels;
    size_t across, down, squares; /* Of an image, and in all. */
    size_t blocks, parts;
    size_t square_stride, input_stride, sums_stride; /* In floats; the last two are of a point. */
    const float *padding;
    char *workers;
    size_t each;
} winograd;

/* What a worker keeps before its transformed inputs and its sums. */
typedef struct worker_state {
    alignas(LNX_CACHE_LINE) size_t ready; /* The block whose inputs it has, plus 1. */
} worker_state;

static void transform_inputs(const winograd *w, size_t square, float *to)
{
    const lnx_geometry *g = &w->g;
    const float *pixels[POINTS], *image = w->job->call.in[LNX_LAYER_X]->data;
    size_t line = square / w->across, top = line % w->down * 2 - g->pad_before[1];
    size_t left = square % w->across * 2 - g->pad_before[2];
    image += line / w->down * lnx_volume(g->in) * g->channels;
    for (size_t i = 0; i < POINTS; i++) {
        size_t y = top + i / 4, x = left + i % 4;
        pixels[i] =
            y < g->in[1] && x < g->in[2] ? image + (y * g->in[2] + x) * g->channels : w->padding;
    }
    w->job->kernels->winograd_inputs(to, w->input_stride, pixels, g->channels);
}

static void finish_squares(const winograd *w, const lnx_finisher *finisher, size_t vectors,
                           const float *sums, size_t first, size_t end)
{
    const lnx_kernels *k = w->job->kernels;
    const size_t *out = w->g.out, width = vectors * k->lanes;
    alignas(LNX_CACHE_LINE) float results[2][LNX_MAX_TILE_ROWS * LNX_MAX_PANEL];
    for (size_t square = first, count; square < end; square += count) {
        size_t line = square / w->across, x = square % w->across, y = line % w->down * 2;
        count = lnx_min(SQUARES_AT_ONCE, lnx_min(end - square, w->across - x));
        for (size_t i = 0; i < count; i++)
            k->winograd_outputs(results[0] + 2 * i * width, LNX_COUNT_OF(results[0]),
                                sums + (square + i - first) * width, w->sums_stride, width);
        for (size_t i = 0; i < 2 && y + i < out[1]; i++) {
            lnx_tile tile = {.sums = results[i],
                             .finisher = finisher,
                             .row = (line / w->down * out[1] + y + i) * out[2] + 2 * x};
            k->finish(&tile, lnx_min(2 * count, out[2] - 2 * x), vectors);
        }
    }
}

static void run_block(const void *job, size_t task, size_t worker)
{
    const winograd *w = job;
    size_t index = task / w->parts, part = task % w->parts;
    size_t first = lnx_share(w->squares, w->blocks, index),
           end = lnx_share(w->squares, w->blocks, index + 1);
    worker_state *state = (worker_state *)(w->workers + worker * w->each);
    float *inputs = (float *)(state + 1), *sums = inputs + POINTS * w->input_stride;
    const char *rows[BLOCK_SQUARES];
    for (size_t i = 0; i < end - first; i++) {
        rows[i] = (const char *)(inputs + i * w->square_stride);
        if (state->ready != index + 1)
            transform_inputs(w, first + i, inputs + i * w->square_stride);
    }
    state->ready = index + 1;

    lnx_epilogue epilogue = lnx_call_epilogue(&w->job->call);
    epilogue.stride = w->panels.columns;
    lnx_finisher finisher;
    size_t offset;
    lnx_block block = {
        .matrix = w->job->packed, .rows = rows, .offsets = &offset, .row_count = end - first};
    for (size_t panel = lnx_share(w->panels.count, w->parts, part);
         panel < lnx_share(w->panels.count, w->parts, part + 1); panel++) {
        for (size_t point = 0; point < POINTS; point++) {
            offset = point * w->input_stride * sizeof(float);
            block.scratch = sums + point * w->sums_stride;
            lnx_sum_run(&w->panels, &block, panel, point);
        }
        lnx_prepare_panel(&w->panels, NULL, panel, &epilogue, &finisher);
        finish_squares(w, &finisher,
                       lnx_panel_start(&w->panels, panel + 1) - lnx_panel_start(&w->panels, panel),
                       sums, first, end);
    }
}

/* An odd number of cache lines, so that the points do not compete for the same places. */
static size_t staggered(size_t floats)
{
    const size_t line = LNX_CACHE_LINE / sizeof(float);
    return (lnx_divide_up(floats, line) | 1) * line;
}

static lnx_status run_winograd(const lnx_job *job)
{
    winograd w = {.job = job,
                  .g = lnx_call_geometry(&job->call),
                  .panels = lay_out(job->kernels, job->call.in[LNX_LAYER_W])};
    w.down = lnx_divide_up(w.g.out[1], 2);
    w.across = lnx_divide_up(w.g.out[2], 2);
    w.squares = w.g.batch * w.down * w.across;
    size_t tasks =
        lnx_task_count(job, lnx_times(w.squares, w.panels.vectors * POINTS * w.g.channels));
    w.blocks = lnx_divide_up(w.squares, BLOCK_SQUARES);
    if (w.blocks > 1)
        w.blocks = lnx_min(lnx_round_up(w.blocks, lnx_min(tasks, lnx_threads_count(job->threads))),
                           2 * w.blocks);
    w.parts = lnx_min(lnx_divide_up(tasks, w.blocks), w.panels.count);
    size_t most = lnx_divide_up(w.squares, w.blocks);
    w.square_stride = lnx_round_up(w.g.channels, LNX_MAX_LANES);
    w.input_stride = staggered(most * w.square_stride);
    w.sums_stride = staggered(most * w.panels.products->vectors * job->kernels->lanes);
    w.each = sizeof(worker_state) + POINTS * (w.input_stride + w.sums_stride) * sizeof(float);
    LNX_TRY(lnx_reserve_scratch(job, w.g.channels * sizeof(float), &w.each, &w.workers));
    w.padding = memset(job->call.scratch->data, 0, w.g.channels * sizeof(float));
    for (size_t worker = 0; worker < lnx_threads_count(job->threads); worker++)
        ((worker_state *)(w.workers + worker * w.each))->ready = 0;
    lnx_threads_run(tasks > 1 ? job->threads : NULL, run_block, &w, w.blocks * w.parts);
    return LNX_OK;
}

const lnx_executor lnx_winograd_executor = {"winograd", 1U << LNX_LAYER_RESIDUAL, run_winograd};
