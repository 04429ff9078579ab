#include "cpu/planar/planes.h"

/* These are round figures, and any within a factor of two does. */
enum {
    BLOCK_FLOATS = 1 << 15, /* A block's inputs and results stay in the second cache. */
    MIN_PIXELS = 128,       /* A smaller block would waste much of its last tile. */
    MAX_PIXELS = 2048,      /* A block of one channel stays in the first cache. */
    MAX_HALO_LINES = 32,    /* The most lines that a block takes for the sake of its overlap. */
    BLOCK_TERMS = 1 << 26,  /* The terms of one channel of results, between cancellation checks. */
    LINE_FLOATS = LNX_CACHE_LINE / sizeof(float)
};

/* Divides the outputs evenly into blocks of at most that many, rounded up to whole units. */
static lnx_plane_axis lay_out_axis(const lnx_geometry *g, int axis, size_t most, size_t unit)
{
    size_t block = lnx_round_up(
        lnx_divide_up(g->out[axis], lnx_divide_up(g->out[axis], lnx_max(most, 1))), unit);
    size_t blocks = lnx_divide_up(g->out[axis], block), taps = g->kernel[axis];
    size_t reach = (taps - 1) * g->dilation[axis], phases = lnx_min(g->stride[axis], reach + 1);
    size_t extent = block + reach / g->stride[axis];
    if (axis == LNX_DEPTH || lnx_times(taps, block) < lnx_times(phases, extent))
        return (lnx_plane_axis){block, blocks, taps, block, true};
    return (lnx_plane_axis){block, blocks, phases, extent, false};
}

/* An odd number of cache lines, so that the channels fall into different sets of the cache. */
static size_t odd_lines(size_t floats)
{
    return lnx_times(lnx_divide_up(lnx_min(floats, SIZE_MAX / 8), LINE_FLOATS) | 1, LINE_FLOATS);
}

void lnx_lay_out_planes(lnx_planes *p, size_t results)
{
    const lnx_geometry *g = &p->g;
    size_t planes = p->channels * g->kernel[LNX_DEPTH];
    for (int axis = LNX_HEIGHT; axis <= LNX_WIDTH; axis++)
        planes *= lnx_min(g->stride[axis], g->kernel[axis]);
    size_t most = lnx_max(BLOCK_TERMS / (p->channels * lnx_volume(g->kernel)), MIN_PIXELS);
    size_t pixels =
        lnx_min(lnx_max(BLOCK_FLOATS / (planes + results), MIN_PIXELS), lnx_min(most, MAX_PIXELS));
    lnx_plane_axis *a = p->axes;
    a[LNX_DEPTH] = lay_out_axis(g, LNX_DEPTH, 1, 1);
    a[LNX_WIDTH] = lay_out_axis(g, LNX_WIDTH, pixels, 1);
    p->pitch = a[LNX_WIDTH].extent;
    /* Neighbouring blocks copy the same lines, so a block has twice as many of its own. */
    size_t halo = (g->kernel[LNX_HEIGHT] - 1) * g->dilation[LNX_HEIGHT] / g->stride[LNX_HEIGHT];
    size_t lines = lnx_max(pixels / a[LNX_WIDTH].block, lnx_min(2 * halo, MAX_HALO_LINES));
    a[LNX_HEIGHT] = lay_out_axis(g, LNX_HEIGHT, lnx_min(lines, most / p->pitch),
                                 p->stacks_lines ? LNX_STACKED_LINES : 1);

    p->plane_size = lnx_times(a[LNX_HEIGHT].extent, p->pitch);
    p->channel_size = odd_lines(lnx_times(a[0].planes * a[1].planes * a[2].planes, p->plane_size));
    /* The last vector is read whole. */
    p->buffer_size = lnx_min(lnx_times(p->channels, p->channel_size), SIZE_MAX / 8) + LNX_MAX_LANES;
    p->result_size =
        odd_lines(lnx_times(a[LNX_HEIGHT].block, p->pitch) + (p->stacks_lines ? LNX_MAX_LANES : 0));
    p->bundles = lnx_divide_up(g->channels, p->channels);
    p->tasks = g->batch * p->bundles * a[0].blocks * a[1].blocks * a[2].blocks;
}

size_t lnx_tap_offset(const lnx_planes *p, int axis, size_t tap)
{
    size_t position = tap * p->g.dilation[axis], stride = p->g.stride[axis];
    size_t plane = p->axes[axis].is_by_tap ? tap : position % stride;
    size_t shift = p->axes[axis].is_by_tap ? 0 : position / stride;
    for (int inner = axis + 1; inner < LNX_MAX_SPATIAL; inner++)
        plane *= p->axes[inner].planes;
    return plane * p->plane_size + shift * (axis == LNX_HEIGHT ? p->pitch : 1);
}

void lnx_list_plane_taps(const lnx_planes *p, size_t channels, size_t *offsets)
{
    size_t taps = 0, tap[LNX_MAX_SPATIAL] = {0};
    do {
        offsets[taps++] = lnx_tap_offset(p, 0, tap[0]) + lnx_tap_offset(p, 1, tap[1]) +
                          lnx_tap_offset(p, 2, tap[2]);
    } while (lnx_advance(p->g.kernel, tap));
    for (size_t i = taps; i < channels * taps; i++)
        offsets[i] = offsets[i - taps] + p->channel_size;
}

/* The part of a plane's axis that lies in the input: count entries from first on, of which the
 * first is at that position in the input. */
typedef struct inside {
    size_t first, count, position;
} inside;

static size_t plane_start(const lnx_planes *p, int axis, size_t output, size_t plane)
{
    return output * p->g.stride[axis] + plane * (p->axes[axis].is_by_tap ? p->g.dilation[axis] : 1);
}

static inside find_inside(const lnx_planes *p, int axis, size_t output, size_t plane)
{
    size_t start = plane_start(p, axis, output, plane), stride = p->g.stride[axis];
    size_t low = p->g.pad_before[axis], high = low + p->g.in[axis];
    if (start >= low && start + (p->axes[axis].extent - 1) * stride < high)
        return (inside){0, p->axes[axis].extent, start - low};
    size_t first = start < low ? lnx_divide_up(low - start, stride) : 0;
    size_t end = start < high ? lnx_divide_up(high - start, stride) : 0;
    end = lnx_min(end, p->axes[axis].extent);
    return (inside){first, end > first ? end - first : 0, start + first * stride - low};
}

/* Copies never write on padding, so it lasts for as long as blocks have it in the same places.
 * Returns whether they have on that axis. */
static bool keeps_padding(const lnx_planes *p, lnx_plane_block *block, int axis)
{
    const lnx_plane_axis *a = &p->axes[axis];
    size_t first = block->first[axis], low = p->g.pad_before[axis];
    bool is_inside =
        plane_start(p, axis, first, 0) >= low &&
        plane_start(p, axis, first + a->extent - 1, a->planes - 1) < low + p->g.in[axis];
    size_t before = block->padded_for[axis];
    block->padded_for[axis] = is_inside ? 1 : first + 2;
    return block->padded_for[axis] == before || (is_inside && before);
}

/* Pads the lines of one plane of each channel that lie outside the input. */
static void pad_lines(const lnx_planes *p, float *plane, inside lines)
{
    const size_t start = lines.count ? lines.first * p->pitch : 0,
                 end = start + lines.count * p->pitch;
    for (size_t c = 0; c < p->channels; c++, plane += p->channel_size) {
        if (start)
            p->job->kernels->planar->fill(plane, p->padding, start);
        if (end < p->plane_size)
            p->job->kernels->planar->fill(plane + end, p->padding, p->plane_size - end);
    }
}

/* Copies one plane of each channel. */
static void copy_plane(const lnx_planes *p, const lnx_plane_block *block, float *plane,
                       const inside at[LNX_MAX_SPATIAL])
{
    const lnx_kernels *k = p->job->kernels;
    const lnx_geometry *g = &p->g;
    const size_t pixels = lnx_volume(g->in), channel = block->bundle * p->channels;
    const size_t pixel = (at[0].position * g->in[1] + at[1].position) * g->in[2] + at[2].position;
    const float *x = (const float *)p->job->call.in[0]->data + block->image * pixels * g->channels;
    lnx_strided_rows rows = {.y_stride = p->pitch,
                             .x_stride = g->stride[LNX_HEIGHT] * g->in[LNX_WIDTH],
                             .step = g->stride[LNX_WIDTH],
                             .rows = at[LNX_HEIGHT].count,
                             .count = at[LNX_WIDTH].count};
    plane += at[LNX_HEIGHT].first * p->pitch + at[LNX_WIDTH].first;
    if (p->job->call.attrs->window.planar_input || g->channels == 1) {
        for (size_t c = 0; c < block->channels; c++) {
            rows.y = plane + c * p->channel_size;
            rows.x = x + (channel + c) * pixels + pixel;
            k->planar->copy_strided(&rows);
        }
        return;
    }
    for (size_t line = 0; line < rows.rows; line++)
        k->transpose((char *)(plane + line * p->pitch), p->channel_size * sizeof *x,
                     (const char *)(x + (pixel + line * rows.x_stride) * g->channels + channel),
                     rows.step * g->channels * sizeof *x, rows.count, block->channels);
}

/* Tasks follow the order of the input in memory. */
void lnx_place_block(const lnx_planes *p, size_t task, lnx_plane_block *block)
{
    const lnx_plane_axis *a = p->axes;
    const size_t *out = p->g.out, blocks[] = {a[0].blocks, a[1].blocks, a[2].blocks};
    const size_t count = lnx_volume(blocks), within = task % (count * p->bundles);
    const bool is_planar = p->job->call.attrs->window.planar_input;
    size_t *first = block->first;
    block->image = task / (count * p->bundles);
    block->bundle = is_planar ? within / count : within % p->bundles;
    block->channels = lnx_min(p->channels, p->g.channels - block->bundle * p->channels);
    lnx_unravel(is_planar ? within : within / p->bundles, blocks, first);
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++)
        first[axis] *= a[axis].block;
    block->lines = lnx_min(a[LNX_HEIGHT].block, out[LNX_HEIGHT] - first[LNX_HEIGHT]);
    block->width = lnx_min(a[LNX_WIDTH].block, out[LNX_WIDTH] - first[LNX_WIDTH]);
    block->pixel = (first[0] * out[1] + first[1]) * out[2] + first[2];
    block->count = (block->lines - 1) * p->pitch + block->width;
}

void lnx_load_block(const lnx_planes *p, size_t task, lnx_plane_block *block)
{
    lnx_place_block(p, task, block);
    const bool keeps_slices = keeps_padding(p, block, LNX_DEPTH);
    const bool keeps_lines = keeps_padding(p, block, LNX_HEIGHT);
    const bool keeps_columns = keeps_padding(p, block, LNX_WIDTH);
    if (!keeps_columns)
        p->job->kernels->planar->fill(block->buffer, p->padding, p->buffer_size);
    const lnx_plane_axis *a = p->axes;
    float *plane = block->buffer;
    inside at[LNX_MAX_SPATIAL];
    for (size_t z = 0; z < a[LNX_DEPTH].planes; z++) {
        at[LNX_DEPTH] = find_inside(p, LNX_DEPTH, block->first[LNX_DEPTH], z);
        for (size_t y = 0; y < a[LNX_HEIGHT].planes; y++) {
            at[LNX_HEIGHT] = find_inside(p, LNX_HEIGHT, block->first[LNX_HEIGHT], y);
            for (size_t x = 0; x < a[LNX_WIDTH].planes; x++, plane += p->plane_size) {
                at[LNX_WIDTH] = find_inside(p, LNX_WIDTH, block->first[LNX_WIDTH], x);
                if (keeps_columns && !(keeps_slices && keeps_lines))
                    pad_lines(p, plane, at[LNX_DEPTH].count ? at[LNX_HEIGHT] : (inside){0});
                if (at[LNX_DEPTH].count && at[LNX_HEIGHT].count && at[LNX_WIDTH].count)
                    copy_plane(p, block, plane, at);
            }
        }
    }
}
