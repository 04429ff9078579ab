/* Kernels that copy short runs of bytes, for which a call to memcpy costs more than the copy. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

/* The moves are of a constant unit that is at most size, and the last may overlap the one before.
 * Unless the run is long, it has at most two units. */
INLINE void move_run(char *y, const char *x, size_t size, size_t unit, bool is_long)
{
    for (size_t at = 0; is_long && at + unit < size; at += unit) {
        memcpy(y + at, x + at, unit);
        __asm__(""); /* Otherwise the compiler turns the loop back into a call. */
    }
    if (!is_long && size != unit)
        memcpy(y, x, unit);
    memcpy(y + size - unit, x + size - unit, unit);
}

/* Run i of x is at index i, or at indices[i] if those are given. */
INLINE void move_runs_by(char *y, size_t y_stride, const char *x, size_t x_stride,
                         const size_t *indices, size_t count, size_t size, size_t unit,
                         bool is_long)
{
    for (size_t i = 0; i < count; i++)
        move_run(y + i * y_stride, x + (indices ? indices[i] : i) * x_stride, size, unit, is_long);
}

INLINE void move_runs(char *y, size_t y_stride, const char *x, size_t x_stride,
                      const size_t *indices, size_t count, size_t size)
{
    enum { LONG_RUN = 512 }; /* From about this many bytes on, memcpy is as fast. */
    if (size >= LONG_RUN) {
        move_runs_by(y, y_stride, x, x_stride, indices, count, size, size, false);
    } else if (size >= sizeof(ints)) {
        move_runs_by(y, y_stride, x, x_stride, indices, count, size, sizeof(ints), true);
    } else {
        UNROLL
        for (size_t shift = 0; shift < 6; shift++) {
            const size_t unit = (size_t)1 << shift;
            if (unit < sizeof(ints) && size == unit)
                move_runs_by(y, y_stride, x, x_stride, indices, count, unit, unit, false);
            else if (unit < sizeof(ints) && size > unit && size < 2 * unit)
                move_runs_by(y, y_stride, x, x_stride, indices, count, size, unit, false);
        }
    }
}

static void copy_rows(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                      size_t size)
{
    move_runs(y, y_stride, x, x_stride, NULL, rows, size);
}

__attribute__((nonnull)) static void pick(char *y, const char *x, const size_t *indices,
                                          size_t count, size_t size)
{
    move_runs(y, size, x, size, indices, count, size);
}

/* The compiler vectorizes this for each constant step and size, if the index is signed. */
INLINE void copy_stepping_by(char *restrict y, const char *restrict x, ptrdiff_t step, size_t count,
                             ptrdiff_t size)
{
    for (ptrdiff_t i = 0; i < (ptrdiff_t)count; i++)
        memcpy(y + i * size, x + i * step * size, (size_t)size);
}

static void copy_stepping(char *y, const char *x, ptrdiff_t step, size_t count, size_t size)
{
    if (size == 8) {
        copy_stepping_by(y, x, 0, count, 8);
        return;
    }
    UNROLL
    for (ptrdiff_t known = -1; known <= LNX_MAX_ZIPPED; known++) {
        if (known != 1 && step == known && size == 1)
            copy_stepping_by(y, x, known, count, 1);
        else if (known != 1 && step == known)
            copy_stepping_by(y, x, known, count, 4);
    }
}
