/* The primitives for Arm64's 128-bit vectors, which every Arm set shares. */
#pragma once

#include <arm_neon.h>

#define LANES 4
#define TILE_VECTORS 4

#include "cpu/kernels/templates/types.h"

#include "cpu/kernels/templates/generic.h"

#define fmadd(a, b, c) ((floats)vfmaq_f32(c, a, b))
#define vsqrt(x) ((floats)vsqrtq_f32(x))
#define round_to_int(x) ((ints)vcvtnq_s32_f32(x))

#define HAS_HALVES
#define load_halves(at) ((floats)vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(at))))
#define round_to_halves(x) ((halves)vcvt_f16_f32((float32x4_t)(x)))

INLINE ints load_bytes(const uint8_t *at, size_t count)
{
    uint32_t packed = 0;
    if (count >= LANES)
        memcpy(&packed, at, LANES);
    else
        memcpy(&packed, at, count);
    return (ints)vmovl_u16(vget_low_u16(vmovl_u8(vcreate_u8(packed))));
}

INLINE void store_bytes(uint8_t *at, ints x, size_t count)
{
    uint32_t packed = ((uints)vqtbl1q_u8((uint8x16_t)x, (uint8x16_t){0, 4, 8, 12}))[0];
    if (count >= LANES)
        memcpy(at, &packed, LANES);
    else
        memcpy(at, &packed, count);
}

#define HAS_NARROW

INLINE bytes narrow(const floats x[4], lnx_byte_range range)
{
    int16x8_t halves[2];
    for (size_t i = 0; i < 2; i++)
        halves[i] = vqaddq_s16(
            vqmovn_high_s32(vqmovn_s32(vcvtnq_s32_f32(x[2 * i])), vcvtnq_s32_f32(x[2 * i + 1])),
            (int16x8_t)vdupq_n_u32(range.zero));
    uint8x16_t all = vqmovun_high_s16(vqmovun_s16(halves[0]), halves[1]);
    all = vmaxq_u8(all, (uint8x16_t)vdupq_n_u32(range.low));
    return (bytes)vminq_u8(all, (uint8x16_t)vdupq_n_u32(range.high));
}

#define HAS_TRANSLATE

/* tbx leaves a byte as it is where the index is beyond its 64 entries. */
INLINE bytes translate(const uint8_t *table, bytes x)
{
    uint8x16_t y = vqtbl4q_u8(vld1q_u8_x4(table), (uint8x16_t)x);
    UNROLL
    for (size_t first = 64; first < 256; first += 64)
        y = vqtbx4q_u8(y, vld1q_u8_x4(table + first), (uint8x16_t)(x - (uint8_t)first));
    return (bytes)y;
}
