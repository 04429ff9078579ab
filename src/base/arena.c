#include "base/arena.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/budget.h"
#include "base/poison.h"

enum { CHUNK_BYTES = 32 << 10 }; /* A round figure. A large piece gets a chunk of its own. */

struct lnx_arena_chunk {
    struct lnx_arena_chunk *next;
    size_t size;
    alignas(max_align_t) char bytes[];
};

static char *add_chunk(lnx_arena *arena, size_t bytes)
{
    if (!lnx_budget_charge(bytes))
        return NULL;
    struct lnx_arena_chunk *chunk = calloc(1, sizeof *chunk + bytes);
    if (!chunk) {
        lnx_budget_refund(bytes);
        return NULL;
    }
    chunk->next = arena->chunks;
    chunk->size = bytes;
    arena->chunks = chunk;
    LNX_POISON(chunk->bytes, bytes);
    return chunk->bytes;
}

static void *take(lnx_arena *arena, size_t bytes)
{
    arena->used += bytes;
    if (bytes > arena->left && bytes > CHUNK_BYTES / 4)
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

void *lnx_arena_alloc(lnx_arena *arena, size_t count, size_t size)
{
    size_t bytes = lnx_times(count, size);
    if (bytes > PTRDIFF_MAX / 2)
        return NULL;
    void *piece =
        take(arena, lnx_round_up(lnx_max(bytes + LNX_REDZONE_BYTES, 1), alignof(max_align_t)));
    LNX_UNPOISON(piece, piece ? bytes : 0);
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

static void free_chunks(lnx_arena *arena, const struct lnx_arena_chunk *kept)
{
    while (arena->chunks != kept) {
        struct lnx_arena_chunk *chunk = arena->chunks;
        arena->chunks = chunk->next;
        lnx_budget_refund(chunk->size);
        free(chunk);
    }
}

void lnx_arena_clear(lnx_arena *arena)
{
    size_t used = arena->used;
    if (!used)
        return;
    if (arena->chunks && !arena->chunks->next && used <= arena->chunks->size) {
        LNX_UNPOISON(arena->chunks->bytes, arena->chunks->size);
        memset(arena->chunks->bytes, 0, arena->chunks->size - arena->left);
        LNX_POISON(arena->chunks->bytes, arena->chunks->size);
    } else {
        lnx_arena_free(arena);
        add_chunk(arena, used + used / 4);
    }
    if (arena->chunks)
        *arena = (lnx_arena){arena->chunks, arena->chunks->bytes, arena->chunks->size, 0};
}

void lnx_arena_replace(lnx_arena *arena, const lnx_arena *mark, lnx_arena *other)
{
    free_chunks(arena, mark->chunks);
    struct lnx_arena_chunk **end = &other->chunks;
    while (*end)
        end = &(*end)->next;
    *end = arena->chunks;
    *arena = *other;
    arena->used += mark->used;
    *other = (lnx_arena){0};
}

void lnx_arena_free(lnx_arena *arena)
{
    free_chunks(arena, NULL);
    *arena = (lnx_arena){0};
}
