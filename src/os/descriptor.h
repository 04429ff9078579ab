/* The system's calls on a file that is open for reading, of which os/file.c is made. On Windows a
 * descriptor is a handle. A function that fails leaves the cause in errno. */
#pragma once

#include <time.h>

#include "os/path.h"

typedef enum lnx_file_type { LNX_REGULAR_FILE, LNX_FOLDER, LNX_SPECIAL_FILE } lnx_file_type;

/* What the system records about a file, from which a change can be told. */
typedef struct lnx_file_info {
    lnx_file_id id;
    lnx_file_type type;
    uint64_t size, mode, link_count;
    struct timespec written, status_changed;
} lnx_file_info;

/* These give -1 for a failure. Others may still write, rename and remove the file. */
int lnx_descriptor_open(const char *path);
int lnx_descriptor_duplicate(int descriptor);
void lnx_descriptor_close(int descriptor);

bool lnx_descriptor_info(int descriptor, lnx_file_info *out);

/* Reads up to size bytes, and gives their number, or -1. Threads may share the descriptor. */
int64_t lnx_descriptor_read(int descriptor, void *out, size_t size, uint64_t offset);

/* Maps the file, which has that size, for reading. Gives NULL for a failure. The mapping outlives
 * the descriptor. */
void *lnx_descriptor_map(int descriptor, size_t size);
void lnx_descriptor_unmap(void *data, size_t size);

/* The time that a file would be given if it were written now. */
struct timespec lnx_file_clock(void);
