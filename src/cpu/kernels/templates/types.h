/* The vector types, for a folder that has defined LANES. The folder then defines:
 *
 *     TILE_VECTORS, BYTE_DEPTH      the width of a tile, and the bytes in one step of a product
 *     fused(a, b, c)                a * b + c, rounded once or twice
 *     least(a, b), most(a, b)       b if either is NaN
 *     root(x), nearest(x)           the square root; the nearest int32, ties to even
 *     load_part, store_part         the first count 32-bit lanes, of fewer than LANES
 *     load_bytes, store_bytes       the same, each lane as one uint8, for any count from 1 up
 *     dot(sums, inputs, weights)    one step of an integer product, which never saturates
 *     load_weights(at)              if BYTE_DEPTH is 2: int8 weights, widened as dot takes them
 *
 * It may also define INPUT_OFFSET, which dot subtracts from each input, and HAS_SMALL_DOT with
 * small_dot, a faster step of depth 4 for weights within LNX_SMALL_WEIGHT. HAS_WIDE_DOT brings
 * wide_dot, a step on pairs of int16, and load_widened, for bytes as 16 bits. HAS_STORE_NARROW, and
 * HAS_ZIP say that it has its own, faster form of those functions, and HAS_LOOK_UP that it can look
 * up a table of 16 in one instruction. */
#pragma once

#include <math.h>
#include <string.h>

#include "cpu/kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline, unused))
#ifdef LNX_SANITIZED /* Unrolled loops take many minutes to instrument. */
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* Adding it rounds a number of up to 22 bits to a whole one, which it leaves in the low bits. */
#define ROUNDER 0x1.8p23F

/* With __m512i for sums, gcc 12 spills them around every vpdpbusd, at a cost of nearly 4x. */
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t words __attribute__((vector_size(4 * LANES))); /* For arithmetic that wraps. */
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint8_t bytes __attribute__((vector_size(4 * LANES)));

/* Where the mask's lane is all ones, a, and else b. */
INLINE floats pick(ints mask, floats a, floats b)
{
    return (floats)((mask & (ints)a) | (~mask & (ints)b));
}
