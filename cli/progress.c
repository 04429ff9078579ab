#include "progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static pthread_t ticker;
static bool is_running;
static char text[64];

static void *tick(void *unused)
{
    /* The main thread defers signals while a temporary file exists, so this one must take none. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    size_t half_seconds = 0;
    pthread_mutex_lock(&lock);
    while (is_running) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec += next.tv_nsec >= 500000000;
        next.tv_nsec = (next.tv_nsec + 500000000) % 1000000000;
        if (pthread_cond_timedwait(&ended, &lock, &next) != 0)
            fprintf(stderr, "\r%s... %zu s\033[K", text, ++half_seconds / 2);
    }
    pthread_mutex_unlock(&lock);
    if (half_seconds)
        fputs("\r\033[K", stderr);
    return unused;
}

void cli_progress(const char *stage)
{
    if (!isatty(STDERR_FILENO))
        return;
    pthread_mutex_lock(&lock);
    snprintf(text, sizeof text, "%s", stage);
    if (!is_running)
        is_running = pthread_create(&ticker, NULL, tick, NULL) == 0;
    pthread_mutex_unlock(&lock);
}

void cli_progress_end(void)
{
    if (!is_running)
        return;
    pthread_mutex_lock(&lock);
    is_running = false;
    pthread_cond_signal(&ended);
    pthread_mutex_unlock(&lock);
    pthread_join(ticker, NULL);
}
