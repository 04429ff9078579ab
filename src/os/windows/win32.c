#include "os/windows/win32.h"

#include <errno.h>
#include <wchar.h>

static int errno_for(DWORD cause)
{
    switch (cause) {
    case ERROR_FILE_NOT_FOUND:
    case ERROR_PATH_NOT_FOUND:
    case ERROR_INVALID_DRIVE:
    case ERROR_BAD_NETPATH:
    case ERROR_BAD_NET_NAME:
        return ENOENT;
    case ERROR_ACCESS_DENIED:
    case ERROR_SHARING_VIOLATION:
    case ERROR_LOCK_VIOLATION:
    case ERROR_UNABLE_TO_REMOVE_REPLACED:
        return EACCES;
    case ERROR_NOT_ENOUGH_MEMORY:
    case ERROR_OUTOFMEMORY:
    case ERROR_COMMITMENT_LIMIT:
        return ENOMEM;
    case ERROR_FILE_EXISTS:
    case ERROR_ALREADY_EXISTS:
        return EEXIST;
    case ERROR_DISK_FULL:
    case ERROR_HANDLE_DISK_FULL:
        return ENOSPC;
    case ERROR_FILENAME_EXCED_RANGE:
    case ERROR_INSUFFICIENT_BUFFER:
        return ENAMETOOLONG;
    case ERROR_INVALID_NAME:
    case ERROR_BAD_PATHNAME:
    case ERROR_INVALID_PARAMETER:
        return EINVAL;
    case ERROR_NO_UNICODE_TRANSLATION:
        return EILSEQ;
    case ERROR_DIRECTORY:
        return ENOTDIR;
    case ERROR_WRITE_PROTECT:
        return EROFS;
    case ERROR_TOO_MANY_OPEN_FILES:
        return EMFILE;
    default:
        return EIO;
    }
}

bool lnx_take_last_error(void)
{
    errno = errno_for(GetLastError());
    return false;
}

bool lnx_is_device(const lnx_wide_path *path)
{
    return wcsncmp(path->text, L"\\\\.\\", 4) == 0;
}

bool lnx_widen_path(const char *path, lnx_wide_path *out)
{
    lnx_wide_path given;
    if (!MultiByteToWideChar(CP_UTF8, MB_ERR_INVALID_CHARS, path, -1, given.text, LNX_MAX_PATH))
        return lnx_take_last_error();
    enum { ROOM = LNX_MAX_PATH - 8 }; /* The rest is for the prefix. */
    const DWORD length = GetFullPathNameW(given.text, ROOM, out->text, NULL);
    if (length == 0 || length >= ROOM) {
        errno = length ? ENAMETOOLONG : ENOENT;
        return false;
    }
    if (lnx_is_device(out) || wcsncmp(out->text, L"\\\\?\\", 4) == 0)
        return true;
    /* \\server\share becomes \\?\UNC\server\share. */
    const bool is_remote = out->text[0] == '\\';
    const wchar_t *prefix = is_remote ? L"\\\\?\\UNC" : L"\\\\?\\";
    memmove(out->text + wcslen(prefix), out->text + is_remote, (length + 1) * sizeof(wchar_t));
    memcpy(out->text, prefix, wcslen(prefix) * sizeof(wchar_t));
    return true;
}

HANDLE lnx_open_shared(const char *path, DWORD access, DWORD flags)
{
    lnx_wide_path wide;
    if (!lnx_widen_path(path, &wide))
        return NULL;
    /* Without the last two flags, the server of a pipe could act as this user. */
    flags |= FILE_FLAG_BACKUP_SEMANTICS | SECURITY_SQOS_PRESENT | SECURITY_ANONYMOUS;
    HANDLE file =
        CreateFileW(wide.text, access, FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE, NULL,
                    OPEN_EXISTING, flags, NULL);
    if (file != INVALID_HANDLE_VALUE)
        return file;
    lnx_take_last_error();
    return NULL;
}
