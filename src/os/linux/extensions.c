#include "os/posix/extensions.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "os/pages.h"

/* This folder has a link to each file that the process has open. */
#define DESCRIPTORS "/proc/self/fd"

const char lnx_unicode_locale_name[] = "C.UTF-8";

/* ---- Files ---- */

void lnx_take_file_times(lnx_file_info *info, const struct stat *status)
{
    info->written = status->st_mtim;
    info->status_changed = status->st_ctim;
}

struct timespec lnx_file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return now;
}

bool lnx_names_descriptor(const char *path, const struct stat *status)
{
    (void)path;
    struct stat proc;
    return S_ISLNK(status->st_mode) && stat(DESCRIPTORS, &proc) == 0 &&
           proc.st_dev == status->st_dev;
}

int lnx_open_unnamed(const char *folder, mode_t mode)
{
    const bool can_link = access(DESCRIPTORS, F_OK) == 0;
    return can_link ? open(folder, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode) : -1;
}

bool lnx_link_unnamed(int descriptor, const char *name)
{
    char link[sizeof DESCRIPTORS + 16];
    snprintf(link, sizeof link, DESCRIPTORS "/%d", descriptor);
    return linkat(AT_FDCWD, link, AT_FDCWD, name, AT_SYMLINK_FOLLOW) == 0;
}

/* A list has an entry for the file's group, and so is wrong for a file of another group. */
bool lnx_copy_acl(const char *path, int descriptor, bool has_group)
{
    static const char acl[] = "system.posix_acl_access";
    char entries[4096];
    const ssize_t size = getxattr(path, acl, entries, sizeof entries);
    const bool needs_acl = size >= 0 || errno == ERANGE;
    fremovexattr(descriptor, acl);
    return !needs_acl ||
           (has_group && size >= 0 && fsetxattr(descriptor, acl, entries, size, 0) == 0);
}

static ssize_t append(void *cookie, const char *bytes, size_t count)
{
    lnx_text_stream_append(cookie, bytes, count);
    return (ssize_t)count;
}

FILE *lnx_open_appending_stream(lnx_text_stream *t)
{
    return fopencookie(t, "w", (cookie_io_functions_t){.write = append});
}

/* ---- Pages ---- */

const bool lnx_has_huge_pages = true;

void lnx_pages_prefer_huge(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_HUGEPAGE);
}

void lnx_pages_keep_small(void *data, size_t bytes)
{
    if (bytes >= LNX_HUGE_PAGE)
        madvise(data, bytes, MADV_NOHUGEPAGE);
}

void lnx_pages_populate(void *data, size_t bytes)
{
    enum { POPULATE_WRITE = 23 }; /* MADV_POPULATE_WRITE, which older C libraries do not name. */
    madvise(data, bytes, POPULATE_WRITE);
}

void lnx_pages_discard(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_DONTNEED);
}
