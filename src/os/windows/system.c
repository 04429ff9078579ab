#define _CRT_RAND_S /* Declares rand_s, which asks the system's generator. */
#include "os/system.h"

#include <errno.h>
#include <stdlib.h>

#include "base/error.h"
#include "os/windows/win32.h"

int lnx_process_id(void)
{
    return (int)GetCurrentProcessId();
}

bool lnx_get_entropy(void *out, size_t size)
{
    for (size_t at = 0; at < size; at += sizeof(unsigned)) {
        unsigned bits;
        if ((errno = rand_s(&bits)))
            return false;
        memcpy((char *)out + at, &bits, lnx_min(sizeof bits, size - at));
    }
    return true;
}

static lnx_status refuse_library(const char *path, DWORD cause, lnx_error *error)
{
    if (cause == ERROR_MOD_NOT_FOUND)
        return lnx_fail(error, LNX_IO_ERROR, "%s: it, or a DLL that it needs, is missing", path);
    if (cause == ERROR_BAD_EXE_FORMAT)
        return lnx_fail(error, LNX_IO_ERROR, "%s: it is not a DLL for this processor", path);
    return lnx_fail(error, LNX_IO_ERROR, "%s: Windows error %u", path, (unsigned)cause);
}

/* The library's own folder is searched for those that it needs. A failure opens no dialog. */
lnx_status lnx_load_symbol(const char *path, const char *name, void **out, lnx_error *error)
{
    lnx_wide_path wide;
    if (!lnx_widen_path(path, &wide))
        return lnx_fail(error, LNX_IO_ERROR, "%s: %s", path, strerror(errno));
    DWORD mode;
    SetThreadErrorMode(SEM_FAILCRITICALERRORS, &mode);
    HMODULE library = LoadLibraryExW(wide.text, NULL, LOAD_WITH_ALTERED_SEARCH_PATH);
    const DWORD cause = GetLastError();
    SetThreadErrorMode(mode, NULL);
    if (!library)
        return refuse_library(path, cause, error);
    *out = (void *)GetProcAddress(library, name);
    return LNX_OK;
}

double lnx_now(void)
{
    LARGE_INTEGER count, frequency;
    QueryPerformanceCounter(&count);
    QueryPerformanceFrequency(&frequency);
    return (double)count.QuadPart / (double)frequency.QuadPart;
}

void lnx_sleep(double seconds)
{
    Sleep((DWORD)(1e3 * seconds) + 1);
}
