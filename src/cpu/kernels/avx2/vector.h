/* The primitives for 256-bit vectors with FMA, which avx2 and avxvnni share. */
#pragma once

#include <immintrin.h>

#define LANES 8
#define TILE_VECTORS 2

#include "cpu/kernels/templates/types.h"

#define fmadd(a, b, c) ((floats)_mm256_fmadd_ps(a, b, c))
#define vmin(a, b) ((floats)_mm256_min_ps(a, b))
#define vmax(a, b) ((floats)_mm256_max_ps(a, b))
#define vsqrt(x) ((floats)_mm256_sqrt_ps(x))
#define round_to_int(x) ((ints)_mm256_cvtps_epi32(x))

#define HAS_HALVES
#define load_halves(at) ((floats)_mm256_cvtph_ps(_mm_loadu_si128((const void *)(at))))
#define round_to_halves(x) ((halves)_mm256_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))

INLINE __m256i lane_mask(size_t count)
{
    return (__m256i)((ints){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count);
}

INLINE ints load_partial(const void *at, size_t count)
{
    return (ints)_mm256_maskload_epi32(at, lane_mask(count));
}

INLINE void store_partial(void *at, ints x, size_t count)
{
    _mm256_maskstore_epi32(at, lane_mask(count), (__m256i)x);
}

INLINE ints load_bytes(const uint8_t *at, size_t count)
{
    if (count >= LANES)
        return (ints)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)at));
    uint64_t packed = 0;
    while (count--)
        packed = packed << 8 | at[count];
    return (ints)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)packed));
}

INLINE void store_bytes(uint8_t *at, ints x, size_t count)
{
    __m128i halves = _mm_packs_epi32(_mm256_castsi256_si128((__m256i)x),
                                     _mm256_extracti128_si256((__m256i)x, 1));
    __m128i narrow = _mm_packus_epi16(halves, halves);
    if (count >= LANES) {
        _mm_storel_epi64((void *)at, narrow);
        return;
    }
    for (uint64_t packed = (uint64_t)_mm_cvtsi128_si64(narrow); count--; packed >>= 8)
        *at++ = (uint8_t)packed;
}

#define HAS_STORE_NARROW

INLINE void store_narrow(uint8_t *at, const floats *x, size_t vectors, size_t count,
                         lnx_byte_range range)
{
    __m256i halves =
        _mm256_packs_epi32((__m256i)round_to_int(x[0]), (__m256i)round_to_int(x[vectors - 1]));
    halves = _mm256_adds_epi16(halves, _mm256_set1_epi32((int)range.zero));
    __m128i all =
        _mm_packus_epi16(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1));
    all = _mm_max_epu8(_mm_shuffle_epi32(all, 0xD8), _mm_set1_epi32((int)range.low));
    all = _mm_min_epu8(all, _mm_set1_epi32((int)range.high));
    if (count == vectors * LANES) {
        memcpy(at, &all, vectors * LANES);
        return;
    }
    __m128i kept = all; /* A call to memcpy would make the tile spill its registers. */
    for (size_t i = 0; i < count; i++)
        at[i] = ((volatile uint8_t *)&kept)[i];
}

#define HAS_NARROW

INLINE bytes narrow(const floats x[4], lnx_byte_range range)
{
    __m256i halves[2];
    for (size_t i = 0; i < 2; i++)
        halves[i] = _mm256_adds_epi16(_mm256_packs_epi32((__m256i)round_to_int(x[2 * i]),
                                                         (__m256i)round_to_int(x[2 * i + 1])),
                                      _mm256_set1_epi32((int)range.zero));
    __m256i all = _mm256_permutevar8x32_epi32(_mm256_packus_epi16(halves[0], halves[1]),
                                              (__m256i)(ints){0, 4, 1, 5, 2, 6, 3, 7});
    all = _mm256_max_epu8(all, _mm256_set1_epi32((int)range.low));
    return (bytes)_mm256_min_epu8(all, _mm256_set1_epi32((int)range.high));
}

#define HAS_TRANSLATE

INLINE __m256i look_up_sixteen(const uint8_t *entries, bytes x)
{
    return _mm256_shuffle_epi8(_mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)entries)),
                               (__m256i)x);
}

/* A shuffle reads bits 0 to 3 of an index, and gives 0 if bit 7 is set. Blends decide bits 4 to 6.
 */
INLINE bytes translate(const uint8_t *table, bytes x)
{
    __asm__ volatile("" : "+r"(table)); /* gcc would hoist the table's loads, and spill them. */
    __m256i found[8];
    UNROLL
    for (size_t i = 0; i < 8; i++)
        found[i] =
            look_up_sixteen(table + 16 * i, x) | look_up_sixteen(table + 128 + 16 * i, x ^ 0x80);
    UNROLL
    for (int bit = 4; bit < 7; bit++) {
        UNROLL
        for (size_t i = 0; i < 64U >> bit; i++)
            found[i] = _mm256_blendv_epi8(found[2 * i], found[2 * i + 1],
                                          (__m256i)((shorts)x << (7 - bit)));
    }
    return (bytes)found[0];
}

#define HAS_WIDE_DOT

INLINE shorts load_widened(const char *at)
{
    return (shorts)_mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)at));
}
