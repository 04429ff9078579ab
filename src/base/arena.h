/* Memory that is handed out in pieces and freed all at once. A zeroed arena is empty. */
#pragma once

#include "base/common.h"

typedef struct lnx_arena {
    struct lnx_arena_chunk *chunks;
    char *next;
    size_t left;
} lnx_arena;

/* Zeroed, and aligned for any scalar. NULL only when memory runs out, also for a count of 0. */
void *lnx_arena_alloc(lnx_arena *arena, size_t count, size_t size);

/* A copy of the bytes with a NUL after them. */
void *lnx_arena_copy(lnx_arena *arena, const void *bytes, size_t size);

LNX_PRINTF(2, 3) char *lnx_arena_format(lnx_arena *arena, const char *format, ...);

void lnx_arena_free(lnx_arena *arena);
