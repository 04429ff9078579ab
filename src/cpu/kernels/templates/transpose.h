/* Kernels that transpose a matrix, or interleave a few rows. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

typedef uint8_t row_of_1 __attribute__((vector_size(16)));
typedef uint16_t row_of_2 __attribute__((vector_size(16)));
typedef int32_t row_of_4 __attribute__((vector_size(16)));

/* Interleaves the first or the second halves of two rows, whose elements have that size. */
INLINE row_of_4 interleave_halves(row_of_4 first, row_of_4 second, size_t half, size_t size)
{
#define TWO(at, side) at, (at) + (side), (at) + 1, (at) + 1 + (side)
    if (size == 1) {
        row_of_1 a = (row_of_1)first, b = (row_of_1)second;
        return (row_of_4)(half ? SHUFFLE(row_of_1, a, b, TWO(8, 16), TWO(10, 16), TWO(12, 16),
                                         TWO(14, 16))
                               : SHUFFLE(row_of_1, a, b, TWO(0, 16), TWO(2, 16), TWO(4, 16),
                                         TWO(6, 16)));
    }
    if (size == 2) {
        row_of_2 a = (row_of_2)first, b = (row_of_2)second;
        return (row_of_4)(half ? SHUFFLE(row_of_2, a, b, TWO(4, 8), TWO(6, 8))
                               : SHUFFLE(row_of_2, a, b, TWO(0, 8), TWO(2, 8)));
    }
    return half ? SHUFFLE(row_of_4, first, second, TWO(2, 4))
                : SHUFFLE(row_of_4, first, second, TWO(0, 4));
#undef TWO
}

/* Transposes a square whose rows have 16 bytes, by one perfect shuffle for each bit of its side. */
INLINE void transpose_square(char *y, size_t y_stride, const char *x, size_t x_stride, size_t size)
{
    const size_t side = sizeof(row_of_4) / size;
    row_of_4 a[16], b[16];
    UNROLL
    for (size_t i = 0; i < side; i++)
        memcpy(&a[i], x + i * x_stride, sizeof *a);
    UNROLL
    for (int round = 0; round < __builtin_ctzll(side); round++) {
        UNROLL
        for (size_t i = 0; i < side / 2; i++) {
            b[2 * i] = interleave_halves(a[i], a[i + side / 2], 0, size);
            b[2 * i + 1] = interleave_halves(a[i], a[i + side / 2], 1, size);
        }
        UNROLL
        for (size_t i = 0; i < side; i++)
            a[i] = b[i];
    }
    UNROLL
    for (size_t i = 0; i < side; i++)
        memcpy(y + i * y_stride, &a[i], sizeof *a);
}

/* The last square of a row or a column overlaps the one before it. */
INLINE void transpose_sized(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                            size_t columns, size_t size)
{
    const size_t side = sizeof(row_of_4) / size;
    const size_t band = LNX_CACHE_LINE / size; /* The rows that fill a cache line of the result. */
    if (rows < side || columns < side) {
        for (size_t r = 0; rows < columns && r < rows; r++)
            for (size_t c = 0; c < columns; c++)
                memcpy(y + c * y_stride + size * r, x + r * x_stride + size * c, size);
        for (size_t c = 0; rows >= columns && c < columns; c++)
            for (size_t r = 0; r < rows; r++)
                memcpy(y + c * y_stride + size * r, x + r * x_stride + size * c, size);
        return;
    }
    for (size_t first = 0; first < rows; first += band) {
        for (size_t column = 0; column < columns; column += side) {
            for (size_t row = first; row < lnx_min(first + band, rows); row += side) {
                size_t r = lnx_min(row, rows - side), c = lnx_min(column, columns - side);
                transpose_square(y + c * y_stride + size * r, y_stride, x + r * x_stride + size * c,
                                 x_stride, size);
            }
        }
    }
}

static void transpose(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                      size_t columns)
{
    transpose_sized(y, y_stride, x, x_stride, rows, columns, 4);
}

static void transpose_narrow(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                             size_t columns, size_t size)
{
    if (size == 1)
        transpose_sized(y, y_stride, x, x_stride, rows, columns, 1);
    else
        transpose_sized(y, y_stride, x, x_stride, rows, columns, 2);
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
