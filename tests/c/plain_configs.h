/* GEMM configs in plain C, with tiles and packed layouts that no instruction set has. The trials
 * run on them too, to show that an executor assumes nothing but what its config says. */
#pragma once

#include "cpu/kernels/kernels.h"

/* The portable kernels, with the next such config for integers or for floats. They are valid until
 * the next call. */
const lnx_kernels *next_plain_kernels(bool is_integer);

/* Fails unless each config's largest tile has been run. */
void check_plain_configs_ran(void);
