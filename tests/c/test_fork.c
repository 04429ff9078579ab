/* The thread pool works on both sides of a fork. */
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "os/native_threads.h"
#include "os/system.h"
#include "os/threads.h"

enum { THREADS = 4, MAX_TASKS = 40 };

typedef struct meeting {
    atomic_int arrived;
    int awaited;
} meeting;

static void await_arrivals(meeting *m, int count)
{
    for (int waits = 0; m->arrived < count; waits++) {
        CHECK(waits < 20000, "only %d of %d threads came", m->arrived, count);
        lnx_sleep(0.001);
    }
}

/* Ends only once that many tasks have begun, which takes as many threads. */
static void meet(const void *job, size_t task, size_t worker)
{
    (void)task, (void)worker;
    meeting *m = (meeting *)job;
    m->arrived++;
    await_arrivals(m, m->awaited);
}

static void test_fork_between_jobs(void)
{
    lnx_threads *pool;
    CHECK(lnx_threads_create(THREADS, &pool, NULL) == LNX_OK, "no pool");
    lnx_threads_run(pool, meet, &(meeting){.awaited = THREADS}, THREADS);
    pid_t child = fork();
    lnx_threads_run(pool, meet, &(meeting){.awaited = THREADS}, THREADS);
    lnx_threads_destroy(pool);
    if (child == 0)
        _exit(0);
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0, "the pool failed after a fork");
}

static meeting interrupted = {.awaited = THREADS + 1};

static void run_interrupted_job(void *pool)
{
    lnx_threads_run(pool, meet, &interrupted, MAX_TASKS);
}

static void test_fork_during_a_job(void)
{
    lnx_threads *pool;
    CHECK(lnx_threads_create(THREADS, &pool, NULL) == LNX_OK, "no pool");
    lnx_thread caller;
    CHECK(lnx_thread_start(&caller, run_interrupted_job, pool), "no thread");
    await_arrivals(&interrupted, THREADS);
    pid_t child = fork();
    if (child == 0) {
        lnx_threads_run(pool, meet, &(meeting){.awaited = THREADS}, THREADS);
        _exit(interrupted.arrived != THREADS);
    }
    interrupted.arrived++;
    lnx_thread_join(&caller);
    lnx_threads_destroy(pool);
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0, "the child did not get its threads, or took up the parent's job");
}

int main(void)
{
    test_fork_between_jobs();
    test_fork_during_a_job();
    return 0;
}
