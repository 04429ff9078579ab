/* AVX-512 with VNNI. */
#include <immintrin.h>

#define LANES 16
#define TILE_VECTORS 4
#define BYTE_KR 4

#include "cpu/kernels/templates/types.h"

#define fmadd(a, b, c) ((floats)_mm512_fmadd_ps(a, b, c))
#define vmin(a, b) ((floats)_mm512_min_ps(a, b))
#define vmax(a, b) ((floats)_mm512_max_ps(a, b))
#define vsqrt(x) ((floats)_mm512_sqrt_ps(x))
#define round_to_int(x) ((ints)_mm512_cvtps_epi32(x))

#define HAS_HALVES
#define load_halves(at) ((floats)_mm512_cvtph_ps(_mm256_loadu_si256((const void *)(at))))
#define round_to_halves(x) ((halves)_mm512_cvtps_ph(x, _MM_FROUND_TO_NEAREST_INT))

INLINE __mmask16 lane_mask(size_t count)
{
    return (__mmask16)((1U << count) - 1);
}

INLINE ints load_partial(const void *at, size_t count)
{
    return (ints)_mm512_maskz_loadu_epi32(lane_mask(count), at);
}

INLINE void store_partial(void *at, ints x, size_t count)
{
    _mm512_mask_storeu_epi32(at, lane_mask(count), (__m512i)x);
}

INLINE ints load_bytes(const uint8_t *at, size_t count)
{
    if (count >= LANES)
        return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)at));
    return (ints)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(lane_mask(count), at));
}

INLINE void store_bytes(uint8_t *at, ints x, size_t count)
{
    if (count >= LANES)
        _mm_storeu_si128((void *)at, _mm512_cvtepi32_epi8((__m512i)x));
    else
        _mm_mask_storeu_epi8(at, lane_mask(count), _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE ints dot(ints sums, ints inputs, ints weights)
{
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)inputs, (__m512i)weights);
}

#define HAS_STORE_NARROW
#define HAS_LOOK_UP

/* Gives each lane the table's entry that the low 4 bits of its index choose. */
INLINE floats look_up(floats table, ints index)
{
    return _mm512_permutexvar_ps((__m512i)index, table);
}

/* Packing and unpacking work within 128-bit quarters. This puts their 32-bit lanes in order. */
INLINE __m512i order_lanes(__m512i x)
{
    return _mm512_permutexvar_epi32(
        (__m512i)(ints){0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15}, x);
}

INLINE __m512i narrow_pair(floats a, floats b, uint32_t zero)
{
    return _mm512_adds_epi16(_mm512_packs_epi32((__m512i)round_to_int(a), (__m512i)round_to_int(b)),
                             _mm512_set1_epi32((int)zero));
}

INLINE void store_narrow(uint8_t *at, const floats *x, size_t vectors, size_t count,
                         lnx_byte_range range)
{
    __m512i first = narrow_pair(x[0], x[vectors > 1], range.zero);
    __m512i second = vectors > 2 ? narrow_pair(x[2], x[vectors - 1], range.zero) : first;
    __m512i all = order_lanes(_mm512_packus_epi16(first, second));
    __mmask64 mask = ~(uint64_t)0 >> (64 - count);
    if (vectors > 2) {
        all = _mm512_max_epu8(all, _mm512_set1_epi32((int)range.low));
        _mm512_mask_storeu_epi8(at, mask, _mm512_min_epu8(all, _mm512_set1_epi32((int)range.high)));
    } else {
        __m256i half =
            _mm256_max_epu8(_mm512_castsi512_si256(all), _mm256_set1_epi32((int)range.low));
        _mm256_mask_storeu_epi8(at, (__mmask32)mask,
                                _mm256_min_epu8(half, _mm256_set1_epi32((int)range.high)));
    }
}

#define HAS_TRANSLATE

/* Gives the pairs of entries that bits 0 to 5 of each index choose, in the table's lower or upper
 * half. */
INLINE __m512i look_up_pairs(const uint8_t *table, __m512i index, __mmask32 is_upper)
{
    __m512i halves[2];
    for (size_t i = 0; i < 2; i++)
        halves[i] = _mm512_permutex2var_epi16(_mm512_loadu_si512(table + 128 * i), index,
                                              _mm512_loadu_si512(table + 128 * i + 64));
    return _mm512_mask_blend_epi16(is_upper, halves[0], halves[1]);
}

/* Without VBMI only 16-bit lanes cross a vector. So the even and the odd bytes each fetch a pair of
 * entries, and a byte's lowest bit then chooses within its pair. */
INLINE bytes translate(const uint8_t *table, bytes x)
{
    const shorts both = (shorts)x;
    __m512i even =
        look_up_pairs(table, (__m512i)(both >> 1), _mm512_movepi16_mask((__m512i)(both << 8)));
    __m512i odd = look_up_pairs(table, (__m512i)(both >> 9), _mm512_movepi16_mask((__m512i)both));
    __m512i choice =
        (__m512i)(x & 1) | _mm512_set4_epi32(0x0E0E0C0C, 0x0A0A0808, 0x06060404, 0x02020000);
    return (bytes)_mm512_mask_shuffle_epi8(_mm512_shuffle_epi8(even, choice), 0xAAAAAAAAAAAAAAAA,
                                           odd, choice);
}

#define HAS_TRANSLATE_VECTORS

__attribute__((target("avx512vbmi"))) static size_t
translate_with_vbmi(uint8_t *y, const uint8_t *x, size_t count, const uint8_t *table)
{
    const __m512i a = _mm512_loadu_si512(table), b = _mm512_loadu_si512(table + 64);
    const __m512i c = _mm512_loadu_si512(table + 128), d = _mm512_loadu_si512(table + 192);
    size_t i = 0;
    for (; i + sizeof(bytes) <= count; i += sizeof(bytes)) {
        __m512i index = _mm512_loadu_si512(x + i);
        _mm512_storeu_si512(y + i, _mm512_mask_blend_epi8(_mm512_movepi8_mask(index),
                                                          _mm512_permutex2var_epi8(a, index, b),
                                                          _mm512_permutex2var_epi8(c, index, d)));
    }
    return i;
}

/* Returns the bytes that it has done. Of the CPUs with VNNI, only Cascade and Cooper Lake lack
 * VBMI. */
INLINE size_t translate_vectors(uint8_t *y, const uint8_t *x, size_t count, const uint8_t *table)
{
    return __builtin_cpu_supports("avx512vbmi") ? translate_with_vbmi(y, x, count, table) : 0;
}

#define HAS_WIDE_DOT

INLINE shorts load_widened(const char *at)
{
    return (shorts)_mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)at));
}

INLINE ints wide_dot(ints sums, ints inputs, ints weights)
{
    return (ints)_mm512_dpwssd_epi32((__m512i)sums, (__m512i)inputs, (__m512i)weights);
}

#define ISA_NAME avx512
#include "cpu/kernels/templates/table.h"
