/* Memory for tensor data, aligned to a cache line. A zeroed buffer is empty. */
#pragma once

#include "base/common.h"

typedef struct lnx_buffer {
    char *data;
    size_t capacity;
} lnx_buffer;

/* Makes data point to at least this many bytes. Growing loses the contents. */
lnx_status lnx_buffer_reserve(lnx_buffer *buffer, size_t bytes, lnx_error *error);

/* Allocates an empty buffer that is about to be filled, and zeroes all of its capacity. */
lnx_status lnx_buffer_zeroed(lnx_buffer *buffer, size_t bytes, lnx_error *error);

void lnx_buffer_free(lnx_buffer *buffer);

/* Lays out a buffer: returns the aligned offset of a new part and advances *total past it.
 * On overflow *total sticks at a size that cannot be reserved. */
size_t lnx_buffer_part(size_t *total, size_t bytes);
