/* Loads, stores and sums of lanes. A count is the elements that are left, and may pass LANES. */
#pragma once

INLINE ints splat_int(int32_t x)
{
    return (ints){0} + x;
}

INLINE floats splat(float x)
{
    return x - (floats){0}; /* Adding would lose the sign of -0, and so cost an instruction. */
}

INLINE ints load_ints(const void *at, size_t count)
{
    if (count < LANES)
        return load_part(at, count);
    ints x;
    memcpy(&x, at, sizeof x);
    return x;
}

INLINE void store_ints(void *at, ints x, size_t count)
{
    if (count < LANES)
        store_part(at, x, count);
    else
        memcpy(at, &x, sizeof x);
}

INLINE floats load(const float *at, size_t count)
{
    return (floats)load_ints(at, count);
}

INLINE void store(float *at, floats x, size_t count)
{
    store_ints(at, (ints)x, count);
}

/* The count for vector v of several, of which only the last may be partial. */
INLINE size_t lanes_left(size_t v, size_t vectors, size_t count)
{
    return v + 1 < vectors ? LANES : count - v * LANES;
}

INLINE ints load_splat(const void *at)
{
    int32_t x;
    memcpy(&x, at, sizeof x);
    return splat_int(x);
}

INLINE floats to_floats(ints x)
{
    return __builtin_convertvector(x, floats);
}

/* x, with filler in the lanes from count on. */
INLINE floats fill_rest(floats x, size_t count, float filler)
{
    static const int32_t numbers[LNX_MAX_LANES] = {0, 1, 2,  3,  4,  5,  6,  7,
                                                   8, 9, 10, 11, 12, 13, 14, 15};
    return count >= LANES ? x : pick(load_ints(numbers, LANES) < (int32_t)count, x, splat(filler));
}

/* Each lane's neighbour at that distance, which is a power of 2. */
INLINE floats swap_lanes(floats x, int distance)
{
    float swapped[LANES]; /* gcc 16 misjudges a vector that is set lane by lane. */
    UNROLL
    for (int i = 0; i < LANES; i++)
        swapped[i] = x[i ^ distance];
    return load(swapped, LANES);
}

/* Its order depends on LANES. sums.h has the sums that may reach a result. */
INLINE float sum_lanes(floats x)
{
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        x += swap_lanes(x, distance);
    return x[0];
}

INLINE float max_lane(floats x)
{
    UNROLL
    for (int distance = LANES / 2; distance; distance /= 2)
        x = most(x, swap_lanes(x, distance));
    return x[0];
}

/* rint(clamp(x, low, high)) + zero, where NaN counts as low. */
INLINE ints round_between(floats x, floats low, floats high, ints zero)
{
    return nearest(least(most(x, low), high)) + zero;
}
