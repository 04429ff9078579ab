/* The typed kernels for NEON, with or without dot products. */
#include <arm_neon.h>

#define TYPED_KERNELS lnx_neon_typed_kernels
#define DOUBLE_LANES 2
#define PANEL_VECTORS 4
#define fmadd_doubles(a, b, c) \
    ((doubles)vfmaq_f64((float64x2_t)(c), (float64x2_t)(a), (float64x2_t)(b)))

#include "cpu/kernels/templates/typed.h"
