/* The thread pool. The caller works too, and waits for tasks, never for workers, so a worker that
 * is slow to wake costs nothing. Workers spin for 200 us after a job and then sleep. */
#pragma once

#include "base/common.h"

enum { LNX_MAX_THREADS = 256 };

typedef struct lnx_threads lnx_threads;

/* Runs one task. worker is below lnx_threads_count, and runs one task of the job at a time. */
typedef void lnx_task_fn(const void *job, size_t task, size_t worker);

/* count includes the caller. Workers start with the first job, and again after a fork. If they
 * cannot be started, the caller does their share. */
lnx_status lnx_threads_create(size_t count, lnx_threads **out, lnx_error *error);
void lnx_threads_destroy(lnx_threads *threads);

/* The threads of the pool, with the caller. A NULL pool has 1. */
size_t lnx_threads_count(const lnx_threads *threads);

/* Runs every task, and returns when all are done. A busy or NULL pool runs them inline. */
void lnx_threads_run(lnx_threads *threads, lnx_task_fn *run, const void *job, size_t tasks);

/* One pointer that each thread has its own copy of, and that starts as NULL. base/budget.c uses it.
 * Setting it gives false when memory runs out. */
void *lnx_thread_local_get(void);
bool lnx_thread_local_set(void *pointer);
