/* AVX2. dot widens bytes for vpmaddwd. Their matrix product is in split_gemm.c. */
#include "cpu/kernels/avx2/vector.h"

#define BYTE_KR 2

#define HAS_PAIR_DOT

INLINE shorts pair_dot(shorts sums, ints codes, ints inputs)
{
    shorts products = (shorts)_mm256_maddubs_epi16((__m256i)codes, (__m256i)inputs);
    if (__builtin_constant_p(sums[0]))
        return sums + products;
    __asm__("vpaddw %1, %0, %0" : "+x"(sums) : "x"(products)); /* gcc would reorder, and spill. */
    return sums;
}

INLINE ints add_pairs(shorts x)
{
    return (ints)_mm256_madd_epi16((__m256i)x, _mm256_set1_epi16(1));
}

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

extern const lnx_gemm_config lnx_avx2_split_gemm;

#define BYTE_GEMM lnx_avx2_split_gemm
#define ISA_NAME avx2
#include "cpu/kernels/templates/table.h"
