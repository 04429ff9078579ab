#include "kernels/portable/vector.h"

#include "kernels/templates/table.h"

const lnx_kernels lnx_portable_kernels = {.name = "portable", KERNEL_TABLE};
