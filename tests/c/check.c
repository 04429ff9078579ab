#include "check.h"

static uint32_t next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005U + 1;
    return (uint32_t)(state >> 32);
}

int64_t random_int(int64_t low, int64_t high)
{
    return low + (int64_t)(next_random() % (uint64_t)(high - low + 1));
}

float random_real(float low, float high)
{
    return low + (high - low) * (float)(next_random() >> 8) * 0x1p-24F;
}

size_t random_below(unsigned *seed, size_t limit)
{
    *seed = *seed * 1664525 + 1013904223;
    return (size_t)((*seed * 0x9E3779B97F4A7C15 >> 32) % limit);
}
