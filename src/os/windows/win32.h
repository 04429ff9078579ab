/* What the files for Windows share: its forms of paths and of errors. */
#pragma once

#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include "os/path.h"

/* An absolute path in UTF-16. Unless it names a device, it starts with \\?\ , which lifts the limit
 * of 260 characters. */
typedef struct lnx_wide_path {
    wchar_t text[LNX_MAX_PATH];
} lnx_wide_path;

/* False leaves the cause in errno. */
bool lnx_widen_path(const char *path, lnx_wide_path *out);

/* Whether the path is that of NUL, the console, a pipe or another device. */
bool lnx_is_device(const lnx_wide_path *path);

/* Opens a file or a folder that exists, and keeps nobody else from using it. Gives NULL for a
 * failure, and leaves the cause in errno. */
HANDLE lnx_open_shared(const char *path, DWORD access, DWORD flags);

/* Sets errno from GetLastError, and returns false. */
bool lnx_take_last_error(void);
