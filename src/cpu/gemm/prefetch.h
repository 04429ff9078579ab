/* Fetches the next piece of a layer's input and result while the tiles work on this one. Tiles go
 * down a panel, which the hardware's prefetcher does not follow. */
#pragma once

#include "base/tensor.h"

/* A smaller tensor stays in a core's second cache, which has 1 to 2 MiB on current servers. */
enum { LNX_MIN_PREFETCHED_BYTES = 3 << 19 };

typedef struct lnx_prefetch_stream {
    const char *next;
    size_t lines, lines_per_tile;
    /* If rows lie apart: the lines in each, those done of this one, and the bytes to the next. */
    size_t row_lines, column;
    ptrdiff_t gap;
} lnx_prefetch_stream;

typedef struct lnx_prefetcher {
    lnx_prefetch_stream input, result;
} lnx_prefetcher;

/* Spreads the prefetching of some bytes of a tensor, from that offset on, over that many tiles.
 * Both count as if the tensor were dense, whatever its row stride in elements is. */
static inline lnx_prefetch_stream lnx_plan_prefetch(const lnx_tensor *tensor, size_t stride,
                                                    size_t offset, size_t bytes, size_t tiles)
{
    size_t total = lnx_tensor_bytes(tensor);
    if (total < LNX_MIN_PREFETCHED_BYTES || offset >= total)
        return (lnx_prefetch_stream){0};
    bytes = lnx_min(bytes, total - offset);
    lnx_prefetch_stream s = {(const char *)tensor->data + offset, .lines = bytes / LNX_CACHE_LINE};
    const size_t row_bytes = lnx_dtype_bytes(tensor->dtype, (size_t)tensor->dims[tensor->rank - 1]);
    const size_t stride_bytes = lnx_dtype_bytes(tensor->dtype, stride);
    if (stride_bytes > row_bytes) {
        s.next = (const char *)tensor->data + offset / row_bytes * stride_bytes;
        s.row_lines = lnx_divide_up(row_bytes, LNX_CACHE_LINE);
        s.lines = bytes / row_bytes * s.row_lines;
        s.gap = (ptrdiff_t)stride_bytes - (ptrdiff_t)(s.row_lines * LNX_CACHE_LINE);
    }
    s.lines_per_tile = lnx_divide_up(s.lines, tiles);
    return s;
}

static inline void lnx_prefetch_share(lnx_prefetch_stream *s)
{
    size_t lines = lnx_min(s->lines, s->lines_per_tile);
    for (s->lines -= lines; lines; lines--, s->next += LNX_CACHE_LINE) {
        __builtin_prefetch(s->next, 0, 2);
        if (++s->column == s->row_lines) {
            s->column = 0;
            s->next += s->gap;
        }
    }
}

/* Prefetches one tile's share of both streams. prefetcher may be NULL. */
static inline void lnx_prefetch_next(lnx_prefetcher *prefetcher)
{
    if (!prefetcher)
        return;
    lnx_prefetch_share(&prefetcher->input);
    lnx_prefetch_share(&prefetcher->result);
}
