/* Reading files. Error messages do not name the file: the caller adds that.
 *
 * An open file has an address for each of its bytes, and a part can be used once it is loaded.
 * Loading copies the part into the process's own memory, and fails if the file has been written to
 * since it was opened. So nothing that happens to the file can change what has been loaded. A
 * mapped file needs no copy, and makes no such promise. */
#pragma once

#include "os/descriptor.h"
#include "os/threads.h"

/* A part is loaded in pieces of this size, one task each. The .lnx format's checksums fix it. */
enum { LNX_PIECE = 1 << 20 };

typedef enum lnx_access { LNX_IN_MEMORY, LNX_READ, LNX_MAPPED } lnx_access;

/* A zeroed file stands for any bytes that are in memory already. */
typedef struct lnx_file {
    lnx_access access;
    const char *path;
    lnx_bytes bytes;    /* The addresses of the contents. Empty for an empty file. */
    lnx_file_info info; /* From when the file was opened. */
    bool has_descriptor;
    int descriptor;
} lnx_file;

/* Opens a regular file, which needs closing after a failure too. The path is not copied. */
lnx_status lnx_file_open(lnx_file *file, const char *path, lnx_access access, lnx_error *error);
/* Opens another file anew for LNX_READ: by its descriptor if it has one, and else by its path. */
lnx_status lnx_file_reopen(lnx_file *file, const lnx_file *other, lnx_error *error);
void lnx_file_close(lnx_file *file);

/* Closes only the descriptor, of which a process has few. Each later read opens the path again. */
void lnx_file_close_descriptor(lnx_file *file);

/* Whether the info of a file that was reopened shows no write since the earlier opening. */
bool lnx_file_looks_unchanged(const lnx_file *earlier, const lnx_file *reopened);
/* Whether the file was written so recently that another write might not show in its info. */
bool lnx_file_was_just_written(const lnx_file *file);

/* A callback that sees each loaded piece while that is in the cache. It runs on any thread. */
typedef struct lnx_visitor {
    void (*visit)(void *user, size_t index, lnx_bytes piece);
    void *user;
} lnx_visitor;

/* Makes a part of file->bytes readable. threads and visitor may be NULL. */
lnx_status lnx_file_load(const lnx_file *file, lnx_bytes part, lnx_threads *threads,
                         const lnx_visitor *visitor, lnx_error *error);

/* Reads a part, which need not be loaded, to another place. */
lnx_status lnx_file_copy(const lnx_file *file, lnx_bytes part, void *out, lnx_error *error);

/* Takes a part of a mapped file out of the process's memory. The part stays readable. */
void lnx_file_evict(const void *data, size_t size);
/* Gives the system the whole pages within any memory of the library's, and loses their contents. */
void lnx_file_discard(const void *data, size_t size);
