#include "cpu/convert.h"

#include <math.h>

bool lnx_is_convertible(const lnx_kernels *kernels, lnx_dtype dtype)
{
    return lnx_kernels_of(kernels, dtype) ||
           (lnx_minifloat_of(dtype) && lnx_dtype_bits(dtype) >= 8);
}

static void decode(const lnx_kernels *kernels, float *y, lnx_dtype from, const void *x,
                   size_t count)
{
    uint32_t codes[LNX_CHUNK];
    if (lnx_dtype_bits(from) == 16) {
        (from == LNX_FLOAT16 ? kernels->from_half : kernels->typed->from_bfloat16)(y, x, count);
        return;
    }
    lnx_kernels_of(kernels, LNX_UINT8)->cast(LNX_UINT32, codes, x, count);
    kernels->typed->decode(y, codes, count, *lnx_minifloat_of(from));
}

/* An inexact result gets an odd last bit, so that rounding it again to fewer bits is harmless. */
static void round_to_odd(float *y, const double *x, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        const float near = (float)x[i];
        const double excess = fabsf(near) - fabs(x[i]);
        uint32_t bits;
        memcpy(&bits, &near, sizeof bits);
        bits = (bits - (excess > 0)) | (fabs(excess) > 0);
        memcpy(y + i, &bits, sizeof bits);
    }
}

/* Only bfloat16 reaches the integers that float32 does not hold exactly. */
void lnx_round_to_minifloats(const lnx_kernels *kernels, lnx_dtype to, lnx_dtype from,
                             const void *x, size_t count, void *y, bool saturate)
{
    lnx_chunk room[2];
    if (from == LNX_FLOAT64 ||
        (to == LNX_BFLOAT16 && from != LNX_FLOAT32 && lnx_dtype_bits(from) >= 32)) {
        round_to_odd(room[0].floats, lnx_convert(kernels, LNX_FLOAT64, from, x, count, &room[1]),
                     count);
        x = room[0].floats;
    } else {
        x = lnx_convert(kernels, LNX_FLOAT32, from, x, count, &room[0]);
    }
    if (lnx_dtype_bits(to) == 16) {
        (to == LNX_FLOAT16 ? kernels->to_half : kernels->typed->to_bfloat16)(y, x, count);
        return;
    }
    kernels->typed->encode(room[1].codes, x, count, *lnx_minifloat_of(to), saturate);
    lnx_kernels_of(kernels, LNX_UINT32)->cast(LNX_UINT8, y, room[1].codes, count);
}

const void *lnx_convert(const lnx_kernels *kernels, lnx_dtype to, lnx_dtype from, const void *x,
                        size_t count, void *room)
{
    if (from == to && from != LNX_BOOL)
        return x;
    const lnx_type_kernels *source = lnx_kernels_of(kernels, from);
    lnx_chunk between;
    if (!lnx_kernels_of(kernels, to)) {
        lnx_round_to_minifloats(kernels, to, from, x, count, room, true);
    } else if (!source) {
        decode(kernels, to == LNX_FLOAT32 ? room : between.floats, from, x, count);
        if (to != LNX_FLOAT32)
            lnx_kernels_of(kernels, LNX_FLOAT32)->cast(to, room, between.floats, count);
    } else if (from == LNX_BOOL) {
        source->cast(LNX_BOOL, &between, x, count);
        source->cast(to, room, &between, count);
    } else {
        source->cast(to, room, x, count);
    }
    return room;
}

/* Packed integers are taken in groups, whose loops have constant lengths and so are vectorized. */
enum { GROUP = 128 };

typedef struct packing {
    const lnx_tensor *packed;
    int8_t *wide;
    bool packs;
} packing;

static inline __attribute__((always_inline)) void
move_group(uint8_t *restrict bytes, int8_t *restrict wide, int8_t low, unsigned bits, bool packs)
{
    const unsigned mask = (1U << bits) - 1, each = 8 / bits;
    const int8_t high = (int8_t)(low + (int)mask);
    for (size_t i = 0; packs && i < GROUP; i++)
        wide[i] = (int8_t)(wide[i] < low ? low : wide[i] > high ? high : wide[i]);
    for (size_t i = 0; packs && i < GROUP / each; i++) {
        unsigned byte = 0;
#pragma GCC unroll 4
        for (unsigned j = 0; j < each; j++)
            byte |= ((uint8_t)wide[i * each + j] & mask) << j * bits;
        bytes[i] = (uint8_t)byte;
    }
    for (size_t i = 0; !packs && i < GROUP / each; i++) {
#pragma GCC unroll 4
        for (unsigned j = 0; j < each; j++)
            wide[i * each + j] = (int8_t)((int)(((bytes[i] >> j * bits) - low) & mask) + low);
    }
}

static void move_groups(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const packing *p = work;
    const size_t all = lnx_tensor_count(p->packed), bits = lnx_dtype_bits(p->packed->dtype);
    const int8_t low = (int8_t)lnx_dtype_lowest(p->packed->dtype);
    for (size_t at = first * GROUP; at < end * GROUP; at += GROUP) {
        const size_t count = lnx_min(all - at, GROUP), size = lnx_divide_up(count * bits, 8);
        uint8_t bytes[GROUP / 2] = {0}, *packed = (uint8_t *)p->packed->data + at * bits / 8;
        int8_t wide[GROUP] = {0};
        if (p->packs)
            memcpy(wide, p->wide + at, count);
        else
            memcpy(bytes, packed, size);
        if (bits == 4)
            move_group(bytes, wide, low, 4, p->packs);
        else
            move_group(bytes, wide, low, 2, p->packs);
        if (p->packs)
            memcpy(packed, bytes, size);
        else
            memcpy(p->wide + at, wide, count);
    }
}

void lnx_unpack_integers(const lnx_job *job, int8_t *y, const lnx_tensor *x)
{
    lnx_for_ranges(job, lnx_divide_up(lnx_tensor_count(x), GROUP), GROUP, move_groups,
                   &(packing){x, y, false});
}

void lnx_pack_integers(const lnx_job *job, const lnx_tensor *y, const int8_t *x)
{
    lnx_for_ranges(job, lnx_divide_up(lnx_tensor_count(y), GROUP), GROUP, move_groups,
                   &(packing){y, (int8_t *)x, true});
}
