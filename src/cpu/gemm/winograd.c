/* 3x3 convolutions by Winograd's method, which computes a square tile of outputs at a time. Inputs
 * and weights are transformed, each element of the transform is a matrix product over the channels,
 * and the output transform turns those sums into results.
 *
 * Floats use F(2x2), with 16 products in place of 36, or on larger images F(4x4), with 36 in place
 * of 144. The first has about the rounding errors of the direct sums, and the second 1.5 times
 * those. Bytes use F(4x4), exactly, with products of 16 bits.
 *
 * The transforms subtract inputs from each other, so they would turn an infinite or huge float into
 * NaN, and those of F(4x4) would drown small inputs in the errors of far larger neighbours. Such a
 * tile is summed directly instead. */
#include "cpu/gemm/winograd_weights.h"
#include "cpu/parallel.h"

/* The last two are round figures, and any within a factor of two does. */
enum {
    MAX_SIDE = 4, /* The side of the largest tile of outputs. */
    MAX_ELEMENTS = (MAX_SIDE + 2) * (MAX_SIDE + 2),
    BLOCK_TILES = 54,   /* A task's tiles, which are the rows of its matrix products. */
    PIXELS_AT_ONCE = 12 /* The results in a line that get their epilogue together. */
};

typedef struct winograd {
    const lnx_job *job;
    const lnx_winograd *method;
    lnx_geometry g;
    lnx_panels panels;
    size_t across, down, tiles; /* The tiles across and down an image, and in the batch. */
    size_t blocks, parts;
    /* The steps between pixels of the input, and between transformed tiles. */
    size_t pixel_bytes, tile_bytes;
    size_t input_stride, sums_stride; /* The bytes from one element of the transform to the next. */
    const char *padding;
    char *workers;
    size_t worker_bytes;
} winograd;

/* What a worker keeps before its transformed inputs and its sums. */
typedef struct worker_state {
    alignas(LNX_CACHE_LINE) int32_t results[MAX_SIDE][PIXELS_AT_ONCE * LNX_MAX_NR];
    size_t transformed; /* The number of the block whose inputs it has, plus 1. */
    bool is_transformed[BLOCK_TILES];
} worker_state;

/* Lists the (side + 2)^2 input pixels under a tile. */
static void list_pixels(const winograd *w, size_t tile, const char **pixel)
{
    const lnx_geometry *g = &w->g;
    const size_t side = w->method->side, line = tile / w->across;
    const size_t top = line % w->down * side - g->pad_before[1],
                 left = tile % w->across * side - g->pad_before[2];
    const char *image = w->job->call.in[LNX_LAYER_X]->data;
    image += line / w->down * lnx_volume(g->in) * w->pixel_bytes;
    for (size_t y = top; y != top + side + 2; y++)
        for (size_t x = left; x != left + side + 2; x++)
            *pixel++ = y < g->in[1] && x < g->in[2] ? image + (y * g->in[2] + x) * w->pixel_bytes
                                                    : w->padding;
}

static bool transform_inputs(const winograd *w, size_t tile, char *to)
{
    const char *pixels[MAX_ELEMENTS];
    list_pixels(w, tile, pixels);
    const size_t side = w->method->side, y = tile / w->across % w->down * side,
                 x = tile % w->across * side;
    return w->method->transform_input(
        &(lnx_winograd_input){to, w->input_stride, pixels, w->g.channels,
                              lnx_min(w->g.out[1] - y, side), lnx_min(w->g.out[2] - x, side)});
}

/* Gives a tile of floats its results without the transforms, one tap at a time. */
static void sum_directly(const winograd *w, size_t index, size_t panel,
                         const lnx_winograd_tile *tile)
{
    const lnx_kernels *k = w->job->kernels;
    const lnx_panels taps = lnx_lay_out_taps(k, w->method, w->job->call.in[LNX_LAYER_W]);
    const size_t side = w->method->side, line_length = side * tile->vectors * k->lanes;
    const char *pixels[MAX_ELEMENTS] = {0}, *rows[MAX_SIDE * MAX_SIDE];
    list_pixels(w, index, pixels);
    alignas(LNX_CACHE_LINE) float sums[MAX_SIDE * MAX_SIDE * LNX_MAX_NR];
    for (size_t line = 0; line < side; line++)
        memset(tile->results + line * tile->line_bytes, 0, line_length * sizeof(float));
    for (size_t tap = 0; tap < 9; tap++) {
        const lnx_tap_location location = lnx_locate_tap(w->method, tap);
        for (size_t y = 0; y < side; y++)
            for (size_t x = 0; x < side; x++)
                rows[y * side + x] = pixels[(y + tap / 3) * (side + 2) + x + tap % 3];
        lnx_gemm_args block = {.matrix =
                                   w->job->packed->data + (location.is_apart ? w->panels.bytes : 0),
                               .rows = rows,
                               .offsets = &(size_t){0},
                               .row_count = side * side,
                               .scratch = sums};
        lnx_sum_kernel_rows(location.is_apart ? &taps : &w->panels, &block, panel,
                            location.kernel_row, 1, 0);
        for (size_t line = 0; line < side; line++) {
            float *y = (float *)(tile->results + line * tile->line_bytes);
            k->add(y, y, 1, sums + line * line_length, 1, line_length);
        }
    }
}

static void finish_tiles(const winograd *w, worker_state *state, const lnx_epilogue_params *params,
                         size_t panel, const char *sums, size_t first, size_t end)
{
    const lnx_kernels *k = w->job->kernels;
    const size_t *out = w->g.out, side = w->method->side,
                 vectors = lnx_divide_up(params->channels, k->lanes);
    const size_t pixel_bytes = 4 * vectors * k->lanes;
    lnx_winograd_tile tile = {.sums = sums,
                              .sums_stride = w->sums_stride,
                              .line_bytes = sizeof state->results[0],
                              .vectors = vectors,
                              .start = params->start};
    for (size_t index = first, count; index < end; index += count) {
        size_t line = index / w->across, x = index % w->across, y = line % w->down * side;
        count = lnx_min(PIXELS_AT_ONCE / side, lnx_min(end - index, w->across - x));
        for (size_t i = 0; i < count; i++, tile.sums += pixel_bytes) {
            tile.results = (char *)state->results + i * side * pixel_bytes;
            if (state->is_transformed[index + i - first])
                w->method->transform_output(&tile);
            else
                sum_directly(w, index + i, panel, &tile);
        }
        for (size_t i = 0; i < side && y + i < out[1]; i++) {
            lnx_tile results = {.sums = state->results[i],
                                .params = params,
                                .row = (line / w->down * out[1] + y + i) * out[2] + x * side};
            k->finish(&results, lnx_min(count * side, out[2] - x * side), vectors);
        }
    }
}

static void run_block(const void *job, size_t task, size_t worker)
{
    const winograd *w = job;
    if (lnx_is_cancelled(w->job->call.cancel))
        return;
    const lnx_panels *panels = &w->panels;
    size_t index = task / w->parts, part = task % w->parts;
    size_t first = lnx_share(w->tiles, w->blocks, index),
           end = lnx_share(w->tiles, w->blocks, index + 1);
    worker_state *state = (worker_state *)(w->workers + worker * w->worker_bytes);
    char *inputs = (char *)(state + 1), *sums = inputs + panels->kernel_rows * w->input_stride;
    const char *rows[BLOCK_TILES];
    for (size_t i = 0; i < end - first; i++) {
        rows[i] = inputs + i * w->tile_bytes;
        if (state->transformed != index + 1)
            state->is_transformed[i] = transform_inputs(w, first + i, inputs + i * w->tile_bytes);
    }
    state->transformed = index + 1;

    lnx_epilogue epilogue = lnx_call_epilogue(&w->job->call);
    lnx_set_strides(&epilogue, w->job, panels->columns);
    lnx_epilogue_params params;
    size_t offsets[MAX_ELEMENTS];
    for (size_t element = 0; element < panels->kernel_rows; element++)
        offsets[element] = element * w->input_stride;
    const lnx_gemm_args block = {.matrix = w->job->packed->data,
                                 .rows = rows,
                                 .offsets = offsets,
                                 .row_count = end - first,
                                 .scratch = sums};
    const size_t end_panel = lnx_share(panels->count, w->parts, part + 1);
    for (size_t panel = lnx_share(panels->count, w->parts, part); panel < end_panel; panel++) {
        lnx_sum_kernel_rows(panels, &block, panel, 0, panels->kernel_rows, w->sums_stride);
        lnx_prepare_panel(panels, block.matrix, panel, &epilogue, &params);
        finish_tiles(w, state, &params, panel, sums, first, end);
    }
}

/* Rounds up to an odd number of cache lines, so that the elements fall in different cache sets. */
static size_t staggered(size_t bytes)
{
    return (lnx_divide_up(bytes, LNX_CACHE_LINE) | 1) * LNX_CACHE_LINE;
}

/* Cuts the tiles into blocks, and each block's panels into parts. Blocks shrink by up to half to
 * share out evenly, and further if there are too few panels to give each thread one. Returns
 * whether the work is worth sharing between threads. */
static bool divide_work(winograd *w)
{
    const lnx_panels *p = &w->panels;
    size_t tasks =
        lnx_task_count(w->job, lnx_times(w->tiles, p->vectors * p->kernel_rows * p->k_iterations));
    size_t threads = lnx_min(tasks, lnx_threads_count(w->job->threads));
    /* Half blocks read the weights twice as often, which pays if they are the smaller part. */
    size_t block_bytes = BLOCK_TILES * p->kernel_rows *
                         (p->k_iterations * p->x_step + p->config->vectors * p->w_step);
    size_t blocks =
        lnx_divide_up(w->tiles, p->bytes <= block_bytes ? BLOCK_TILES / 2 : BLOCK_TILES);
    if (blocks > 1)
        blocks = lnx_min(lnx_round_up(blocks, threads), 2 * blocks);
    w->blocks =
        lnx_max(blocks, lnx_min(lnx_divide_up(threads, p->count), w->tiles / p->config->mr));
    w->parts =
        lnx_count_parts(p, lnx_divide_up(w->tiles, w->blocks), lnx_divide_up(tasks, w->blocks));
    return tasks > 1;
}

static lnx_status run_winograd(const lnx_job *job)
{
    const lnx_tensor *weights = job->call.in[LNX_LAYER_W];
    const lnx_winograd *method = lnx_winograd_for(job->kernels, weights, job->packed->format);
    winograd w = {job, method, lnx_call_geometry(&job->call),
                  .panels = lnx_lay_out_winograd(job->kernels, method, weights)};
    w.down = lnx_divide_up(w.g.out[1], w.method->side);
    w.across = lnx_divide_up(w.g.out[2], w.method->side);
    w.tiles = w.g.batch * w.down * w.across;
    bool is_shared = divide_work(&w);
    size_t block_tiles = lnx_divide_up(w.tiles, w.blocks);
    w.pixel_bytes = lnx_dtype_bytes(weights->dtype, lnx_operand_stride(job, LNX_LAYER_X));
    w.tile_bytes = lnx_round_up(w.panels.k_iterations * w.panels.x_step, LNX_CACHE_LINE);
    w.input_stride = staggered(block_tiles * w.tile_bytes);
    w.sums_stride = staggered(block_tiles * w.panels.config->vectors * w.panels.w_step);
    w.worker_bytes = sizeof(worker_state) + w.panels.kernel_rows * (w.input_stride + w.sums_stride);
    LNX_TRY(lnx_reserve_scratch(job, w.pixel_bytes, &w.worker_bytes, &w.workers));
    w.padding =
        memset(job->call.scratch->data, lnx_call_epilogue(&job->call).x_zero, w.pixel_bytes);
    for (size_t worker = 0; worker < lnx_threads_count(job->threads); worker++)
        ((worker_state *)(w.workers + worker * w.worker_bytes))->transformed = 0;
    lnx_threads_run(is_shared ? job->threads : NULL, run_block, &w, w.blocks * w.parts);
    return LNX_OK;
}

const lnx_executor lnx_winograd_executor = {.name = "winograd",
                                            .matches = lnx_winograd_matches,
                                            .run = run_winograd,
                                            .overwrites = 1U << LNX_LAYER_RESIDUAL,
                                            .takes_stride = lnx_layer_takes_stride,
                                            .packs = 1U << LNX_LAYER_W,
                                            .scan = lnx_winograd_scan,
                                            .packed_size = lnx_winograd_packed_size,
                                            .pack = lnx_winograd_pack};
