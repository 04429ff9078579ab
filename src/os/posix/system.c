#include "os/system.h"

#include <dlfcn.h>
#include <sys/random.h>
#include <time.h>
#include <unistd.h>

#include "base/error.h"

int lnx_process_id(void)
{
    return getpid();
}

bool lnx_get_entropy(void *out, size_t size)
{
    return getentropy(out, size) == 0;
}

lnx_status lnx_load_symbol(const char *path, const char *name, void **out, lnx_error *error)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library) {
        const char *cause = dlerror();
        if (strncmp(cause, path, strlen(path)) == 0)
            return lnx_fail(error, LNX_IO_ERROR, "%s", cause);
        return lnx_fail(error, LNX_IO_ERROR, "%s: %s", path, cause);
    }
    *out = dlsym(library, name);
    dlclose(library);
    return LNX_OK;
}

double lnx_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

void lnx_sleep(double seconds)
{
    nanosleep(&(struct timespec){.tv_nsec = (long)(1e9 * seconds)}, NULL);
}
