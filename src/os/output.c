#include "os/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"
#include "lonnx/tools.h"

/* Has a link to each file that the process has open. */
#define DESCRIPTORS "/proc/self/fd"

enum { MAX_LINKS = 40 };

typedef struct draft {
    char target[PATH_MAX], name[PATH_MAX + 48];
    struct stat old; /* The target's. Its mode is 0 if there is none. */
    bool is_stream, has_name;
    FILE *stream;
} draft;

/* Here and below, false leaves the cause in errno. */
static bool fail_with(int cause)
{
    errno = cause;
    return false;
}

/* With the last slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path + 1) : 0;
}

/* A link in /proc, which /dev/stdout leads to, stands for an open file and not for its name. */
static bool is_in_proc(const struct stat *link)
{
    struct stat proc;
    return stat(DESCRIPTORS, &proc) == 0 && proc.st_dev == link->st_dev;
}

/* Follows the links itself, since realpath fails on one that dangles. */
static bool find_target(draft *d, const char *path)
{
    if (stat(path, &d->old) != 0 && errno != ENOENT)
        return false;
    snprintf(d->target, sizeof d->target, "%s", path);
    d->is_stream = d->old.st_mode && !S_ISREG(d->old.st_mode);
    for (int links = 0; links < MAX_LINKS; links++) {
        struct stat link;
        if (d->is_stream || lstat(d->target, &link) != 0 || !S_ISLNK(link.st_mode))
            return true;
        if ((d->is_stream = is_in_proc(&link)))
            return true;
        char text[PATH_MAX] = "";
        if (readlink(d->target, text, sizeof text - 1) < 0)
            return false;
        size_t kept = *text == '/' ? 0 : (size_t)folder_length(d->target);
        if (kept + strlen(text) >= sizeof d->target)
            return fail_with(ENAMETOOLONG);
        memcpy(d->target + kept, text, strlen(text) + 1);
    }
    return fail_with(ELOOP);
}

bool lnx_is_stream(const char *path)
{
    draft d = {0};
    return find_target(&d, path) && d.is_stream;
}

/* The signals that ask a program to end wait for as long as a draft has a name. */
static void hold_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGHUP);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGQUIT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
}

/* A draft has no name until it is whole, so nothing is left of it however the process ends. Some
 * file systems, such as NFS, do not allow that. */
static int create_draft(draft *d)
{
    static atomic_uint serial;
    const mode_t mode = d->old.st_mode ? 0600 : 0666;
    const int folder = folder_length(d->target);
    snprintf(d->name, sizeof d->name, "%.*s.", folder, d->target);
    int descriptor =
        access(DESCRIPTORS, F_OK) == 0 ? open(d->name, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode) : -1;
    do
        snprintf(d->name, sizeof d->name, "%.*s.lonnx-%ld-%u.tmp", folder, d->target,
                 (long)getpid(), serial++);
    while (access(d->name, F_OK) == 0);
    if (descriptor >= 0)
        return descriptor;
    hold_signals();
    descriptor = open(d->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    d->has_name = descriptor >= 0;
    return descriptor;
}

/* What cannot be kept leaves the draft less readable than the old file, and never more. */
static void keep_permissions(const draft *d, int descriptor)
{
    static const char acl[] = "system.posix_acl_access";
    char entries[4096];
    const bool has_owner = fchown(descriptor, d->old.st_uid, (gid_t)-1) == 0;
    const bool has_group = fchown(descriptor, (uid_t)-1, d->old.st_gid) == 0;
    const ssize_t size = getxattr(d->target, acl, entries, sizeof entries);
    const bool needs_acl = size >= 0 || errno == ERANGE;
    fremovexattr(descriptor, acl); /* The folder may have given it one. */
    mode_t mode = d->old.st_mode & (has_owner && has_group ? ALLPERMS : ACCESSPERMS);
    if (needs_acl && (!has_group || size < 0 || fsetxattr(descriptor, acl, entries, size, 0) != 0))
        mode &= S_IRWXU;
    const mode_t shared = mode >> 3 & mode & S_IRWXO;
    if (!has_group) /* Users move between the group and the others. */
        mode = (mode & S_IRWXU) | shared << 3 | shared;
    fchmod(descriptor, mode);
}

static bool open_draft(draft *d, const char *path)
{
    if (!find_target(d, path))
        return false;
    /* Behind /dev/stdout may be a file that has been written to. */
    const int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | (S_ISREG(d->old.st_mode) ? O_APPEND : 0);
    const int descriptor = d->is_stream ? open(path, flags) : create_draft(d);
    if (descriptor < 0)
        return false;
    d->stream = fdopen(descriptor, "w");
    if (!d->stream)
        close(descriptor);
    return d->stream;
}

static bool finish_draft(const draft *d)
{
    if (fflush(d->stream) != 0 || ferror(d->stream))
        return false;
    if (d->is_stream)
        return true;
    if (d->old.st_mode)
        keep_permissions(d, fileno(d->stream));
    return fsync(fileno(d->stream)) == 0 || errno == EINVAL;
}

static bool name_draft(draft *d)
{
    if (d->is_stream || d->has_name)
        return true;
    char link[sizeof DESCRIPTORS + 16];
    snprintf(link, sizeof link, DESCRIPTORS "/%d", fileno(d->stream));
    d->has_name = linkat(AT_FDCWD, link, AT_FDCWD, d->name, AT_SYMLINK_FOLLOW) == 0;
    return d->has_name;
}

static bool rename_draft(draft *d)
{
    d->has_name = d->has_name && rename(d->name, d->target) != 0;
    return !d->has_name;
}

static lnx_status check(bool is_done, const lnx_output *output, lnx_error *error)
{
    if (is_done)
        return LNX_OK;
    const int cause = errno;
    return lnx_fail(error, cause == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR,
                    "%s: cannot write: %s", output->path, strerror(cause));
}

static lnx_status write_drafts(const lnx_output *outputs, draft *drafts, size_t count,
                               lnx_error *error)
{
    for (size_t i = 0; i < count; i++) {
        LNX_TRY(check(open_draft(&drafts[i], outputs[i].path), &outputs[i], error));
        lnx_status status = outputs[i].writer(drafts[i].stream, outputs[i].argument, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "%s", outputs[i].path);
        LNX_TRY(check(finish_draft(&drafts[i]), &outputs[i], error));
    }
    hold_signals();
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check(name_draft(&drafts[i]), &outputs[i], error));
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check(rename_draft(&drafts[i]), &outputs[i], error));
    return LNX_OK;
}

lnx_status lnx_write_outputs(const lnx_output *outputs, size_t count, lnx_error *error)
{
    draft *drafts = calloc(count, sizeof *drafts);
    if (!drafts)
        return check(fail_with(ENOMEM), outputs, error);
    sigset_t held_before;
    pthread_sigmask(SIG_BLOCK, NULL, &held_before);
    lnx_status status = write_drafts(outputs, drafts, count, error);
    for (draft *d = drafts; d < drafts + count; d++) {
        if (d->stream)
            fclose(d->stream);
        if (d->has_name)
            unlink(d->name);
    }
    free(drafts);
    pthread_sigmask(SIG_SETMASK, &held_before, NULL);
    return status;
}

static lnx_status write_bytes(FILE *stream, const void *argument, lnx_error *error)
{
    (void)error;
    const lnx_string *bytes = argument;
    if (bytes->size)
        fwrite(bytes->data, 1, bytes->size, stream);
    return LNX_OK;
}

lnx_status lnx_write_file(const char *path, const void *data, size_t size, lnx_error *error)
{
    return lnx_write_outputs(&(lnx_output){path, write_bytes, &(lnx_string){data, size}}, 1, error);
}

const lnx_path_list *lnx_find_file(const lnx_path_list *list, const char *path)
{
    struct stat wanted, entry;
    if (stat(path, &wanted) != 0)
        return NULL;
    while (list && (stat(list->path, &entry) != 0 || entry.st_dev != wanted.st_dev ||
                    entry.st_ino != wanted.st_ino))
        list = list->next;
    return list;
}

lnx_status lnx_spare_inputs(const lnx_path_list *inputs, const char *path, lnx_error *error)
{
    const lnx_path_list *input = lnx_find_file(inputs, path);
    if (!input)
        return LNX_OK;
    return lnx_fail(error, LNX_INVALID_ARGUMENT,
                    "writing %s would overwrite the input %s: choose another output", path,
                    input->path);
}
