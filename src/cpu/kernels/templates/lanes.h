/* Loads, stores and sums of lanes. A count of elements left may exceed LANES. */
#pragma once

#include "cpu/kernels/shuffle.h"

/* Runs the statement for each vector of a row, which starts at i and has the elements that are
 * left. The loop over whole vectors has no test for the last, which matters if the statement is
 * short. */
/* NOLINTBEGIN(*-macro-parentheses) */
#define EACH_VECTOR(count, statement)                                               \
    do {                                                                            \
        size_t i = 0, left = LANES;                                                 \
        _Pragma("GCC unroll 2") for (; i + LANES <= (count); i += LANES) statement; \
        left = (count) % LANES;                                                     \
        if (left)                                                                   \
            statement;                                                              \
    } while (0)
/* NOLINTEND(*-macro-parentheses) */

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
        return load_partial(at, count);
    ints x;
    memcpy(&x, at, sizeof x);
    return x;
}

INLINE void store_ints(void *at, ints x, size_t count)
{
    if (count < LANES)
        store_partial(at, x, count);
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

/* The elements in vector v of a row of count elements. Only the last vector may be partial. */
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

INLINE ints lane_numbers(void)
{
    static const int32_t lanes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return load_ints(lanes, LANES);
}

/* Puts filler in the lanes from count on. */
INLINE floats fill_tail(floats x, size_t count, float filler)
{
    return count >= LANES ? x : blend(lane_numbers() < (int32_t)count, x, splat(filler));
}

/* Exchanges lanes i and i ^ distance, where distance is a power of 2. */
INLINE floats swap_lanes(floats x, int distance)
{
    float swapped[LANES]; /* gcc 16 misjudges a vector that is set lane by lane. */
    UNROLL
    for (int i = 0; i < LANES; i++)
        swapped[i] = x[i ^ distance];
    return load(swapped, LANES);
}

/* The order of this sum depends on LANES, so a sum that reaches a result must use sums.h. */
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
        x = vmax(x, swap_lanes(x, distance));
    return x[0];
}

/* rint(clamp(x, low, high)) + zero, where NaN counts as low. */
INLINE ints clamp_and_round(floats x, floats low, floats high, ints zero)
{
    return round_to_int(vmin(vmax(x, low), high)) + zero;
}
