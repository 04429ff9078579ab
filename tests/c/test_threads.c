/* The thread pool, and the cores and memory that a cgroup allows. */
#include <pthread.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"
#include "os/system_limits.h"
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

static void *run_jobs(void *pool)
{
    for (size_t job = 0; job < 2000; job++) {
        tally t = {0};
        lnx_threads_run(pool, count_task, &t, job % MAX_TASKS);
        for (size_t task = 0; task < MAX_TASKS; task++)
            CHECK(t.runs[task] == (task < job % MAX_TASKS), "task %zu ran %d times", task,
                  t.runs[task]);
    }
    return NULL;
}

static void test_pool(void)
{
    lnx_threads *pool;
    CHECK(lnx_threads_create(THREADS, &pool, NULL) == LNX_OK, "no pool");
    pthread_t rival;
    CHECK(pthread_create(&rival, NULL, run_jobs, pool) == 0, "no thread");
    run_jobs(pool);
    pthread_join(rival, NULL);

    pid_t child = fork();
    run_jobs(pool);
    lnx_threads_destroy(pool);
    if (child == 0)
        _exit(0);
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0, "the pool failed after a fork");
}

typedef struct meeting {
    atomic_int arrived;
    int awaited;
} meeting;

static void await_arrivals(meeting *m, int count)
{
    for (int waits = 0; m->arrived < count; waits++) {
        CHECK(waits < 20000, "only %d of %d threads came", m->arrived, count);
        usleep(1000);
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

static meeting interrupted = {.awaited = THREADS + 1};

static void *run_interrupted_job(void *pool)
{
    lnx_threads_run(pool, meet, &interrupted, MAX_TASKS);
    return NULL;
}

static void test_fork_during_a_job(void)
{
    lnx_threads *pool;
    CHECK(lnx_threads_create(THREADS, &pool, NULL) == LNX_OK, "no pool");
    pthread_t caller;
    CHECK(pthread_create(&caller, NULL, run_interrupted_job, pool) == 0, "no thread");
    await_arrivals(&interrupted, THREADS);
    pid_t child = fork();
    if (child == 0) {
        lnx_threads_run(pool, meet, &(meeting){.awaited = THREADS}, THREADS);
        _exit(interrupted.arrived != THREADS);
    }
    interrupted.arrived++;
    pthread_join(caller, NULL);
    lnx_threads_destroy(pool);
    int status = -1;
    waitpid(child, &status, 0);
    CHECK(status == 0, "the child did not get its threads, or took up the parent's job");
}

static void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    CHECK(file && fputs(text, file) >= 0 && fclose(file) == 0, "cannot write %s", path);
}

static void test_quota(void)
{
    mkdir("cgroups", 0777);
    mkdir("cgroups/pod", 0777);
    mkdir("cgroups/pod/app", 0777);
    write_file("cgroups/membership", "0::/pod/app\n");
    write_file("cgroups/pod/app/cpu.max", "max 100000\n");
    write_file("cgroups/pod/cpu.max", "250000 100000\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == 3,
          "an ancestor's quota counts");
    write_file("cgroups/pod/cpu.max", "max 100000\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == SIZE_MAX,
          "there is no quota");

    mkdir("cgroups/cpu,cpuacct", 0777);
    write_file("cgroups/membership", "4:cpu,cpuacct:/\n");
    write_file("cgroups/cpu,cpuacct/cpu.cfs_quota_us", "50000\n");
    write_file("cgroups/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == 1, "version 1 counts too");
    write_file("cgroups/membership", "5:cpuset:/\n4:cpuacct,cpu:/docker/1f\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == 1,
          "the controllers may be listed in another order than their folder's");
    write_file("cgroups/membership", "5:cpuset:/\n");
    CHECK(lnx_cgroup_quota("cpu", "cgroups/membership", "cgroups") == SIZE_MAX,
          "cpuset is not cpu");

    write_file("cgroups/membership", "0::/pod/app\n");
    write_file("cgroups/pod/app/memory.max", "max\n");
    write_file("cgroups/pod/memory.max", "4096000\n");
    CHECK(lnx_cgroup_quota("memory", "cgroups/membership", "cgroups") == 4096000, "memory counts");
}

int main(void)
{
    test_pool();
    test_fork_during_a_job();
    test_quota();
    return 0;
}
