/* transpose, broadcast and slice read their operand through strides. */
#pragma once

#include "ops/infer.h"

/* Describes an iteration over the result of such a call, with the input as its operand 1. */
void lnx_init_strided(lnx_iterator *iter, const lnx_call *call);
