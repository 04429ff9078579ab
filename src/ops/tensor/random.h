/* What the reference evaluator and the executor of random share. */
#pragma once

#include "ops/infer.h"

typedef void lnx_double_function(int kind, double *y, const double *x, size_t count);

/* Sets the result. The kernel takes the logarithms, unless it is NULL. */
lnx_status lnx_draw_numbers(const lnx_call *call, lnx_double_function *kernel);
