/* The Gram matrix of a product's inputs: the sum of the outer products of their rows.
 *
 * If a column of weights has the errors e, its results have the squared error e' H e, where H is
 * that matrix. With H = L' D L and L unit lower triangular, this is the sum over the channels k of
 *
 *     D[k] * (e[k] + the sum over j < k of L[k][j] * e[j])^2
 *
 * So each weight in turn can be rounded so as to cancel the errors before it, as in GPTQ. */
#pragma once

#include "base/buffer.h"
#include "cpu/kernels/kernels.h"
#include "os/threads.h"

enum { LNX_BLOCK = 32 }; /* The channels of a block. The last block is padded with zeros. */

/* What the arithmetic runs on. Its results depend on neither, if the kernels have FMA. */
typedef struct lnx_workers {
    const lnx_kernels *kernels;
    lnx_threads *threads;
    lnx_buffer *scratch;
} lnx_workers;

/* A matrix's lower triangle. To bound its size, the channels are cut into segments of span blocks,
 * and entries between two segments are taken as 0. */
typedef struct lnx_triangle {
    size_t blocks, span;
    lnx_buffer entries;
} lnx_triangle;

/* A block's rows of a triangle, from the first block of its segment up to and with its own. */
typedef struct lnx_band {
    float *rows;
    size_t first_block, width;
} lnx_band;

size_t lnx_triangle_bytes(size_t blocks, size_t span);
lnx_band lnx_band_of(const lnx_triangle *t, size_t block);

/* Set the sums' blocks and span in a zeroed one. Free sums.entries. */
typedef struct lnx_gram {
    lnx_triangle sums;
    size_t rows;
} lnx_gram;

/* Adds rows of that depth. Each is scaled to length 1, so that the few tokens with huge activations
 * do not drown the rest. Those that are zero or not finite are left out. */
lnx_status lnx_gram_add(lnx_gram *gram, const float *x, size_t rows, size_t depth,
                        const lnx_workers *w, lnx_error *error);

/* The matrix must have rows. */
float lnx_gram_diagonal(const lnx_gram *gram, size_t channel);

/* L, with D on its diagonal, for the channels in the order of rounding. The most important come
 * first, since those are compensated best, but a block's stay together. */
typedef struct lnx_factor {
    lnx_triangle lower;
    lnx_buffer order; /* A size_t for each row: its channel. */
} lnx_factor;

/* Factors a Gram matrix, which may have no rows, as it would be with that larger diagonal and with
 * the inputs multiplied by gains. Both cover whole blocks. Free *out after a failure too. */
lnx_status lnx_factor_gram(const lnx_gram *gram, const float *diagonal, const float *gains,
                           const lnx_workers *w, lnx_factor *out, lnx_error *error);
void lnx_factor_free(lnx_factor *factor);
