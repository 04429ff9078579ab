#include "os/pages.h"

#include <sys/mman.h>
#include <unistd.h>

enum { SLAB_BYTES = 32 << 20 }; /* A round figure. Pages cost nothing until they are touched. */

size_t lnx_page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

void *lnx_pages_map(size_t bytes)
{
    void *data = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return NULL;
    if (bytes >= LNX_HUGE_PAGE)
        madvise(data, bytes, MADV_HUGEPAGE);
    return data;
}

void lnx_pages_keep_small(void *data, size_t bytes)
{
    if (bytes >= LNX_HUGE_PAGE)
        madvise(data, bytes, MADV_NOHUGEPAGE);
}

void lnx_pages_unmap(void *data, size_t bytes)
{
    munmap(data, bytes);
}

void lnx_pages_populate(void *data, size_t bytes)
{
    enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which older C libraries do not name. */
    madvise(data, bytes, POPULATE_WRITE);
}

void *lnx_slab_take(lnx_slab *slab, size_t bytes)
{
    if (bytes > SLAB_BYTES / 2)
        return lnx_pages_map(bytes);
    const size_t size = lnx_round_up(bytes, lnx_page_size());
    if (size > slab->left) {
        lnx_slab_free(slab);
        if (!(slab->next = lnx_pages_map(SLAB_BYTES)))
            return NULL;
        slab->left = SLAB_BYTES;
    }
    *slab = (lnx_slab){slab->next + size, slab->left - size};
    return slab->next - size;
}

void lnx_slab_free(lnx_slab *slab)
{
    if (slab->left)
        munmap(slab->next, slab->left);
    *slab = (lnx_slab){0};
}
