/* AVX2 with the 256-bit form of VNNI. */
#include "cpu/kernels/avx2/vector.h"

#define BYTE_KR 4

INLINE ints dot(ints sums, ints inputs, ints weights)
{
    return (ints)_mm256_dpbusd_epi32((__m256i)sums, (__m256i)inputs, (__m256i)weights);
}

INLINE ints wide_dot(ints sums, ints inputs, ints weights)
{
    return (ints)_mm256_dpwssd_epi32((__m256i)sums, (__m256i)inputs, (__m256i)weights);
}

#define ISA_NAME avxvnni
#define ONLY_DOT_KERNELS
#include "cpu/kernels/templates/table.h"
