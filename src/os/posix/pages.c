#include "os/pages.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "os/posix/extensions.h"

size_t lnx_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

static void *map(size_t bytes, int protection)
{
    void *data = mmap(NULL, bytes, protection, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return data == MAP_FAILED ? NULL : data;
}

void *lnx_pages_map(size_t bytes)
{
    void *data = map(bytes, PROT_READ | PROT_WRITE);
    if (data && bytes >= LNX_HUGE_PAGE)
        lnx_pages_prefer_huge(data, bytes);
    return data;
}

void lnx_pages_unmap(void *data, size_t bytes)
{
    munmap(data, bytes);
}

void *lnx_pages_reserve(size_t bytes)
{
    return map(bytes, PROT_NONE);
}

bool lnx_pages_commit(void *data, size_t bytes)
{
    if (mprotect(data, bytes, PROT_READ | PROT_WRITE) != 0)
        return false;
    lnx_pages_prefer_huge(data, bytes);
    return true;
}

void lnx_pages_evict(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_DONTNEED);
}

void *lnx_aligned_alloc(size_t bytes)
{
    return aligned_alloc(LNX_CACHE_LINE, bytes);
}

void lnx_aligned_free(void *data)
{
    free(data);
}
