#include "cpu/planar/line_pool.h"

#include <math.h>
#include <stdatomic.h>

#include "cpu/parallel.h"

/* These are round figures. */
enum {
    BUFFER_FLOATS = 2048,    /* The combined lines stay in the first cache. */
    MAX_LINE_COST = 1 << 22, /* A line is then short enough to be cancelled. */
    MAX_GROWTH = 4           /* How much longer than the input's a padded line may be. */
};

typedef struct line_pooling {
    const lnx_job *job;
    lnx_geometry g;
    lnx_row_taps along;  /* The taps within a line. */
    size_t pitch, lines; /* Those of the buffer. */
    size_t inside_end;   /* The first line of results whose window passes the input's last. */
    atomic_bool *has_negative_zero;
    char *workers;
    size_t worker_bytes, buffer_size, offsets_at, divisors_at;
} line_pooling;

size_t lnx_counted_taps(const lnx_call *call, const lnx_geometry *g, int axis, size_t out)
{
    size_t start = out * g->stride[axis], step = g->dilation[axis];
    size_t low = g->pad_before[axis], high = low + g->in[axis];
    if (call->attrs->pool.count_padding) {
        low = 0;
        high += g->pad_after[axis];
    }
    if (start >= low && start + (g->kernel[axis] - 1) * step < high)
        return g->kernel[axis];
    size_t end = lnx_min(lnx_divide_up(high - lnx_min(start, high), step), g->kernel[axis]);
    return end - lnx_min(lnx_divide_up(low - lnx_min(start, low), step), end);
}

/* Lists the lines of a window that lie in the input. Positions in the padding before it wrap. */
static size_t list_lines(const lnx_geometry *g, size_t slice, size_t line, size_t *offsets)
{
    size_t count = 0;
    for (size_t i = 0; i < g->kernel[0]; i++) {
        const size_t z = slice * g->stride[0] + i * g->dilation[0] - g->pad_before[0];
        for (size_t j = 0; z < g->in[0] && j < g->kernel[1]; j++) {
            const size_t y = line * g->stride[1] + j * g->dilation[1] - g->pad_before[1];
            if (y < g->in[1])
                offsets[count++] = (z * g->in[1] + y) * g->in[2];
        }
    }
    return count;
}

static void pool_lines(const void *work, size_t first, size_t end, size_t worker)
{
    const line_pooling *p = work;
    const lnx_geometry *g = &p->g;
    const lnx_call *call = &p->job->call;
    const lnx_planar_kernels *k = p->job->kernels->planar;
    char *scratch = p->workers + worker * p->worker_bytes;
    float *buffer = (float *)scratch;
    size_t *offsets = (size_t *)(scratch + p->offsets_at), at[LNX_MAX_SPATIAL];
    k->fill(buffer, p->along.takes_max ? -INFINITY : 0, p->buffer_size);
    const size_t sizes[] = {g->batch, g->out[0], g->out[1]}, plane = lnx_volume(g->in);
    lnx_row_taps across = {offsets, .takes_max = p->along.takes_max}, along = p->along;
    lnx_unravel(first, sizes, at);
    float *divisors = (float *)(scratch + p->divisors_at);
    along.row_divisors = divisors;
    for (size_t line = first, held = 0; line < end;) {
        /* Windows that lie within the input's lines have the same taps. */
        const bool is_inside = at[2] * g->stride[1] >= g->pad_before[1] && at[2] < p->inside_end;
        const size_t lines =
            is_inside ? lnx_min(lnx_min(end - line, p->lines - held), p->inside_end - at[2]) : 1;
        across.count = list_lines(g, at[1], at[2], offsets);
        const float *x = (const float *)call->in[0]->data + at[0] * plane;
        if (k->pool_rows(&(lnx_strided_rows){buffer + held * p->pitch + g->pad_before[2], x,
                                             p->pitch, g->stride[1] * g->in[2], 1, lines, g->in[2]},
                         &across))
            atomic_store_explicit(p->has_negative_zero, true, memory_order_relaxed);
        size_t counted = across.count;
        if (call->attrs->pool.count_padding)
            counted = lnx_counted_taps(call, g, 0, at[1]) * lnx_counted_taps(call, g, 1, at[2]);
        for (size_t i = 0; !along.takes_max && i < lines; i++)
            divisors[held + i] = (float)(int32_t)counted;
        line += lines;
        held += lines;
        at[2] += lines - 1;
        lnx_advance(sizes, at);
        if (held == p->lines || line == end) {
            float *y = (float *)call->out[0]->data + (line - held) * g->out[2];
            k->pool_rows(
                &(lnx_strided_rows){y, buffer, g->out[2], p->pitch, g->stride[2], held, g->out[2]},
                &along);
            held = 0;
        }
    }
}

/* The planes of a signal, which have one line each, are the lines of one plane. */
static lnx_geometry with_most_lines(lnx_geometry g, int rank)
{
    if (rank == 1) {
        g.in[1] = g.out[1] = g.batch;
        g.batch = 1;
    }
    return g;
}

lnx_status lnx_pool_by_lines(const lnx_job *job, const lnx_geometry *geometry, bool *is_done)
{
    const lnx_attrs *attrs = job->call.attrs;
    atomic_bool has_negative_zero = false;
    line_pooling p = {job, with_most_lines(*geometry, attrs->window.rank),
                      .has_negative_zero = &has_negative_zero};
    const lnx_geometry *g = &p.g;
    const size_t lines = g->kernel[0] * g->kernel[1], taps = g->kernel[2];
    p.pitch = lnx_max(g->pad_before[2] + g->in[2],
                      (g->out[2] - 1) * g->stride[2] + (taps - 1) * g->dilation[2] + 1);
    const size_t cost = lnx_times(p.pitch, lines + taps);
    *is_done = g->channels == 1 && attrs->kind != LNX_POOL_ARGMAX && cost <= MAX_LINE_COST &&
               lnx_max(p.pitch, g->stride[2]) <= MAX_GROWTH * g->in[2] && lnx_volume(g->in);
    if (!*is_done)
        return LNX_OK;
    const size_t reach = (g->kernel[1] - 1) * g->dilation[1], bottom = g->pad_before[1] + g->in[1];
    p.inside_end =
        reach < bottom ? lnx_min(lnx_divide_up(bottom - reach, g->stride[1]), g->out[1]) : 0;
    p.lines = lnx_min(BUFFER_FLOATS / p.pitch + 1, g->batch * g->out[0] * g->out[1]);
    p.buffer_size = p.lines * p.pitch + LNX_MAX_LANES * g->stride[2];
    lnx_buffer_part(&p.worker_bytes, p.buffer_size * sizeof(float));
    p.offsets_at = lnx_buffer_part(&p.worker_bytes, lines * sizeof(size_t));
    p.divisors_at = lnx_buffer_part(&p.worker_bytes, p.lines * sizeof(float));
    LNX_TRY(lnx_reserve_scratch(job, taps * sizeof(size_t) + g->out[2] * sizeof(float),
                                &p.worker_bytes, &p.workers));
    size_t *offsets = (size_t *)job->call.scratch->data;
    float *divisors = attrs->kind == LNX_POOL_AVERAGE ? (float *)(offsets + taps) : NULL;
    for (size_t t = 0; t < taps; t++)
        offsets[t] = t * g->dilation[2];
    for (size_t i = 0; divisors && i < g->out[2]; i++)
        divisors[i] = (float)lnx_counted_taps(&job->call, g, 2, i);
    p.along = (lnx_row_taps){offsets, taps, !divisors, divisors, NULL};
    lnx_for_ranges(job, g->batch * g->out[0] * g->out[1], cost / 4 + 16, pool_lines, &p);
    *is_done = !has_negative_zero;
    return LNX_OK;
}
