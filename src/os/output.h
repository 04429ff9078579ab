/* The one way in which files are written.
 *
 * A regular file is written as a temporary file beside the place that its links lead to, synced,
 * and renamed. So a failure or a signal leaves the old file whole, and nothing else. The new file
 * has the old one's permissions, and its owner and group where that is allowed. Anything else, such
 * as a FIFO, a device or /dev/stdout, is a stream, and is written into. */
#pragma once

#include <stdio.h>

#include "os/path.h"

/* Writes a file's contents. It cannot seek in the stream, and need not check it for errors. */
typedef lnx_status lnx_file_writer(FILE *stream, const void *argument, lnx_error *error);

typedef struct lnx_output {
    const char *path;
    lnx_file_writer *writer;
    const void *argument;
} lnx_output;

/* Writes the files, and renames none until all are whole. An error names its file. */
lnx_status lnx_write_outputs(const lnx_output *outputs, size_t count, lnx_error *error);

bool lnx_is_stream(const char *path);

/* Fails if writing to path would damage one of the inputs. */
lnx_status lnx_spare_inputs(const lnx_path_list *inputs, const char *path, lnx_error *error);
