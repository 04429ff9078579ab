/* Sums along a row, in one order for every vector width.
 *
 * Element i joins partial sum i % SUM_LANES, and those are then added as a tree. A long row is
 * summed in blocks, so that no term is added to a sum that dwarfs it. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

enum {
    SUM_LANES = LNX_MAX_LANES,
    SUM_VECTORS = SUM_LANES / LANES,
    SUM_BLOCK = SUM_LANES * LNX_SUM_TERMS /* In elements. */
};

typedef floats partial_sums[SUM_VECTORS];

/* An initializer would become a slow memset, and keep the sums out of registers. */
INLINE void clear_sums(partial_sums *sums, size_t count)
{
    UNROLL
    for (size_t i = 0; i < count * SUM_VECTORS; i++)
        sums[i / SUM_VECTORS][i % SUM_VECTORS] = splat(0);
}

/* Loops over the vectors p that cover the next SUM_LANES elements, or the 1 or more that are left.
 * Vector p adds to vector p of the partial sums. NOLINTBEGIN(*-macro-parentheses) */
#define EACH_PART(p, left)                   \
    UNROLL                                   \
    for (size_t p = 0; p < SUM_VECTORS; p++) \
        if (p == 0 || p * LANES < (left))
/* NOLINTEND(*-macro-parentheses) */

/* The levels of reduce_sums that add whole vectors. */
INLINE floats fold_sums(partial_sums sums)
{
    UNROLL
    for (size_t distance = SUM_VECTORS / 2; distance; distance /= 2) {
        UNROLL
        for (size_t p = 0; p < distance; p++)
            sums[p] += sums[p + distance];
    }
    return sums[0];
}

/* Adds the partial sums as a tree, and overwrites them. The result is never -0, since only wider
 * vectors add zeros past a row's end, which would change its sign on those sets alone. */
INLINE float reduce_sums(partial_sums sums)
{
    return sum_lanes(fold_sums(sums)) + 0.0F;
}
