#include "../system.h"

#include <dirent.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    return cli_main(argc, argv);
}

const char cli_separators[] = "/";

bool cli_get_facts(const char *path, cli_file_facts *out)
{
    struct stat s;
    if (stat(path, &s) != 0)
        return false;
    *out = (cli_file_facts){s.st_dev, s.st_ino, S_ISREG(s.st_mode), S_ISDIR(s.st_mode)};
    return true;
}

bool cli_make_folder(const char *path)
{
    return mkdir(path, 0777) == 0;
}

bool cli_remove_file(const char *path)
{
    return unlink(path) == 0;
}

bool cli_list_folder(const char *path, bool (*visit)(void *user, const char *name), void *user)
{
    DIR *listing = opendir(path);
    if (!listing)
        return false;
    for (const struct dirent *entry; (entry = readdir(listing)) && visit(user, entry->d_name);)
        continue;
    closedir(listing);
    return true;
}

char *cli_capture(void (*print)(FILE *stream, const void *user), const void *user, size_t *size)
{
    char *bytes = NULL;
    FILE *stream = open_memstream(&bytes, size);
    if (!stream)
        return NULL;
    print(stream, user);
    const bool is_whole = !ferror(stream);
    if (fclose(stream) == 0 && is_whole)
        return bytes;
    free(bytes);
    return NULL;
}

double cli_now_ms(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return 1e3 * (double)time.tv_sec + 1e-6 * (double)time.tv_nsec;
}

bool cli_has_terminal(void)
{
    return isatty(STDERR_FILENO);
}

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t stopped = PTHREAD_COND_INITIALIZER;
static pthread_t ticker;
static void (*on_tick)(void); /* NULL once the ticker is to stop. */

static void *run_ticker(void *unused)
{
    /* The main thread defers signals while a temporary file exists, so this one must take none. */
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    pthread_mutex_lock(&lock);
    while (on_tick) {
        struct timespec next;
        clock_gettime(CLOCK_REALTIME, &next);
        next.tv_nsec += CLI_TICK_MS * 1000000;
        next.tv_sec += next.tv_nsec / 1000000000;
        next.tv_nsec %= 1000000000;
        if (pthread_cond_timedwait(&stopped, &lock, &next) != 0 && on_tick)
            on_tick();
    }
    pthread_mutex_unlock(&lock);
    return unused;
}

bool cli_start_ticker(void (*tick)(void))
{
    on_tick = tick;
    return pthread_create(&ticker, NULL, run_ticker, NULL) == 0;
}

void cli_stop_ticker(void)
{
    pthread_mutex_lock(&lock);
    on_tick = NULL;
    pthread_cond_signal(&stopped);
    pthread_mutex_unlock(&lock);
    pthread_join(ticker, NULL);
}
