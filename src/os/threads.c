#include "os/threads.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/error.h"
#include "os/system.h"

/* A round figure that bridges the gap between two layers, and costs little between two runs. */
#define SPIN_SECONDS 200e-6

/* Each thread starts on its own range of tasks, so that consecutive layers find their rows in the
 * same core's cache, and then helps with the other ranges. */
typedef struct worker {
    alignas(LNX_CACHE_LINE) atomic_size_t unclaimed;
    size_t end;
    lnx_threads *pool;
    pthread_t thread;
} worker;

struct lnx_threads {
    /* A worker reads run and job only after claiming a task, which keeps the job from ending. */
    lnx_task_fn *run;
    const void *job;
    atomic_size_t generation; /* Advances with each job, and when the pool stops. */
    atomic_bool stopping;
    size_t count;

    alignas(LNX_CACHE_LINE) atomic_size_t unfinished;
    /* The epoch of the process in which a job is running, or 0. So a job that another thread was
     * running at a fork does not keep the child's pool busy. */
    alignas(LNX_CACHE_LINE) atomic_uint busy;
    atomic_size_t sleepers;
    size_t started; /* Workers 1 to started have a thread. */
    unsigned epoch; /* The epoch of the process in which the workers were started, or 0. */
    pthread_mutex_t lock;
    pthread_cond_t wake;
    worker workers[];
};

static unsigned process_epoch = 1; /* A forked child has a later one than its parent. */

static void after_fork_in_child(void)
{
    process_epoch++;
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

/* One iteration of a busy wait. Yielding lets the awaited thread run if it shares this core. */
static void spin_pause(unsigned spins)
{
    if (spins % 256 == 0)
        sched_yield();
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

static void run_tasks(lnx_threads *pool, size_t self)
{
    size_t done = 0;
    for (size_t i = 0; i < pool->count; i++) {
        worker *owner = &pool->workers[(self + i) % pool->count];
        for (size_t left = owner->unclaimed; left; left = owner->unclaimed) {
            if (atomic_compare_exchange_weak(&owner->unclaimed, &left, left - 1)) {
                pool->run(pool->job, owner->end - left, self);
                done++;
            }
        }
    }
    if (done)
        pool->unfinished -= done;
}

static void await_job(lnx_threads *pool, size_t seen)
{
    double deadline = lnx_now() + SPIN_SECONDS;
    for (unsigned spins = 1; spins % 64 || lnx_now() < deadline; spins++) {
        if (pool->generation != seen)
            return;
        spin_pause(spins);
    }
    pthread_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (pool->generation == seen)
        pthread_cond_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    pthread_mutex_unlock(&pool->lock);
}

static void *worker_main(void *argument)
{
    worker *self = argument;
    lnx_threads *pool = self->pool;
    for (size_t seen = pool->generation; !pool->stopping; seen = pool->generation) {
        run_tasks(pool, (size_t)(self - pool->workers));
        await_job(pool, seen);
    }
    return NULL;
}

static void wake_workers(lnx_threads *pool)
{
    pool->generation++;
    if (pool->sleepers) {
        pthread_mutex_lock(&pool->lock);
        pthread_cond_broadcast(&pool->wake);
        pthread_mutex_unlock(&pool->lock);
    }
}

static void start_workers(lnx_threads *pool)
{
    pool->epoch = process_epoch;
    pool->sleepers = 0;
    pool->started = 0;
    for (size_t i = 0; i < pool->count; i++) /* A fork may have cut a job short. */
        pool->workers[i].unclaimed = 0;
    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->wake, NULL);

    sigset_t all, before; /* The program's signals must not land on the pool's threads. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    for (size_t i = 1; i < pool->count; i++) {
        pool->workers[i].pool = pool;
        if (pthread_create(&pool->workers[i].thread, NULL, worker_main, &pool->workers[i]) != 0)
            break;
        pool->started = i;
    }
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}

lnx_status lnx_threads_create(size_t count, lnx_threads **out, lnx_error *error)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    count = lnx_max(lnx_min(count, LNX_MAX_THREADS), 1);
    size_t bytes = sizeof(lnx_threads) + count * sizeof(worker);
    *out = aligned_alloc(LNX_CACHE_LINE, bytes);
    if (!*out)
        return lnx_no_memory(error);
    memset(*out, 0, bytes);
    (*out)->count = count;
    return LNX_OK;
}

void lnx_threads_destroy(lnx_threads *threads)
{
    if (threads && threads->epoch == process_epoch) {
        threads->stopping = true;
        wake_workers(threads);
        for (size_t i = 1; i <= threads->started; i++)
            pthread_join(threads->workers[i].thread, NULL);
        pthread_cond_destroy(&threads->wake);
        pthread_mutex_destroy(&threads->lock);
    }
    free(threads);
}

size_t lnx_threads_count(const lnx_threads *threads)
{
    return threads ? threads->count : 1;
}

void lnx_threads_run(lnx_threads *threads, lnx_task_fn *run, const void *job, size_t tasks)
{
    if (tasks < 2 || lnx_threads_count(threads) < 2 ||
        atomic_exchange(&threads->busy, process_epoch) == process_epoch) {
        for (size_t task = 0; task < tasks; task++)
            run(job, task, 0);
        return;
    }
    if (threads->epoch != process_epoch)
        start_workers(threads);
    threads->run = run;
    threads->job = job;
    threads->unfinished = tasks;
    for (size_t i = 0, first = 0; i < threads->count; i++) {
        size_t end = lnx_divide_up(tasks * (i + 1), threads->count);
        threads->workers[i].end = end;
        threads->workers[i].unclaimed = end - first;
        first = end;
    }
    wake_workers(threads);
    run_tasks(threads, 0);
    for (unsigned spins = 1; threads->unfinished; spins++)
        spin_pause(spins);
    threads->busy = 0;
}

/* The pointer is not _Thread_local, whose first use may abort in a library that dlopen loaded. */
static pthread_key_t key;
static bool has_key;

static void create_key(void)
{
    has_key = pthread_key_create(&key, NULL) == 0;
}

static bool ensure_key(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return has_key;
}

void *lnx_thread_local_get(void)
{
    return ensure_key() ? pthread_getspecific(key) : NULL;
}

bool lnx_thread_local_set(void *pointer)
{
    return ensure_key() && pthread_setspecific(key, pointer) == 0;
}
