/* Arm64 without the dot product instructions. */
#include "cpu/kernels/neon/vector.h"

#define BYTE_KR 2

INLINE ints load_weights(const char *at)
{
    return (ints)vmovl_s8(vld1_s8((const int8_t *)at));
}

/* The product of a uint8 and an int8 fits in 16 bits. */
INLINE ints dot(ints sums, ints inputs, ints weights)
{
    return vpadalq_s16(sums, vmulq_s16((int16x8_t)inputs, (int16x8_t)weights));
}

#define ISA_NAME neon
#include "cpu/kernels/templates/table.h"
