/* The thread pool: each task runs once, also when two callers share it. */
#include <stdatomic.h>

#include "check.h"
#include "os/native_threads.h"
#include "os/threads.h"

enum { THREADS = 4, MAX_TASKS = 40 };

typedef struct tally {
    atomic_int runs[MAX_TASKS], users[THREADS];
} tally;

static void count_task(const void *job, size_t task, size_t worker)
{
    tally *t = (tally *)job;
    CHECK(worker < THREADS && t->users[worker]++ == 0, "worker %zu is used twice at once", worker);
    t->runs[task]++;
    t->users[worker]--;
}

static void run_jobs(void *pool)
{
    for (size_t job = 0; job < 2000; job++) {
        tally t = {0};
        lnx_threads_run(pool, count_task, &t, job % MAX_TASKS);
        for (size_t task = 0; task < MAX_TASKS; task++)
            CHECK(t.runs[task] == (task < job % MAX_TASKS), "task %zu ran %d times", task,
                  t.runs[task]);
    }
}

int main(void)
{
    lnx_threads *pool;
    CHECK(lnx_threads_create(THREADS, &pool, NULL) == LNX_OK, "no pool");
    lnx_thread rival;
    CHECK(lnx_thread_start(&rival, run_jobs, pool), "no thread");
    run_jobs(pool);
    lnx_thread_join(&rival);
    lnx_threads_destroy(pool);
    return 0;
}
