/* Products of floats with weights of 4 or 8 bits that are scaled in groups. */
#pragma once

#include "cpu/kernels/templates/lanes.h"

/* Extracts from each lane the signed field of that many bits, counting from the lowest. */
INLINE floats field(ints packed, size_t bits, size_t position)
{
#ifdef HAS_LOOK_UP
    if (bits == 4)
        return look_up((floats){0, 1, 2, 3, 4, 5, 6, 7, -8, -7, -6, -5, -4, -3, -2, -1},
                       packed >> (4 * position));
#endif
    return to_floats((ints)((uints)packed << (32 - bits * (position + 1))) >> (32 - bits));
}

/* Two sums for each vector hide the latency of a multiply-add. */
INLINE void gemv_panel(float *y, const float *x, const lnx_lowbit_panel *panel, size_t vectors,
                       size_t bits)
{
    const ints *from = panel->data;
    const size_t fields = 32 / bits;
    floats totals[TILE_VECTORS] = {{0}};
    for (size_t group = 0; group < panel->groups; group++) {
        const floats *scales = (const floats *)from;
        floats sums[TILE_VECTORS][2] = {{{0}}};
        from += (panel->has_zeros ? 2 : 1) * vectors;
        for (const float *end = x + panel->group_size; x != end; x += fields, from += vectors) {
            for (size_t v = 0; v < vectors; v++)
                __builtin_prefetch((const char *)(from + v) + 2048);
            for (size_t i = 0; i < fields; i++)
                for (size_t v = 0; v < vectors; v++)
                    sums[v][i % 2] = fmadd(splat(x[i]), field(from[v], bits, i), sums[v][i % 2]);
        }
        for (size_t v = 0; v < vectors; v++) {
            floats sum = sums[v][0] + sums[v][1];
            if (panel->has_zeros)
                sum = fmadd(-scales[vectors + v], splat(panel->x_sums[group]), sum);
            totals[v] = fmadd(sum, scales[v], totals[v]);
        }
    }
    for (size_t v = 0; v < vectors; v++)
        store(y + v * LANES, totals[v], LANES);
}

static void gemv_lowbit(float *y, const float *x, const lnx_lowbit_panel *panel)
{
    UNROLL
    for (size_t known = 1; known <= TILE_VECTORS; known++) {
        if (panel->vectors == known && panel->bits == 4)
            gemv_panel(y, x, panel, known, 4);
        else if (panel->vectors == known)
            gemv_panel(y, x, panel, known, 8);
    }
}

INLINE void unpack_panel(floats *y, const lnx_lowbit_panel *panel, size_t bits)
{
    const ints *from = panel->data;
    const size_t fields = 32 / bits, vectors = panel->vectors;
    for (size_t group = 0; group < panel->groups; group++) {
        const floats *scales = (const floats *)from;
        from += (panel->has_zeros ? 2 : 1) * vectors;
        for (size_t k = 0; k < panel->group_size; k += fields, y += fields * vectors) {
            for (size_t v = 0; v < vectors; v++) {
                floats scale = scales[v], zero = panel->has_zeros ? scales[vectors + v] : splat(0);
                ints packed = *from++;
                for (size_t i = 0; i < fields; i++)
                    y[i * vectors + v] = (field(packed, bits, i) - zero) * scale;
            }
        }
    }
}

static void unpack_lowbit(float *y, const lnx_lowbit_panel *panel)
{
    if (panel->bits == 4)
        unpack_panel((floats *)y, panel, 4);
    else
        unpack_panel((floats *)y, panel, 8);
}
