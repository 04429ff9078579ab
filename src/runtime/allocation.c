#include "runtime/allocation.h"

#include "base/error.h"
#include "base/poison.h"

static lnx_allocation *add_to_ring(lnx_allocation *ring, lnx_arena *arena)
{
    lnx_allocation *allocation = lnx_arena_alloc(arena, 1, sizeof *allocation);
    if (allocation) {
        *allocation = (lnx_allocation){.next = ring->next, .reuser = ring->reuser};
        ring->next = allocation;
    }
    return allocation;
}

lnx_allocation *lnx_ring_create(lnx_arena *arena, const struct lnx_frame *reuser)
{
    lnx_allocation *ring = lnx_arena_alloc(arena, 1, sizeof *ring);
    if (!ring)
        return NULL;
    *ring = (lnx_allocation){.next = ring, .reuser = reuser};
    return reuser ? ring : add_to_ring(ring, arena);
}

lnx_status lnx_ring_claim(lnx_allocation **ring, lnx_arena *arena, lnx_error *error)
{
    lnx_allocation *allocation = *ring;
    while (allocation->pins && allocation->next != *ring)
        allocation = allocation->next;
    if (allocation->pins && !(allocation = add_to_ring(allocation, arena)))
        return lnx_no_memory(error);
    *ring = allocation;
    return LNX_OK;
}

void lnx_ring_prepare(lnx_allocation *ring)
{
    if (ring->buffer.data && !ring->next->pins)
        lnx_buffer_reserve(&ring->next->buffer, ring->buffer.capacity, NULL);
}

void lnx_ring_free(lnx_allocation *ring, bool spares_pinned)
{
    for (lnx_allocation *allocation = ring; allocation;
         allocation = allocation->next == ring ? NULL : allocation->next)
        if (!spares_pinned || !allocation->pins)
            lnx_buffer_free(&allocation->buffer);
}

/* An allocation grows by at least a quarter, since a key-value cache grows in every run. A tensor
 * is centred in it, so that with two threads each half stays in the same core's cache. */
lnx_status lnx_allocation_place(lnx_allocation *allocation, lnx_tensor *tensor, lnx_error *error)
{
    lnx_buffer *buffer = &allocation->buffer;
    size_t bytes = lnx_tensor_bytes(tensor);
    if (!buffer->data || bytes > buffer->capacity)
        LNX_TRY(lnx_buffer_reserve(buffer, lnx_max(bytes, buffer->capacity / 4 * 5), error));
    tensor->data = buffer->data + (buffer->capacity - bytes) / 2 / LNX_CACHE_LINE * LNX_CACHE_LINE;
    LNX_POISON(buffer->data, buffer->capacity);
    LNX_UNPOISON(tensor->data, bytes);
    return LNX_OK;
}
