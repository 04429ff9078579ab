/* The kernels that every numeric type has, and those of float64. They are loops that the compiler
 * vectorizes, and keep the contract in kernels.h. A kind is one of the core operator's. */
#pragma once

#include "base/minifloat.h"
#include "cpu/kernels/kernels.h"
#include "ops/ops.h"

/* The most elements of a chunk. With this round figure, all chunks fit in the first-level cache. */
enum { LNX_CHUNK = 512 };

/* Rows of up to LNX_CHUNK adjacent columns. The stride is in elements. */
typedef struct lnx_columns {
    size_t rows, width;
    ptrdiff_t stride;
} lnx_columns;

typedef struct lnx_running {
    bool multiplies;
    bool starts; /* The totals hold nothing yet. */
} lnx_running;

/* A result may be an operand that has its type, unless it is restrict. */
typedef struct lnx_type_kernels {
    /* abs, neg and sign, and for floats sqrt, floor, ceil and round. */
    void (*unary)(int kind, void *y, const void *x, size_t count);
    /* add, sub, mul, min and max, and for floats div. */
    void (*binary)(int kind, void *y, const void *a, const void *b, size_t count);
    void (*compare)(int kind, uint8_t *y, const void *a, const void *b, size_t count);
    /* Each bound is one element, or NULL. */
    void (*clamp)(void *y, const void *x, const void *low, const void *high, size_t count);
    /* Converts to another type that has kernels. */
    void (*cast)(lnx_dtype to, void *restrict y, const void *x, size_t count);

    /* Each element has its own scale and zero point. quantize is for integers of up to 16 bits, and
     * dequantize for those and int32. */
    void (*quantize)(void *restrict y, const float *x, const float *scales, const void *zeros,
                     size_t count, bool multiplies);
    void (*dequantize)(float *restrict y, const void *x, const float *scales, const void *zeros,
                       size_t count);

    /* Combines the elements of each dense row, by the binary kind add, mul, min or max. */
    void (*reduce)(int kind, void *restrict y, const void *x, size_t rows, size_t length);
    /* Continues running sums or products down the columns. totals has 8 bytes for each. */
    void (*cumulate)(void *restrict y, const void *x, void *restrict totals, lnx_columns columns,
                     lnx_running running);
    /* Gives the first or last row in which each column has its wanted element, or -1. */
    void (*find)(int32_t *restrict found, const void *x, const void *wanted, lnx_columns columns,
                 bool last);
} lnx_type_kernels;

/* Sets y to x times w, or adds that to y, term by term. Strides are in elements. Each row of w must
 * be readable up to a whole number of vectors. The depth is not 0. */
typedef struct lnx_double_product {
    double *y;
    const double *x, *w;
    size_t y_stride, x_stride, w_stride, rows, depth, columns;
    bool accumulates;
} lnx_double_product;

typedef struct lnx_typed_kernels {
    const lnx_type_kernels *of[LNX_UINT64 + 1];

    /* Fills dense rows of count elements, each with one element of x. Those lie stride bytes apart,
     * and have size bytes. It may write up to a cache line beyond the last row. */
    void (*repeat)(char *restrict y, const char *x, size_t stride, size_t rows, size_t size,
                   size_t count);
    void (*select)(void *y, const uint8_t *condition, const void *a, const void *b, size_t size,
                   size_t count);
    /* and, or and xor, of bits or of truth values. */
    void (*logic)(int kind, uint8_t *y, const uint8_t *a, const uint8_t *b, size_t count,
                  bool of_bits);
    /* div, mod, fmod and the shifts. No divisor is 0. */
    void (*narrow_binary)(int kind, int32_t *restrict y, const int32_t *a, const int32_t *b,
                          size_t count);
    void (*wide_binary)(int kind, int64_t *restrict y, const int64_t *a, const int64_t *b,
                        size_t count);
    void (*fmod)(float *restrict y, const float *a, const float *b, size_t count);

    /* Convert as lnx_minifloat_decode and lnx_minifloat_encode do. */
    void (*from_bfloat16)(float *restrict y, const uint16_t *x, size_t count);
    void (*to_bfloat16)(uint16_t *restrict y, const float *x, size_t count);
    void (*decode)(float *restrict y, const uint32_t *x, size_t count, lnx_minifloat type);
    void (*encode)(uint32_t *restrict y, const float *x, size_t count, lnx_minifloat type,
                   bool saturate);

    /* exp, log, tanh, sigmoid, sin and cos. y may be x. */
    void (*double_function)(int kind, double *y, const double *x, size_t count);
    /* pow, within 2 ulp, and fmod. A hard case gives NaN, and is left to the caller. */
    void (*double_binary)(int kind, double *restrict y, const double *a, const double *b,
                          size_t count);
    size_t panel_columns; /* The most columns that multiply takes. */
    void (*multiply)(const lnx_double_product *product);
} lnx_typed_kernels;

/* NULL for a type that has none. bool has those of uint8, which take any byte as it is. */
static inline const lnx_type_kernels *lnx_kernels_of(const lnx_kernels *kernels, lnx_dtype dtype)
{
    return dtype <= LNX_UINT64 ? kernels->typed->of[dtype] : NULL;
}
