#include "os/system.h"

#include <dlfcn.h>
#include <time.h>
#include <unistd.h>

int lnx_process_id(void)
{
    return getpid();
}

bool lnx_get_entropy(void *out, size_t size)
{
    return getentropy(out, size) == 0;
}

const char *lnx_load_symbol(const char *path, const char *name, void **out)
{
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library)
        return dlerror();
    *out = dlsym(library, name);
    dlclose(library);
    return NULL;
}

const char *lnx_memmem(lnx_string text, lnx_string part)
{
    return memmem(text.data, text.size, part.data, part.size);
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
