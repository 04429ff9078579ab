/* A stream that writes into memory. open_memstream would lose text in silence when that runs out.
 */
#pragma once

#include <stdio.h>

#include "base/common.h"

typedef struct lnx_text_stream {
    FILE *stream;
    char *text;
    size_t size, capacity;
} lnx_text_stream;

/* Gives t->stream, which is NULL when memory runs out. t must not move, and needs closing anyway.
 */
FILE *lnx_text_stream_open(lnx_text_stream *t);

/* All that was written, as a C string to free, or NULL if memory ran out. */
char *lnx_text_stream_close(lnx_text_stream *t);
