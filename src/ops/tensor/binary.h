/* What the reference evaluator and the executor of binary share. */
#pragma once

#include <stdint.h>

/* It wraps around, and truncates the fraction that a negative exponent gives. */
static inline uint64_t lnx_integer_power(int64_t base, int64_t exponent)
{
    if (exponent < 0 && base != 1 && base != -1)
        return 0;
    uint64_t result = 1, square = (uint64_t)base;
    for (uint64_t bits = (uint64_t)exponent; bits; bits >>= 1, square *= square)
        if (bits & 1)
            result *= square;
    return result;
}
