/* Multiplies a block of rows by packed panels.
 *
 * A panel is taken in chunks that stay in the cache while every tile of rows passes over them. The
 * tiles fetch the next chunk meanwhile, since a layer's weights are usually cold.
 *
 * Each float sum takes its terms in order, and where its blocks end depends on kernel_rows and kc
 * alone. So neither the tiles' size nor the division of rows and panels shows in it. */
#include <string.h>

#include "base/buffer.h"
#include "cpu/gemm/panels.h"

enum {
    /* A chunk's bytes in each row of inputs. Its weights then take at most 64 KiB, which any second
     * cache holds. Another size would move the blocks of long float sums, and so change results. */
    CHUNK_BYTES = 1024,
    SPLIT_BYTES = 64 << 10,   /* A split of this size stays in any second cache, widened or not. */
    MIN_SPLIT_ROWS = 54,      /* A split of fewer rows would wait for its weights. */
    TASK_ITERATIONS = 1 << 25 /* So many K iterations of one vector take about ten milliseconds. */
};

static const alignas(LNX_CACHE_LINE) int32_t zeros[LNX_MAX_NR];

/* One pass of a block of rows over a panel. */
typedef struct pass {
    const lnx_panels *panels;
    const lnx_gemm_args *block;
    const lnx_epilogue_params *params; /* NULL to leave the sums as they are. */
    const int32_t *row_sums;
    const lnx_split *split; /* NULL, or what the tiles read in place of the block's rows. */
    const char *const *rows;
    size_t vectors;
    lnx_tiling tiling;
    int32_t *sums;
} pass;

static pass start_pass(const lnx_panels *panels, const lnx_gemm_args *block, size_t vectors)
{
    return (pass){panels,
                  block,
                  .rows = block->rows,
                  .vectors = vectors,
                  .sums = block->scratch,
                  .tiling = lnx_tile_rows(panels->config, block->row_count)};
}

/* Runs every tile of rows over the chunk that the tile describes. */
static void multiply_chunk(const pass *p, lnx_tile *tile)
{
    const size_t lanes = p->panels->kernels->lanes;
    const size_t iterations = tile->kernel_rows * tile->k_iterations;
    const size_t w_step = p->vectors * p->panels->w_step;
    const size_t sums_stride = tile->start && tile->params ? 0 : p->vectors * lanes;
    /* Prefetches stay within the matrix: each one of an unmapped page walks the page tables. */
    const size_t last = p->panels->bytes - 1;
    const size_t next =
        lnx_min((size_t)(tile->weights - p->block->matrix) + iterations * w_step, last);
    tile->prefetch = p->block->matrix + next;
    tile->prefetch_step = lnx_min(lnx_divide_up(w_step, p->tiling.count), LNX_CACHE_LINE);
    if (tile->prefetch_step * p->tiling.count * iterations > last - next)
        tile->prefetch_step = (last - next) / (p->tiling.count * iterations);
    for (size_t t = 0, row = 0; t < p->tiling.count; t++) {
        size_t height = lnx_tile_height(p->tiling, t);
        tile->rows = p->rows + row;
        tile->sums = p->sums + row * sums_stride;
        tile->row = p->block->first_row + row;
        tile->row_sums = p->row_sums ? p->row_sums + row * lanes : NULL;
        lnx_prefetch_next(p->block->prefetcher);
        p->panels->config->tiles[height - 1][p->vectors - 1](tile);
        tile->prefetch += iterations * tile->prefetch_step;
        row += height;
    }
}

/* The size of the next piece, when what is left is cut evenly into pieces of at most limit. */
static size_t next_piece(size_t left, size_t limit)
{
    return left <= limit ? left : lnx_divide_up(left, lnx_divide_up(left, limit));
}

/* Adds a block of a long float sum to the totals. The last block also applies the epilogue. */
static void end_block(const pass *p, bool is_first, bool is_last)
{
    const lnx_kernels *k = p->panels->kernels;
    const size_t count = p->block->row_count * p->vectors * k->lanes;
    float *sums = (float *)p->sums, *totals = sums + (size_t)LNX_MAX_BLOCK_ROWS * LNX_MAX_NR;
    if (is_first)
        memcpy(totals, sums, count * sizeof(float));
    else
        k->add(totals, totals, 1, sums, 1, count);
    if (is_last)
        k->finish(&(lnx_tile){.sums = totals, .params = p->params, .row = p->block->first_row},
                  p->block->row_count, p->vectors);
}

/* A chunk is some whole kernel rows, or a part of a long one. */
static void multiply_panel(const pass *p, const char *weights, const void *start)
{
    const size_t kernel_rows = p->panels->kernel_rows, iterations = p->panels->k_iterations;
    const size_t chunk = CHUNK_BYTES / p->panels->x_step;
    const bool is_long = p->panels->is_float && kernel_rows * iterations > LNX_LONGEST_SUM;
    size_t summed = 0; /* The iterations in the blocks of a long sum that have ended. */
    lnx_tile tile = {.weights = weights, .start = start};
    for (size_t row = 0, done = 0; row < kernel_rows; row += tile.kernel_rows) {
        tile.kernel_rows =
            kernel_rows == 1 ? 1 : next_piece(kernel_rows - row, lnx_max(chunk / iterations, 1));
        tile.offsets = p->block->offsets + row;
        for (size_t k = 0; k < iterations; k += tile.k_iterations) {
            tile.shift = k * p->panels->x_step;
            tile.k_iterations = next_piece(iterations - k, chunk);
            done += tile.kernel_rows * tile.k_iterations;
            bool is_last = done == kernel_rows * iterations;
            if (is_last && !is_long)
                tile.params = p->params;
            multiply_chunk(p, &tile);
            tile.weights += tile.kernel_rows * tile.k_iterations * p->vectors * p->panels->w_step;
            tile.start = NULL;
            if (is_long && (is_last || done - summed >= LNX_SUM_TERMS)) {
                end_block(p, !summed, is_last);
                summed = done;
                tile.start = zeros;
            }
        }
    }
}

/* The same for split inputs. The epilogue waits for their excess. */
static void multiply_split(const pass *p, const char *weights, const void *start)
{
    const lnx_panels *panels = p->panels;
    const size_t iterations = panels->iterations;
    const size_t chunk =
        lnx_round_up(next_piece(iterations, CHUNK_BYTES / panels->x_step), LNX_MAX_GROUP);
    for (size_t k = 0; k < iterations; k += chunk)
        multiply_chunk(p, &(lnx_tile){.shift = k * panels->x_step,
                                      .kernel_rows = 1,
                                      .k_iterations = lnx_min(iterations - k, chunk),
                                      .weights = weights + k * p->vectors * panels->w_step,
                                      .start = k ? NULL : start,
                                      .split = p->split});
    panels->config->add_excess(p->split, weights, p->vectors, p->sums);
    if (p->params)
        panels->kernels->finish(&(lnx_tile){.sums = p->sums,
                                            .params = p->params,
                                            .row = p->block->first_row,
                                            .row_sums = p->row_sums},
                                p->block->row_count, p->vectors);
}

size_t lnx_count_parts(const lnx_panels *panels, size_t rows, size_t wanted)
{
    size_t work = lnx_times(rows, panels->vectors * panels->iterations);
    return lnx_min(lnx_max(wanted, work / TASK_ITERATIONS + 1), panels->count);
}

static size_t split_stride(const lnx_panels *panels)
{
    return lnx_round_up(panels->iterations, LNX_MAX_GROUP) * panels->x_step;
}

/* The most rows that are split at once. */
static size_t split_rows(const lnx_panels *panels)
{
    return lnx_max(SPLIT_BYTES / split_stride(panels), MIN_SPLIT_ROWS);
}

size_t lnx_block_scratch(const lnx_panels *panels, size_t rows)
{
    size_t bytes = LNX_BLOCK_SCRATCH;
    if (panels->config->split)
        lnx_buffer_part(&bytes,
                        lnx_times(2 * lnx_min(rows, split_rows(panels)), split_stride(panels)));
    return bytes;
}

void lnx_sum_kernel_rows(const lnx_panels *panels, const lnx_gemm_args *block, size_t panel,
                         size_t first, size_t count, size_t sums_stride)
{
    const size_t vector = lnx_panel_start(panels, panel);
    pass p = start_pass(panels, block, lnx_panel_start(panels, panel + 1) - vector);
    const size_t row_bytes = p.vectors * panels->k_iterations * panels->w_step;
    lnx_tile tile = {.kernel_rows = 1, .k_iterations = panels->k_iterations, .start = zeros};
    for (size_t i = 0; i < count; i++) {
        tile.offsets = block->offsets + i;
        tile.weights = block->matrix + vector * panels->vector_bytes + (first + i) * row_bytes;
        p.sums = (int32_t *)((char *)block->scratch + i * sums_stride);
        multiply_chunk(&p, &tile);
    }
}

void lnx_prepare_panel(const lnx_panels *panels, const char *matrix, size_t panel,
                       lnx_epilogue *epilogue, lnx_epilogue_params *params)
{
    size_t channel = lnx_panel_start(panels, panel) * panels->kernels->lanes;
    size_t end = lnx_panel_start(panels, panel + 1) * panels->kernels->lanes;
    if (!panels->is_float)
        epilogue->weight_sums = (lnx_per_channel){matrix + panels->sums_at, true};
    if (panels->zeros_at)
        epilogue->w_zero = (lnx_per_channel){matrix + panels->zeros_at, true};
    panels->kernels->prepare(params, epilogue, channel, lnx_min(end, panels->columns) - channel);
}

_Static_assert((int)LNX_MAX_BLOCK_ROWS <= LNX_MAX_SPLIT_ROWS, "a split may take a whole block");

/* Splits the block's inputs into its scratch, and lists the rows of the copy. */
static lnx_split split_inputs(const lnx_panels *panels, const lnx_gemm_args *block, uint8_t zero,
                              const char **rows)
{
    lnx_split split = {.rows = block->rows,
                       .offsets = block->offsets,
                       .row_count = block->row_count,
                       .kernel_rows = panels->kernel_rows,
                       .kc = panels->kc,
                       .vectors = lnx_panel_start(panels, block->end_panel) -
                                  lnx_panel_start(panels, block->first_panel),
                       .zero = zero,
                       .has_small_weights = panels->has_small_weights,
                       .data = (char *)block->scratch + LNX_BLOCK_SCRATCH,
                       .stride = split_stride(panels)};
    panels->config->split(&split);
    for (size_t row = 0; row < block->row_count; row++)
        rows[row] = split.data + row * split.stride;
    return split;
}

/* What a panel's sums start from. The base of a split goes into it as a zero point does. */
static const int32_t *start_with_base(const pass *p, size_t vector, int32_t *start)
{
    if (!p->split || !p->split->base)
        return p->params->start;
    const uint32_t *weight_sums = (const uint32_t *)(p->block->matrix + p->panels->sums_at) +
                                  vector * p->panels->kernels->lanes;
    memcpy(start, p->params->start, sizeof p->params->start);
    for (size_t i = 0; i < p->params->channels; i++)
        start[i] = (int32_t)((uint32_t)start[i] + p->split->base * weight_sums[i]);
    return start;
}

static void multiply_rows(const lnx_panels *panels, const lnx_gemm_args *block,
                          lnx_epilogue *epilogue)
{
    pass p = start_pass(panels, block, 1);
    void (*multiply)(const pass *, const char *, const void *) = multiply_panel;
    const char *copied[LNX_MAX_BLOCK_ROWS];
    lnx_split split;
    if (panels->config->split) {
        split = split_inputs(panels, block, (uint8_t)epilogue->x_zero, copied);
        p.split = &split;
        p.rows = copied;
        multiply = multiply_split;
    }
    if (panels->ones_at) {
        multiply(&p, block->matrix + panels->ones_at, zeros);
        p.row_sums = p.sums;
        p.sums += (size_t)LNX_MAX_BLOCK_ROWS * LNX_MAX_LANES;
    }
    lnx_epilogue_params own;
    alignas(LNX_CACHE_LINE) int32_t start[LNX_MAX_NR];
    for (size_t panel = block->first_panel; panel < block->end_panel; panel++) {
        size_t vector = lnx_panel_start(panels, panel);
        p.vectors = lnx_panel_start(panels, panel + 1) - vector;
        p.params = block->panel_params ? &block->panel_params[panel] : &own;
        if (!block->panel_params)
            lnx_prepare_panel(panels, block->matrix, panel, epilogue, &own);
        multiply(&p, block->matrix + vector * panels->vector_bytes,
                 start_with_base(&p, vector, start));
    }
}

void lnx_multiply_block(const lnx_panels *panels, const lnx_gemm_args *block,
                        lnx_epilogue *epilogue)
{
    const size_t limit = panels->config->split ? split_rows(panels) : LNX_MAX_BLOCK_ROWS;
    lnx_gemm_args piece = *block;
    for (size_t done = 0; done < block->row_count; done += piece.row_count) {
        piece.rows = block->rows + done;
        piece.first_row = block->first_row + done;
        piece.row_count = next_piece(block->row_count - done, limit);
        multiply_rows(panels, &piece, epilogue);
    }
}
