/* The thread pool. The caller works too, and waits for tasks, never for workers, so a worker that
 * is slow to wake costs nothing. Workers spin for 200 us after a job and then sleep. */
#pragma once

#include "base/common.h"

enum { LNX_MAX_THREADS = 256 };

typedef struct lnx_threads lnx_threads;

/* worker is below lnx_threads_count, and no two tasks of one job run with it at the same time. */
typedef void lnx_task_fn(const void *job, size_t task, size_t worker);

/* count includes the caller. Workers start with the first job, and again after a fork. If they
 * cannot be started, the caller does their share. */
lnx_status lnx_threads_create(size_t count, lnx_threads **out, lnx_error *error);
void lnx_threads_destroy(lnx_threads *threads);

/* 1 for a NULL pool. */
size_t lnx_threads_count(const lnx_threads *threads);

/* Runs every task, and returns when all are done. A busy or NULL pool runs them inline. */
void lnx_threads_run(lnx_threads *threads, lnx_task_fn *run, const void *job, size_t tasks);
