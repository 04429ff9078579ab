#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/error.h"
#include "base/poison.h"
#include "os/pages.h"

/* A cause of failure beside errno's: the file was written to while it was being read. */
enum { CHANGED = -1 };

static lnx_status failure(lnx_error *error, const char *action, int cause)
{
    return lnx_fail(
        error, cause == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR, "cannot %s: %s", action,
        cause == CHANGED ? "the file changed while it was being read" : strerror(cause));
}

/* The size of the mapping. The system aligns one that is a whole number of huge pages. */
static size_t address_space(const lnx_file *file)
{
    bool is_huge = file->access == LNX_READ && file->bytes.size >= LNX_HUGE_PAGE;
    return lnx_round_up(file->bytes.size, is_huge ? LNX_HUGE_PAGE : lnx_page_size());
}

static int open_descriptor(const char *path)
{
    return open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* Opening a FIFO would block. */
}

static bool get_info(int descriptor, lnx_file_info *out)
{
    struct stat s;
    if (fstat(descriptor, &s) != 0)
        return false;
    *out = (lnx_file_info){{s.st_dev, s.st_ino}, s.st_size, s.st_mode,
                           s.st_nlink,           s.st_mtim, s.st_ctim};
    return true;
}

/* Takes over the descriptor, and reserves the file's addresses. A negative one fails with errno. */
static lnx_status adopt(lnx_file *file, int descriptor, const char *path, lnx_access access,
                        lnx_error *error)
{
    *file = (lnx_file){.access = access, .path = path, .descriptor = descriptor};
    file->has_descriptor = file->descriptor >= 0;
    if (!file->has_descriptor)
        return failure(error, "open", errno);
    if (!get_info(descriptor, &file->info))
        return failure(error, "read", errno);
    if (!S_ISREG(file->info.mode))
        return lnx_fail(error, LNX_IO_ERROR, "cannot read: it is %s",
                        S_ISDIR(file->info.mode) ? "a folder: name the file in it"
                                                 : "not a regular file");
    const size_t size = file->bytes.size = file->info.size, space = address_space(file);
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

lnx_status lnx_file_open(lnx_file *file, const char *path, lnx_access access, lnx_error *error)
{
    return adopt(file, open_descriptor(path), path, access, error);
}

lnx_status lnx_file_reopen(lnx_file *file, const lnx_file *other, lnx_error *error)
{
    const int descriptor = other->has_descriptor ? fcntl(other->descriptor, F_DUPFD_CLOEXEC, 0)
                                                 : open_descriptor(other->path);
    return adopt(file, descriptor, other->path, LNX_READ, error);
}

void lnx_file_close_descriptor(lnx_file *file)
{
    if (file->has_descriptor)
        close(file->descriptor);
    file->has_descriptor = false;
}

void lnx_file_close(lnx_file *file)
{
    lnx_file_close_descriptor(file);
    if (file->bytes.data) {
        LNX_UNPOISON(file->bytes.data + file->bytes.size, address_space(file) - file->bytes.size);
        munmap((void *)file->bytes.data, address_space(file));
    }
    *file = (lnx_file){0};
}

typedef struct read_job {
    const lnx_file *file;
    lnx_bytes part;
    char *out; /* NULL if the pieces are only visited. */
    const lnx_visitor *visitor;
    int descriptor;
    atomic_int *cause;
} read_job;

static void read_piece(const void *job, size_t index, size_t worker)
{
    (void)worker;
    const read_job *r = job;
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

static bool same_time(struct timespec a, struct timespec b)
{
    return a.tv_sec == b.tv_sec && a.tv_nsec == b.tv_nsec;
}

/* Ignores the time of the status, which renaming another file over this one changes too. */
static bool shows_no_write(const lnx_file_info *then, const lnx_file_info *now)
{
    return memcmp(&then->id, &now->id, sizeof now->id) == 0 && then->size == now->size &&
           same_time(then->written, now->written);
}

/* `cp -p` can leave the time of writing as it was, but not that of the status. So a new time of the
 * status counts as a write, unless a new mode, a link or a move explains it. */
bool lnx_file_looks_unchanged(const lnx_file *earlier, const lnx_file *reopened)
{
    const lnx_file_info *then = &earlier->info, *now = &reopened->info;
    return shows_no_write(then, now) &&
           (same_time(then->status_changed, now->status_changed) || then->mode != now->mode ||
            then->link_count != now->link_count || !lnx_path_leads_to(earlier->path, now->id));
}

/* A file's times advance in ticks: the kernel's, of up to 10 ms, or FAT's two seconds where they
 * have no fraction. A second write in the tick of the first leaves no trace in them. */
bool lnx_file_was_just_written(const lnx_file *file)
{
    struct timespec now, then = file->info.written;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    double age = difftime(now.tv_sec, then.tv_sec) + 1e-9 * (double)(now.tv_nsec - then.tv_nsec);
    return fabs(age) < (then.tv_nsec ? 0.011 : 2);
}

static lnx_status read_pieces(read_job r, lnx_threads *threads, lnx_error *error)
{
    const bool reopens = r.out && !r.file->has_descriptor;
    r.descriptor = reopens ? open_descriptor(r.file->path) : r.file->descriptor;
    if (r.descriptor < 0)
        return failure(error, "open", errno);
    atomic_int cause = 0;
    r.cause = &cause;
    lnx_threads_run(threads, read_piece, &r, lnx_divide_up(r.part.size, LNX_PIECE));
    lnx_file_info now;
    if (r.out && !(get_info(r.descriptor, &now) && shows_no_write(&r.file->info, &now)))
        cause = CHANGED;
    if (reopens)
        close(r.descriptor);
    return cause ? failure(error, "read", cause) : LNX_OK;
}

lnx_status lnx_file_load(const lnx_file *file, lnx_bytes part, lnx_threads *threads,
                         const lnx_visitor *visitor, lnx_error *error)
{
    read_job r = {.file = file, .part = part, .visitor = visitor};
    if (file->access == LNX_READ && part.size) {
        r.out = (char *)part.data;
        const size_t into_page = (uintptr_t)r.out % lnx_page_size(), size = into_page + part.size;
        if (mprotect(r.out - into_page, size, PROT_READ | PROT_WRITE) != 0)
            return failure(error, "read", errno);
        madvise(r.out - into_page, size, MADV_HUGEPAGE);
    }
    return read_pieces(r, threads, error);
}

lnx_status lnx_file_copy(const lnx_file *file, lnx_bytes part, void *out, lnx_error *error)
{
    if (file->access != LNX_IN_MEMORY)
        return read_pieces((read_job){.file = file, .part = part, .out = out}, NULL, error);
    if (part.size)
        memcpy(out, part.data, part.size);
    return LNX_OK;
}

void lnx_file_evict(const void *data, size_t size)
{
    const size_t into_page = (uintptr_t)data % lnx_page_size();
    if (size)
        madvise((char *)data - into_page, size + into_page, MADV_DONTNEED);
}

/* The first and last pages are kept if they may hold something else too. */
void lnx_file_discard(const void *data, size_t size)
{
    const size_t page = lnx_page_size(), lead = -(uintptr_t)data % page;
    if (size >= lead + page)
        madvise((char *)data + lead, (size - lead) / page * page, MADV_DONTNEED);
}
