#include "kernels/avx2/vector.h"

#include "kernels/templates/table.h"

const lnx_kernels lnx_avx2_kernels = {.name = "avx2", KERNEL_TABLE};
