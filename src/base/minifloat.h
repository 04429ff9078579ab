/* The floating-point types of 16 bits and fewer, to and from double. */
#pragma once

#include "base/common.h"

/* Codes are without the sign bit, except for the NaN that takes the place of negative zero. */
typedef struct lnx_minifloat {
    int mantissa_bits, bias;
    uint32_t sign, largest, infinity, nan; /* infinity is 0 where the type has none. */
} lnx_minifloat;

/* NULL for any other type, and for float8_e8m0, which has neither sign nor mantissa. */
const lnx_minifloat *lnx_minifloat_of(lnx_dtype dtype);

static inline bool lnx_lacks_negative_zero(const lnx_minifloat *type)
{
    return type->nan == 0x80;
}

/* The code of a magnitude that is too large. */
uint32_t lnx_overflow_code(const lnx_minifloat *type, bool saturate);

double lnx_minifloat_decode(lnx_dtype dtype, uint32_t bits);

/* Rounds to nearest, ties to even. With saturate, a float8 that overflows becomes the largest
 * finite value rather than infinity or NaN. float6 and float4 always saturate. float8_e8m0 rounds
 * up. */
uint32_t lnx_minifloat_encode(lnx_dtype dtype, double value, bool saturate);
