#include "../system.h"

#include <errno.h>
#include <malloc.h>
#include <process.h>
#include <stdlib.h>
#include <windows.h>

static SRWLOCK lock = SRWLOCK_INIT;

char *ort_narrow_path(const ORTCHAR_T *path)
{
    const int size = WideCharToMultiByte(CP_UTF8, 0, path, -1, NULL, 0, NULL, NULL);
    char *narrow = malloc((size_t)size);
    if (narrow)
        WideCharToMultiByte(CP_UTF8, 0, path, -1, narrow, size, NULL, NULL);
    return narrow;
}

FILE *ort_create_file(const char *path)
{
    wchar_t wide[4096];
    if (MultiByteToWideChar(CP_UTF8, 0, path, -1, wide, sizeof wide / sizeof *wide))
        return _wfopen(wide, L"wb");
    errno = ENAMETOOLONG;
    return NULL;
}

uint64_t ort_now(void)
{
    const uint64_t steps_to_1970 = 116444736000000000; /* Of 100 ns, from 1601. */
    FILETIME now;
    GetSystemTimePreciseAsFileTime(&now);
    return 100 * (((uint64_t)now.dwHighDateTime << 32 | now.dwLowDateTime) - steps_to_1970);
}

void *ort_allocate(size_t bytes)
{
    return _aligned_malloc(bytes ? bytes : 1, 64);
}

void ort_free(void *data)
{
    _aligned_free(data);
}

void ort_lock(void)
{
    AcquireSRWLockExclusive(&lock);
}

void ort_unlock(void)
{
    ReleaseSRWLockExclusive(&lock);
}

typedef struct task {
    void *(*work)(void *argument), *argument;
} task;

static void run_task(void *argument)
{
    const task own = *(task *)argument;
    free(argument);
    own.work(own.argument);
}

bool ort_start_thread(void *(*work)(void *argument), void *argument)
{
    task *t = malloc(sizeof *t);
    if (!t)
        return false;
    *t = (task){work, argument};
    if (_beginthread(run_task, 0, t) != (uintptr_t)-1)
        return true;
    free(t);
    return false;
}
