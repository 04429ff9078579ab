#include "os/threads.h"

#include <stdalign.h>
#include <stdatomic.h>

#include "base/error.h"
#include "os/native_threads.h"
#include "os/pages.h"
#include "os/system.h"

/* A round figure that bridges the gap between two layers, and costs little between two runs. */
#define SPIN_SECONDS 200e-6

/* Each thread starts on its own range of tasks, so that consecutive layers find their rows in the
 * same core's cache, and then helps with the other ranges. */
typedef struct worker {
    alignas(LNX_CACHE_LINE) atomic_size_t unclaimed;
    size_t end;
    lnx_threads *pool;
    lnx_thread thread;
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
    lnx_mutex lock;
    lnx_condition wake;
    worker workers[];
};

/* One iteration of a busy wait. Yielding lets the awaited thread run if it shares this core. */
static void spin_pause(unsigned spins)
{
    if (spins % 256 == 0)
        lnx_thread_yield();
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
    lnx_mutex_lock(&pool->lock);
    pool->sleepers++;
    while (pool->generation == seen)
        lnx_condition_wait(&pool->wake, &pool->lock);
    pool->sleepers--;
    lnx_mutex_unlock(&pool->lock);
}

static void worker_main(void *argument)
{
    worker *self = argument;
    lnx_threads *pool = self->pool;
    for (size_t seen = pool->generation; !pool->stopping; seen = pool->generation) {
        run_tasks(pool, (size_t)(self - pool->workers));
        await_job(pool, seen);
    }
}

static void wake_workers(lnx_threads *pool)
{
    pool->generation++;
    if (pool->sleepers) {
        lnx_mutex_lock(&pool->lock);
        lnx_condition_wake_all(&pool->wake);
        lnx_mutex_unlock(&pool->lock);
    }
}

static void start_workers(lnx_threads *pool)
{
    pool->epoch = lnx_process_epoch();
    pool->sleepers = 0;
    pool->started = 0;
    for (size_t i = 0; i < pool->count; i++) /* A fork may have cut a job short. */
        pool->workers[i].unclaimed = 0;
    lnx_mutex_init(&pool->lock);
    lnx_condition_init(&pool->wake);
    for (size_t i = 1; i < pool->count; i++) {
        pool->workers[i].pool = pool;
        if (!lnx_thread_start(&pool->workers[i].thread, worker_main, &pool->workers[i]))
            break;
        pool->started = i;
    }
}

lnx_status lnx_threads_create(size_t count, lnx_threads **out, lnx_error *error)
{
    count = lnx_max(lnx_min(count, LNX_MAX_THREADS), 1);
    size_t bytes = sizeof(lnx_threads) + count * sizeof(worker);
    *out = lnx_aligned_alloc(bytes);
    if (!*out)
        return lnx_no_memory(error);
    memset(*out, 0, bytes);
    (*out)->count = count;
    return LNX_OK;
}

void lnx_threads_destroy(lnx_threads *threads)
{
    if (threads && threads->epoch == lnx_process_epoch()) {
        threads->stopping = true;
        wake_workers(threads);
        for (size_t i = 1; i <= threads->started; i++)
            lnx_thread_join(&threads->workers[i].thread);
        lnx_condition_destroy(&threads->wake);
        lnx_mutex_destroy(&threads->lock);
    }
    lnx_aligned_free(threads);
}

size_t lnx_threads_count(const lnx_threads *threads)
{
    return threads ? threads->count : 1;
}

void lnx_threads_run(lnx_threads *threads, lnx_task_fn *run, const void *job, size_t tasks)
{
    const bool is_shared = tasks > 1 && lnx_threads_count(threads) > 1;
    const unsigned epoch = is_shared ? lnx_process_epoch() : 0;
    if (!is_shared || atomic_exchange(&threads->busy, epoch) == epoch) {
        for (size_t task = 0; task < tasks; task++)
            run(job, task, 0);
        return;
    }
    if (threads->epoch != epoch)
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
