#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/fence.h"

/* The bytes that follow a mapping's end in its last page, on a machine with the smallest pages. */
static size_t slack(const lnx_bytes *mapping)
{
    return -mapping->size % 4096;
}

static lnx_status system_failure(lnx_error *error, const char *action)
{
    return lnx_fail(error, errno == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR, "cannot %s: %s",
                    action, strerror(errno));
}

static lnx_status map_descriptor(int descriptor, lnx_bytes *out, lnx_error *error)
{
    struct stat facts;
    if (fstat(descriptor, &facts) != 0)
        return system_failure(error, "read");
    if (!S_ISREG(facts.st_mode))
        return lnx_fail(error, LNX_IO_ERROR, "cannot read: it is %s",
                        S_ISDIR(facts.st_mode) ? "a folder: name the file in it"
                                               : "not a regular file");
    if (facts.st_size == 0)
        return LNX_OK;
    void *data = mmap(NULL, (size_t)facts.st_size, PROT_READ, MAP_PRIVATE, descriptor, 0);
    if (data == MAP_FAILED)
        return system_failure(error, "map");
    *out = (lnx_bytes){data, (size_t)facts.st_size};
    LNX_FENCE(out->data + out->size, slack(out));
    return LNX_OK;
}

lnx_status lnx_file_map(const char *path, lnx_bytes *out, lnx_error *error)
{
    *out = (lnx_bytes){0};
    int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A FIFO would block. */
    if (descriptor < 0)
        return system_failure(error, "open");
    lnx_status status = map_descriptor(descriptor, out, error);
    close(descriptor);
    return status;
}

void lnx_file_unmap(lnx_bytes *mapping)
{
    if (mapping->data) {
        LNX_UNFENCE(mapping->data + mapping->size, slack(mapping));
        munmap((void *)mapping->data, mapping->size);
    }
    *mapping = (lnx_bytes){0};
}

void lnx_file_evict(const void *data, size_t size)
{
    size_t into_page = (uintptr_t)data % (size_t)sysconf(_SC_PAGESIZE);
    if (size)
        madvise((char *)data - into_page, size + into_page, MADV_DONTNEED);
}

lnx_status lnx_file_write(const char *path, lnx_file_writer *writer, const void *argument,
                          lnx_error *error)
{
    static atomic_uint serial;
    char draft[PATH_MAX + 32];
    snprintf(draft, sizeof draft, "%s.%ld-%u.tmp", path, (long)getpid(), serial++);
    FILE *stream = fopen(draft, "wbxe");
    if (!stream)
        return system_failure(error, "write");
    lnx_status status = writer(stream, argument, error);
    if (status == LNX_OK && (fflush(stream) != 0 || ferror(stream)))
        status = system_failure(error, "write");
    if (fclose(stream) != 0 && status == LNX_OK)
        status = system_failure(error, "write");
    if (status == LNX_OK && rename(draft, path) != 0)
        status = system_failure(error, "write");
    if (status != LNX_OK)
        unlink(draft);
    return status;
}
