#include "base/minifloat.h"

#include <math.h>

static const lnx_minifloat layouts[] = {
    [LNX_FLOAT16] = {10, 15, 0x8000, 0x7BFF, 0x7C00, 0x7E00},
    [LNX_BFLOAT16] = {7, 127, 0x8000, 0x7F7F, 0x7F80, 0x7FC0},
    [LNX_FLOAT8_E4M3FN] = {3, 7, 0x80, 0x7E, 0, 0x7F},
    [LNX_FLOAT8_E4M3FNUZ] = {3, 8, 0x80, 0x7F, 0, 0x80},
    [LNX_FLOAT8_E5M2] = {2, 15, 0x80, 0x7B, 0x7C, 0x7E},
    [LNX_FLOAT8_E5M2FNUZ] = {2, 16, 0x80, 0x7F, 0, 0x80},
    /* float6 and float4 have no NaN, which becomes negative zero. */
    [LNX_FLOAT6_E2M3] = {3, 1, 0x20, 0x1F, 0, 0x20},
    [LNX_FLOAT6_E3M2] = {2, 3, 0x20, 0x1F, 0, 0x20},
    [LNX_FLOAT4_E2M1] = {1, 1, 0x8, 0x7, 0, 0x8},
};

enum { E8M0_BIAS = 127, E8M0_NAN = 255 };

const lnx_minifloat *lnx_minifloat_of(lnx_dtype dtype)
{
    return (size_t)dtype < LNX_COUNT_OF(layouts) && layouts[dtype].sign ? &layouts[dtype] : NULL;
}

uint32_t lnx_overflow_code(const lnx_minifloat *type, bool saturate)
{
    bool is_float8 = type->sign == 0x80, is_narrower = type->sign < 0x80;
    if (is_narrower || (is_float8 && saturate))
        return type->largest;
    return type->infinity ? type->infinity : type->nan;
}

double lnx_minifloat_decode(lnx_dtype dtype, uint32_t bits)
{
    if (dtype == LNX_FLOAT8_E8M0)
        return bits == E8M0_NAN ? NAN : ldexp(1, (int)bits - E8M0_BIAS);
    const lnx_minifloat *type = &layouts[dtype];
    if (lnx_lacks_negative_zero(type) && bits == type->nan)
        return NAN;
    uint32_t code = bits & (type->sign - 1), one = 1U << type->mantissa_bits;
    double magnitude;
    if (code > type->largest)
        magnitude = code == type->infinity ? INFINITY : NAN;
    else if (code < one)
        magnitude = ldexp(code, 1 - type->bias - type->mantissa_bits);
    else
        magnitude = ldexp(one + code % one, (int)(code / one) - type->bias - type->mantissa_bits);
    return bits & type->sign ? -magnitude : magnitude;
}

static uint32_t encode_e8m0(double value, bool saturate)
{
    if (isnan(value))
        return E8M0_NAN;
    double size = fabs(value), exponent = logb(size); /* Infinite for 0 and for infinity. */
    double code = exponent + (isfinite(exponent) && size > ldexp(1, (int)exponent)) + E8M0_BIAS;
    if (code >= 0 && code < E8M0_NAN)
        return (uint32_t)code;
    return !saturate ? E8M0_NAN : code < 0 ? 0 : E8M0_NAN - 1;
}

/* The code of a magnitude if the exponent had no upper limit. */
static uint32_t round_magnitude(const lnx_minifloat *type, double magnitude)
{
    if (isinf(magnitude))
        return UINT32_MAX;
    int lowest = 1 - type->bias;
    int exponent = magnitude < ldexp(1, lowest) ? lowest : ilogb(magnitude);
    double steps = nearbyint(ldexp(magnitude, type->mantissa_bits - exponent));
    return ((uint32_t)(exponent - lowest) << type->mantissa_bits) + (uint32_t)steps;
}

uint32_t lnx_minifloat_encode(lnx_dtype dtype, double value, bool saturate)
{
    if (dtype == LNX_FLOAT8_E8M0)
        return encode_e8m0(value, saturate);
    const lnx_minifloat *type = &layouts[dtype];
    uint32_t sign = signbit(value) ? type->sign : 0;
    if (isnan(value))
        return type->nan | sign;
    uint32_t code = round_magnitude(type, fabs(value));
    if (code > type->largest)
        code = lnx_overflow_code(type, saturate);
    return code == 0 && lnx_lacks_negative_zero(type) ? 0 : code | sign;
}
