/* The typed kernels for any CPU. */
#define TYPED_KERNELS lnx_portable_typed_kernels
#define DOUBLE_LANES 2
#define PANEL_VECTORS 2
#define fmadd_doubles(a, b, c) ((a) * (b) + (c))

#include "cpu/kernels/templates/typed.h"
