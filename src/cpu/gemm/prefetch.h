/* Fetches the next piece of a layer's input and result while the tiles work on this one. Tiles go
 * down a panel, which the hardware's prefetcher does not follow. */
#pragma once

#include "base/tensor.h"

enum { LNX_FETCHED_FROM = 3 << 19 }; /* The bytes of a tensor that a core's own caches lose. */

typedef struct lnx_prefetch_stream {
    const char *next;
    size_t lines, lines_per_tile;
} lnx_prefetch_stream;

typedef struct lnx_prefetcher {
    lnx_prefetch_stream input, result;
} lnx_prefetcher;

/* Some bytes of a tensor from that offset on, to be fetched over that many tiles. */
static inline lnx_prefetch_stream lnx_open_stream(const lnx_tensor *tensor, size_t offset,
                                                  size_t bytes, size_t tiles)
{
    size_t total = lnx_tensor_bytes(tensor);
    if (total < LNX_FETCHED_FROM || offset >= total)
        return (lnx_prefetch_stream){0};
    size_t lines = lnx_min(bytes, total - offset) / LNX_CACHE_LINE;
    return (lnx_prefetch_stream){(const char *)tensor->data + offset, lines,
                                 lnx_divide_up(lines, tiles)};
}

static inline void lnx_fetch_share(lnx_prefetch_stream *s)
{
    size_t lines = lnx_min(s->lines, s->lines_per_tile);
    for (s->lines -= lines; lines; lines--, s->next += LNX_CACHE_LINE)
        __builtin_prefetch(s->next, 0, 2);
}

/* Before each tile. ahead may be NULL. */
static inline void lnx_prefetch_next(lnx_prefetcher *ahead)
{
    if (!ahead)
        return;
    lnx_fetch_share(&ahead->input);
    lnx_fetch_share(&ahead->result);
}
