/* Files that are read by mapping, and written by rename. Errors leave naming the file to callers.
 */
#pragma once

#include <stdio.h>

#include "base/common.h"

typedef struct lnx_bytes {
    const uint8_t *data;
    size_t size;
} lnx_bytes;

/* Maps a whole regular file, read-only. An empty file gives no bytes. */
lnx_status lnx_file_map(const char *path, lnx_bytes *out, lnx_error *error);
void lnx_file_unmap(lnx_bytes *mapping);

/* Takes part of a mapped file out of the process's memory. It can still be read. */
void lnx_file_evict(const void *data, size_t size);

/* Writes the contents to the stream, whose errors it need not check. */
typedef lnx_status lnx_file_writer(FILE *stream, const void *argument, lnx_error *error);

/* Writes a new file beside path and renames it, so a failure leaves an existing file whole. */
lnx_status lnx_file_write(const char *path, lnx_file_writer *writer, const void *argument,
                          lnx_error *error);
