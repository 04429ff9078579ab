/* Memory that comes straight from the system, in whole pages. */
#pragma once

#include "base/common.h"

enum { LNX_HUGE_PAGE = 2 << 20 }; /* On x86-64, and on Arm with 4 KB pages. */

/* Whether mappings get huge pages. Only then may a part of one be unmapped. */
extern const bool lnx_has_huge_pages;

size_t lnx_page_size(void);

/* Returns zeroed memory, in huge pages if it is large enough, or NULL when memory runs out. */
void *lnx_pages_map(size_t bytes);
void lnx_pages_unmap(void *data, size_t bytes);

/* Returns addresses that cannot be used until they are committed, or NULL. lnx_pages_unmap undoes
 * both. A failure of either leaves the cause in errno. */
void *lnx_pages_reserve(size_t bytes);
bool lnx_pages_commit(void *data, size_t bytes);

/* Takes pages of a mapped file out of the process's memory. They stay readable. */
void lnx_pages_evict(void *data, size_t bytes);

/* Gives the system pages of other memory. They stay usable, but their contents are lost. */
void lnx_pages_discard(void *data, size_t bytes);

/* Asks for no huge pages in mapped memory, of which only parts will be touched. */
void lnx_pages_keep_small(void *data, size_t bytes);

/* Faults in pages that are about to be written. One call costs less than a fault for each. */
void lnx_pages_populate(void *data, size_t bytes);

/* The unused end of a mapping from which allocations are cut, so that they share huge pages. A
 * zeroed slab is empty. */
typedef struct lnx_slab {
    char *next;
    size_t left;
} lnx_slab;

/* Like lnx_pages_map, and undone by lnx_pages_unmap, but cuts the pages from the slab. */
void *lnx_slab_take(lnx_slab *slab, size_t bytes);

/* Unmaps the unused end. What has been taken from the slab stays valid. */
void lnx_slab_free(lnx_slab *slab);

/* Like malloc and free, for memory that starts at a cache line. The size is a multiple of one. */
void *lnx_aligned_alloc(size_t bytes);
void lnx_aligned_free(void *data);
