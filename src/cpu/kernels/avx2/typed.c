/* The typed kernels for AVX2, with or without VNNI. */
#include <immintrin.h>

#define TYPED_KERNELS lnx_avx2_typed_kernels
#define DOUBLE_LANES 4
#define PANEL_VECTORS 2
#define fmadd_doubles(a, b, c) _mm256_fmadd_pd(a, b, c)

#include "cpu/kernels/templates/typed.h"
