/* A stream that writes into memory. Unlike open_memstream, it tells when memory has run out.
 * Windows has no such streams, so there it is a temporary file that stays in the cache. */
#pragma once

#include <stdio.h>

#include "base/common.h"

typedef struct lnx_text_stream {
    FILE *stream;
    char *text;
    size_t size, capacity;
    bool lacks_memory;
} lnx_text_stream;

/* Returns t->stream, or NULL when memory runs out. t must not move, and always needs closing. */
FILE *lnx_text_stream_open(lnx_text_stream *t);

/* Returns all that was written, as a C string to free, or NULL if memory ran out. */
char *lnx_text_stream_close(lnx_text_stream *t);
