/* The one way in which files are written.
 *
 * A regular file is written as a draft beside the place that its links lead to, synced, and then
 * renamed. So a failure or a signal leaves an existing file whole, and no draft. The new file has
 * the old one's permissions, and its owner and group where that is allowed. Anything else, such as
 * a FIFO, a device or /dev/stdout, is a stream, and is written into. */
#pragma once

#include <stdio.h>

#include "base/common.h"

/* Writes the contents to the stream, whose errors it need not check, and in which it cannot seek.
 */
typedef lnx_status lnx_file_writer(FILE *stream, const void *argument, lnx_error *error);

typedef struct lnx_output {
    const char *path;
    lnx_file_writer *writer;
    const void *argument;
} lnx_output;

/* None is renamed until all are whole. An error names its file. */
lnx_status lnx_write_outputs(const lnx_output *outputs, size_t count, lnx_error *error);

bool lnx_is_stream(const char *path);

typedef struct lnx_path_list {
    const char *path;
    const struct lnx_path_list *next;
} lnx_path_list;

/* The entry that is the same file as path, by whatever spelling or link, or NULL. */
const lnx_path_list *lnx_find_file(const lnx_path_list *list, const char *path);

/* Fails if writing to path would damage one of the inputs. */
lnx_status lnx_spare_inputs(const lnx_path_list *inputs, const char *path, lnx_error *error);
