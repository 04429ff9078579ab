#include "runtime/block.h"

#include "base/error.h"
#include "base/fence.h"

static lnx_block *add_block(lnx_block *ring, lnx_arena *arena)
{
    lnx_block *block = lnx_arena_alloc(arena, 1, sizeof *block);
    if (block) {
        *block = (lnx_block){.next = ring->next, .reuser = ring->reuser};
        ring->next = block;
    }
    return block;
}

lnx_block *lnx_ring_create(lnx_arena *arena, const struct lnx_frame *reuser)
{
    lnx_block *ring = lnx_arena_alloc(arena, 1, sizeof *ring);
    if (!ring)
        return NULL;
    *ring = (lnx_block){.next = ring, .reuser = reuser};
    return reuser ? ring : add_block(ring, arena);
}

lnx_status lnx_ring_claim(lnx_block **ring, lnx_arena *arena, lnx_error *error)
{
    lnx_block *block = *ring;
    while (block->pins && block->next != *ring)
        block = block->next;
    if (block->pins && !(block = add_block(block, arena)))
        return lnx_no_memory(error);
    *ring = block;
    return LNX_OK;
}

void lnx_ring_prepare(lnx_block *ring)
{
    if (ring->buffer.data && !ring->next->pins)
        lnx_buffer_reserve(&ring->next->buffer, ring->buffer.capacity, NULL);
}

void lnx_ring_free(lnx_block *ring, bool spares_pinned)
{
    for (lnx_block *block = ring; block; block = block->next == ring ? NULL : block->next)
        if (!spares_pinned || !block->pins)
            lnx_buffer_free(&block->buffer);
}

/* A block that has to grow again gets room to spare, since a cache of keys grows every run.
 * Tensors are centred, so that a thread's share of each lies in lines that its core already owns.
 */
lnx_status lnx_block_place(lnx_block *block, lnx_tensor *tensor, lnx_error *error)
{
    lnx_buffer *buffer = &block->buffer;
    size_t bytes = lnx_tensor_bytes(tensor);
    if (!buffer->data || bytes > buffer->capacity)
        LNX_TRY(lnx_buffer_reserve(buffer, lnx_max(bytes, buffer->capacity / 4 * 5), error));
    tensor->data = buffer->data + (buffer->capacity - bytes) / 2 / LNX_CACHE_LINE * LNX_CACHE_LINE;
    LNX_FENCE(buffer->data, buffer->capacity);
    LNX_UNFENCE(tensor->data, bytes);
    return LNX_OK;
}
