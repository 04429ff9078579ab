#include "runtime/allocation.h"

#include "base/error.h"
#include "base/poison.h"

static lnx_allocation *add_block(lnx_allocation *ring, lnx_arena *arena)
{
    lnx_allocation *block = lnx_arena_alloc(arena, 1, sizeof *block);
    if (block) {
        *block = (lnx_allocation){.next = ring->next, .reuser = ring->reuser};
        ring->next = block;
    }
    return block;
}

lnx_allocation *lnx_ring_create(lnx_arena *arena, const struct lnx_frame *reuser)
{
    lnx_allocation *ring = lnx_arena_alloc(arena, 1, sizeof *ring);
    if (!ring)
        return NULL;
    *ring = (lnx_allocation){.next = ring, .reuser = reuser};
    return reuser ? ring : add_block(ring, arena);
}

lnx_status lnx_ring_claim(lnx_allocation **ring, lnx_arena *arena, lnx_error *error)
{
    lnx_allocation *block = *ring;
    while (block->pins && block->next != *ring)
        block = block->next;
    if (block->pins && !(block = add_block(block, arena)))
        return lnx_no_memory(error);
    *ring = block;
    return LNX_OK;
}

void lnx_ring_prepare(lnx_allocation *ring)
{
    if (ring->buffer.data && !ring->next->pins)
        lnx_buffer_reserve(&ring->next->buffer, ring->buffer.capacity, NULL);
}

void lnx_ring_free(lnx_allocation *ring, bool spares_pinned)
{
    for (lnx_allocation *block = ring; block; block = block->next == ring ? NULL : block->next)
        if (!spares_pinned || !block->pins)
            lnx_buffer_free(&block->buffer);
}

/* A block that has to grow again gets room to spare, since a cache of keys grows every run.
 * Tensors are centred, so that a thread's share of each lies in lines that its core already owns.
 */
lnx_status lnx_allocation_place(lnx_allocation *block, lnx_tensor *tensor, lnx_error *error)
{
    lnx_buffer *buffer = &block->buffer;
    size_t bytes = lnx_tensor_bytes(tensor);
    if (!buffer->data || bytes > buffer->capacity)
        LNX_TRY(lnx_buffer_reserve(buffer, lnx_max(bytes, buffer->capacity / 4 * 5), error));
    tensor->data = buffer->data + (buffer->capacity - bytes) / 2 / LNX_CACHE_LINE * LNX_CACHE_LINE;
    LNX_POISON(buffer->data, buffer->capacity);
    LNX_UNPOISON(tensor->data, bytes);
    return LNX_OK;
}
