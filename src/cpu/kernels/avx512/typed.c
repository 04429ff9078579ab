/* The typed kernels for AVX-512. */
#include <immintrin.h>

#define TYPED_KERNELS lnx_avx512_typed_kernels
#define DOUBLE_LANES 8
#define PANEL_VECTORS 4
#define fmadd_doubles(a, b, c) _mm512_fmadd_pd(a, b, c)

#include "cpu/kernels/templates/typed.h"
