/* The kernels of a quantized gate: sums down columns of bytes, and their products. */
#pragma once

#include "cpu/kernels/templates/epilogue.h"

static void sum_bytes(int32_t *y, const uint8_t *x, size_t stride, size_t rows, size_t count)
{
    /* Each column is summed in a register over this many rows: a round figure, for the cache. */
    enum { BAND = 16 };
    memset(y, 0, count * sizeof *y);
    for (size_t top = 0; top < rows; top += BAND) {
        const size_t end = lnx_min(top + BAND, rows);
        for (size_t i = 0; i < count; i += LANES) {
            ints sums = load_ints(y + i, count - i);
            for (size_t row = top; row < end; row++)
                sums += load_bytes(x + row * stride + i, count - i);
            store_ints(y + i, sums, count - i);
        }
    }
}

/* x / divisor, correctly rounded unless a part overflows or underflows. A fused multiply-add gives
 * the exact remainder of the first estimate, which corrects it in less time than a division takes.
 */
INLINE floats divide(floats x, float divisor, float reciprocal)
{
#ifdef HAS_UNFUSED_FMADD
    (void)reciprocal;
    return x / divisor;
#else
    floats estimate = x * reciprocal;
    return fmadd(fmadd(estimate, splat(-divisor), x), splat(reciprocal), estimate);
#endif
}

INLINE void qmul_vectors(uint8_t *y, const uint8_t *a, const float *b, size_t vectors, size_t count,
                         const lnx_qmul *q, float reciprocal)
{
    floats steps[TILE_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        size_t left = lanes_left(v, vectors, count);
        floats real = to_floats(load_bytes(a + v * LANES, left) - q->a_zero) * q->a_scale;
        steps[v] = divide(real * load(b + v * LANES, left), q->scale, reciprocal);
    }
    store_narrow(y, steps, vectors, count,
                 make_range((float)-q->zero, (float)(255 - q->zero), q->zero));
}

static void qmul_row(uint8_t *y, const uint8_t *a, const float *b, size_t count,
                     const lnx_qmul *mul)
{
    const lnx_qmul q = *mul; /* A copy stays in registers: the stores could alias *mul. */
    const float reciprocal = 1 / q.scale;
    const size_t width = (size_t)TILE_VECTORS * LANES;
    size_t i = 0;
    for (; i + width <= count; i += width)
        qmul_vectors(y + i, a + i, b + i, TILE_VECTORS, width, &q, reciprocal);
    for (; i < count; i += LANES)
        qmul_vectors(y + i, a + i, b + i, 1, lnx_min(count - i, LANES), &q, reciprocal);
}
