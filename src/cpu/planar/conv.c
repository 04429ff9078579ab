/* Float convolutions with vectors along the width: the narrow ones, and those with a planar input
 * or result. The weights are read as they stand. */
#include <string.h>

#include "cpu/gemm/gemm.h"
#include "cpu/gemm/operands.h"
#include "cpu/planar/finish.h"
#include "cpu/planar/planes.h"
#include "ops/nn/planar.h"

/* The filters whose sums are kept at once: one tile's for a planar result, and else a cache line
 * of each pixel. A task of channels-last operands also takes a cache line's worth of groups. */
enum { PLANAR_FILTERS = 6, LINE_CHANNELS = LNX_CACHE_LINE / sizeof(float) };

typedef struct convolution {
    lnx_planes planes;
    size_t filters, group_filters, depth, terms;
    size_t chunk; /* The filters in the sums. */
    lnx_epilogue epilogue;
    bool has_planar_result;
    bool reads_in_place, sums_in_place; /* Whether the input and the result replace buffers. */
    size_t sums_stride;
    const size_t *offsets;
    char *workers;
    size_t worker_bytes, sums_at, ordered_at, ordered_size;
} convolution;

static size_t first_result(const convolution *c, const lnx_plane_block *block, size_t filter)
{
    return (block->image * c->filters + filter) * lnx_volume(c->planes.g.out) + block->pixel;
}

static void finish_plane(const convolution *c, const lnx_plane_block *block, size_t filter,
                         float *sums)
{
    const lnx_planes *p = &c->planes;
    const size_t at = first_result(c, block, filter);
    const float *residual = c->epilogue.residual;
    const bool is_dense = block->width == p->pitch && block->width == p->g.out[LNX_WIDTH];
    lnx_finish_channel(p->job->kernels, &c->epilogue, filter, sums,
                       (lnx_strided_rows){.y = (float *)c->epilogue.result + at,
                                          .y_stride = p->g.out[LNX_WIDTH],
                                          .x_stride = p->pitch,
                                          .rows = is_dense ? 1 : block->lines,
                                          .count = is_dense ? block->count : block->width},
                       residual ? residual + at : NULL);
}

static void finish_pixels(const convolution *c, const lnx_plane_block *block, size_t filter,
                          size_t filters, const float *sums, float *ordered)
{
    const lnx_planes *p = &c->planes;
    const lnx_kernels *k = p->job->kernels;
    const size_t vectors = lnx_divide_up(filters, k->lanes);
    lnx_epilogue_params params;
    k->prepare(&params, &c->epilogue, filter, filters);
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
    const float *x = block->buffer;
    if (c->reads_in_place)
        x = (const float *)p->job->call.in[LNX_LAYER_X]->data + block->pixel +
            (block->image * p->g.channels + block->bundle * p->channels) * p->channel_size;
    const char *weights = p->job->call.in[LNX_LAYER_W]->data;
    lnx_correlation part = {.offsets = c->offsets,
                            .y_stride = c->sums_stride,
                            .terms = c->terms,
                            .count = p->stacks_lines || c->reads_in_place || c->sums_in_place
                                         ? block->width
                                         : lnx_round_up(block->count, p->job->kernels->lanes)};
    const lnx_stacked_window window = {p->g.kernel[LNX_HEIGHT], p->g.kernel[LNX_WIDTH], p->pitch,
                                       block->lines};
    for (size_t filter = first; filter < end; filter += part.rows) {
        size_t group = filter / c->group_filters;
        part.rows = lnx_min(end, (group + 1) * c->group_filters) - filter;
        part.y = sums + (filter - first) * c->sums_stride;
        part.x = x + (group * c->depth - block->bundle * p->channels) * p->channel_size;
        part.weights = weights + filter * c->terms * sizeof(float);
        if (p->stacks_lines)
            p->job->kernels->planar->correlate_lines(&part, &window);
        else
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
        (c->reads_in_place ? lnx_place_block : lnx_load_block)(p, task, &block);
        size_t filter = block.bundle * p->channels / c->depth * c->group_filters;
        size_t last = filter + block.channels / c->depth * c->group_filters;
        for (size_t count; filter < last; filter += count) {
            count = lnx_min(last - filter, c->chunk);
            if (c->sums_in_place)
                sums = (float *)c->epilogue.result + first_result(c, &block, filter);
            sum_filters(c, &block, filter, filter + count, sums);
            for (size_t i = 0; c->has_planar_result && i < count; i++)
                finish_plane(c, &block, filter + i, sums + i * c->sums_stride);
            if (!c->has_planar_result)
                finish_pixels(c, &block, filter, count, sums, ordered);
            if (filter + count < last && lnx_is_cancelled(p->job->call.cancel))
                return;
        }
    }
}

/* A pointwise layer sees each plane as one line. Returns whether it is one. */
static bool join_lines(lnx_geometry *g)
{
    if (!lnx_is_pointwise(g))
        return false;
    g->in[LNX_WIDTH] = g->out[LNX_WIDTH] = lnx_volume(g->in);
    g->in[LNX_DEPTH] = g->out[LNX_DEPTH] = g->in[LNX_HEIGHT] = g->out[LNX_HEIGHT] = 1;
    return true;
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
                     .epilogue = lnx_call_epilogue(&job->call),
                     .has_planar_result = window->planar_result || w->dims[0] == 1};
    c.epilogue.stride = c.filters;
    lnx_planes *p = &c.planes;
    const size_t nr = job->kernels->floats->vectors * job->kernels->lanes;
    size_t bundled = window->planar_input ? 1 : lnx_divide_up(LINE_CHANNELS, c.depth);
    if (!c.has_planar_result)
        bundled = lnx_max(bundled, lnx_divide_up(LINE_CHANNELS, c.group_filters));
    bundled = lnx_min(bundled, groups);
    p->channels = bundled * c.depth;
    c.chunk = lnx_min(c.has_planar_result ? PLANAR_FILTERS : lnx_min(LINE_CHANNELS, nr),
                      bundled * c.group_filters);
    /* A lone filter shares no loads with others, so the lines of its results must. */
    p->stacks_lines = c.group_filters == 1 && c.terms <= LNX_LONGEST_SUM &&
                      p->g.kernel[LNX_HEIGHT] > 2 && p->g.stride[LNX_HEIGHT] == 1 &&
                      p->g.dilation[LNX_HEIGHT] == 1 &&
                      p->g.out[LNX_HEIGHT] >= LNX_STACKED_LINES - 1;
    /* A copy pays only if it is read more than once. */
    c.reads_in_place = c.has_planar_result && join_lines(&p->g) && window->planar_input &&
                       c.group_filters <= c.chunk;
    lnx_lay_out_planes(p, c.chunk);
    c.sums_in_place = c.has_planar_result && !c.epilogue.residual &&
                      p->g.out[LNX_DEPTH] * p->g.out[LNX_HEIGHT] == 1;
    c.sums_stride = c.sums_in_place ? p->g.out[LNX_WIDTH] : p->result_size;

    c.ordered_size = c.has_planar_result ? 0 : p->axes[LNX_WIDTH].block * LINE_CHANNELS;
    lnx_buffer_part(&c.worker_bytes, lnx_times(p->buffer_size, sizeof(float)));
    c.sums_at =
        lnx_buffer_part(&c.worker_bytes, lnx_times(p->result_size, c.chunk * sizeof(float)));
    c.ordered_at = lnx_buffer_part(&c.worker_bytes, lnx_times(c.ordered_size, sizeof(float)));
    LNX_TRY(lnx_reserve_scratch(job, c.terms * sizeof(size_t), &c.worker_bytes, &c.workers));
    if (c.reads_in_place) /* The channels then lie as they do in the input. */
        p->channel_size = p->g.in[LNX_WIDTH];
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
