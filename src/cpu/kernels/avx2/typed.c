/* The typed kernels for AVX2, with or without VNNI. */
#include <immintrin.h>
#include <stdint.h>

#define TYPED_KERNELS lnx_avx2_typed_kernels
#define DOUBLE_LANES 4
#define PANEL_VECTORS 2
#define fmadd_doubles(a, b, c) _mm256_fmadd_pd(a, b, c)

#define HAS_TRUNCATE_TO_BYTES

/* A float that does not fit converts to INT32_MIN. */
static inline size_t truncate_to_bytes(unsigned char *y, const float *x, size_t count)
{
    __m256i least = _mm256_setzero_si256(), low[4];
    size_t done = 0;
    for (; done + 32 <= count; done += 32) {
        for (size_t i = 0; i < 4; i++) {
            const __m256i whole = _mm256_cvttps_epi32(_mm256_loadu_ps(x + done + 8 * i));
            least = _mm256_min_epi32(least, whole);
            low[i] = whole & _mm256_set1_epi32(0xFF);
        }
        const __m256i all = _mm256_packus_epi16(_mm256_packs_epi32(low[0], low[1]),
                                                _mm256_packs_epi32(low[2], low[3]));
        _mm256_storeu_si256(
            (void *)(y + done),
            _mm256_permutevar8x32_epi32(all, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7)));
    }
    return _mm256_movemask_epi8(_mm256_cmpeq_epi32(least, _mm256_set1_epi32(INT32_MIN))) ? 0 : done;
}

#include "cpu/kernels/templates/typed.h"
