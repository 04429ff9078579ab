/* Kernels that transpose a matrix, or interleave a few rows. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

typedef int32_t quad __attribute__((vector_size(16)));

INLINE void transpose_4x4(char *y, size_t y_stride, const char *x, size_t x_stride)
{
    quad a[4], b[4];
    UNROLL
    for (size_t i = 0; i < 4; i++)
        memcpy(&a[i], x + i * x_stride, sizeof(quad));
    UNROLL
    for (size_t round = 0; round < 2; round++) { /* Two perfect shuffles transpose it. */
        UNROLL
        for (size_t i = 0; i < 2; i++) {
            b[2 * i] = (quad){a[i][0], a[i + 2][0], a[i][1], a[i + 2][1]};
            b[2 * i + 1] = (quad){a[i][2], a[i + 2][2], a[i][3], a[i + 2][3]};
        }
        UNROLL
        for (size_t i = 0; i < 4; i++)
            a[i] = b[i];
    }
    UNROLL
    for (size_t i = 0; i < 4; i++)
        memcpy(y + i * y_stride, &a[i], sizeof(quad));
}

static void transpose(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                      size_t columns)
{
    const size_t band = LNX_CACHE_LINE / 4; /* The rows that fill a cache line of the result. */
    size_t whole_rows = rows / 4 * 4, whole_columns = columns / 4 * 4;
    for (size_t first = 0; first < whole_rows; first += band)
        for (size_t c = 0; c < whole_columns; c += 4)
            for (size_t r = first; r < lnx_min(first + band, whole_rows); r += 4)
                transpose_4x4(y + c * y_stride + 4 * r, y_stride, x + r * x_stride + 4 * c,
                              x_stride);
    for (size_t c = whole_columns; c < columns; c++)
        for (size_t r = 0; r < whole_rows; r++)
            memcpy(y + c * y_stride + 4 * r, x + r * x_stride + 4 * c, 4);
    for (size_t r = whole_rows; r < rows; r++)
        for (size_t c = 0; c < columns; c++)
            memcpy(y + c * y_stride + 4 * r, x + r * x_stride + 4 * c, 4);
}

/* The compiler vectorizes this for each constant size and number of rows. */
INLINE void zip_rows(char *restrict y, const char *restrict x, size_t x_stride, size_t rows,
                     size_t columns, size_t size)
{
    for (size_t c = 0; c < columns; c++)
        for (size_t r = 0; r < rows; r++)
            memcpy(y + (c * rows + r) * size, x + r * x_stride + c * size, size);
}

static void zip_any(char *y, const char *x, size_t x_stride, size_t rows, size_t columns,
                    size_t size)
{
    UNROLL
    for (size_t known = 2; known <= LNX_MAX_ZIPPED; known++) {
        if (rows == known && size == 1)
            zip_rows(y, x, x_stride, known, columns, 1);
        else if (rows == known)
            zip_rows(y, x, x_stride, known, columns, 4);
    }
}
