#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CHUNK_BYTES = 32 << 10 };

struct lnx_arena_chunk {
    struct lnx_arena_chunk *next;
    alignas(max_align_t) char bytes[];
};

static char *add_chunk(lnx_arena *arena, size_t bytes)
{
    struct lnx_arena_chunk *chunk = calloc(1, sizeof *chunk + bytes);
    if (!chunk)
        return NULL;
    chunk->next = arena->chunks;
    arena->chunks = chunk;
    return chunk->bytes;
}

void *lnx_arena_alloc(lnx_arena *arena, size_t count, size_t size)
{
    size_t bytes = lnx_times(count, size);
    if (bytes > PTRDIFF_MAX / 2)
        return NULL;
    bytes = lnx_round_up(lnx_max(bytes, 1), alignof(max_align_t));
    if (bytes > CHUNK_BYTES / 4)
        return add_chunk(arena, bytes);
    if (bytes > arena->left) {
        arena->next = add_chunk(arena, CHUNK_BYTES);
        arena->left = arena->next ? CHUNK_BYTES : 0;
        if (!arena->next)
            return NULL;
    }
    void *piece = arena->next;
    arena->next += bytes;
    arena->left -= bytes;
    return piece;
}

void *lnx_arena_copy(lnx_arena *arena, const void *bytes, size_t size)
{
    void *copy = lnx_arena_alloc(arena, size + 1, 1);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

char *lnx_arena_format(lnx_arena *arena, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    int length = vsnprintf(NULL, 0, format, arguments);
    va_end(arguments);
    char *text = length < 0 ? NULL : lnx_arena_alloc(arena, (size_t)length + 1, 1);
    if (!text)
        return NULL;
    va_start(arguments, format);
    vsnprintf(text, (size_t)length + 1, format, arguments);
    va_end(arguments);
    return text;
}

void lnx_arena_free(lnx_arena *arena)
{
    while (arena->chunks) {
        struct lnx_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        free(chunk);
    }
    *arena = (lnx_arena){0};
}
