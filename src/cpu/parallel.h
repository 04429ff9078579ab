/* Shares loops between threads. Costs are in roughly the time that copying one float takes. */
#pragma once

#include "base/iterator.h"
#include "cpu/kernels/kernels.h"
#include "ops/ops.h"
#include "runtime/executor.h"

/* Returns how many tasks work of that cost is worth: 1 if it is small, else a few for each
 * thread. */
size_t lnx_task_count(const lnx_job *job, size_t cost);

/* Where part number index of count items begins, when they are divided evenly. */
static inline size_t lnx_share(size_t count, size_t parts, size_t index)
{
    return count / parts * index + count % parts * index / parts;
}

typedef void lnx_range_fn(const void *work, size_t first, size_t end, size_t worker);

/* Calls run on ranges that cover the items from 0 up to count, unless the run is cancelled. */
void lnx_for_ranges(const lnx_job *job, size_t count, size_t item_cost, lnx_range_fn *run,
                    const void *work);

/* Computes count elements of a row. Operand k, where the result is 0, starts at element at[k] and
 * advances by step[k]. */
typedef void lnx_row_fn(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count);

/* Calls run on whole or partial rows that cover a started iterator. */
void lnx_for_rows(const lnx_job *job, const lnx_iterator *iter, size_t element_cost,
                  lnx_row_fn *run);

/* Calls run on parts of result 0, taken as one row. at[0] serves operands of its shape too. */
void lnx_for_elements(const lnx_job *job, size_t element_cost, lnx_row_fn *run);

/* Runs the transpose kernel, in parts if a side is long, so that it can be cancelled. */
void lnx_transpose_floats(const lnx_job *job, char *to, size_t to_stride, const char *from,
                          size_t from_stride, size_t height, size_t width);

/* Reserves scratch memory: shared bytes at its start, and from *workers on, *worker_bytes for each
 * thread. *worker_bytes is rounded up to whole cache lines. */
lnx_status lnx_reserve_scratch(const lnx_job *job, size_t shared, size_t *worker_bytes,
                               char **workers);

typedef void lnx_scratch_range_fn(const void *work, size_t first, size_t end, void *scratch);

/* A form of lnx_for_ranges that gives run that many bytes of its thread's own. */
lnx_status lnx_for_ranges_with_scratch(const lnx_job *job, size_t count, size_t item_cost,
                                       size_t bytes, lnx_scratch_range_fn *run, const void *work);

/* Two common tests for lnx_executor.matches, of a node's first operand. Threads cannot share out
 * elements that are smaller than a byte. */
bool lnx_takes_float32(const lnx_node *node, const lnx_kernels *kernels);
bool lnx_takes_whole_bytes(const lnx_node *node, const lnx_kernels *kernels);
