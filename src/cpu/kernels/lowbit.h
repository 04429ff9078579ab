/* The kernels for low-bit weights, which read one strip of columns at a time. */
#pragma once

#include "cpu/kernels/gemm.h"

enum {
    LNX_STRIP_VECTORS = 2,     /* The width of a strip, in vectors of 32-bit lanes. */
    LNX_BYTE_ZERO_OFFSET = 128 /* What is added to a zero point that is stored in a byte. */
};

/* For each group of rows, a strip has the columns' scales, then their zero points if there are any,
 * and then [row / fields][column] words of 32 / bits codes. A weight is
 *
 *     (code - 2^(bits - 1) - zero) * scale, or codebook[code] * scale
 *
 * Four rows in turn take the same bits of a word's four bytes, so a shift and a mask make them the
 * operand of a dot product. */
typedef struct lnx_strip {
    const char *data;
    size_t bits, groups, group_size;
    size_t scale_size;            /* The bytes of a scale, which is a float16 or a float32. */
    size_t zero_size;             /* Those of a zero point: 0 for none, 1, or 4 for a float32. */
    size_t words_at, group_bytes; /* Where a group's words start, and its whole size. */
    const float *codebook;        /* NULL, or 16 numbers for codes of 4 bits. */
} lnx_strip;

/* The lowest bit of the code for a word's row. */
static inline size_t lnx_code_shift(size_t bits, size_t row)
{
    return row % 4 * 8 + row / 4 * bits;
}

/* Up to 32 inputs as int8, and what a product with any weights of one width needs of them. */
typedef struct lnx_int8_block {
    int8_t codes[32];
    int32_t start;       /* What the integer sums start from. */
    float scale, offset; /* The bits of such a sum, as a float, times scale plus offset. */
    float sum;           /* The sum of the codes. */
} lnx_int8_block;

typedef struct lnx_lowbit_floats {
    /* Multiplies a row of whole groups by the strip. With zero points, x_sums has each group's. */
    void (*gemv)(float *y, const float *x, const float *x_sums, const lnx_strip *strip);
    /* Writes one vector of the strip's columns as floats, in rows that are stride elements apart,
     * for the tiles of config. */
    void (*unpack)(float *y, size_t stride, const lnx_strip *strip, size_t vector);
    const lnx_gemm_config *config;
} lnx_lowbit_floats;

typedef struct lnx_lowbit_bytes {
    /* Quantizes a row as lowbit_matmul does, in blocks of 16 or 32 that are stored stride apart.
     * The blocks after the row's end, up to count, hold zeros. */
    void (*quantize)(lnx_int8_block *y, size_t stride, size_t count, const float *x, size_t length,
                     size_t block, size_t bits);
    /* Sets the [row][column] products of [block][row] inputs with a strip of whole weights. A
     * row's results do not depend on the other rows. y is aligned to a vector. */
    void (*multiply)(float *y, const lnx_int8_block *x, size_t rows, size_t block,
                     const lnx_strip *strip);
} lnx_lowbit_bytes;
