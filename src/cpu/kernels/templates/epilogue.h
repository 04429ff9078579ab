/* The epilogue of a layer, for one row of a tile at a time. */
#pragma once

#include "cpu/kernels/templates/math.h"

#ifndef INPUT_OFFSET
#define INPUT_OFFSET 0
#endif

/* With only 16 registers, an epilogue within the tile makes gcc spill in the inner loop. */
#define FINISHES_IN_REGISTERS (TILE_VECTORS > 2)

INLINE lnx_byte_range make_range(float low, float high, int32_t zero)
{
    return (lnx_byte_range){(uint32_t)zero * 0x10001U, (uint32_t)((int32_t)low + zero) * 0x1010101U,
                            (uint32_t)((int32_t)high + zero) * 0x1010101U};
}

#ifndef HAS_STORE_NARROW
INLINE void store_narrow(uint8_t *at, const floats *x, size_t vectors, size_t count,
                         lnx_byte_range range)
{
    int32_t zero = (uint8_t)range.zero;
    floats low = splat((float)((uint8_t)range.low - zero)),
           high = splat((float)((uint8_t)range.high - zero));
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        store_bytes(at + v * LANES, round_between(x[v], low, high, splat_int(zero)),
                    lanes_left(v, vectors, count));
}
#endif

INLINE ints add_quantized(const lnx_qadd *add, ints a, ints b)
{
    floats sum =
        to_floats(a - add->a_zero) * add->a_scale + to_floats(b - add->b_zero) * add->b_scale;
    return round_between(sum, splat(add->low), splat(add->high), splat_int(add->zero));
}

INLINE ints load_channels(lnx_per_channel numbers, size_t channel, size_t count)
{
    if (numbers.varies)
        return load_ints((const int32_t *)numbers.data + channel, count);
    return numbers.data ? load_splat(numbers.data) : (ints){0};
}

static void prepare(lnx_epilogue_params *f, const lnx_epilogue *e, size_t channel, size_t channels)
{
    ints is_large = {0}; /* Whether a result could leave the range of int32, or be NaN. */
    for (size_t c = 0; c < channels; c += LANES) {
        size_t at = channel + c, count = channels - c;
        floats scale = e->scale.data ? (floats)load_channels(e->scale, at, count) : splat(1);
        /* Adding -0 changes nothing, not even the sign of a zero. */
        floats bias = e->bias.data ? (floats)load_channels(e->bias, at, count) : splat(-0.0F);
        words start =
            (words)load_channels(e->sum_bias, at, count) -
            (words)load_channels(e->weight_sums, at, count) * (uint32_t)(e->x_zero - INPUT_OFFSET);
        store_ints(f->start + c, (ints)start, LANES);
        store_ints(f->w_zero + c, load_channels(e->w_zero, at, count), LANES);
        store(f->scale + c, scale, LANES);
        store(f->bias + c, bias, LANES);
        is_large |= ~((magnitude(scale) <= 0.5F) & (magnitude(bias) <= 0x1p29F));
    }
    bool is_byte = e->finish == LNX_INT_TO_BYTE;
    size_t size = is_byte ? 1 : 4;
    f->result = (char *)e->result + channel * size;
    f->residual = e->residual ? (const char *)e->residual + channel * size : NULL;
    f->row_bytes = e->stride * size;
    f->channels = channels;
    f->finish = e->finish;
    f->has_scale = e->scale.data;
    f->has_bias = e->bias.data;
    f->has_low = e->low > -INFINITY;
    f->has_high = e->high < INFINITY;
    f->applies_gelu = e->applies_gelu;
    f->low = e->low;
    f->high = e->high;
    f->zero = e->zero;
    f->add = e->add;
    f->is_direct = !e->w_zero.data && !e->applies_gelu && e->finish != LNX_INT_TO_INT;
    if (is_byte && e->residual) {
        f->is_direct &= fabsf(e->add.a_scale) + fabsf(e->add.b_scale) <= 0x1p20F;
        f->unround = ROUNDER - (float)(e->zero - e->add.a_zero);
        f->range = make_range(e->add.low, e->add.high, e->add.zero);
    } else if (is_byte) {
        f->is_direct &= sum_lanes(to_floats(is_large)) == 0;
        f->range = make_range(e->low, e->high, e->zero);
    }
}

/* A tile's rows and vectors, as constants that its code is compiled for. */
typedef struct tile_size {
    size_t rows, vectors;
} tile_size;

#define EACH_SUM(size, r, v)                                                   \
    UNROLL                                                                     \
    for (size_t r = 0; r < (size).rows; r++) /* NOLINT(*-macro-parentheses) */ \
        UNROLL                                                                 \
    for (size_t v = 0; v < (size).vectors; v++) /* NOLINT(*-macro-parentheses) */

typedef floats tile_floats[LNX_MAX_TILE_ROWS][TILE_VECTORS];

/* The direct epilogues, for sums that have been made floats. They read every residual before they
 * store, since a load waits long for a partial store beside it. */

INLINE void finish_bytes(const lnx_epilogue_params *f, tile_size size, tile_floats y, size_t at)
{
    const size_t row_bytes = f->row_bytes, channels = f->channels;
    if (f->residual) {
        const uint8_t *residual = (const uint8_t *)f->residual + at;
        EACH_SUM (size, r, v) {
            floats a = least(most(y[r][v], splat(f->low)), splat(f->high)) + ROUNDER - f->unround;
            ints b = load_bytes(residual + r * row_bytes + v * LANES,
                                lanes_left(v, size.vectors, channels));
            y[r][v] = a * f->add.a_scale + to_floats(b - f->add.b_zero) * f->add.b_scale;
        }
    }
    const lnx_byte_range range = f->range;
    uint8_t *result = (uint8_t *)f->result + at;
    UNROLL
    for (size_t r = 0; r < size.rows; r++)
        store_narrow(result + r * row_bytes, y[r], size.vectors, channels, range);
}

INLINE void finish_floats(const lnx_epilogue_params *f, tile_size size, tile_floats y, size_t at,
                          size_t channels)
{
    const size_t stride = f->row_bytes / sizeof(float);
    if (f->residual) {
        const float *residual = (const float *)(f->residual + at);
        EACH_SUM (size, r, v)
            y[r][v] +=
                load(residual + r * stride + v * LANES, lanes_left(v, size.vectors, channels));
    }
    if (f->has_low) {
        EACH_SUM (size, r, v)
            y[r][v] = most(splat(f->low), y[r][v]);
    }
    if (f->has_high) {
        EACH_SUM (size, r, v)
            y[r][v] = least(splat(f->high), y[r][v]);
    }
    float *result = (float *)(f->result + at);
    EACH_SUM (size, r, v)
        store(result + r * stride + v * LANES, y[r][v], lanes_left(v, size.vectors, channels));
}

INLINE void finish_directly(const lnx_epilogue_params *f, tile_size size, tile_floats y, size_t row,
                            bool is_float)
{
    if (!is_float || f->has_scale) {
        EACH_SUM (size, r, v)
            y[r][v] *= load(f->scale + v * LANES, LANES);
    }
    if (f->has_bias) {
        EACH_SUM (size, r, v)
            y[r][v] += load(f->bias + v * LANES, LANES);
    }
    if (!is_float && f->finish == LNX_INT_TO_BYTE)
        finish_bytes(f, size, y, row * f->row_bytes);
    else
        finish_floats(f, size, y, row * f->row_bytes, f->channels);
}

/* Any epilogue, for one vector of channels in each of a tile's rows. The rows go side by side,
 * since GELU is a long chain. A lower tile repeats its last row. */
static void finish_column(const lnx_tile *tile, size_t top, size_t rows, size_t width,
                          size_t channel)
{
    const lnx_epilogue_params *restrict f = tile->params;
    size_t count = f->channels - channel, size = f->finish == LNX_INT_TO_BYTE ? 1 : 4;
    size_t first = (tile->row + top) * f->row_bytes + channel * size;
    floats y[LNX_MAX_TILE_ROWS];
    UNROLL
    for (size_t r = 0; r < LNX_MAX_TILE_ROWS; r++) {
        size_t row = lnx_min(r, rows - 1), at = first + row * f->row_bytes;
        words sums =
            (words)load_ints((const int32_t *)tile->sums + (top + row) * width + channel, LANES);
        if (tile->row_sums)
            sums -= (words)load_ints(f->w_zero + channel, LANES) *
                    (uint32_t)tile->row_sums[(top + row) * LANES];
        y[r] = (floats)sums;
        if (f->finish == LNX_INT_TO_INT)
            continue;
        y[r] = f->finish == LNX_FLOAT_TO_FLOAT ? y[r] : to_floats((ints)sums);
        y[r] = y[r] * load(f->scale + channel, LANES) + load(f->bias + channel, LANES);
        if (f->residual && f->finish != LNX_INT_TO_BYTE)
            y[r] += load((const float *)(f->residual + at), count);
    }
    if (f->applies_gelu)
        gelu_vectors(y, LNX_MAX_TILE_ROWS);
    UNROLL
    for (size_t r = 0; r < LNX_MAX_TILE_ROWS; r++) {
        size_t at = first + r * f->row_bytes;
        if (r >= rows)
            break;
        if (f->finish == LNX_INT_TO_BYTE) {
            ints q = round_between(y[r], splat(f->low), splat(f->high), splat_int(f->zero));
            if (f->residual)
                q = add_quantized(&f->add, q, load_bytes((const uint8_t *)f->residual + at, count));
            store_bytes((uint8_t *)f->result + at, q, count);
        } else {
            bool clamps = (f->has_low || f->has_high) && f->finish != LNX_INT_TO_INT;
            store((float *)(f->result + at),
                  clamps ? least(splat(f->high), most(splat(f->low), y[r])) : y[r], count);
        }
    }
}

INLINE void finish_rows(const lnx_tile *tile, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *f = tile->params;
    const ints *sums = tile->sums;
    bool is_float = f->finish == LNX_FLOAT_TO_FLOAT;
    for (size_t r = 0; r < rows; r++, sums += vectors) {
        tile_floats y;
        for (size_t v = 0; v < vectors; v++)
            y[0][v] = is_float ? (floats)sums[v] : to_floats(sums[v]);
        finish_directly(f, (tile_size){1, vectors}, y, tile->row + r, is_float);
    }
}

static __attribute__((noinline)) void finish_stored(const lnx_tile *tile, size_t rows,
                                                    size_t vectors)
{
    if (tile->params->is_direct) {
        UNROLL
        for (size_t known = 1; known <= TILE_VECTORS; known++)
            if (known == vectors)
                finish_rows(tile, rows, known);
        return;
    }
    for (size_t first = 0; first < rows; first += LNX_MAX_TILE_ROWS)
        for (size_t v = 0; v < vectors; v++)
            finish_column(tile, first, lnx_min(rows - first, LNX_MAX_TILE_ROWS), vectors * LANES,
                          v * LANES);
}
