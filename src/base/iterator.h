/* Visits a shape in row-major order, a row at a time, following several strided operands.
 *
 *     for (lnx_iter_start(&iter); iter.rows_left; lnx_iter_next(&iter))
 *         for (int64_t i = 0; i < iter.length; i++)
 *             use(iter.at[0] + i * iter.step[0]);
 */
#pragma once

#include "base/cancel.h"
#include "base/tensor.h"

enum { LNX_ITER_OPERANDS = 4 };

/* The elements that a copy moves between two checks for cancellation: a round figure. */
enum { LNX_COPIED_AT_ONCE = 1 << 20 };

typedef struct lnx_iterator {
    int rank, operands;
    int64_t dims[LNX_MAX_RANK], strides[LNX_ITER_OPERANDS][LNX_MAX_RANK];
    int64_t origin[LNX_ITER_OPERANDS];
    /* lnx_iter_start sets the rest. at and step are each operand's offset and stride in the row. */
    int64_t rows_left, length, step[LNX_ITER_OPERANDS];
    int64_t at[LNX_ITER_OPERANDS], index[LNX_MAX_RANK];
} lnx_iterator;

/* Begins to describe an iteration over the tensor's shape, with the tensor itself as operand 0. */
void lnx_iter_init(lnx_iterator *iter, const lnx_tensor *shape);

/* Adds an operand whose first element is at origin. */
void lnx_iter_add(lnx_iterator *iter, int64_t origin, const int64_t *strides);

/* Adds a dense operand that broadcasts to the iterator's shape. */
void lnx_iter_add_broadcast(lnx_iterator *iter, const lnx_tensor *operand);

/* Merges axes to make rows as long as they can be. Afterwards, dims holds the outer axes only. */
void lnx_iter_start(lnx_iterator *iter);

void lnx_iter_next(lnx_iterator *iter);

/* Moves on by that many rows, which must not pass the end of the innermost outer axis. */
void lnx_iter_skip(lnx_iterator *iter, int64_t rows);

/* Limits an iterator that has just been started to count rows, from the given one on. */
void lnx_iter_seek(lnx_iterator *iter, int64_t row, int64_t count);

/* Copies the rows that are left of a started iterator, from operand 1 to operand 0, on any thread.
 * The copy ends early if it is cancelled. The token may be NULL. */
void lnx_iter_copy(const lnx_iterator *iter, const lnx_tensor *to, const lnx_tensor *from,
                   lnx_cancel_token *cancel);
