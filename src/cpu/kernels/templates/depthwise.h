/* The depthwise microkernels. */
#pragma once

#include "cpu/kernels/templates/tile.h"

/* Integer inputs lie in a buffer with room to read a whole vector. Floats are read in place. */
INLINE void depthwise_tile(const lnx_tile *tile, tile_spec spec)
{
    tile_sums sums;
    start_sums(tile, spec, sums);
    const char *weights = tile->weights, *const *rows = tile->rows;
    size_t k = 0, channels = spec.kind == FLOAT_DOT ? tile->params->channels : spec.vectors * LANES;
    bool is_whole = channels == spec.vectors * LANES;
    do {
        ptrdiff_t at = (ptrdiff_t)(tile->offsets[k] + tile->shift); /* Offsets may be negative. */
        ints w[TILE_VECTORS];
        load_weight_row(w, &weights, spec);
        if (is_whole) {
            EACH_SUM (spec, r, v)
                accumulate(&sums[r][v], load_ints(rows[r] + at + v * sizeof(ints), LANES), w[v],
                           spec.kind);
        } else {
            EACH_SUM (spec, r, v) {
                const char *x = rows[r] + at + v * sizeof(ints);
                accumulate(&sums[r][v],
                           v + 1 < spec.vectors ? load_ints(x, LANES)
                                                : load_partial(x, channels % LANES),
                           w[v], spec.kind);
            }
        }
    } while (++k < tile->kernel_rows);
    end_sums(tile, spec, sums);
}

DEFINE_GEMM_CONFIG(depthwise_floats, depthwise, FLOAT, 5, 1, 4, NULL);
DEFINE_GEMM_CONFIG(depthwise_bytes, depthwise, BYTE, 5, BYTE_KR, 1, NULL);
