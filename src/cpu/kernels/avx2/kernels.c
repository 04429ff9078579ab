/* AVX2. Bytes are widened for vpmaddwd, since vpmaddubsw saturates unless the weights are small. */
#include "cpu/kernels/avx2/vector.h"

#define BYTE_KR 2
#define HAS_SMALL_DOT

INLINE ints load_weights(const char *at)
{
    return (ints)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)at));
}

INLINE ints dot(ints sums, ints inputs, ints weights)
{
    sums = (ints)((uints)sums + (uints)_mm256_madd_epi16((__m256i)inputs, (__m256i)weights));
    __asm__("" : "+x"(sums)); /* Stops gcc from hoisting the products, which would spill. */
    return sums;
}

INLINE ints small_dot(ints sums, ints inputs, ints weights)
{
    return dot(sums, (ints)_mm256_maddubs_epi16((__m256i)inputs, (__m256i)weights),
               (ints)_mm256_set1_epi16(1));
}

#define ISA_NAME avx2
#include "cpu/kernels/templates/table.h"
