/* Visits a shape in row-major order, a row at a time, following several strided operands.
 *
 *     for (lnx_iter_start(&walk); walk.rows_left; lnx_iter_next(&walk))
 *         for (int64_t i = 0; i < walk.length; i++)
 *             use(walk.at[0] + i * walk.step[0]);
 */
#pragma once

#include "base/cancel.h"
#include "base/tensor.h"

enum { LNX_ITER_OPERANDS = 4 };

/* The elements that a copy moves between two looks at a watch. */
enum { LNX_COPIED_AT_ONCE = 1 << 20 };

typedef struct lnx_iterator {
    int rank, operands;
    int64_t dims[LNX_MAX_RANK], strides[LNX_ITER_OPERANDS][LNX_MAX_RANK];
    int64_t origin[LNX_ITER_OPERANDS];
    /* Set by lnx_iter_start: */
    int64_t rows_left, length, step[LNX_ITER_OPERANDS];
    int64_t at[LNX_ITER_OPERANDS], index[LNX_MAX_RANK];
} lnx_iterator;

/* A walk over the tensor's shape, with the tensor itself as operand 0. */
void lnx_iter_init(lnx_iterator *iter, const lnx_tensor *shape);

/* Adds an operand whose first element is at origin. */
void lnx_iter_add(lnx_iterator *iter, int64_t origin, const int64_t *strides);

/* Adds a dense operand that broadcasts to the walk's shape. */
void lnx_iter_add_broadcast(lnx_iterator *iter, const lnx_tensor *operand);

/* Merges axes to make rows as long as they can be. Afterwards, dims holds the outer axes only. */
void lnx_iter_start(lnx_iterator *iter);

void lnx_iter_next(lnx_iterator *iter);

/* Limits a walk that has just been started to count rows, from the given one on. */
void lnx_iter_seek(lnx_iterator *iter, int64_t row, int64_t count);

/* Copies the rows that are left of a started walk, from operand 1 to operand 0. It ends early if
 * the watch stops, which may be NULL. For any thread. */
void lnx_iter_copy(const lnx_iterator *iter, const lnx_tensor *to, const lnx_tensor *from,
                   lnx_cancel_token *cancel);
