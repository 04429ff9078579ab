/* AVX-512 with VNNI. */
#pragma once

#include <immintrin.h>

#define LANES 16
#define TILE_VECTORS 4
#define BYTE_DEPTH 4

#include "kernels/templates/types.h"

INLINE floats fused(floats a, floats b, floats c)
{
    return _mm512_fmadd_ps(a, b, c);
}

INLINE floats least(floats a, floats b)
{
    return _mm512_min_ps(a, b);
}

INLINE floats most(floats a, floats b)
{
    return _mm512_max_ps(a, b);
}

INLINE floats root(floats x)
{
    return _mm512_sqrt_ps(x);
}

INLINE ints nearest(floats x)
{
    return (ints)_mm512_cvtps_epi32(x);
}

INLINE __mmask16 first_lanes(size_t count)
{
    return (__mmask16)((1U << count) - 1);
}

INLINE ints load_part(const void *at, size_t count)
{
    return (ints)_mm512_maskz_loadu_epi32(first_lanes(count), at);
}

INLINE void store_part(void *at, ints x, size_t count)
{
    _mm512_mask_storeu_epi32(at, first_lanes(count), (__m512i)x);
}

INLINE ints load_bytes(const uint8_t *at, size_t count)
{
    if (count >= LANES)
        return (ints)_mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)at));
    return (ints)_mm512_cvtepu8_epi32(_mm_maskz_loadu_epi8(first_lanes(count), at));
}

INLINE void store_bytes(uint8_t *at, ints x, size_t count)
{
    if (count >= LANES)
        _mm_storeu_si128((void *)at, _mm512_cvtepi32_epi8((__m512i)x));
    else
        _mm_mask_storeu_epi8(at, first_lanes(count), _mm512_cvtepi32_epi8((__m512i)x));
}

INLINE ints dot(ints sums, ints inputs, ints weights)
{
    return (ints)_mm512_dpbusd_epi32((__m512i)sums, (__m512i)inputs, (__m512i)weights);
}
