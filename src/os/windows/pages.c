#include "os/pages.h"

#include <malloc.h>

#include "os/windows/win32.h"

const bool lnx_has_huge_pages = false; /* They need a privilege that users do not have. */

size_t lnx_page_size(void)
{
    return 4096; /* On every processor that Windows runs on. */
}

static void *allocate(void *at, size_t bytes, DWORD how)
{
    void *data = VirtualAlloc(at, bytes, how, PAGE_READWRITE);
    if (!data)
        lnx_take_last_error();
    return data;
}

void *lnx_pages_map(size_t bytes)
{
    return allocate(NULL, bytes, MEM_RESERVE | MEM_COMMIT);
}

void lnx_pages_unmap(void *data, size_t bytes)
{
    (void)bytes;
    VirtualFree(data, 0, MEM_RELEASE);
}

void *lnx_pages_reserve(size_t bytes)
{
    return allocate(NULL, bytes, MEM_RESERVE);
}

bool lnx_pages_commit(void *data, size_t bytes)
{
    return allocate(data, bytes, MEM_COMMIT);
}

/* Unlocking pages that are not locked takes them out of the working set. */
void lnx_pages_evict(void *data, size_t bytes)
{
    VirtualUnlock(data, bytes);
}

void lnx_pages_discard(void *data, size_t bytes)
{
    allocate(data, bytes, MEM_RESET);
    lnx_pages_evict(data, bytes);
}

void lnx_pages_keep_small(void *data, size_t bytes)
{
    (void)data, (void)bytes;
}

/* Windows has no call that faults in new pages. */
void lnx_pages_populate(void *data, size_t bytes)
{
    (void)data, (void)bytes;
}

void *lnx_aligned_alloc(size_t bytes)
{
    return _aligned_malloc(bytes, LNX_CACHE_LINE);
}

void lnx_aligned_free(void *data)
{
    _aligned_free(data);
}
