/* Memory that is handed out in pieces and freed all at once. A zeroed arena is empty. */
#pragma once

#include "base/common.h"

typedef struct lnx_arena {
    struct lnx_arena_chunk *chunks;
    char *next;
    size_t left, used; /* The bytes that follow next, and that have been handed out. */
} lnx_arena;

/* Returns zeros, aligned for any scalar. NULL always means no memory, even for a count of 0. */
void *lnx_arena_alloc(lnx_arena *arena, size_t count, size_t size);

/* A copy of the bytes with a NUL after them. */
void *lnx_arena_copy(lnx_arena *arena, const void *bytes, size_t size);

LNX_PRINTF(2, 3) char *lnx_arena_format(lnx_arena *arena, const char *format, ...);

/* Takes back every piece, and keeps the room to hand them all out again. */
void lnx_arena_clear(lnx_arena *arena);

/* Frees what came after the mark, an earlier copy of *arena, and takes over the other's pieces. */
void lnx_arena_replace(lnx_arena *arena, const lnx_arena *mark, lnx_arena *other);

void lnx_arena_free(lnx_arena *arena);
