#include "os/file.h"

#include <errno.h>
#include <math.h>
#include <stdatomic.h>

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

/* Takes over the descriptor, and reserves the file's addresses. A negative one fails with errno. */
static lnx_status adopt(lnx_file *file, int descriptor, const char *path, lnx_access access,
                        lnx_error *error)
{
    *file = (lnx_file){.access = access, .path = path, .descriptor = descriptor};
    file->has_descriptor = file->descriptor >= 0;
    if (!file->has_descriptor)
        return failure(error, "open", errno);
    if (!lnx_descriptor_info(descriptor, &file->info))
        return failure(error, "read", errno);
    if (file->info.type != LNX_REGULAR_FILE)
        return lnx_fail(error, LNX_IO_ERROR, "cannot read: it is %s",
                        file->info.type == LNX_FOLDER ? "a folder: name the file in it"
                                                      : "not a regular file");
    const size_t size = file->bytes.size = file->info.size, space = address_space(file);
    if (size == 0)
        return LNX_OK;
    uint8_t *data =
        access == LNX_MAPPED ? lnx_descriptor_map(descriptor, size) : lnx_pages_reserve(space);
    if (!data)
        return failure(error, "read", errno);
    file->bytes.data = data;
    LNX_POISON(data + size, space - size);
    return LNX_OK;
}

lnx_status lnx_file_open(lnx_file *file, const char *path, lnx_access access, lnx_error *error)
{
    return adopt(file, lnx_descriptor_open(path), path, access, error);
}

lnx_status lnx_file_reopen(lnx_file *file, const lnx_file *other, lnx_error *error)
{
    const int descriptor = other->has_descriptor ? lnx_descriptor_duplicate(other->descriptor)
                                                 : lnx_descriptor_open(other->path);
    return adopt(file, descriptor, other->path, LNX_READ, error);
}

void lnx_file_close_descriptor(lnx_file *file)
{
    if (file->has_descriptor)
        lnx_descriptor_close(file->descriptor);
    file->has_descriptor = false;
}

void lnx_file_close(lnx_file *file)
{
    lnx_file_close_descriptor(file);
    if (file->bytes.data) {
        LNX_UNPOISON(file->bytes.data + file->bytes.size, address_space(file) - file->bytes.size);
        if (file->access == LNX_MAPPED)
            lnx_descriptor_unmap((void *)file->bytes.data, file->bytes.size);
        else
            lnx_pages_unmap((void *)file->bytes.data, address_space(file));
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
        const size_t offset = r->part.data + at - r->file->bytes.data;
        const int64_t count = lnx_descriptor_read(r->descriptor, r->out + at, end - at, offset);
        if (count > 0)
            at += (size_t)count;
        else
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

/* A file's times advance in ticks: the kernel's, of up to 16 ms, or FAT's two seconds where they
 * have no fraction. A second write in the tick of the first leaves no trace in them. */
bool lnx_file_was_just_written(const lnx_file *file)
{
    const struct timespec now = lnx_file_clock(), then = file->info.written;
    double age = difftime(now.tv_sec, then.tv_sec) + 1e-9 * (double)(now.tv_nsec - then.tv_nsec);
    return fabs(age) < (then.tv_nsec ? 0.017 : 2);
}

static lnx_status read_pieces(read_job r, lnx_threads *threads, lnx_error *error)
{
    const bool reopens = r.out && !r.file->has_descriptor;
    r.descriptor = reopens ? lnx_descriptor_open(r.file->path) : r.file->descriptor;
    if (r.descriptor < 0)
        return failure(error, "open", errno);
    atomic_int cause = 0;
    r.cause = &cause;
    lnx_threads_run(threads, read_piece, &r, lnx_divide_up(r.part.size, LNX_PIECE));
    lnx_file_info now;
    if (r.out && !(lnx_descriptor_info(r.descriptor, &now) && shows_no_write(&r.file->info, &now)))
        cause = CHANGED;
    if (reopens)
        lnx_descriptor_close(r.descriptor);
    return cause ? failure(error, "read", cause) : LNX_OK;
}

lnx_status lnx_file_load(const lnx_file *file, lnx_bytes part, lnx_threads *threads,
                         const lnx_visitor *visitor, lnx_error *error)
{
    read_job r = {.file = file, .part = part, .visitor = visitor};
    if (file->access == LNX_READ && part.size) {
        r.out = (char *)part.data;
        const size_t into_page = (uintptr_t)r.out % lnx_page_size(), size = into_page + part.size;
        if (!lnx_pages_commit(r.out - into_page, size))
            return failure(error, "read", errno);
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
        lnx_pages_evict((char *)data - into_page, size + into_page);
}

/* The first and last pages are kept if they may hold something else too. */
void lnx_file_discard(const void *data, size_t size)
{
    const size_t page = lnx_page_size(), lead = -(uintptr_t)data % page;
    if (size >= lead + page)
        lnx_pages_discard((char *)data + lead, (size - lead) / page * page);
}
