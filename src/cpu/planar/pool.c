/* Pools on float32 with vectors along the width: those with few channels, with planar operands, or
 * that give indices. A maximum or a sum is taken first along each line of the window and then over
 * the lines, so the first of equal maxima wins, as in the reference evaluator. */
#include <math.h>

#include "cpu/planar/line_pool.h"
#include "cpu/planar/planes.h"
#include "ops/nn/planar.h"

enum {
    MAX_TAPS = 4096, /* A round figure, which keeps a task short enough to be cancelled. */
    BUNDLE = LNX_CACHE_LINE / sizeof(float) /* A task reads whole cache lines of a pixel. */
};

typedef struct pooling {
    lnx_planes planes;
    int kind;
    size_t *taps;      /* The offsets of all taps. Those of the first line come first. */
    size_t *lines;     /* The offset of each line of the window in the lines' results. */
    size_t *positions; /* What each tap adds to an index. */
    size_t index_steps[LNX_MAX_SPATIAL];
    char *workers;
    size_t worker_bytes, line_results_at, results_at, divisors_at;
} pooling;

/* The lines' results lie as the planes do, and only the first plane of the width is used. */
static void pool_channel(const pooling *w, const lnx_plane_block *block, const float *x,
                         float *line_results, float *y)
{
    const lnx_planes *p = &w->planes;
    const lnx_planar_kernels *k = p->job->kernels->planar;
    const size_t *kernel = p->g.kernel, lines = kernel[LNX_DEPTH] * kernel[LNX_HEIGHT];
    lnx_pool_taps_fn *pool = w->kind == LNX_POOL_MAX       ? k->max
                             : w->kind == LNX_POOL_AVERAGE ? k->sum
                                                           : k->argmax;
    /* Two passes pay only where windows share lines. A long sum needs them too. */
    bool shares_lines = kernel[LNX_HEIGHT] > p->g.stride[LNX_HEIGHT] && kernel[LNX_WIDTH] > 1;
    if (w->kind == LNX_POOL_ARGMAX || (!shares_lines && lnx_volume(kernel) <= LNX_SUM_TERMS)) {
        pool(y, x, w->taps, lnx_volume(kernel), block->count);
        return;
    }
    const lnx_plane_axis *a = p->axes;
    size_t count = block->count + (a[LNX_HEIGHT].extent - a[LNX_HEIGHT].block) * p->pitch;
    for (size_t i = 0; i < a[LNX_DEPTH].planes * a[LNX_HEIGHT].planes; i++) {
        size_t at = i * a[LNX_WIDTH].planes * p->plane_size;
        pool(line_results + at, x + at, w->taps, kernel[LNX_WIDTH], count);
    }
    pool(y, line_results, w->lines, lines, block->count);
}

static void list_divisors(const lnx_planes *p, const lnx_plane_block *block, float *divisors)
{
    const lnx_kernels *k = p->job->kernels;
    const size_t whole = p->g.kernel[LNX_WIDTH], left = block->first[LNX_WIDTH];
    k->planar->fill(divisors, (float)whole, p->pitch);
    /* Only windows at the two ends of a line can be cut. */
    for (size_t x = 0, taps; x < block->width; x++) {
        if ((taps = lnx_counted_taps(&p->job->call, &p->g, LNX_WIDTH, left + x)) == whole)
            break;
        divisors[x] = (float)taps;
    }
    for (size_t x = block->width, taps; x-- > 0;) {
        if ((taps = lnx_counted_taps(&p->job->call, &p->g, LNX_WIDTH, left + x)) == whole)
            break;
        divisors[x] = (float)taps;
    }
    size_t depth = lnx_counted_taps(&p->job->call, &p->g, LNX_DEPTH, block->first[LNX_DEPTH]);
    for (size_t line = block->lines; line-- > 0;) {
        float others = (float)(depth * lnx_counted_taps(&p->job->call, &p->g, LNX_HEIGHT,
                                                        block->first[LNX_HEIGHT] + line));
        k->mul(divisors + line * p->pitch, divisors, 1, &others, 0, p->pitch);
    }
}

/* Where the block's first result goes. */
static size_t first_result(const lnx_planes *p, const lnx_plane_block *block)
{
    return (block->image * lnx_volume(p->g.out) + block->pixel) * p->g.channels +
           block->bundle * p->channels;
}

static void store_values(const lnx_planes *p, const lnx_plane_block *block, const float *results)
{
    const lnx_kernels *k = p->job->kernels;
    const size_t channels = p->g.channels, line_size = p->g.out[LNX_WIDTH] * channels;
    float *y = (float *)p->job->call.out[0]->data + first_result(p, block);
    if (channels == 1) {
        k->planar->copy_strided(
            &(lnx_strided_rows){y, results, line_size, p->pitch, 1, block->lines, block->width});
        return;
    }
    for (size_t line = 0; line < block->lines; line++)
        k->zip((char *)(y + line * line_size), (const char *)(results + line * p->pitch),
               p->result_size * sizeof *y, channels, block->width, sizeof *y);
}

/* The first tap that lies in the input, which wins if none is above -infinity, or else -1. */
static int32_t first_tap_inside(const lnx_geometry *g, const size_t out[LNX_MAX_SPATIAL])
{
    size_t tap[LNX_MAX_SPATIAL] = {0};
    int32_t index = 0;
    do {
        if (lnx_tap_pixel(g, out, tap) != SIZE_MAX)
            return index;
        index++;
    } while (lnx_advance(g->kernel, tap));
    return -1;
}

static void store_indices(const pooling *w, const lnx_plane_block *block, const float *results)
{
    const lnx_planes *p = &w->planes;
    const lnx_geometry *g = &p->g;
    const size_t channels = g->channels, step = g->stride[LNX_WIDTH] * w->index_steps[LNX_WIDTH];
    const size_t *first = block->first, *positions = w->positions, width = block->width;
    int64_t *corner = (int64_t *)p->job->call.out[0]->data + first_result(p, block);
    for (size_t line = 0; line < block->lines; line++) {
        const size_t out[] = {first[0], first[1] + line, first[2]};
        size_t start = (block->image * channels + block->bundle * p->channels) * lnx_volume(g->in);
        for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++)
            start += (out[axis] * g->stride[axis] - g->pad_before[axis]) * w->index_steps[axis];
        for (size_t c = 0; c < block->channels; c++, start += lnx_volume(g->in)) {
            const float *winners = results + c * p->result_size + line * p->pitch;
            int64_t *y = corner + line * g->out[LNX_WIDTH] * channels + c;
            for (size_t x = 0; x < width; x++) {
                int32_t tap = (int32_t)winners[x];
                if (tap < 0)
                    tap = first_tap_inside(g, (size_t[]){out[0], out[1], out[2] + x});
                y[x * channels] = tap < 0 ? -1 : (int64_t)(start + x * step + positions[tap]);
            }
        }
    }
}

static void pool_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    const pooling *w = work;
    const lnx_planes *p = &w->planes;
    const lnx_kernels *k = p->job->kernels;
    char *scratch = w->workers + worker * w->worker_bytes;
    float *line_results = (float *)(scratch + w->line_results_at);
    float *results = (float *)(scratch + w->results_at);
    float *divisors = (float *)(scratch + w->divisors_at);
    lnx_plane_block block = {.buffer = (float *)scratch};
    for (size_t task = first, divided = SIZE_MAX; task < end; task++) {
        lnx_load_block(p, task, &block);
        if (w->kind == LNX_POOL_AVERAGE && divided != block.pixel)
            list_divisors(p, &block, divisors);
        divided = block.pixel;
        for (size_t c = 0; c < block.channels; c++) {
            float *y = results + c * p->result_size;
            pool_channel(w, &block, block.buffer + c * p->channel_size, line_results, y);
            if (w->kind == LNX_POOL_AVERAGE)
                k->div(y, y, 1, divisors, 1, block.count);
        }
        if (w->kind == LNX_POOL_ARGMAX)
            store_indices(w, &block, results);
        else
            store_values(p, &block, results);
    }
}

static void list_taps(pooling *w)
{
    const lnx_planes *p = &w->planes;
    const lnx_geometry *g = &p->g;
    bool is_column_major = p->job->call.attrs->pool.column_major;
    for (size_t i = 0, step = 1; i < LNX_MAX_SPATIAL; i++) {
        size_t axis = is_column_major ? i : LNX_WIDTH - i;
        w->index_steps[axis] = step;
        step *= g->in[axis];
    }
    lnx_list_plane_taps(p, 1, w->taps);
    for (size_t line = 0; line < g->kernel[LNX_DEPTH] * g->kernel[LNX_HEIGHT]; line++)
        w->lines[line] = w->taps[line * g->kernel[LNX_WIDTH]];
    size_t tap[LNX_MAX_SPATIAL] = {0}, *position = w->positions;
    do {
        *position = 0;
        for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++)
            *position += tap[axis] * g->dilation[axis] * w->index_steps[axis];
        position++;
    } while (lnx_advance(g->kernel, tap));
}

static lnx_status run_pool(const lnx_job *job)
{
    pooling w = {.planes = {.job = job, .g = lnx_call_geometry(&job->call)},
                 .kind = job->call.attrs->kind};
    lnx_planes *p = &w.planes;
    bool is_done;
    LNX_TRY(lnx_pool_by_lines(job, &p->g, &is_done));
    if (is_done)
        return LNX_OK;
    p->channels = lnx_min(p->g.channels, BUNDLE);
    p->padding = w.kind == LNX_POOL_AVERAGE ? 0 : -INFINITY;
    lnx_lay_out_planes(p, p->channels);
    const size_t taps = lnx_volume(p->g.kernel), size = sizeof(float);
    lnx_buffer_part(&w.worker_bytes, lnx_times(p->buffer_size, size));
    w.line_results_at =
        lnx_buffer_part(&w.worker_bytes, lnx_times(p->channel_size + LNX_MAX_LANES, size));
    w.results_at = lnx_buffer_part(&w.worker_bytes, lnx_times(p->result_size, p->channels * size));
    w.divisors_at = lnx_buffer_part(&w.worker_bytes, lnx_times(p->result_size, size));
    LNX_TRY(lnx_reserve_scratch(job, 3 * taps * sizeof(size_t), &w.worker_bytes, &w.workers));
    w.taps = (size_t *)job->call.scratch->data;
    w.lines = w.taps + taps;
    w.positions = w.lines + taps;
    list_taps(&w);
    size_t per_result = w.kind == LNX_POOL_ARGMAX ? taps + 4 : taps / 8 + 1;
    lnx_for_ranges(job, p->tasks, p->buffer_size + p->channels * p->result_size * per_result,
                   pool_blocks, &w);
    return LNX_OK;
}

static bool matches_pool(const lnx_node *node, const lnx_kernels *kernels)
{
    const lnx_window *window = &node->attrs.window;
    size_t lines = 1, width = (size_t)window->kernel[window->rank - 1];
    for (int axis = 0; axis < window->rank - 1; axis++)
        lines *= (size_t)window->kernel[axis];
    if (!lnx_takes_float32(node, kernels) || node->attrs.kind == LNX_POOL_SUM ||
        lnx_max(lines, width) > LNX_SUM_TERMS || lines * width > MAX_TAPS)
        return false;
    return window->planar_input || node->attrs.kind == LNX_POOL_ARGMAX ||
           lnx_has_few_channels(&node->in[0]->type);
}

_Static_assert((int)LNX_FEW_CHANNELS <= (int)LNX_MAX_ZIPPED, "store_values zips the channels");

const lnx_executor lnx_planar_pool_executor = {
    .name = "planar", .op = &lnx_op_pool, .matches = matches_pool, .run = run_pool};
