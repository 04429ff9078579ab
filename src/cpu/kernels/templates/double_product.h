/* The matrix product of float64. Each lane takes its terms in order, whatever the tile. */
#pragma once

#ifdef LNX_SANITIZED
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 6")
#endif

typedef double doubles __attribute__((vector_size(8 * DOUBLE_LANES)));

/* With 6 rows, the sums and a row of the panel just fit in the registers. */
enum { TILE_ROWS = 6, PANEL_COLUMNS = PANEL_VECTORS * DOUBLE_LANES, PAIR = 2 * DOUBLE_LANES };

INLINE doubles load_doubles(const double *at)
{
    doubles x;
    memcpy(&x, at, sizeof x);
    return x;
}

INLINE void multiply_tile(const lnx_double_product *p, double *y, size_t y_stride, const double *x,
                          const double *w, size_t rows, size_t vectors)
{
    doubles sums[TILE_ROWS * PANEL_VECTORS];
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            sums[r * vectors + v] =
                p->accumulates ? load_doubles(y + r * y_stride + v * DOUBLE_LANES) : (doubles){0};
    }
    size_t k = 0;
    do { /* With a way around this loop, gcc 12 spills the sums. */
        UNROLL
        for (size_t r = 0; r < rows; r++) {
            const doubles input = x[r * p->x_stride + k] - (doubles){0};
            UNROLL
            for (size_t v = 0; v < vectors; v++)
                sums[r * vectors + v] =
                    fmadd_doubles(input, load_doubles(w + k * p->w_stride + v * DOUBLE_LANES),
                                  sums[r * vectors + v]);
        }
    } while (++k < p->depth);
    UNROLL
    for (size_t r = 0; r < rows; r++) {
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const doubles sum = sums[r * vectors + v];
            memcpy(y + r * y_stride + v * DOUBLE_LANES, &sum, sizeof sum);
        }
    }
}

/* A panel that is not full is taken a pair of vectors at a time, by way of a buffer. */
INLINE void multiply_rows(const lnx_double_product *p, size_t row, size_t rows)
{
    double *y = p->y + row * p->y_stride;
    const double *x = p->x + row * p->x_stride;
    if (p->columns == PANEL_COLUMNS) {
        multiply_tile(p, y, p->y_stride, x, p->w, rows, PANEL_VECTORS);
        return;
    }
    for (size_t column = 0; column < p->columns; column += PAIR) {
        const size_t width = lnx_min(p->columns - column, PAIR);
        double buffer[TILE_ROWS * PAIR];
        if (p->accumulates)
            memset(buffer, 0, rows * PAIR * sizeof *buffer);
        for (size_t i = 0; p->accumulates && i < width; i++)
            for (size_t r = 0; r < rows; r++)
                buffer[r * PAIR + i] = y[r * p->y_stride + column + i];
        if (width > DOUBLE_LANES)
            multiply_tile(p, buffer, PAIR, x, p->w + column, rows, 2);
        else
            multiply_tile(p, buffer, PAIR, x, p->w + column, rows, 1);
        for (size_t r = 0; r < rows; r++)
            EACH(i, width, y[r * p->y_stride + column + i] = buffer[r * PAIR + i]);
    }
}

static void multiply(const lnx_double_product *product)
{
    const lnx_double_product p = *product; /* A copy stays in registers. */
    size_t row = 0;
    for (; row + TILE_ROWS <= p.rows; row += TILE_ROWS)
        multiply_rows(&p, row, TILE_ROWS);
    for (; row + 2 <= p.rows; row += 2)
        multiply_rows(&p, row, 2);
    if (row < p.rows)
        multiply_rows(&p, row, 1);
}
