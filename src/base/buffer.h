/* A block of memory for tensor data, aligned to a cache line. A zeroed buffer is empty. */
#pragma once

#include "base/common.h"

enum { LNX_HUGE_PAGE = 2 << 20 };

typedef struct lnx_buffer {
    char *data;
    size_t capacity;
} lnx_buffer;

/* Makes data point to at least this many bytes. Growing loses the contents. */
lnx_status lnx_buffer_reserve(lnx_buffer *buffer, size_t bytes, lnx_error *error);

/* The same for an empty buffer that is about to be filled. All of its capacity is zeroed. */
lnx_status lnx_buffer_zeroed(lnx_buffer *buffer, size_t bytes, lnx_error *error);

void lnx_buffer_free(lnx_buffer *buffer);

/* What is left of a mapping of huge pages from which buffers are cut. A zeroed slab is empty. */
typedef struct lnx_slab {
    char *next;
    size_t left;
} lnx_slab;

/* The buffers that were cut from it live on. */
void lnx_slab_free(lnx_slab *slab);

/* For dividing a buffer: returns the aligned offset of a new part and advances *total past it.
 * On overflow *total sticks at a size that cannot be reserved. */
size_t lnx_buffer_part(size_t *total, size_t bytes);
