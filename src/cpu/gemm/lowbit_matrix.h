/* Matrices of low-bit weights: how they are packed in strips, and their products with floats. */
#pragma once

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/lowbit.h"
#include "ops/quant/lowbit.h"
#include "runtime/executor.h"

/* Some adjacent columns of weights, in the layout that the kernels read. */
typedef struct lnx_lowbit_matrix {
    const lnx_kernels *kernels;
    lnx_strip first; /* The first strip, whose data the caller sets to the packed bytes. */
    size_t columns, depth;
    size_t width, strips, strip_bytes; /* The columns of a strip, the strips, and one's size. */
    size_t bytes;                      /* The size of all strips, in whole cache lines. */
    size_t input_block;                /* The inputs that are quantized together, or 0. */
    bool has_huge_scales;
} lnx_lowbit_matrix;

enum { LNX_LOWBIT_FORMAT_BITS = 4 };

/* Finds the format that keeps the scales and the zero points exact in the fewest bytes. */
size_t lnx_scan_lowbit(const lnx_lowbit_weights *w);

/* Lays out that many of the weights' columns. It reads no tensor's data, and takes any format. */
lnx_lowbit_matrix lnx_lay_out_lowbit(const lnx_kernels *kernels, const lnx_lowbit_weights *w,
                                     size_t columns, size_t format);

/* Packs the columns from first on into zeroed memory. threads may be NULL. */
void lnx_pack_lowbit(const lnx_lowbit_matrix *m, const lnx_lowbit_weights *w, size_t first,
                     lnx_threads *threads, char *to);

/* These read a column back: the bytes of its codes, which must fill whole words and have the
 * matrix's width in w, and the scale of one of its rows. */
void lnx_read_lowbit_codes(const lnx_lowbit_matrix *m, const lnx_lowbit_weights *w, size_t column,
                           char *to);
float lnx_read_lowbit_scale(const lnx_lowbit_matrix *m, size_t column, size_t row);

static inline lnx_strip lnx_strip_of(const lnx_lowbit_matrix *m, size_t index)
{
    lnx_strip strip = m->first;
    strip.data += index * m->strip_bytes;
    return strip;
}

/* A scale or an input above this could overflow a sum that the scale is applied to afterwards. */
#define LNX_HUGE_FACTOR 0x1p48F

/* y = epilogue(x matrix), times (x factor) if there is one. */
typedef struct lnx_lowbit_product {
    const float *x; /* [rows][depth] */
    size_t rows;
    const lnx_lowbit_matrix *matrix;
    const lnx_lowbit_matrix *factor; /* NULL, or of the same sizes, bits and nonzero input_block. */
    lnx_epilogue epilogue;           /* An LNX_FLOAT_TO_FLOAT, with its stride set. */
} lnx_lowbit_product;

/* The scratch memory that each thread needs for up to that many rows. */
size_t lnx_lowbit_scratch(const lnx_lowbit_matrix *m, size_t rows);

/* Computes the product on the job's threads. The scratch is as lnx_reserve_scratch gives it. */
void lnx_multiply_lowbit(const lnx_job *job, const lnx_lowbit_product *product, char *workers,
                         size_t worker_bytes);
