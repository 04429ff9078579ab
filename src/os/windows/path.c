#include "os/path.h"

#include <errno.h>
#include <wchar.h>

#include "os/descriptor.h"
#include "os/windows/win32.h"

const char lnx_separators[] = "/\\";

int lnx_drive_length(const char *path)
{
    return *path && path[1] == ':' ? 2 : 0;
}

bool lnx_real_path(const char *path, char out[LNX_MAX_PATH])
{
    HANDLE file = lnx_open_shared(path, 0, 0);
    if (!file)
        return false;
    lnx_wide_path real;
    const DWORD length = GetFinalPathNameByHandleW(file, real.text, LNX_MAX_PATH, 0);
    if (length >= LNX_MAX_PATH)
        errno = ENAMETOOLONG;
    else if (length == 0)
        lnx_take_last_error();
    CloseHandle(file);
    if (length == 0 || length >= LNX_MAX_PATH)
        return false;
    /* \\?\C:\a becomes C:/a, and \\?\UNC\server\a becomes //server/a. */
    wchar_t *start = real.text + 4;
    if (wcsncmp(start, L"UNC\\", 4) == 0)
        *(start += 2) = '\\';
    for (wchar_t *at = start; (at = wcschr(at, '\\'));)
        *at = '/';
    return WideCharToMultiByte(CP_UTF8, WC_ERR_INVALID_CHARS, start, -1, out, LNX_MAX_PATH, NULL,
                               NULL) ||
           lnx_take_last_error();
}

/* GetFileAttributesW tells of a link itself. */
bool lnx_is_dangling_link(const char *path)
{
    lnx_wide_path wide;
    lnx_file_id id;
    return lnx_widen_path(path, &wide) &&
           GetFileAttributesW(wide.text) != INVALID_FILE_ATTRIBUTES &&
           !lnx_get_file_id(path, &id) && errno == ENOENT;
}

/* A device has no id, and opening a pipe would connect to it. */
bool lnx_get_file_id(const char *path, lnx_file_id *out)
{
    lnx_wide_path wide;
    if (lnx_widen_path(path, &wide) && lnx_is_device(&wide)) {
        errno = EINVAL;
        return false;
    }
    HANDLE file = lnx_open_shared(path, FILE_READ_ATTRIBUTES, 0);
    if (!file)
        return false;
    lnx_file_info info;
    const bool is_known = lnx_descriptor_info(HandleToLong(file), &info);
    CloseHandle(file);
    if (is_known)
        *out = info.id;
    return is_known;
}
