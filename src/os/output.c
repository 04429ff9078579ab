#include "os/output.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/xattr.h>
#include <unistd.h>

#include "base/error.h"
#include "lonnx/tools.h"

/* This folder has a link to each file that the process has open. */
#define DESCRIPTORS "/proc/self/fd"

enum { MAX_LINKS = 40 }; /* As many as Linux follows. */

typedef struct temp_file {
    char target[PATH_MAX], name[PATH_MAX + 48];
    struct stat old; /* The status of the target. Its mode is 0 if there is no target yet. */
    bool is_stream, has_name;
    FILE *stream;
} temp_file;

/* Each function of this file that returns false for a failure leaves the cause in errno. */
static bool fail_with(int cause)
{
    errno = cause;
    return false;
}

/* A link in /proc, which /dev/stdout leads to, stands for an open file and not for its name. */
static bool is_in_proc(const struct stat *link)
{
    struct stat proc;
    return stat(DESCRIPTORS, &proc) == 0 && proc.st_dev == link->st_dev;
}

/* Finds where the path's links lead. realpath would fail on one that dangles. */
static bool find_target(temp_file *t, const char *path)
{
    if (stat(path, &t->old) != 0 && errno != ENOENT)
        return false;
    snprintf(t->target, sizeof t->target, "%s", path);
    t->is_stream = t->old.st_mode && !S_ISREG(t->old.st_mode);
    for (int links = 0; links < MAX_LINKS; links++) {
        struct stat link;
        if (t->is_stream || lstat(t->target, &link) != 0 || !S_ISLNK(link.st_mode))
            return true;
        if ((t->is_stream = is_in_proc(&link)))
            return true;
        char text[PATH_MAX] = "";
        if (readlink(t->target, text, sizeof text - 1) < 0)
            return false;
        size_t kept = *text == '/' ? 0 : (size_t)lnx_folder_length(t->target);
        if (kept + strlen(text) >= sizeof t->target)
            return fail_with(ENAMETOOLONG);
        memcpy(t->target + kept, text, strlen(text) + 1);
    }
    return fail_with(ELOOP);
}

bool lnx_is_stream(const char *path)
{
    temp_file t = {0};
    return find_target(&t, path) && t.is_stream;
}

/* Makes the signals that end a program wait, for as long as a temporary file has a name. */
static void block_signals(void)
{
    sigset_t endings;
    sigemptyset(&endings);
    sigaddset(&endings, SIGHUP);
    sigaddset(&endings, SIGINT);
    sigaddset(&endings, SIGQUIT);
    sigaddset(&endings, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &endings, NULL);
}

/* A temporary file has no name until it is whole, so nothing is left of it however the process
 * ends. On file systems that do not allow that, such as NFS, it has a name from the start. */
static int create_temp(temp_file *t)
{
    static atomic_uint serial;
    const mode_t mode = t->old.st_mode ? 0600 : 0666;
    const int folder = lnx_folder_length(t->target);
    snprintf(t->name, sizeof t->name, "%.*s.", folder, t->target);
    int descriptor =
        access(DESCRIPTORS, F_OK) == 0 ? open(t->name, O_TMPFILE | O_WRONLY | O_CLOEXEC, mode) : -1;
    do
        snprintf(t->name, sizeof t->name, "%.*s.lonnx-%ld-%u.tmp", folder, t->target,
                 (long)getpid(), serial++);
    while (access(t->name, F_OK) == 0);
    if (descriptor >= 0)
        return descriptor;
    block_signals();
    descriptor = open(t->name, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, mode);
    t->has_name = descriptor >= 0;
    return descriptor;
}

/* A permission that cannot be kept leaves the new file less readable than the old, never more. */
static void keep_permissions(const temp_file *t, int descriptor)
{
    static const char acl[] = "system.posix_acl_access";
    char entries[4096];
    const bool has_owner = fchown(descriptor, t->old.st_uid, (gid_t)-1) == 0;
    const bool has_group = fchown(descriptor, (uid_t)-1, t->old.st_gid) == 0;
    const ssize_t size = getxattr(t->target, acl, entries, sizeof entries);
    const bool needs_acl = size >= 0 || errno == ERANGE;
    fremovexattr(descriptor, acl); /* The folder may have given the new file an ACL. */
    mode_t mode = t->old.st_mode & (has_owner && has_group ? ALLPERMS : ACCESSPERMS);
    if (needs_acl && (!has_group || size < 0 || fsetxattr(descriptor, acl, entries, size, 0) != 0))
        mode &= S_IRWXU;
    const mode_t shared = mode >> 3 & mode & S_IRWXO;
    if (!has_group) /* Users move between the group and the others. */
        mode = (mode & S_IRWXU) | shared << 3 | shared;
    fchmod(descriptor, mode);
}

static bool open_temp(temp_file *t, const char *path)
{
    if (!find_target(t, path))
        return false;
    /* Behind /dev/stdout may be a file that has been written to. */
    const int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | (S_ISREG(t->old.st_mode) ? O_APPEND : 0);
    const int descriptor = t->is_stream ? open(path, flags) : create_temp(t);
    if (descriptor < 0)
        return false;
    t->stream = fdopen(descriptor, "w");
    if (!t->stream)
        close(descriptor);
    return t->stream;
}

static bool flush_temp(const temp_file *t)
{
    if (fflush(t->stream) != 0 || ferror(t->stream))
        return false;
    if (t->is_stream)
        return true;
    if (t->old.st_mode)
        keep_permissions(t, fileno(t->stream));
    return fsync(fileno(t->stream)) == 0 || errno == EINVAL;
}

static bool link_temp(temp_file *t)
{
    if (t->is_stream || t->has_name)
        return true;
    char link[sizeof DESCRIPTORS + 16];
    snprintf(link, sizeof link, DESCRIPTORS "/%d", fileno(t->stream));
    t->has_name = linkat(AT_FDCWD, link, AT_FDCWD, t->name, AT_SYMLINK_FOLLOW) == 0;
    return t->has_name;
}

static bool rename_temp(temp_file *t)
{
    t->has_name = t->has_name && rename(t->name, t->target) != 0;
    return !t->has_name;
}

static lnx_status check(bool is_done, const lnx_output *output, lnx_error *error)
{
    if (is_done)
        return LNX_OK;
    const int cause = errno;
    return lnx_fail(error, cause == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR,
                    "%s: cannot write: %s", output->path, strerror(cause));
}

static lnx_status write_and_rename(const lnx_output *outputs, temp_file *temps, size_t count,
                                   lnx_error *error)
{
    for (size_t i = 0; i < count; i++) {
        LNX_TRY(check(open_temp(&temps[i], outputs[i].path), &outputs[i], error));
        lnx_status status = outputs[i].writer(temps[i].stream, outputs[i].argument, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "%s", outputs[i].path);
        LNX_TRY(check(flush_temp(&temps[i]), &outputs[i], error));
    }
    block_signals();
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check(link_temp(&temps[i]), &outputs[i], error));
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check(rename_temp(&temps[i]), &outputs[i], error));
    return LNX_OK;
}

lnx_status lnx_write_outputs(const lnx_output *outputs, size_t count, lnx_error *error)
{
    temp_file *temps = calloc(count, sizeof *temps);
    if (!temps)
        return check(fail_with(ENOMEM), outputs, error);
    sigset_t blocked_before;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked_before);
    lnx_status status = write_and_rename(outputs, temps, count, error);
    for (temp_file *t = temps; t < temps + count; t++) {
        if (t->stream)
            fclose(t->stream);
        if (t->has_name)
            unlink(t->name);
    }
    free(temps);
    pthread_sigmask(SIG_SETMASK, &blocked_before, NULL);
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

lnx_status lnx_spare_inputs(const lnx_path_list *inputs, const char *path, lnx_error *error)
{
    const lnx_path_list *input = lnx_find_file(inputs, path);
    if (!input)
        return LNX_OK;
    return lnx_fail(error, LNX_INVALID_ARGUMENT,
                    "writing %s would overwrite the input %s: choose another output", path,
                    input->path);
}
