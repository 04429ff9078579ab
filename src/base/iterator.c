#include "base/iterator.h"

#include "base/element.h"

void lnx_iter_init(lnx_iterator *iter, const lnx_tensor *shape)
{
    iter->rank = shape->rank;
    iter->operands = 1;
    iter->origin[0] = 0;
    memcpy(iter->dims, shape->dims, sizeof iter->dims);
    lnx_tensor_strides(shape, iter->strides[0]);
}

void lnx_iter_add(lnx_iterator *iter, int64_t origin, const int64_t *strides)
{
    iter->origin[iter->operands] = origin;
    memcpy(iter->strides[iter->operands++], strides, (size_t)iter->rank * sizeof *strides);
}

void lnx_iter_add_broadcast(lnx_iterator *iter, const lnx_tensor *operand)
{
    int64_t strides[LNX_MAX_RANK] = {0}, stride = 1;
    for (int back = 1; back <= operand->rank && back <= iter->rank; back++) {
        int64_t dim = operand->dims[operand->rank - back];
        strides[iter->rank - back] = dim == 1 ? 0 : stride;
        stride *= dim;
    }
    lnx_iter_add(iter, 0, strides);
}

/* Whether the two axes can be merged into one, for every operand. */
static bool is_contiguous(const lnx_iterator *iter, int outer, int inner)
{
    for (int k = 0; k < iter->operands; k++)
        if (iter->strides[k][outer] != iter->strides[k][inner] * iter->dims[inner])
            return false;
    return true;
}

void lnx_iter_start(lnx_iterator *iter)
{
    int kept = 0;
    for (int axis = 0; axis < iter->rank; axis++) {
        int64_t dim = iter->dims[axis];
        if (dim == 1)
            continue;
        if (kept && is_contiguous(iter, kept - 1, axis))
            dim *= iter->dims[--kept];
        for (int k = 0; k < iter->operands; k++)
            iter->strides[k][kept] = iter->strides[k][axis];
        iter->dims[kept++] = dim;
    }
    iter->rank = kept ? kept - 1 : 0;
    iter->length = kept ? iter->dims[iter->rank] : 1;
    for (int k = 0; k < iter->operands; k++) {
        iter->step[k] = kept ? iter->strides[k][iter->rank] : 1;
        iter->at[k] = iter->origin[k];
    }
    iter->rows_left = iter->length > 0;
    for (int axis = 0; axis < iter->rank; axis++) {
        iter->rows_left *= iter->dims[axis];
        iter->index[axis] = 0;
    }
}

void lnx_iter_next(lnx_iterator *iter)
{
    iter->rows_left--;
    for (int axis = iter->rank - 1; axis >= 0; axis--) {
        bool wraps = ++iter->index[axis] == iter->dims[axis];
        for (int k = 0; k < iter->operands; k++)
            iter->at[k] += iter->strides[k][axis] * (wraps ? 1 - iter->dims[axis] : 1);
        if (!wraps)
            return;
        iter->index[axis] = 0;
    }
}

void lnx_iter_skip(lnx_iterator *iter, int64_t rows)
{
    if (!rows)
        return;
    iter->rows_left -= rows;
    iter->index[iter->rank - 1] += rows;
    for (int k = 0; k < iter->operands; k++)
        iter->at[k] += rows * iter->strides[k][iter->rank - 1];
}

void lnx_iter_seek(lnx_iterator *iter, int64_t row, int64_t count)
{
    iter->rows_left = count;
    for (int axis = iter->rank - 1; axis >= 0 && row; axis--) {
        iter->index[axis] = row % iter->dims[axis];
        row /= iter->dims[axis];
        for (int k = 0; k < iter->operands; k++)
            iter->at[k] += iter->strides[k][axis] * iter->index[axis];
    }
}

/* Copies a block of rows, which follow each other along the innermost outer axis. The loop order
 * keeps a transposition within a few cache lines, and gives short rows a long inner loop.
 * The function is inlined for each size, where memcpy becomes one move. */
static inline __attribute__((always_inline)) void
copy_block(const lnx_iterator *iter, int64_t rows, char *to, const char *from, int64_t size)
{
    enum { COLUMNS = 16 }; /* A cache line of float32. */
    int64_t to_step = iter->step[0] * size, from_step = iter->step[1] * size;
    int64_t to_row = iter->rank ? iter->strides[0][iter->rank - 1] * size : 0;
    int64_t from_row = iter->rank ? iter->strides[1][iter->rank - 1] * size : 0;
    int64_t length = iter->length, whole = length - length % COLUMNS;
    to += iter->at[0] * size;
    from += iter->at[1] * size;
    for (int64_t first = 0; first < whole; first += COLUMNS)
        for (int64_t row = 0; row < rows; row++)
            for (int64_t i = first; i < first + COLUMNS; i++)
                memcpy(to + row * to_row + i * to_step, from + row * from_row + i * from_step,
                       (size_t)size);
    for (int64_t i = whole; i < length; i++)
        for (int64_t row = 0; row < rows; row++)
            memcpy(to + row * to_row + i * to_step, from + row * from_row + i * from_step,
                   (size_t)size);
}

/* Copies one row or more, and returns how many. */
static int64_t copy_strided(const lnx_iterator *iter, const lnx_tensor *to, const lnx_tensor *from)
{
    enum { MAX_ROWS = 128 }; /* A round figure. */
    int last = iter->rank - 1;
    int64_t rows = iter->rank ? iter->dims[last] - iter->index[last] : 1;
    rows = lnx_clamp(lnx_clamp(rows, 1, MAX_ROWS), 1, iter->rows_left);
    switch (lnx_dtype_bits(to->dtype)) {
    case 8:
        copy_block(iter, rows, to->data, from->data, 1);
        return rows;
    case 16:
        copy_block(iter, rows, to->data, from->data, 2);
        return rows;
    case 32:
        copy_block(iter, rows, to->data, from->data, 4);
        return rows;
    case 64:
        copy_block(iter, rows, to->data, from->data, 8);
        return rows;
    default:
        for (int64_t i = 0; i < iter->length; i++)
            lnx_copy_elements(to, (size_t)(iter->at[0] + i * iter->step[0]), from,
                              (size_t)(iter->at[1] + i * iter->step[1]), 1);
        return 1;
    }
}

/* Returns false if the copy is cancelled. */
static bool copy_rows(lnx_iterator *iter, const lnx_tensor *to, const lnx_tensor *from,
                      lnx_cancel_token *cancel)
{
    for (int64_t checked_at = iter->rows_left; iter->rows_left;) {
        if ((checked_at - iter->rows_left) * iter->length >= LNX_COPIED_AT_ONCE) {
            if (lnx_is_cancelled(cancel))
                return false;
            checked_at = iter->rows_left;
        }
        if (iter->step[0] == 1 && iter->step[1] == 1) {
            lnx_copy_elements(to, (size_t)iter->at[0], from, (size_t)iter->at[1],
                              (size_t)iter->length);
        } else {
            lnx_iter_skip(iter, copy_strided(iter, to, from) - 1);
        }
        lnx_iter_next(iter);
    }
    return true;
}

void lnx_iter_copy(const lnx_iterator *iter, const lnx_tensor *to, const lnx_tensor *from,
                   lnx_cancel_token *cancel)
{
    /* Strided rows are copied in blocks, so fewer of their columns are taken at once. */
    const int64_t columns = iter->step[1] == 1 ? LNX_COPIED_AT_ONCE : LNX_COPIED_AT_ONCE / 32;
    for (int64_t first = 0; first < iter->length; first += columns) {
        lnx_iterator band = *iter;
        band.length = lnx_clamp(iter->length - first, 0, columns);
        for (int k = 0; k < 2; k++)
            band.at[k] += first * iter->step[k];
        if ((first && lnx_is_cancelled(cancel)) || !copy_rows(&band, to, from, cancel))
            return;
    }
}
