/* Multiplies a block of rows by packed panels.
 *
 * A panel is taken in chunks that stay in the cache while every tile of rows passes over them. The
 * tiles fetch the next chunk meanwhile, since a layer's weights are usually cold.
 *
 * Each float sum takes its terms in order, and where its blocks end depends on the runs and their
 * length alone. So neither the tiles' size nor the division of rows and panels shows in it. */
#include <string.h>

#include "cpu/gemm/panels.h"

enum {
    CHUNK_STEPS = 256,
    TASK_STEPS = 1 << 25 /* Of one vector each. They take about ten milliseconds. */
};

static const alignas(LNX_CACHE_LINE) int32_t zeros[LNX_MAX_PANEL];

typedef struct pass {
    const lnx_panels *panels;
    const lnx_gemm_args *block;
    const lnx_epilogue_params *params; /* NULL to leave the sums as they are. */
    const int32_t *row_sums;
    size_t vectors;
    lnx_tiling tiling;
    int32_t *sums;
} pass;

/* Runs every tile of rows over the chunk that the tile describes. */
static void multiply_chunk(const pass *p, lnx_tile *tile)
{
    const size_t lanes = p->panels->kernels->lanes, steps = tile->runs * tile->steps;
    const size_t step_bytes = p->vectors * p->panels->step_bytes;
    const size_t sums_stride = tile->start && tile->params ? 0 : p->vectors * lanes;
    tile->prefetch = tile->weights + steps * step_bytes;
    tile->prefetch_step = lnx_min(lnx_divide_up(step_bytes, p->tiling.count), LNX_CACHE_LINE);
    for (size_t t = 0, row = 0; t < p->tiling.count; t++) {
        size_t height = lnx_tile_height(p->tiling, t);
        tile->rows = p->block->rows + row;
        tile->sums = p->sums + row * sums_stride;
        tile->row = p->block->first_row + row;
        tile->row_sums = p->row_sums ? p->row_sums + row * lanes : NULL;
        lnx_prefetch_next(p->block->ahead);
        p->panels->config->tiles[height - 1][p->vectors - 1](tile);
        tile->prefetch += steps * tile->prefetch_step;
        row += height;
    }
}

/* The size of the next piece, when what is left is cut evenly into pieces of at most that size. */
static size_t next_piece(size_t left, size_t most)
{
    return left <= most ? left : lnx_divide_up(left, lnx_divide_up(left, most));
}

/* Adds a block of a long float sum to the totals. After the last block, finishes those. */
static void end_block(const pass *p, bool is_first, bool is_last)
{
    const lnx_kernels *k = p->panels->kernels;
    const size_t count = p->block->row_count * p->vectors * k->lanes;
    float *sums = (float *)p->sums, *totals = sums + (size_t)LNX_MAX_BLOCK_ROWS * LNX_MAX_PANEL;
    if (is_first)
        memcpy(totals, sums, count * sizeof(float));
    else
        k->add(totals, totals, 1, sums, 1, count);
    if (is_last)
        k->finish(&(lnx_tile){.sums = totals, .params = p->params, .row = p->block->first_row},
                  p->block->row_count, p->vectors);
}

/* A chunk is some whole runs, or a part of one long run. */
static void multiply_panel(const pass *p, const char *weights, const void *start)
{
    const size_t runs = p->panels->runs, steps = p->panels->steps;
    const bool is_long = p->panels->is_float && runs * steps > LNX_LONGEST_SUM;
    size_t summed = 0; /* The steps in the blocks that have ended. */
    lnx_tile tile = {.weights = weights, .start = start};
    for (size_t run = 0, done = 0; run < runs; run += tile.runs) {
        tile.runs = runs == 1 ? 1 : next_piece(runs - run, lnx_max(CHUNK_STEPS / steps, 1));
        tile.offsets = p->block->offsets + run;
        for (size_t step = 0; step < steps; step += tile.steps) {
            tile.shift = 4 * step;
            tile.steps = next_piece(steps - step, CHUNK_STEPS);
            done += tile.runs * tile.steps;
            bool is_last = done == runs * steps;
            if (is_last && !is_long)
                tile.params = p->params;
            multiply_chunk(p, &tile);
            tile.weights += tile.runs * tile.steps * p->vectors * p->panels->step_bytes;
            tile.start = NULL;
            if (is_long && (is_last || done - summed >= LNX_SUM_TERMS)) {
                end_block(p, !summed, is_last);
                summed = done;
                tile.start = zeros;
            }
        }
    }
}

size_t lnx_count_parts(const lnx_panels *panels, size_t rows, size_t wanted)
{
    size_t steps = lnx_times(rows, panels->vectors * panels->runs * panels->steps);
    return lnx_min(lnx_max(wanted, steps / TASK_STEPS + 1), panels->count);
}

void lnx_sum_run(const lnx_panels *panels, const lnx_gemm_args *block, size_t panel, size_t run)
{
    size_t vector = lnx_panel_start(panels, panel);
    pass p = {.panels = panels,
              .block = block,
              .vectors = lnx_panel_start(panels, panel + 1) - vector,
              .tiling = lnx_tile_rows(panels->config, block->row_count),
              .sums = block->scratch};
    size_t at = (vector * panels->runs + run * p.vectors) * panels->steps * panels->step_bytes;
    multiply_chunk(&p, &(lnx_tile){.offsets = block->offsets,
                                   .runs = 1,
                                   .steps = panels->steps,
                                   .weights = block->matrix + at,
                                   .start = zeros});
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

void lnx_multiply_block(const lnx_panels *panels, const lnx_gemm_args *block,
                        lnx_epilogue *epilogue)
{
    pass p = {.panels = panels,
              .block = block,
              .vectors = 1,
              .tiling = lnx_tile_rows(panels->config, block->row_count),
              .sums = block->scratch};
    if (panels->ones_at) {
        multiply_panel(&p, block->matrix + panels->ones_at, zeros);
        p.row_sums = p.sums;
        p.sums += (size_t)LNX_MAX_BLOCK_ROWS * LNX_MAX_LANES;
    }
    lnx_epilogue_params own;
    for (size_t panel = block->first_panel; panel < block->end_panel; panel++) {
        size_t vector = lnx_panel_start(panels, panel);
        p.vectors = lnx_panel_start(panels, panel + 1) - vector;
        p.params = block->panel_params ? &block->panel_params[panel] : &own;
        if (!block->panel_params)
            lnx_prepare_panel(panels, block->matrix, panel, epilogue, &own);
        multiply_panel(&p,
                       block->matrix + vector * panels->runs * panels->steps * panels->step_bytes,
                       p.params->start);
    }
}
