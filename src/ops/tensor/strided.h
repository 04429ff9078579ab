/* transpose, broadcast and slice read their operand through strides. */
#pragma once

#include "ops/infer.h"

/* A started walk over the result of one of them, with the operand as walk operand 1. */
void lnx_start_strided(lnx_iterator *iter, const lnx_call *call);
