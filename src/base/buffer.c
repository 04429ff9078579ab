#include "base/buffer.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/budget.h"
#include "base/error.h"

/* Large blocks are mapped, so that freeing one returns it to the system. malloc would keep the
 * weights that compiling has replaced, and double the process's memory. The sanitizers only
 * guard what comes from malloc. */
#ifdef LNX_SANITIZED
#define MAPPED_FROM SIZE_MAX
#else
#define MAPPED_FROM ((size_t)64 << 10)
#endif

#define SLAB_BYTES ((size_t)32 << 20)

static void *allocate(size_t bytes)
{
    if (bytes < MAPPED_FROM)
        return aligned_alloc(LNX_CACHE_LINE, bytes);
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
#ifdef MADV_HUGEPAGE
    if (bytes >= LNX_HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
#endif
    return data;
}

void lnx_slab_free(lnx_slab *slab)
{
    if (slab->left)
        munmap(slab->next, slab->left);
    *slab = (lnx_slab){0};
}

/* Most layers' weights are smaller than a huge page, and small pages take several times as long to
 * get. So once a call holds enough for a partly used huge page not to matter, they share some. Each
 * has whole pages of the slab, and is unmapped as any other block is. */
static void *allocate_together(size_t bytes)
{
    lnx_budget *budget = lnx_current_budget();
    if (bytes < MAPPED_FROM || bytes > SLAB_BYTES / 2 || !budget || budget->held < LNX_HUGE_PAGE)
        return allocate(bytes);
    lnx_slab *slab = &budget->slab;
    const size_t size = lnx_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
    if (size > slab->left) {
        lnx_slab_free(slab);
        if (!(slab->next = allocate(SLAB_BYTES)))
            return NULL;
        slab->left = SLAB_BYTES;
    }
    *slab = (lnx_slab){slab->next + size, slab->left - size};
    return slab->next - size;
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
    LNX_TRY(reserve(buffer, bytes, allocate_together, error));
    if (buffer->capacity < MAPPED_FROM)
        memset(buffer->data, 0, buffer->capacity);
#ifdef MADV_POPULATE_WRITE
    else /* One call costs less than a fault for each page. */
        madvise(buffer->data, buffer->capacity, MADV_POPULATE_WRITE);
#endif
    return LNX_OK;
}

void lnx_buffer_free(lnx_buffer *buffer)
{
    lnx_budget_refund(buffer->capacity);
    if (buffer->capacity < MAPPED_FROM)
        free(buffer->data);
    else
        munmap(buffer->data, buffer->capacity);
    *buffer = (lnx_buffer){0};
}

size_t lnx_buffer_part(size_t *total, size_t bytes)
{
    const size_t limit = SIZE_MAX / 4 + 1;
    size_t offset = *total;
    *total = lnx_min(offset + lnx_round_up(lnx_min(bytes, limit), LNX_CACHE_LINE), limit);
    return offset;
}
