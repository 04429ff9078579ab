#include "base/walk.h"

#include <string.h>

#include "base/element.h"

void lnx_walk_init(lnx_walk *walk, const lnx_tensor *shape)
{
    walk->rank = shape->rank;
    walk->operands = 1;
    walk->origin[0] = 0;
    memcpy(walk->dims, shape->dims, sizeof walk->dims);
    lnx_tensor_strides(shape, walk->strides[0]);
}

void lnx_walk_add(lnx_walk *walk, int64_t origin, const int64_t *strides)
{
    walk->origin[walk->operands] = origin;
    memcpy(walk->strides[walk->operands++], strides, (size_t)walk->rank * sizeof *strides);
}

void lnx_walk_add_broadcast(lnx_walk *walk, const lnx_tensor *operand)
{
    int64_t strides[LNX_MAX_RANK] = {0}, stride = 1;
    for (int back = 1; back <= operand->rank && back <= walk->rank; back++) {
        int64_t dim = operand->dims[operand->rank - back];
        strides[walk->rank - back] = dim == 1 ? 0 : stride;
        stride *= dim;
    }
    lnx_walk_add(walk, 0, strides);
}

static bool continues(const lnx_walk *walk, int outer, int inner)
{
    for (int k = 0; k < walk->operands; k++)
        if (walk->strides[k][outer] != walk->strides[k][inner] * walk->dims[inner])
            return false;
    return true;
}

void lnx_walk_start(lnx_walk *walk)
{
    int kept = 0;
    for (int axis = 0; axis < walk->rank; axis++) {
        int64_t dim = walk->dims[axis];
        if (dim == 1)
            continue;
        if (kept && continues(walk, kept - 1, axis))
            dim *= walk->dims[--kept];
        for (int k = 0; k < walk->operands; k++)
            walk->strides[k][kept] = walk->strides[k][axis];
        walk->dims[kept++] = dim;
    }
    walk->rank = kept ? kept - 1 : 0;
    walk->length = kept ? walk->dims[walk->rank] : 1;
    for (int k = 0; k < walk->operands; k++) {
        walk->step[k] = kept ? walk->strides[k][walk->rank] : 1;
        walk->at[k] = walk->origin[k];
    }
    walk->rows_left = walk->length > 0;
    for (int axis = 0; axis < walk->rank; axis++) {
        walk->rows_left *= walk->dims[axis];
        walk->index[axis] = 0;
    }
}

void lnx_walk_next(lnx_walk *walk)
{
    walk->rows_left--;
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        bool wraps = ++walk->index[axis] == walk->dims[axis];
        for (int k = 0; k < walk->operands; k++)
            walk->at[k] += walk->strides[k][axis] * (wraps ? 1 - walk->dims[axis] : 1);
        if (!wraps)
            return;
        walk->index[axis] = 0;
    }
}

void lnx_walk_seek(lnx_walk *walk, int64_t row, int64_t count)
{
    walk->rows_left = count;
    for (int axis = walk->rank - 1; axis >= 0 && row; axis--) {
        walk->index[axis] = row % walk->dims[axis];
        row /= walk->dims[axis];
        for (int k = 0; k < walk->operands; k++)
            walk->at[k] += walk->strides[k][axis] * walk->index[axis];
    }
}

/* Copies a block of rows, which follow each other along the innermost outer axis. The loop order
 * keeps a transposition within a few cache lines, and gives short rows a long inner loop.
 * Inlined for each size, where memcpy becomes one move. */
static inline __attribute__((always_inline)) void
copy_block(const lnx_walk *walk, int64_t rows, char *to, const char *from, int64_t size)
{
    enum { COLUMNS = 16 };
    int64_t to_step = walk->step[0] * size, from_step = walk->step[1] * size;
    int64_t to_row = walk->rank ? walk->strides[0][walk->rank - 1] * size : 0;
    int64_t from_row = walk->rank ? walk->strides[1][walk->rank - 1] * size : 0;
    int64_t length = walk->length, whole = length - length % COLUMNS;
    to += walk->at[0] * size;
    from += walk->at[1] * size;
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
static int64_t copy_strided(const lnx_walk *walk, const lnx_tensor *to, const lnx_tensor *from)
{
    enum { MOST_ROWS = 128 };
    int last = walk->rank - 1;
    int64_t rows = walk->rank ? walk->dims[last] - walk->index[last] : 1;
    rows = lnx_clamp(lnx_clamp(rows, 1, MOST_ROWS), 1, walk->rows_left);
    switch (lnx_dtype_bits(to->dtype)) {
    case 8:
        copy_block(walk, rows, to->data, from->data, 1);
        return rows;
    case 16:
        copy_block(walk, rows, to->data, from->data, 2);
        return rows;
    case 32:
        copy_block(walk, rows, to->data, from->data, 4);
        return rows;
    case 64:
        copy_block(walk, rows, to->data, from->data, 8);
        return rows;
    default:
        for (int64_t i = 0; i < walk->length; i++)
            lnx_copy_elements(to, (size_t)(walk->at[0] + i * walk->step[0]), from,
                              (size_t)(walk->at[1] + i * walk->step[1]), 1);
        return 1;
    }
}

/* False if the watch stops it. */
static bool copy_rows(lnx_walk *walk, const lnx_tensor *to, const lnx_tensor *from,
                      lnx_watch *watch)
{
    for (int64_t looked_at = walk->rows_left; walk->rows_left;) {
        if ((looked_at - walk->rows_left) * walk->length >= LNX_COPIED_AT_ONCE) {
            if (lnx_watch_stops(watch))
                return false;
            looked_at = walk->rows_left;
        }
        if (walk->step[0] == 1 && walk->step[1] == 1) {
            lnx_copy_elements(to, (size_t)walk->at[0], from, (size_t)walk->at[1],
                              (size_t)walk->length);
        } else {
            int64_t skipped = copy_strided(walk, to, from) - 1;
            if (skipped) {
                walk->rows_left -= skipped;
                walk->index[walk->rank - 1] += skipped;
                for (int k = 0; k < 2; k++)
                    walk->at[k] += skipped * walk->strides[k][walk->rank - 1];
            }
        }
        lnx_walk_next(walk);
    }
    return true;
}

void lnx_walk_copy(const lnx_walk *walk, const lnx_tensor *to, const lnx_tensor *from,
                   lnx_watch *watch)
{
    /* Strided rows are copied in blocks, so fewer of their columns are taken at once. */
    const int64_t columns = walk->step[1] == 1 ? LNX_COPIED_AT_ONCE : LNX_COPIED_AT_ONCE / 32;
    for (int64_t first = 0; first < walk->length; first += columns) {
        lnx_walk band = *walk;
        band.length = lnx_clamp(walk->length - first, 0, columns);
        for (int k = 0; k < 2; k++)
            band.at[k] += first * walk->step[k];
        if ((first && lnx_watch_stops(watch)) || !copy_rows(&band, to, from, watch))
            return;
    }
}
