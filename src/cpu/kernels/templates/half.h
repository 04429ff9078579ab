/* Conversions between float16 and float32. */
#pragma once

#include "cpu/kernels/templates/math.h"

typedef uint16_t halves __attribute__((vector_size(2 * LANES)));

#ifndef HAS_HALVES
enum { HALF_REBIAS = (127 - 15) << 23, HALF_INFINITY = 0x7C00, HALF_NAN = 0x7E00 };

INLINE floats load_halves(const uint16_t *at)
{
    halves narrow;
    memcpy(&narrow, at, sizeof narrow);
    uints bits = __builtin_convertvector(narrow, uints);
    ints code = (ints)bits & 0x7FFF;
    ints normal = (code << 13) + HALF_REBIAS + ((code >= HALF_INFINITY) & HALF_REBIAS);
    floats size = blend(code < 0x400, to_floats(code) * 0x1p-24F, (floats)normal);
    return with_sign_of(size, (floats)(bits << 16));
}

/* Adding 0.5 rounds a subnormal number, and leaves its code in the low bits. */
INLINE halves round_to_halves(floats x)
{
    floats size = vmin(splat(0x1p16F), vabs(x));
    uints normal = ((uints)size - HALF_REBIAS + 0xFFF + ((uints)size >> 13 & 1)) >> 13;
    floats code = blend(size < 0x1p-14F, size + 0.5F, (floats)normal);
    code = blend(size <= 0x1p16F, code, (floats)splat_int(HALF_NAN));
    return __builtin_convertvector((uints)code | ((uints)x >> 16 & 0x8000), halves);
}
#endif

static void from_half(float *y, const uint16_t *x, size_t count)
{
    size_t i = 0;
    for (; i + LANES <= count; i += LANES)
        store(y + i, load_halves(x + i), LANES);
    if (i < count) {
        uint16_t rest[LANES] = {0};
        memcpy(rest, x + i, (count - i) * sizeof *x);
        store(y + i, load_halves(rest), count - i);
    }
}

static void to_half(uint16_t *y, const float *x, size_t count)
{
    for (; count >= LANES; count -= LANES, x += LANES, y += LANES) {
        const halves whole = round_to_halves(load(x, LANES));
        memcpy(y, &whole, sizeof whole);
    }
    if (count) {
        const halves rest = round_to_halves(load(x, count));
        memcpy(y, &rest, count * sizeof *y);
    }
}
