/* Files that are read. Errors leave naming the file to callers.
 *
 * An open file has an address for each of its bytes, and a part can be used once it is loaded.
 * Loading copies the part into the process's own memory, and fails if the file has been written to
 * since it was opened. So nothing that happens to the file can change what has been loaded. A
 * mapped file needs no copy, and makes no such promise. */
#pragma once

#include <sys/stat.h>

#include "base/buffer.h"
#include "os/threads.h"

enum { LNX_PIECE = 1 << 20 };

typedef struct lnx_bytes {
    const uint8_t *data;
    size_t size;
} lnx_bytes;

typedef enum lnx_access { LNX_IN_MEMORY, LNX_READ, LNX_MAPPED } lnx_access;

/* A zeroed file stands for any bytes that are in memory already. */
typedef struct lnx_file {
    lnx_access access;
    const char *path;
    lnx_bytes bytes;   /* Empty for an empty file. */
    struct stat facts; /* As it was opened. */
    bool has_descriptor;
    int descriptor;
} lnx_file;

/* Opens a regular file, which needs closing after a failure too. The path is not copied. */
lnx_status lnx_file_open(lnx_file *file, const char *path, lnx_access access, lnx_error *error);
/* The same for a descriptor, which the file then owns. A negative one fails with errno. */
lnx_status lnx_file_adopt(lnx_file *file, int descriptor, const char *path, lnx_access access,
                          lnx_error *error);
void lnx_file_close(lnx_file *file);

/* Gives up the descriptor, of which a process has few. Each later read opens the path again. */
void lnx_file_rest(lnx_file *file);

/* Is shown each piece of a part while that is in the cache, on any thread. */
typedef struct lnx_visitor {
    void (*visit)(void *user, size_t index, lnx_bytes piece);
    void *user;
} lnx_visitor;

/* threads and visitor may be NULL. */
lnx_status lnx_file_load(const lnx_file *file, lnx_bytes part, lnx_threads *threads,
                         const lnx_visitor *visitor, lnx_error *error);

/* Reads a part, which need not be loaded, to another place. */
lnx_status lnx_file_copy(const lnx_file *file, lnx_bytes part, void *out, lnx_error *error);

/* Both take a part out of the process's memory. The first is for a mapped file, and leaves the part
 * readable. The second is for any memory of the library's, and destroys it. */
void lnx_file_evict(const void *data, size_t size);
void lnx_file_discard(const void *data, size_t size);
