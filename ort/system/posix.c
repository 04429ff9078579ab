#include "../system.h"

#include <pthread.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;

char *ort_narrow_path(const ORTCHAR_T *path)
{
    char *copy = malloc(strlen(path) + 1);
    return copy ? memcpy(copy, path, strlen(path) + 1) : NULL;
}

FILE *ort_create_file(const char *path)
{
    return fopen(path, "wb");
}

uint64_t ort_now(void)
{
    struct timespec now = {0};
    timespec_get(&now, TIME_UTC);
    return (uint64_t)now.tv_sec * 1000000000 + (uint64_t)now.tv_nsec;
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
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes))
        return false;
    pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
    pthread_attr_setstacksize(&attributes, 8 << 20); /* As with glibc. musl would give 128 KB. */
    const bool has_started = pthread_create(&thread, &attributes, work, argument) == 0;
    pthread_attr_destroy(&attributes);
    return has_started;
}
