/* What the executors of norm share. */
#pragma once

#include "ops/infer.h"

/* Whether the scale and the bias are each absent, or have one entry for each of a row's. */
bool lnx_norm_has_row_parameters(const lnx_call *call);
