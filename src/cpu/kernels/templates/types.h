/* The vector types, and what an instruction set must supply for the templates.
 *
 * A set defines LANES, includes this file, defines the following, and then includes table.h:
 *
 *     ISA_NAME                      the name of its folder and of its row in isa.c
 *     TILE_VECTORS                  NR in vectors: 2 or 4
 *     BYTE_KR                       KR of dot: 4, or 2 for inputs that are widened to 16 bits
 *     fmadd(a, b, c)                a * b + c, rounded once or twice
 *     vmin(a, b), vmax(a, b)        b if either is NaN
 *     vsqrt(x), round_to_int(x)     the square root; the nearest int32, ties to even
 *     load_partial, store_partial   the first count 32-bit lanes, for a count below LANES
 *     load_bytes, store_bytes       the first count lanes as one uint8 each, for any count from 1
 *     dot(sums, inputs, weights)    adds BYTE_KR products to each lane, and never saturates
 *     load_weights(at)              if BYTE_KR is 2: int8 weights, widened as dot takes them
 *
 * These are optional, and each HAS_ macro announces what stands beside it:
 *
 *     ONLY_DOT_KERNELS              all but its integer tiles are those of the row above in isa.c
 *     FLOAT_GEMM, BYTE_GEMM         its own LNX_GEMM_CONFIG, of at most TILE_VECTORS vectors
 *     INPUT_OFFSET                  what every integer tile subtracts from each input
 *     HAS_PAIR_DOT                  if BYTE_KR is 2: faster forms of pair_dot and add_pairs
 *     HAS_WIDE_DOT                  wide_dot on pairs of int16, and load_widened, for Winograd
 *     HAS_STORE_NARROW              a faster form of store_narrow
 *     HAS_HALVES                    load_halves and round_to_halves, which convert float16
 *     HAS_UNFUSED_FMADD             an fmadd that rounds twice
 *     HAS_TRANSLATE                 translate, which looks up each byte in a table of 256
 *     HAS_TRANSLATE_VECTORS         translate_vectors, which may take the start of a row faster
 *     HAS_NARROW                    narrow, which is store_narrow from four vectors into one
 *     HAS_LOOK_UP                   look_up, in a table of 16 floats */
#pragma once

#include <math.h>
#include <string.h>

#include "cpu/kernels/kernels.h"

#define INLINE static inline __attribute__((always_inline, unused))
#ifdef __clang__
#define NOINLINE static __attribute__((noinline))
#else /* gcc would clone the epilogue for each constant argument, at 70 KB for each set. */
#define NOINLINE static __attribute__((noinline, noclone))
#endif
#ifdef LNX_SANITIZED /* Unrolled loops take many minutes to instrument. */
#define UNROLL
#else
#define UNROLL _Pragma("GCC unroll 16")
#endif

/* Adding this to a float below 2^22 in size rounds it to an integer, in the sum's low bits. */
#define MAGIC_BIAS 0x1.8p23F

/* With __m512i for sums, gcc 12 spills them around every vpdpbusd, at a cost of nearly 4x. */
typedef int32_t ints __attribute__((vector_size(4 * LANES)));
typedef uint32_t uints __attribute__((vector_size(4 * LANES))); /* For arithmetic that wraps. */
typedef float floats __attribute__((vector_size(4 * LANES)));
typedef uint16_t shorts __attribute__((vector_size(4 * LANES)));
typedef uint8_t bytes __attribute__((vector_size(4 * LANES)));

/* Gives a in the lanes where the mask is all ones, and b in the others. */
INLINE floats blend(ints mask, floats a, floats b)
{
    return (floats)((mask & (ints)a) | (~mask & (ints)b));
}
