/* Multiplies a block of rows by packed panels.
 *
 * A panel is taken in chunks that stay in the cache while every tile of rows passes over them. The
 * tiles fetch the next chunk meanwhile, since a layer's weights are usually cold. */
#include "execute/panels.h"

enum {
    CHUNK_STEPS = 256,
    FINISHED_ROWS = 18 /* At least this many rows share the set-up of an epilogue. */
};

typedef struct pass {
    const lnx_panels *panels;
    const lnx_block *block;
    const lnx_epilogue *epilogue; /* NULL to leave the sums as they are. */
    const int32_t *row_sums;
    size_t vectors, tiles;
    lnx_patch patch;
    int32_t *sums;
} pass;

/* Runs every tile of rows over the chunk that the tile describes. */
static void multiply_chunk(const pass *p, lnx_tile *tile, bool is_last)
{
    const lnx_kernels *k = p->panels->kernels;
    const size_t rows = p->block->row_count, width = p->vectors * k->lanes;
    const size_t step_bytes = p->vectors * p->panels->step_bytes, steps = tile->runs * tile->steps;
    const size_t least_rows = rows / p->tiles, taller_tiles = rows % p->tiles;
    const bool finishes = is_last && p->epilogue, reuses_sums = finishes && !tile->accumulates;
    tile->prefetch = tile->weights + steps * step_bytes;
    tile->prefetch_step = lnx_min(lnx_divide_up(step_bytes, p->tiles), LNX_CACHE_LINE);
    for (size_t t = 0, row = 0, unfinished = 0; t < p->tiles; t++) {
        size_t height = least_rows + (t < taller_tiles), base = reuses_sums ? unfinished : 0;
        tile->rows = p->block->rows + row;
        tile->sums = p->sums + (row - base) * width;
        p->panels->products->tiles[height - 1][p->vectors - 1](tile);
        tile->prefetch += steps * tile->prefetch_step;
        row += height;
        if (finishes && (row - unfinished >= FINISHED_ROWS || row == rows)) {
            lnx_patch patch = p->patch;
            patch.row += unfinished;
            patch.rows = row - unfinished;
            k->finish(p->epilogue, patch, p->sums + (unfinished - base) * width, width,
                      p->row_sums ? p->row_sums + unfinished * k->lanes : NULL);
            unfinished = row;
        }
    }
}

/* The size of the next piece, when what is left is cut evenly into pieces of at most that size. */
static size_t next_piece(size_t left, size_t most)
{
    return left <= most ? left : lnx_divide_up(left, lnx_divide_up(left, most));
}

/* A chunk is some whole runs, or a part of one long run. */
static void multiply_panel(const pass *p, const char *weights)
{
    const size_t runs = p->panels->runs, steps = p->panels->steps;
    lnx_tile tile = {.weights = weights};
    for (size_t run = 0; run < runs; run += tile.runs) {
        tile.runs = runs == 1 ? 1 : next_piece(runs - run, lnx_max(CHUNK_STEPS / steps, 1));
        for (size_t step = 0; step < steps; step += tile.steps) {
            size_t offset = p->block->offsets[run] + 4 * step;
            tile.steps = next_piece(steps - step, CHUNK_STEPS);
            tile.offsets = step ? &offset : p->block->offsets + run;
            multiply_chunk(p, &tile, run + tile.runs == runs && step + tile.steps == steps);
            tile.weights += tile.runs * tile.steps * p->vectors * p->panels->step_bytes;
            tile.accumulates = true;
        }
    }
}

void lnx_multiply_block(const lnx_panels *panels, const lnx_block *block, lnx_epilogue *epilogue)
{
    const size_t lanes = panels->kernels->lanes;
    pass p = {.panels = panels,
              .block = block,
              .vectors = 1,
              .tiles = lnx_divide_up(block->row_count, panels->products->rows),
              .sums = block->scratch};
    if (!panels->is_float)
        epilogue->weight_sums = (lnx_per_channel){block->matrix + panels->sums_at, true};
    if (panels->ones_at) {
        epilogue->w_zero = (lnx_per_channel){block->matrix + panels->zeros_at, true};
        multiply_panel(&p, block->matrix + panels->ones_at);
        p.row_sums = p.sums;
        p.sums += (size_t)LNX_MAX_BLOCK_ROWS * LNX_MAX_LANES;
    }
    p.epilogue = epilogue;
    for (size_t panel = block->first_panel; panel < block->end_panel; panel++) {
        size_t vector = lnx_panel_start(panels, panel), channel = vector * lanes;
        p.vectors = lnx_panel_start(panels, panel + 1) - vector;
        p.patch = (lnx_patch){.row = block->first_row,
                              .channel = channel,
                              .channels = lnx_min(p.vectors * lanes, panels->columns - channel)};
        multiply_panel(&p,
                       block->matrix + vector * panels->runs * panels->steps * panels->step_bytes);
    }
}
