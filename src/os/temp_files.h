/* The system's part of os/output.c: a set of files that are written aside, and then take their
 * targets' places. A function that fails leaves the cause in errno. */
#pragma once

#include <stdio.h>

#include "base/common.h"

typedef struct lnx_temp_files lnx_temp_files;

lnx_temp_files *lnx_temp_files_create(size_t count);
/* Closes the files, and removes those that were not renamed. */
void lnx_temp_files_destroy(lnx_temp_files *files);

/* Opens a temporary file for the path, or the path itself if it is a stream. */
FILE *lnx_temp_open(lnx_temp_files *files, size_t index, const char *path);

/* Puts what has been flushed on the disk. */
bool lnx_temp_sync(lnx_temp_files *files, size_t index);

/* Makes the file last. Until then, nothing would be left of it if the process ended. */
bool lnx_temp_keep(lnx_temp_files *files, size_t index);

bool lnx_temp_rename(lnx_temp_files *files, size_t index);
