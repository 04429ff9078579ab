#include "os/folder.h"

#include <errno.h>
#include <stdio.h>

#include "base/error.h"
#include "os/windows/win32.h"

lnx_status lnx_list_folder(const char *path, lnx_entry_fn *visit, void *user, lnx_error *error)
{
    char text[LNX_MAX_PATH + 2];
    snprintf(text, sizeof text, "%s%s*", path, path[lnx_folder_length(path)] ? "/" : "");
    lnx_wide_path pattern;
    WIN32_FIND_DATAW entry;
    HANDLE listing = INVALID_HANDLE_VALUE;
    errno = ENOENT;
    if (*path && lnx_widen_path(text, &pattern) &&
        (listing = FindFirstFileW(pattern.text, &entry)) == INVALID_HANDLE_VALUE)
        lnx_take_last_error();
    if (listing == INVALID_HANDLE_VALUE)
        return lnx_fail(error, LNX_IO_ERROR, "cannot list the folder: %s", strerror(errno));
    lnx_status status;
    do {
        WideCharToMultiByte(CP_UTF8, 0, entry.cFileName, -1, text, sizeof text, NULL, NULL);
        status = visit(user, text, error);
    } while (status == LNX_OK && FindNextFileW(listing, &entry));
    FindClose(listing);
    return status;
}
