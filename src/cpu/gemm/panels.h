/* Weights packed for the tiles of a matrix product, and the product of some rows with them. */
#pragma once

#include "cpu/gemm/prefetch.h"
#include "cpu/kernels/kernels.h"

enum {
    LNX_MAX_BLOCK_ROWS = 120,
    LNX_LONGEST_SUM = 4 * LNX_SUM_TERMS /* A tile's float sum of more terms is taken in blocks. */
};

/* The layout of one packed matrix. Its columns are divided evenly into panels, each as wide as a
 * tile or a vector less. A row of inputs is read in runs of equal length. */
typedef struct lnx_panels {
    const lnx_kernels *kernels;
    const lnx_gemm_config *config;
    bool is_float;
    size_t columns, vectors, count;
    size_t runs, run_length, steps; /* A run's inputs, and the steps that cover them. */
    size_t step_bytes;              /* Of one vector of weights. */
    /* For integers, where the matrix keeps: each column's sum and zero point, and a panel whose
     * first column sums a row. That panel is only made where there is a zero point. */
    size_t sums_at, zeros_at, ones_at;
    size_t bytes;
} lnx_panels;

/* What a matrix's weights allow or need. */
typedef struct lnx_weight_traits {
    bool is_float, has_zeros, is_small;
} lnx_weight_traits;

/* Columns, runs and their length must be at least 1. */
lnx_panels lnx_lay_out_panels(const lnx_kernels *kernels, lnx_weight_traits traits, size_t columns,
                              size_t runs, size_t run_length);

/* Weights as they stand in a tensor, at any alignment. A column's weights are counted in taps of
 * some channels each. Strides are in elements. */
typedef struct lnx_weights {
    const char *data;
    lnx_dtype dtype;
    size_t channels, column_stride, channel_stride, tap_stride;
    const uint8_t *zeros; /* In the weights' type, or NULL for 0. */
    size_t zero_step;
} lnx_weights;

/* A weight or its zero point as int8, where uint8 is lowered by 128. */
static inline int8_t lnx_signed_weight(lnx_dtype dtype, uint8_t bits)
{
    return (int8_t)(dtype == LNX_UINT8 ? bits ^ 0x80 : bits);
}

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

/* Rows of inputs times some panels. */
typedef struct lnx_gemm_args {
    const char *matrix;
    const char *const *rows;
    const size_t *offsets; /* Of each run in a row. Integer runs are read in whole steps. */
    size_t row_count;      /* Up to LNX_MAX_BLOCK_ROWS. */
    size_t first_panel, end_panel;
    size_t first_row; /* In the result, whose channels are the matrix's columns. */
    void *scratch;    /* LNX_BLOCK_SCRATCH bytes, aligned to a cache line. */
    const lnx_epilogue_params *panel_params; /* One for each panel if they are prepared, or NULL. */
    lnx_prefetcher *ahead;                   /* Or NULL. */
} lnx_gemm_args;

/* A panel's sums, and beside them each row's sum of integer inputs, or the totals of floats. */
#define LNX_BLOCK_SCRATCH ((size_t)2 * LNX_MAX_BLOCK_ROWS * LNX_MAX_PANEL * sizeof(int32_t))

/* The matrix supplies the epilogue's weight_sums and w_zero. */
void lnx_multiply_block(const lnx_panels *panels, const lnx_gemm_args *block,
                        lnx_epilogue *epilogue);

/* Leaves in the scratch the [row][column] sums over one run, which starts at the first offset. */
void lnx_sum_run(const lnx_panels *panels, const lnx_gemm_args *block, size_t panel, size_t run);

/* For an epilogue that many blocks share. */
void lnx_prepare_panel(const lnx_panels *panels, const char *matrix, size_t panel,
                       lnx_epilogue *epilogue, lnx_epilogue_params *params);

/* The first vector of a panel. */
static inline size_t lnx_panel_start(const lnx_panels *panels, size_t panel)
{
    return panels->vectors * panel / panels->count;
}

/* Into how many tasks the panels are divided for a block of rows: as many as are wanted, or more if
 * a task would take so long that a run could not be stopped in time. */
size_t lnx_count_parts(const lnx_panels *panels, size_t rows, size_t wanted);

/* Rows divided evenly into tiles, of which the first few are a row taller. */
typedef struct lnx_tiling {
    size_t count, height, taller;
} lnx_tiling;

static inline lnx_tiling lnx_tile_rows(const lnx_gemm_config *config, size_t rows)
{
    size_t count = lnx_max(lnx_divide_up(rows, config->rows), 1);
    return (lnx_tiling){count, rows / count, rows % count};
}

static inline size_t lnx_tile_height(lnx_tiling tiling, size_t tile)
{
    return tiling.height + (tile < tiling.taller);
}
