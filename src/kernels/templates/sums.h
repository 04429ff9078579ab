/* Sums along a row, in one order for every vector width.
 *
 * Element i joins partial sum i % SUM_LANES, and those are then added as a tree. A long row is
 * summed in blocks, so that no term is added to a sum that dwarfs it. */
#pragma once

#include "kernels/templates/lanes.h"

enum {
    SUM_LANES = LNX_MAX_LANES,
    SUM_VECTORS = SUM_LANES / LANES,
    SUM_BLOCK = SUM_LANES * LNX_SUM_TERMS /* In elements. */
};

typedef floats partial_sums[SUM_VECTORS];

/* Visits each vector from element first up to end: it starts at i, and belongs to partial sums p.
 * NOLINTBEGIN(*-macro-parentheses) */
#define EACH_PART(i, p, first, end)                      \
    for (size_t i = (first); i < (end);)                 \
        UNROLL                                           \
    for (size_t p = 0; p < SUM_VECTORS; p++, i += LANES) \
        if (i < (end))
/* NOLINTEND(*-macro-parentheses) */

/* Overwrites the sums. The result is never -0: only wider vectors add zeros past a row's end. */
INLINE float add_up(partial_sums sums)
{
    UNROLL
    for (size_t distance = SUM_VECTORS / 2; distance; distance /= 2) {
        UNROLL
        for (size_t p = 0; p < distance; p++)
            sums[p] += sums[p + distance];
    }
    return sum_lanes(sums[0]) + 0.0F;
}
