#include "os/posix/extensions.h"

#include <errno.h>
#include <sys/acl.h>
#include <sys/mman.h>

#include "os/pages.h"

const char lnx_unicode_locale_name[] = "en_US.UTF-8";

/* ---- Files ---- */

void lnx_take_file_times(lnx_file_info *info, const struct stat *status)
{
    info->written = status->st_mtimespec;
    info->status_changed = status->st_ctimespec;
}

struct timespec lnx_file_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now;
}

/* The entries of /dev/fd are not links, and have the status of the files that they stand for. */
bool lnx_names_descriptor(const char *path, const struct stat *status)
{
    (void)status;
    return strncmp(path, "/dev/fd/", strlen("/dev/fd/")) == 0;
}

/* No file system of macOS can create a file without a name. */
int lnx_open_unnamed(const char *folder, mode_t mode)
{
    (void)folder, (void)mode;
    return -1;
}

bool lnx_link_unnamed(int descriptor, const char *name)
{
    (void)descriptor, (void)name;
    errno = ENOTSUP;
    return false;
}

/* The entries name users and groups, so they hold for a file of any group. */
bool lnx_copy_acl(const char *path, int descriptor, bool has_group)
{
    (void)has_group;
    acl_t acl = acl_get_file(path, ACL_TYPE_EXTENDED);
    const bool needs_acl = acl;
    if (!acl)
        acl = acl_init(0);
    const bool is_set = acl && acl_set_fd_np(descriptor, acl, ACL_TYPE_EXTENDED) == 0;
    if (acl)
        acl_free(acl);
    return is_set || !needs_acl;
}

static int append(void *cookie, const char *bytes, int count)
{
    lnx_text_stream_append(cookie, bytes, (size_t)count);
    return count;
}

FILE *lnx_open_appending_stream(lnx_text_stream *t)
{
    return fwopen(t, append);
}

/* ---- Pages, which macOS has in one size, and only faults in one by one ---- */

const bool lnx_has_huge_pages = false;

void lnx_pages_prefer_huge(void *data, size_t bytes)
{
    (void)data, (void)bytes;
}

void lnx_pages_keep_small(void *data, size_t bytes)
{
    (void)data, (void)bytes;
}

void lnx_pages_populate(void *data, size_t bytes)
{
    (void)data, (void)bytes;
}

void lnx_pages_discard(void *data, size_t bytes)
{
    madvise(data, bytes, MADV_FREE);
}
