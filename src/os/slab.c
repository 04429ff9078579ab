/* Cuts allocations from larger mappings, so that they share huge pages. */
#include "os/pages.h"

enum { SLAB_BYTES = 32 << 20 }; /* A round figure. Pages cost nothing until they are touched. */

void *lnx_slab_take(lnx_slab *slab, size_t bytes)
{
    if (!lnx_has_huge_pages || bytes > SLAB_BYTES / 2)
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
        lnx_pages_unmap(slab->next, slab->left);
    *slab = (lnx_slab){0};
}
