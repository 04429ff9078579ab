#include "base/buffer.h"

#include "base/budget.h"
#include "base/error.h"

/* Large buffers are mapped, so that freeing one returns it to the system. malloc would keep the
 * weights that compiling has replaced, and double the process's memory. The threshold is a round
 * figure. The sanitizers guard only what comes from malloc, so with them nothing is mapped. */
#ifdef LNX_SANITIZED
#define MAPPED_FROM SIZE_MAX
#else
#define MAPPED_FROM ((size_t)64 << 10)
#endif

static void *allocate(size_t bytes)
{
    return bytes < MAPPED_FROM ? lnx_aligned_alloc(bytes) : lnx_pages_map(bytes);
}

/* Most layers' weights are smaller than a huge page, and small pages take several times as long to
 * get. So once a call holds enough for a partly used huge page not to matter, they share a slab. */
static void *allocate_from_slab(size_t bytes)
{
    lnx_budget *budget = lnx_current_budget();
    if (bytes < MAPPED_FROM || !budget || budget->held < LNX_HUGE_PAGE)
        return allocate(bytes);
    return lnx_slab_take(&budget->slab, bytes);
}

static lnx_status reserve(lnx_buffer *buffer, size_t bytes, void *(*allocator)(size_t),
                          lnx_error *error)
{
    if (buffer->data && bytes <= buffer->capacity)
        return LNX_OK;
    lnx_buffer_free(buffer);
    size_t capacity = lnx_round_up(lnx_min(lnx_max(bytes, 1), PTRDIFF_MAX / 2), LNX_CACHE_LINE);
    if (lnx_budget_charge(capacity) && !(buffer->data = allocator(capacity)))
        lnx_budget_refund(capacity);
    if (!buffer->data)
        return lnx_fail(error, LNX_OUT_OF_MEMORY, "out of memory: cannot allocate %.1f MB",
                        (double)bytes / 1e6);
    buffer->capacity = capacity;
    return LNX_OK;
}

lnx_status lnx_buffer_reserve(lnx_buffer *buffer, size_t bytes, lnx_error *error)
{
    return reserve(buffer, bytes, allocate, error);
}

lnx_status lnx_buffer_zeroed(lnx_buffer *buffer, size_t bytes, lnx_error *error)
{
    LNX_TRY(reserve(buffer, bytes, allocate_from_slab, error));
    if (buffer->capacity < MAPPED_FROM)
        memset(buffer->data, 0, buffer->capacity);
    else
        lnx_pages_populate(buffer->data, buffer->capacity);
    return LNX_OK;
}

void lnx_buffer_free(lnx_buffer *buffer)
{
    lnx_budget_refund(buffer->capacity);
    if (buffer->capacity < MAPPED_FROM)
        lnx_aligned_free(buffer->data);
    else
        lnx_pages_unmap(buffer->data, buffer->capacity);
    *buffer = (lnx_buffer){0};
}

size_t lnx_buffer_part(size_t *total, size_t bytes)
{
    const size_t limit = SIZE_MAX / 4 + 1;
    size_t offset = *total;
    *total = lnx_min(offset + lnx_round_up(lnx_min(bytes, limit), LNX_CACHE_LINE), limit);
    return offset;
}
