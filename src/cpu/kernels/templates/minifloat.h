/* Conversions between float32 and the codes of a narrower float type, done on their bits. */
#pragma once

typedef union float_bits {
    float real;
    uint32_t bits;
} float_bits;

enum { FLOAT_INFINITY = 0x7F800000, FLOAT_NAN = 0x7FC00000 };

/* The float whose last bit is worth the type's least subnormal number. Adding it to such a number
 * rounds that, and leaves its code in the low bits. */
INLINE float_bits subnormal_rounder(lnx_minifloat type)
{
    return (float_bits){.bits = (uint32_t)(127 + 24 - type.bias - type.mantissa_bits) << 23};
}

static void decode_minifloats(float *restrict y, const uint32_t *x, size_t count,
                              lnx_minifloat type)
{
    const uint32_t shift = 23 - (uint32_t)type.mantissa_bits;
    const uint32_t rebias = (uint32_t)(127 - type.bias) << 23;
    const uint32_t sign_shift = (uint32_t)__builtin_clz(type.sign);
    const float_bits rounder = subnormal_rounder(type);
    for (size_t i = 0; i < count; i++) {
        const int32_t code = (int32_t)(x[i] & (type.sign - 1));
        const float_bits small = {(float_bits){.bits = rounder.bits + code}.real - rounder.real};
        uint32_t bits =
            code >> type.mantissa_bits ? ((uint32_t)code << shift) + rebias : small.bits;
        bits |= code > (int32_t)type.largest ? FLOAT_INFINITY : 0;
        bits |= x[i] == type.nan || x[i] == (type.nan | type.sign) ? FLOAT_NAN : 0;
        y[i] = (float_bits){.bits = bits | (x[i] & type.sign) << sign_shift}.real;
    }
}

static void encode_minifloats(uint32_t *restrict y, const float *x, size_t count,
                              lnx_minifloat type, bool saturate)
{
    const uint32_t shift = 23 - (uint32_t)type.mantissa_bits;
    const int32_t rebias = (127 - type.bias) << 23;
    const uint32_t below_half = (1U << (shift - 1)) - 1;
    const uint32_t overflow = lnx_overflow_code(&type, saturate);
    const uint32_t sign_of_zero = lnx_lacks_negative_zero(&type) ? 0 : type.sign;
    const float_bits rounder = subnormal_rounder(type);
    for (size_t i = 0; i < count; i++) {
        const float_bits size = {fabsf(x[i])};
        const uint32_t small = (float_bits){size.real + rounder.real}.bits - rounder.bits;
        uint32_t code = (size.bits - rebias + below_half + (size.bits >> shift & 1)) >> shift;
        code = (int32_t)size.bits < rebias + (1 << 23) ? small : code;
        code = (int32_t)code > (int32_t)type.largest ? overflow : code;
        code = (int32_t)size.bits > FLOAT_INFINITY ? type.nan : code;
        y[i] = code | (-((float_bits){x[i]}.bits >> 31) & (code ? type.sign : sign_of_zero));
    }
}

/* A bfloat16 is the top half of a float32, so it needs few of those steps. */
static void from_bfloat16(float *restrict y, const uint16_t *x, size_t count)
{
    MAP(uint32_t, (uint32_t)x[i] << 16);
}

static void to_bfloat16(uint16_t *restrict y, const float *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const uint32_t bits = (float_bits){x[i]}.bits, is_nan = -(uint32_t)(isnan(x[i]) != 0);
        const uint32_t rounding = 0x7FFF + (bits >> 16 & 1);
        y[i] = (uint16_t)(((bits + (rounding & ~is_nan)) | (is_nan & FLOAT_NAN)) >> 16);
    }
}
