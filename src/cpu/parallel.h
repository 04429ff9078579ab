/* Shares loops between threads. Costs are in roughly the time that copying one float takes. */
#pragma once

#include "base/iterator.h"
#include "cpu/kernels/kernels.h"
#include "ops/ops.h"
#include "runtime/executor.h"

/* How many tasks work of that cost is worth: 1 if it is small, and else a few for each thread. */
size_t lnx_task_count(const lnx_job *job, size_t cost);

/* Where part number index of count items begins, when they are divided evenly. */
static inline size_t lnx_share(size_t count, size_t parts, size_t index)
{
    return count / parts * index + count % parts * index / parts;
}

typedef void lnx_range_fn(const void *work, size_t first, size_t end, size_t worker);

/* Covers the items from 0 up to count with ranges, unless the run is stopped. */
void lnx_for_ranges(const lnx_job *job, size_t count, size_t item_cost, lnx_range_fn *run,
                    const void *work);

/* count elements of a walk's row, from the given place in each operand. */
typedef void lnx_row_fn(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count);

/* Covers a started walk with whole or partial rows. */
void lnx_for_rows(const lnx_job *job, const lnx_iterator *iter, size_t element_cost,
                  lnx_row_fn *run);

/* The same for result 0 as one row, which serves operands of its shape too. */
void lnx_for_elements(const lnx_job *job, size_t element_cost, lnx_row_fn *run);

/* The kernels' transpose, of which a long one ends early if the run is stopped. */
void lnx_transpose_floats(const lnx_job *job, char *to, size_t to_stride, const char *from,
                          size_t from_stride, size_t height, size_t width);

/* Reserves scratch memory: shared bytes, and then *each bytes, rounded up, for every worker. */
lnx_status lnx_reserve_scratch(const lnx_job *job, size_t shared, size_t *each, char **workers);

/* Whether threads can write neighbouring elements of the value, which they cannot within a byte. */
static inline bool lnx_has_whole_bytes(const lnx_value *value)
{
    return lnx_dtype_bits(value->type.dtype) >= 8;
}
