/* Float convolutions with vectors along the width: the narrow ones, and those with a planar input
 * or result. The weights are read as they stand. */
#include <string.h>

#include "cpu/gemm/operands.h"
#include "cpu/planar/planes.h"
#include "ops/nn/planar.h"

/* The filters whose sums are kept at once: one tile's for a planar result, and else a cache line
 * of each pixel. A task of channels-last operands also takes a cache line's worth of groups. */
enum { PLANAR_FILTERS = 6, LINE_CHANNELS = LNX_CACHE_LINE / sizeof(float) };

typedef struct convolution {
    lnx_planes planes;
    size_t filters, group_filters, depth, terms;
    size_t nr, chunk; /* The columns that an epilogue takes, and the filters in the sums. */
    bool has_planar_result;
    const size_t *offsets;
    char *workers;
    size_t worker_bytes, sums_at, ordered_at, ordered_size;
} convolution;

/* Finishes count adjacent results of one channel, from that element of the result on. To the
 * kernels, the pixels are channels that share their numbers. */
static void finish_run(const convolution *c, lnx_epilogue e, float *sums, size_t at, size_t count)
{
    const lnx_kernels *k = c->planes.job->kernels;
    const float *residual = e.residual;
    float *result = e.result;
    e.stride = c->nr;
    for (size_t done = 0, rows, columns; done < count; done += rows * columns) {
        columns = lnx_min(count - done, c->nr);
        rows = (count - done) / columns;
        e.result = result + at + done;
        e.residual = residual ? residual + at + done : NULL;
        lnx_epilogue_params params;
        k->prepare(&params, &e, 0, columns);
        k->finish(&(lnx_tile){.sums = sums + done, .params = &params}, rows,
                  lnx_divide_up(columns, k->lanes));
    }
}

static void finish_plane(const convolution *c, const lnx_plane_block *block, size_t filter,
                         float *sums, float *ordered)
{
    const lnx_planes *p = &c->planes;
    lnx_channel_call one;
    lnx_select_channel(&one, &p->job->call, filter);
    const lnx_epilogue epilogue = lnx_call_epilogue(&one.call);
    const size_t width = block->width, full_width = p->g.out[LNX_WIDTH];
    const size_t lines = width == full_width ? block->lines : 1; /* Those that adjoin. */
    size_t at = (block->image * c->filters + filter) * lnx_volume(p->g.out) + block->pixel;
    for (size_t line = 0; line < block->lines; line += lines, at += full_width) {
        bool is_dense = line == 0 && (lines == 1 || width == p->pitch);
        if (!is_dense)
            p->job->kernels->planar->copy_strided(&(lnx_strided_rows){
                ordered, sums + line * p->pitch, width, p->pitch, 1, lines, width});
        finish_run(c, epilogue, is_dense ? sums : ordered, at, lines * width);
    }
}

static void finish_pixels(const convolution *c, const lnx_plane_block *block, size_t filter,
                          size_t filters, const float *sums, float *ordered)
{
    const lnx_planes *p = &c->planes;
    const lnx_kernels *k = p->job->kernels;
    const size_t vectors = lnx_divide_up(filters, k->lanes);
    lnx_epilogue epilogue = lnx_call_epilogue(&p->job->call);
    epilogue.stride = c->filters;
    lnx_epilogue_params params;
    k->prepare(&params, &epilogue, filter, filters);
    lnx_tile tile = {.sums = ordered,
                     .params = &params,
                     .row = block->image * lnx_volume(p->g.out) + block->pixel};
    for (size_t line = 0; line < block->lines; line++, tile.row += p->g.out[LNX_WIDTH]) {
        k->transpose((char *)ordered, vectors * k->lanes * sizeof *sums,
                     (const char *)(sums + line * p->pitch), p->result_size * sizeof *sums, filters,
                     block->width);
        k->finish(&tile, block->width, vectors);
    }
}

/* Computes the sums of some filters, which may belong to several groups. */
static void sum_filters(const convolution *c, const lnx_plane_block *block, size_t first,
                        size_t end, float *sums)
{
    const lnx_planes *p = &c->planes;
    const char *weights = p->job->call.in[LNX_LAYER_W]->data;
    lnx_correlation part = {.offsets = c->offsets,
                            .y_stride = p->result_size,
                            .terms = c->terms,
                            .count = lnx_round_up(block->count, p->job->kernels->lanes)};
    for (size_t filter = first; filter < end; filter += part.rows) {
        size_t group = filter / c->group_filters;
        part.rows = lnx_min(end, (group + 1) * c->group_filters) - filter;
        part.y = sums + (filter - first) * p->result_size;
        part.x = block->buffer + (group * c->depth - block->bundle * p->channels) * p->channel_size;
        part.weights = weights + filter * c->terms * sizeof(float);
        p->job->kernels->planar->correlate(&part);
    }
}

static void convolve_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    const convolution *c = work;
    const lnx_planes *p = &c->planes;
    char *scratch = c->workers + worker * c->worker_bytes;
    float *sums = (float *)(scratch + c->sums_at), *ordered = (float *)(scratch + c->ordered_at);
    memset(ordered, 0, c->ordered_size * sizeof(float)); /* Stale subnormals would be slow. */
    lnx_plane_block block = {.buffer = (float *)scratch};
    for (size_t task = first; task < end; task++) {
        lnx_load_block(p, task, &block);
        size_t filter = block.bundle * p->channels / c->depth * c->group_filters;
        size_t last = filter + block.channels / c->depth * c->group_filters;
        for (size_t count; filter < last; filter += count) {
            count = lnx_min(last - filter, c->chunk);
            sum_filters(c, &block, filter, filter + count, sums);
            for (size_t i = 0; c->has_planar_result && i < count; i++)
                finish_plane(c, &block, filter + i, sums + i * p->result_size, ordered);
            if (!c->has_planar_result)
                finish_pixels(c, &block, filter, count, sums, ordered);
            if (filter + count < last && lnx_is_cancelled(p->job->call.cancel))
                return;
        }
    }
}

static lnx_status run_conv(const lnx_job *job)
{
    const lnx_tensor *w = job->call.in[LNX_LAYER_W];
    const lnx_window *window = &job->call.attrs->window;
    const size_t groups = (size_t)job->call.attrs->layer.group;
    convolution c = {.planes = {.job = job, .g = lnx_call_geometry(&job->call)},
                     .filters = (size_t)w->dims[0],
                     .group_filters = (size_t)w->dims[0] / groups,
                     .depth = (size_t)w->dims[1],
                     .terms = (size_t)lnx_dims_product(w, 1, w->rank),
                     .nr = job->kernels->floats->vectors * job->kernels->lanes,
                     .has_planar_result = window->planar_result || w->dims[0] == 1};
    lnx_planes *p = &c.planes;
    size_t bundled = window->planar_input ? 1 : lnx_divide_up(LINE_CHANNELS, c.depth);
    if (!c.has_planar_result)
        bundled = lnx_max(bundled, lnx_divide_up(LINE_CHANNELS, c.group_filters));
    bundled = lnx_min(bundled, groups);
    p->channels = bundled * c.depth;
    c.chunk = lnx_min(c.has_planar_result ? PLANAR_FILTERS : lnx_min(LINE_CHANNELS, c.nr),
                      bundled * c.group_filters);
    lnx_lay_out_planes(p, c.chunk);

    c.ordered_size =
        c.has_planar_result ? p->result_size : p->axes[LNX_WIDTH].block * LINE_CHANNELS;
    lnx_buffer_part(&c.worker_bytes, lnx_times(p->buffer_size, sizeof(float)));
    c.sums_at =
        lnx_buffer_part(&c.worker_bytes, lnx_times(p->result_size, c.chunk * sizeof(float)));
    c.ordered_at = lnx_buffer_part(&c.worker_bytes, lnx_times(c.ordered_size, sizeof(float)));
    LNX_TRY(lnx_reserve_scratch(job, c.terms * sizeof(size_t), &c.worker_bytes, &c.workers));
    c.offsets = (size_t *)job->call.scratch->data;
    lnx_list_plane_taps(p, c.depth, (size_t *)job->call.scratch->data);
    size_t sums = lnx_times(bundled * c.group_filters, p->result_size);
    lnx_for_ranges(job, p->tasks, lnx_times(sums + p->buffer_size / c.terms, c.terms + 16) / 16,
                   convolve_blocks, &c);
    return LNX_OK;
}

static bool matches_conv(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return lnx_can_be_planar(node) && (lnx_is_planar(&node->attrs.window) || lnx_is_narrow(node));
}

const lnx_executor lnx_planar_conv_executor = {.name = "planar",
                                               .op = &lnx_op_conv,
                                               .matches = matches_conv,
                                               .run = run_conv,
                                               .overwrites = 1U << LNX_LAYER_RESIDUAL};
