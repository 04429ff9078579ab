/* Products of floats with low-bit weights, in float arithmetic. */
#pragma once

#include "cpu/kernels/templates/strip.h"
#include "cpu/kernels/templates/tile.h"

/* Gives each lane the entry that the low 4 bits of its index choose. */
INLINE floats look_up_code(const float *entries, ints index)
{
#ifdef HAS_LOOK_UP
    return look_up(load(entries, LANES), index);
#elif LANES == 8 && !defined(__clang__)
    return __builtin_shuffle(load(entries, LANES), load(entries + LANES, LANES), index);
#else
    float found[LANES];
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        found[i] = entries[index[i] & 15];
    return load(found, LANES);
#endif
}

/* The number that each word's code for that row stands for, before its zero point and scale. */
INLINE floats decode(ints words, size_t row, size_t bits, const float *codebook)
{
    const size_t shift = lnx_code_shift(bits, row);
#ifdef HAS_LOOK_UP
    static const float centred[] = {-8, -7, -6, -5, -4, -3, -2, -1, 0, 1, 2, 3, 4, 5, 6, 7};
    codebook = bits == 4 && !codebook ? centred : codebook;
#endif
    if (codebook)
        return look_up_code(codebook, words >> shift);
    const uint32_t signs = UINT32_MAX / ((1U << bits) - 1) << (bits - 1);
    return to_floats((ints)(((uints)words ^ signs) << (32 - bits - shift)) >> (32 - bits));
}

/* Two sums for each vector hide the latency of a multiply-add. */
INLINE void gemv_codes(float *y, const float *x, const float *x_sums, const lnx_strip *strip,
                       size_t bits, const float *codebook)
{
    const size_t fields = 32 / bits;
    floats totals[LNX_STRIP_VECTORS] = {{0}};
    for (size_t g = 0; g < strip->groups; g++) {
        const char *group = strip->data + g * strip->group_bytes, *words = group + strip->words_at;
        floats sums[LNX_STRIP_VECTORS][2] = {{{0}}};
        prefetch_strip(group, 1);
        for (const float *end = x + strip->group_size; x != end; x += fields) {
            prefetch_strip(words, WORD_ROW_BYTES);
            UNROLL
            for (size_t i = 0; i < fields; i++)
                for (size_t v = 0; v < LNX_STRIP_VECTORS; v++)
                    sums[v][i % 2] =
                        fmadd(splat(x[i]), decode(load_words(words, 0, v), i, bits, codebook),
                              sums[v][i % 2]);
            words += WORD_ROW_BYTES;
        }
        for (size_t v = 0; v < LNX_STRIP_VECTORS; v++) {
            floats sum = sums[v][0] + sums[v][1];
            if (strip->zero_size)
                sum = fmadd(-load_zeros(strip, group, v), splat(x_sums[g]), sum);
            totals[v] = fmadd(sum, load_scales(strip, group, v), totals[v]);
        }
    }
    for (size_t v = 0; v < LNX_STRIP_VECTORS; v++)
        store(y + v * LANES, totals[v], LANES);
}

INLINE void unpack_codes(float *y, size_t stride, const lnx_strip *shared, size_t v, size_t bits,
                         const float *codebook)
{
    const lnx_strip strip = *shared; /* A copy stays in registers: the stores could alias it. */
    const size_t fields = 32 / bits;
    for (size_t g = 0; g < strip.groups; g++) {
        const char *group = strip.data + g * strip.group_bytes;
        floats scale = load_scales(&strip, group, v);
        floats zero = strip.zero_size ? load_zeros(&strip, group, v) : splat(0);
        for (size_t row = 0; row < strip.group_size / fields; row++) {
            ints words = load_words(group + strip.words_at, row, v);
            UNROLL
            for (size_t i = 0; i < fields; i++, y += stride)
                store(y, (decode(words, i, bits, codebook) - zero) * scale, LANES);
        }
    }
}

/* Calls an inlined function with the strip's bits and codebook as its last, constant arguments. */
#define WITH_CODES_OF(strip, function, ...)                             \
    ((strip)->codebook    ? function(__VA_ARGS__, 4, (strip)->codebook) \
     : (strip)->bits == 2 ? function(__VA_ARGS__, 2, NULL)              \
     : (strip)->bits == 4 ? function(__VA_ARGS__, 4, NULL)              \
                          : function(__VA_ARGS__, 8, NULL))

static void gemv_strip(float *y, const float *x, const float *x_sums, const lnx_strip *strip)
{
    WITH_CODES_OF(strip, gemv_codes, y, x, x_sums, strip);
}

static void unpack_strip(float *y, size_t stride, const lnx_strip *strip, size_t vector)
{
    WITH_CODES_OF(strip, unpack_codes, y, stride, strip, vector);
}

static const lnx_lowbit_floats lowbit_floats = {gemv_strip, unpack_strip, &float_gemm};
