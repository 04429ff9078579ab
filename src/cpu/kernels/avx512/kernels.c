#include "cpu/kernels/avx512/vector.h"

#include "cpu/kernels/templates/table.h"

const lnx_kernels lnx_avx512_kernels = {.name = "avx512", KERNEL_TABLE};
