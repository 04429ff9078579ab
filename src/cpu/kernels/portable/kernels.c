/* The portable set: 128-bit vectors, which the compiler maps to whatever the CPU is sure to have.
 */
#define LANES 4
#define TILE_VECTORS 2
#define BYTE_KR 2

#include "cpu/kernels/templates/types.h"

#include "cpu/kernels/templates/generic.h"

#define HAS_UNFUSED_FMADD

INLINE floats fmadd(floats a, floats b, floats c)
{
    return a * b + c;
}

INLINE floats vsqrt(floats x)
{
    return (floats){sqrtf(x[0]), sqrtf(x[1]), sqrtf(x[2]), sqrtf(x[3])};
}

INLINE ints round_to_int(floats x)
{
    return (ints)((uints)(x + MAGIC_BIAS) - 0x4B400000); /* These are MAGIC_BIAS's bits. */
}

INLINE ints load_bytes(const uint8_t *at, size_t count)
{
    if (count >= LANES)
        return (ints){at[0], at[1], at[2], at[3]};
    return (ints){at[0], count > 1 ? at[1] : 0, count > 2 ? at[2] : 0, 0};
}

INLINE void store_bytes(uint8_t *at, ints x, size_t count)
{
    UNROLL
    for (size_t i = 0; i < LANES; i++)
        if (i < count)
            at[i] = (uint8_t)x[i];
}

INLINE ints load_weights(const char *at)
{
    int8_t narrow __attribute__((vector_size(2 * LANES)));
    memcpy(&narrow, at, sizeof narrow);
    return (ints) __builtin_convertvector(narrow, shorts);
}

/* The product of a uint8 and an int8 fits in 16 bits. */
INLINE ints dot(ints sums, ints inputs, ints weights)
{
    ints products = (ints)((shorts)inputs * (shorts)weights);
    return (ints)((uints)sums + (uints)((products >> 16) + ((ints)((uints)products << 16) >> 16)));
}

#define ISA_NAME portable
#include "cpu/kernels/templates/table.h"
