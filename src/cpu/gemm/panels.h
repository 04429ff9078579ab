/* Weights packed for the tiles of a matrix product, and the product of some rows with them. */
#pragma once

#include "cpu/gemm/prefetch.h"
#include "cpu/kernels/kernels.h"

enum {
    LNX_MAX_BLOCK_ROWS = 120, /* A round figure, which tiles of 5 and of 6 rows both divide. */
    LNX_LONGEST_SUM = 4 * LNX_SUM_TERMS /* A tile's float sum of more terms is taken in blocks. */
};

/* The layout of one packed matrix. Its vectors of columns are divided evenly among count panels,
 * none of which is wider than NR. */
typedef struct lnx_panels {
    const lnx_kernels *kernels;
    const lnx_gemm_config *config;
    bool is_float;
    bool has_small_weights; /* See lnx_split. */
    size_t columns, vectors, count;
    size_t kernel_rows, kc, k_iterations; /* Each kernel row has kc inputs, in k_iterations. */
    /* The K iterations of a whole panel. A split joins the kernel rows, so it may have fewer. */
    size_t iterations;
    size_t x_step, w_step; /* The bytes that an iteration reads of a row, and for each vector. */
    size_t vector_bytes;   /* The bytes of a panel for each of its vectors. */
    /* An integer matrix also keeps each column's sum. With zero points, it keeps those too, and a
     * panel whose first column is all ones, which sums each row of inputs. */
    size_t sums_at, zeros_at, ones_at;
    size_t bytes;
} lnx_panels;

/* columns, kernel_rows and kc must be at least 1. has_zeros says that some zero point is not 0. */
lnx_panels lnx_lay_out_panels(const lnx_kernels *kernels, const lnx_gemm_config *config,
                              bool has_zeros, size_t columns, size_t kernel_rows, size_t kc);

static inline int8_t lnx_weight_zero(const lnx_weights *w, size_t column)
{
    return lnx_signed_weight(w->dtype, w->zeros ? w->zeros[column * w->zero_step] : 0);
}

/* A column's weight at that offset, less its zero point. */
static inline int lnx_centred_weight(const lnx_weights *w, size_t column, size_t at)
{
    return lnx_signed_weight(w->dtype, (uint8_t)w->data[column * w->column_stride + at]) -
           lnx_weight_zero(w, column);
}

/* Packs one panel of the matrix, which is aligned to a cache line. */
void lnx_pack_panel(const lnx_panels *panels, const lnx_weights *weights, size_t panel,
                    char *matrix);

/* A block of rows of inputs, and the panels that it is multiplied by. */
typedef struct lnx_gemm_args {
    const char *matrix;
    const char *const *rows;
    const size_t *offsets; /* Where each kernel row starts. It is read in whole K iterations. */
    size_t row_count;      /* At most LNX_MAX_BLOCK_ROWS. */
    size_t first_panel, end_panel;
    size_t first_row;                        /* The first row's index in the result. */
    void *scratch;                           /* lnx_block_scratch bytes, aligned to a cache line. */
    const lnx_epilogue_params *panel_params; /* One for each panel if they are prepared, or NULL. */
    lnx_prefetcher *prefetcher;              /* What to prefetch meanwhile, or NULL. */
} lnx_gemm_args;

/* Room for a panel's sums, and beside them for the rows' sums of inputs or the totals of floats. */
#define LNX_BLOCK_SCRATCH ((size_t)2 * LNX_MAX_BLOCK_ROWS * LNX_MAX_NR * sizeof(int32_t))

/* The scratch for a block of so many rows, in whole cache lines. For floats it is
 * LNX_BLOCK_SCRATCH. */
size_t lnx_block_scratch(const lnx_panels *panels, size_t rows);

/* Multiplies the block and applies the epilogue, whose weight_sums and w_zero it sets. */
void lnx_multiply_block(const lnx_panels *panels, const lnx_gemm_args *block,
                        lnx_epilogue *epilogue);

/* Leaves in the scratch the [row][column] sums over each of count kernel rows, sums_stride bytes
 * apart. The block's offsets start with that of the first of them. */
void lnx_sum_kernel_rows(const lnx_panels *panels, const lnx_gemm_args *block, size_t panel,
                         size_t first, size_t count, size_t sums_stride);

/* Prepares a panel's epilogue, so that many blocks can share it. */
void lnx_prepare_panel(const lnx_panels *panels, const char *matrix, size_t panel,
                       lnx_epilogue *epilogue, lnx_epilogue_params *params);

/* The first vector of a panel. */
static inline size_t lnx_panel_start(const lnx_panels *panels, size_t panel)
{
    return panels->vectors * panel / panels->count;
}

/* The number of tasks among which to divide the panels, for a block of rows: as many as are wanted,
 * or more if a task would take so long that a run could not be cancelled in time. */
size_t lnx_count_parts(const lnx_panels *panels, size_t rows, size_t wanted);

/* Rows divided evenly into tiles, of which the first few are a row taller. */
typedef struct lnx_tiling {
    size_t count, height, taller;
} lnx_tiling;

static inline lnx_tiling lnx_tile_rows(const lnx_gemm_config *config, size_t rows)
{
    size_t count = lnx_max(lnx_divide_up(rows, config->mr), 1);
    return (lnx_tiling){count, rows / count, rows % count};
}

static inline size_t lnx_tile_height(lnx_tiling tiling, size_t tile)
{
    return tiling.height + (tile < tiling.taller);
}
