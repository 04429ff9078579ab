#include "os/temp_files.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/output.h"
#include "os/posix/extensions.h"

enum { MAX_LINKS = 40 }; /* As many as Linux follows. */
enum { NAME_ROOM = 48 };

typedef struct temp_file {
    char target[PATH_MAX], name[PATH_MAX + NAME_ROOM];
    struct stat old; /* The status of the target. Its mode is 0 if there is no target yet. */
    bool is_stream, has_name;
    FILE *stream;
} temp_file;

struct lnx_temp_files {
    sigset_t blocked_before;
    size_t count;
    temp_file temps[];
};

static bool fail_with(int cause)
{
    errno = cause;
    return false;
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
        if (t->is_stream || lstat(t->target, &link) != 0)
            return true;
        t->is_stream = lnx_names_descriptor(t->target, &link);
        if (t->is_stream || !S_ISLNK(link.st_mode))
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
    memcpy(t->name, t->target, (size_t)folder);
    char *file_name = t->name + folder;
    lnx_stpcpy(file_name, ".");
    int descriptor = lnx_open_unnamed(t->name, mode);
    do
        snprintf(file_name, NAME_ROOM, ".lonnx-%ld-%u.tmp", (long)getpid(), serial++);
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
    const bool has_owner = fchown(descriptor, t->old.st_uid, (gid_t)-1) == 0;
    const bool has_group = fchown(descriptor, (uid_t)-1, t->old.st_gid) == 0;
    mode_t mode = t->old.st_mode & (has_owner && has_group ? 07777 : 0777);
    if (!lnx_copy_acl(t->target, descriptor, has_group))
        mode &= S_IRWXU;
    const mode_t shared = mode >> 3 & mode & S_IRWXO;
    if (!has_group) /* Users move between the group and the others. */
        mode = (mode & S_IRWXU) | shared << 3 | shared;
    fchmod(descriptor, mode);
}

lnx_temp_files *lnx_temp_files_create(size_t count)
{
    lnx_temp_files *files = calloc(1, sizeof *files + count * sizeof(temp_file));
    if (!files)
        return NULL;
    files->count = count;
    pthread_sigmask(SIG_BLOCK, NULL, &files->blocked_before);
    return files;
}

void lnx_temp_files_destroy(lnx_temp_files *files)
{
    for (temp_file *t = files->temps; t < files->temps + files->count; t++) {
        if (t->stream)
            fclose(t->stream);
        if (t->has_name)
            unlink(t->name);
    }
    pthread_sigmask(SIG_SETMASK, &files->blocked_before, NULL);
    free(files);
}

FILE *lnx_temp_open(lnx_temp_files *files, size_t index, const char *path)
{
    temp_file *t = &files->temps[index];
    if (!find_target(t, path))
        return NULL;
    /* Behind /dev/stdout may be a file that has been written to. */
    const int flags = O_WRONLY | O_CLOEXEC | O_NOCTTY | (S_ISREG(t->old.st_mode) ? O_APPEND : 0);
    const int descriptor = t->is_stream ? open(path, flags) : create_temp(t);
    if (descriptor < 0)
        return NULL;
    t->stream = fdopen(descriptor, "w");
    if (!t->stream)
        close(descriptor);
    return t->stream;
}

bool lnx_temp_sync(lnx_temp_files *files, size_t index)
{
    const temp_file *t = &files->temps[index];
    if (t->is_stream)
        return true;
    if (t->old.st_mode)
        keep_permissions(t, fileno(t->stream));
    return fsync(fileno(t->stream)) == 0 || errno == EINVAL;
}

bool lnx_temp_keep(lnx_temp_files *files, size_t index)
{
    temp_file *t = &files->temps[index];
    block_signals();
    if (t->is_stream || t->has_name)
        return true;
    return t->has_name = lnx_link_unnamed(fileno(t->stream), t->name);
}

bool lnx_temp_rename(lnx_temp_files *files, size_t index)
{
    temp_file *t = &files->temps[index];
    t->has_name = t->has_name && rename(t->name, t->target) != 0;
    return !t->has_name;
}
