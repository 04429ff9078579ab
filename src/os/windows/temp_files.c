#include "os/temp_files.h"

#include <errno.h>
#include <fcntl.h>
#include <io.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "os/output.h"
#include "os/windows/win32.h"

typedef struct temp_file {
    lnx_wide_path target, name, backup; /* The old file has the last name for a moment. */
    bool is_stream, has_name;
    HANDLE handle; /* The stream's, which closes it. */
    FILE *stream;
} temp_file;

struct lnx_temp_files {
    size_t count;
    temp_file temps[];
};

bool lnx_is_stream(const char *path)
{
    lnx_wide_path wide;
    return lnx_widen_path(path, &wide) && lnx_is_device(&wide);
}

/* Unlike DeleteFileW, this also removes a file that is mapped, once the last view is gone. */
static void remove_file(const lnx_wide_path *path)
{
    HANDLE file =
        CreateFileW(path->text, DELETE, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE,
                    NULL, OPEN_EXISTING, FILE_FLAG_DELETE_ON_CLOSE, NULL);
    if (file != INVALID_HANDLE_VALUE)
        CloseHandle(file);
}

lnx_temp_files *lnx_temp_files_create(size_t count)
{
    lnx_temp_files *files = calloc(1, sizeof *files + count * sizeof(temp_file));
    if (files)
        files->count = count;
    return files;
}

void lnx_temp_files_destroy(lnx_temp_files *files)
{
    for (temp_file *t = files->temps; t < files->temps + files->count; t++) {
        if (t->stream)
            fclose(t->stream);
        if (t->has_name)
            remove_file(&t->name);
    }
    free(files);
}

static bool name_beside(const char *target, const char *ending, lnx_wide_path *out)
{
    static atomic_uint serial;
    char name[LNX_MAX_PATH + 48];
    do {
        snprintf(name, sizeof name, "%.*s.lonnx-%u-%u.%s", lnx_folder_length(target), target,
                 (unsigned)GetCurrentProcessId(), serial++, ending);
        if (!lnx_widen_path(name, out))
            return false;
    } while (GetFileAttributesW(out->text) != INVALID_FILE_ATTRIBUTES);
    return true;
}

static bool set_deleted_on_closing(HANDLE file, bool is_deleted)
{
    FILE_DISPOSITION_INFO disposition = {is_deleted};
    return SetFileInformationByHandle(file, FileDispositionInfo, &disposition,
                                      sizeof disposition) ||
           lnx_take_last_error();
}

/* Nobody else can open the file, and it goes however the process ends. */
static HANDLE create_temp(temp_file *t, const char *path)
{
    char real[LNX_MAX_PATH];
    const char *target = lnx_real_path(path, real) ? real : path;
    if (!lnx_widen_path(target, &t->target) || lnx_is_dangling_link(path) ||
        !name_beside(target, "tmp", &t->name) || !name_beside(target, "old", &t->backup))
        return NULL;
    const DWORD attributes = GetFileAttributesW(t->target.text);
    if (attributes != INVALID_FILE_ATTRIBUTES && attributes & FILE_ATTRIBUTE_DIRECTORY) {
        errno = EISDIR;
        return NULL;
    }
    HANDLE file = CreateFileW(t->name.text, GENERIC_WRITE | DELETE, 0, NULL, CREATE_NEW, 0, NULL);
    t->has_name = file != INVALID_HANDLE_VALUE || lnx_take_last_error();
    if (!t->has_name)
        return NULL;
    set_deleted_on_closing(file, true);
    return file;
}

FILE *lnx_temp_open(lnx_temp_files *files, size_t index, const char *path)
{
    temp_file *t = &files->temps[index];
    t->is_stream = lnx_is_stream(path);
    t->handle = t->is_stream ? lnx_open_shared(path, GENERIC_WRITE, 0) : create_temp(t, path);
    if (!t->handle)
        return NULL;
    const int descriptor = _open_osfhandle((intptr_t)t->handle, _O_WRONLY | _O_BINARY);
    if (descriptor < 0)
        CloseHandle(t->handle);
    else if (!(t->stream = _fdopen(descriptor, "wb")))
        _close(descriptor);
    return t->stream;
}

bool lnx_temp_sync(lnx_temp_files *files, size_t index)
{
    const temp_file *t = &files->temps[index];
    return t->is_stream || FlushFileBuffers(t->handle) || lnx_take_last_error();
}

/* The file is closed here, since ReplaceFileW opens it for itself alone. */
bool lnx_temp_keep(lnx_temp_files *files, size_t index)
{
    temp_file *t = &files->temps[index];
    if (!t->is_stream && !set_deleted_on_closing(t->handle, false))
        return false;
    FILE *stream = t->stream;
    t->stream = NULL;
    return fclose(stream) == 0;
}

/* ReplaceFileW keeps the old file's permissions, and unlike MoveFileExW it works while a model has
 * that file open. Without a name for a backup, a failure could lose the old file. */
static bool replace_target(const temp_file *t)
{
    if (ReplaceFileW(t->target.text, t->name.text, t->backup.text, REPLACEFILE_IGNORE_MERGE_ERRORS,
                     NULL, NULL)) {
        remove_file(&t->backup);
        return true;
    }
    lnx_take_last_error();
    MoveFileExW(t->backup.text, t->target.text, 0);
    return false;
}

bool lnx_temp_rename(lnx_temp_files *files, size_t index)
{
    temp_file *t = &files->temps[index];
    if (t->is_stream)
        return true;
    const bool is_renamed =
        MoveFileExW(t->name.text, t->target.text, 0) ||
        (GetLastError() == ERROR_ALREADY_EXISTS ? replace_target(t) : lnx_take_last_error());
    t->has_name = !is_renamed;
    return is_renamed;
}
