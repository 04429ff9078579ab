#include "progress.h"

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t ended = PTHREAD_COND_INITIALIZER;
static pthread_t ticker;
static bool is_running, is_shown;
static size_t half_seconds;
static char text[64];

static void show(void)
{
    fprintf(stderr, "\r%s... %zu s\033[K", text, half_seconds / 2);
    is_shown = true;
}

static void *tick(void *unused)
{
    /* The main thread defers signals while a temporary file exists, so this one must take none. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_mutex_lock(&lock);
    while (is_running) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_sec += next.tv_nsec >= 500000000;
        next.tv_nsec = (next.tv_nsec + 500000000) % 1000000000;
        if (pthread_cond_timedwait(&ended, &lock, &next) != 0) {
            half_seconds++;
            show();
        }
    }
    pthread_mutex_unlock(&lock);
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

void cli_progress_bar(const char *stage, double done)
{
    static const char full[] = "####################";
    const int width = sizeof full - 1;
    char line[sizeof text];
    snprintf(line, sizeof line, "[%-*.*s] %3.0f%% %s", width, (int)(done * width), full, 100 * done,
             stage);
    if (strcmp(line, text) == 0)
        return;
    cli_progress(line);
    pthread_mutex_lock(&lock);
    if (is_running)
        show();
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
    if (is_shown)
        fputs("\r\033[K", stderr);
    is_shown = false;
    half_seconds = 0;
}
