#include "../system.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

char *ort_narrow_path(const ORTCHAR_T *path)
{
    char *copy = malloc(strlen(path) + 1);
    return copy ? memcpy(copy, path, strlen(path) + 1) : NULL;
}

FILE *ort_open_file(const char *path, bool writes)
{
    return fopen(path, writes ? "wb" : "rb");
}

void *ort_allocate(size_t bytes)
{
    enum { LINE = 64 };
    return bytes < PTRDIFF_MAX - LINE ? aligned_alloc(LINE, (bytes / LINE + 1) * LINE) : NULL;
}

void ort_free(void *data)
{
    free(data);
}

void ort_lock(void)
{
    pthread_mutex_lock(&mutex);
}

void ort_unlock(void)
{
    pthread_mutex_unlock(&mutex);
}

bool ort_start_thread(void *(*work)(void *argument), void *argument)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, work, argument))
        return false;
    pthread_detach(thread);
    return true;
}
