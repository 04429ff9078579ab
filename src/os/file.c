#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/error.h"
#include "base/poison.h"

/* A cause of failure, beside errno's. */
enum { CHANGED = -1 };

static lnx_status failure(lnx_error *error, const char *action, int cause)
{
    return lnx_fail(
        error, cause == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR, "cannot %s: %s", action,
        cause == CHANGED ? "the file changed while it was being read" : strerror(cause));
}

static size_t page_size(void)
{
    return (size_t)sysconf(_SC_PAGESIZE);
}

/* The system aligns a whole number of huge pages. */
static size_t address_space(const lnx_file *file)
{
    bool is_huge = file->access == LNX_READ && file->bytes.size >= LNX_HUGE_PAGE;
    return lnx_round_up(file->bytes.size, is_huge ? LNX_HUGE_PAGE : page_size());
}

static int open_descriptor(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A FIFO would block. */
}

lnx_status lnx_file_open(lnx_file *file, const char *path, lnx_access access, lnx_error *error)
{
    return lnx_file_adopt(file, open_descriptor(path), path, access, error);
}

lnx_status lnx_file_adopt(lnx_file *file, int descriptor, const char *path, lnx_access access,
                          lnx_error *error)
{
    *file = (lnx_file){.access = access, .path = path, .descriptor = descriptor};
    file->has_descriptor = file->descriptor >= 0;
    if (!file->has_descriptor)
        return failure(error, "open", errno);
    if (fstat(file->descriptor, &file->facts) != 0)
        return failure(error, "read", errno);
    if (!S_ISREG(file->facts.st_mode))
        return lnx_fail(error, LNX_IO_ERROR, "cannot read: it is %s",
                        S_ISDIR(file->facts.st_mode) ? "a folder: name the file in it"
                                                     : "not a regular file");
    const size_t size = file->bytes.size = (size_t)file->facts.st_size, space = address_space(file);
    if (size == 0)
        return LNX_OK;
    uint8_t *data = access == LNX_MAPPED
                        ? mmap(NULL, space, PROT_READ, MAP_PRIVATE, file->descriptor, 0)
                        : mmap(NULL, space, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (data == MAP_FAILED)
        return failure(error, "read", errno);
    file->bytes.data = data;
    LNX_POISON(data + size, space - size);
    return LNX_OK;
}

void lnx_file_rest(lnx_file *file)
{
    if (file->has_descriptor)
        close(file->descriptor);
    file->has_descriptor = false;
}

void lnx_file_close(lnx_file *file)
{
    lnx_file_rest(file);
    if (file->bytes.data) {
        LNX_UNPOISON(file->bytes.data + file->bytes.size, address_space(file) - file->bytes.size);
        munmap((void *)file->bytes.data, address_space(file));
    }
    *file = (lnx_file){0};
}

typedef struct reading {
    const lnx_file *file;
    lnx_bytes part;
    char *out; /* NULL if the pieces are only visited. */
    const lnx_visitor *visitor;
    int descriptor;
    atomic_int *cause;
} reading;

static void read_piece(const void *job, size_t index, size_t worker)
{
    (void)worker;
    const reading *r = job;
    const size_t start = index * LNX_PIECE, end = lnx_min(start + LNX_PIECE, r->part.size);
    for (size_t at = start; r->out && at < end && !*r->cause;) {
        const off_t offset = r->part.data + at - r->file->bytes.data;
        const ssize_t count = pread(r->descriptor, r->out + at, end - at, offset);
        if (count > 0)
            at += (size_t)count;
        else if (count == 0 || errno != EINTR)
            *r->cause = count == 0 ? CHANGED : errno;
    }
    if (r->visitor && !*r->cause)
        r->visitor->visit(r->visitor->user, index, (lnx_bytes){r->part.data + start, end - start});
}

/* Not by the time of the status, which renaming another file over this one changes too. */
static bool is_unchanged(const struct stat *then, int descriptor)
{
    struct stat now;
    return fstat(descriptor, &now) == 0 && now.st_dev == then->st_dev &&
           now.st_ino == then->st_ino && now.st_size == then->st_size &&
           now.st_mtim.tv_sec == then->st_mtim.tv_sec &&
           now.st_mtim.tv_nsec == then->st_mtim.tv_nsec;
}

static lnx_status read_pieces(reading r, lnx_threads *threads, lnx_error *error)
{
    const bool reopens = r.out && !r.file->has_descriptor;
    r.descriptor = reopens ? open_descriptor(r.file->path) : r.file->descriptor;
    if (r.descriptor < 0)
        return failure(error, "open", errno);
    atomic_int cause = 0;
    r.cause = &cause;
    lnx_threads_run(threads, read_piece, &r, lnx_divide_up(r.part.size, LNX_PIECE));
    if (r.out && !is_unchanged(&r.file->facts, r.descriptor))
        cause = CHANGED;
    if (reopens)
        close(r.descriptor);
    return cause ? failure(error, "read", cause) : LNX_OK;
}

lnx_status lnx_file_load(const lnx_file *file, lnx_bytes part, lnx_threads *threads,
                         const lnx_visitor *visitor, lnx_error *error)
{
    reading r = {.file = file, .part = part, .visitor = visitor};
    if (file->access == LNX_READ && part.size) {
        r.out = (char *)part.data;
        const size_t into_page = (uintptr_t)r.out % page_size(), size = into_page + part.size;
        if (mprotect(r.out - into_page, size, PROT_READ | PROT_WRITE) != 0)
            return failure(error, "read", errno);
        madvise(r.out - into_page, size, MADV_HUGEPAGE);
    }
    return read_pieces(r, threads, error);
}

lnx_status lnx_file_copy(const lnx_file *file, lnx_bytes part, void *out, lnx_error *error)
{
    if (file->access != LNX_IN_MEMORY)
        return read_pieces((reading){.file = file, .part = part, .out = out}, NULL, error);
    if (part.size)
        memcpy(out, part.data, part.size);
    return LNX_OK;
}

void lnx_file_evict(const void *data, size_t size)
{
    const size_t into_page = (uintptr_t)data % page_size();
    if (size)
        madvise((char *)data - into_page, size + into_page, MADV_DONTNEED);
}

/* The first and last pages may hold something else too. */
void lnx_file_discard(const void *data, size_t size)
{
    const size_t page = page_size(), lead = -(uintptr_t)data % page;
    if (size >= lead + page)
        madvise((char *)data + lead, (size - lead) / page * page, MADV_DONTNEED);
}
