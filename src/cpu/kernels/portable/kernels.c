#include "cpu/kernels/portable/vector.h"

#include "cpu/kernels/templates/table.h"

const lnx_kernels lnx_portable_kernels = {.name = "portable", KERNEL_TABLE};
