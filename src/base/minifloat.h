/* The floating-point types of 16 bits and fewer, to and from double. */
#pragma once

#include "base/common.h"

double lnx_minifloat_decode(lnx_dtype dtype, uint32_t bits);

/* Rounds to nearest, ties to even. With saturate, a float8 that overflows becomes the largest
 * finite value rather than infinity or NaN. float6 and float4 always saturate. float8_e8m0 rounds
 * up. */
uint32_t lnx_minifloat_encode(lnx_dtype dtype, double value, bool saturate);
