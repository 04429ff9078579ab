/* The epilogue of a layer, which turns a tile's sums into results. gemm.h has its formula. */
#pragma once

#include "cpu/kernels/templates/math.h"

/* The templates' largest MR. Its sums take 12 of 16 registers, or 24 of 32. */
enum { TILE_ROWS = 6 };

#ifndef INPUT_OFFSET
#define INPUT_OFFSET 0
#endif

/* With only 16 registers, an epilogue within the tile makes gcc spill in the inner loop. */
#define EPILOGUE_IN_REGISTERS (TILE_VECTORS > 2)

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
        store_bytes(at + v * LANES, clamp_and_round(x[v], low, high, splat_int(zero)),
                    lanes_left(v, vectors, count));
}
#endif

INLINE ints add_quantized(const lnx_qadd *add, ints a, ints b)
{
    floats sum =
        to_floats(a - add->a_zero) * add->a_scale + to_floats(b - add->b_zero) * add->b_scale;
    return clamp_and_round(sum, splat(add->low), splat(add->high), splat_int(add->zero));
}

INLINE ints load_channels(lnx_per_channel numbers, size_t channel, size_t count)
{
    if (numbers.varies)
        return load_ints((const int32_t *)numbers.data + channel, count);
    return numbers.data ? load_splat(numbers.data) : (ints){0};
}

static void prepare(lnx_epilogue_params *params, const lnx_epilogue *e, size_t channel,
                    size_t channels)
{
    ints is_large = {0}; /* Whether a result could leave the range of int32, or be NaN. */
    for (size_t c = 0; c < channels; c += LANES) {
        size_t at = channel + c, count = channels - c;
        floats scale = e->scale.data ? (floats)load_channels(e->scale, at, count) : splat(1);
        /* Adding -0 changes nothing, not even the sign of a zero. */
        floats bias = e->bias.data ? (floats)load_channels(e->bias, at, count) : splat(-0.0F);
        uints start =
            (uints)load_channels(e->sum_bias, at, count) -
            (uints)load_channels(e->weight_sums, at, count) * (uint32_t)(e->x_zero - INPUT_OFFSET);
        store_ints(params->start + c, (ints)start, LANES);
        store_ints(params->w_zero + c, load_channels(e->w_zero, at, count), LANES);
        store(params->scale + c, scale, LANES);
        store(params->bias + c, bias, LANES);
        is_large |= ~((vabs(scale) <= 0.5F) & (vabs(bias) <= 0x1p29F));
    }
    bool is_byte = e->finish == LNX_INT_TO_BYTE;
    size_t size = is_byte ? 1 : 4;
    params->result = (char *)e->result + channel * size;
    params->residual = e->residual ? (const char *)e->residual + channel * size : NULL;
    params->row_bytes = e->stride * size;
    params->channels = channels;
    params->finish = e->finish;
    params->has_scale = e->scale.data;
    params->has_bias = e->bias.data;
    params->has_low = e->low > -INFINITY;
    params->has_high = e->high < INFINITY;
    params->applies_gelu = e->applies_gelu;
    params->low = e->low;
    params->high = e->high;
    params->zero = e->zero;
    params->add = e->add;
    params->has_fast_path = !e->w_zero.data && !e->applies_gelu && e->finish != LNX_INT_TO_INT;
    if (is_byte && e->residual) {
        params->has_fast_path &= fabsf(e->add.a_scale) + fabsf(e->add.b_scale) <= 0x1p20F;
        params->magic_bias_less_zero = MAGIC_BIAS - (float)(e->zero - e->add.a_zero);
        params->range = make_range(e->add.low, e->add.high, e->add.zero);
    } else if (is_byte) {
        params->has_fast_path &= sum_lanes(to_floats(is_large)) == 0;
        params->range = make_range(e->low, e->high, e->zero);
    }
}

typedef enum dot_kind { FLOAT_DOT, BYTE_DOT, SMALL_DOT, WIDE_DOT } dot_kind;

/* The constants that a tile is compiled for. The epilogue reads only its size. */
typedef struct tile_spec {
    size_t rows, vectors;
    dot_kind kind;
} tile_spec;

#define EACH_SUM(size, r, v)                                                   \
    UNROLL                                                                     \
    for (size_t r = 0; r < (size).rows; r++) /* NOLINT(*-macro-parentheses) */ \
        UNROLL                                                                 \
    for (size_t v = 0; v < (size).vectors; v++) /* NOLINT(*-macro-parentheses) */

typedef floats tile_floats[TILE_ROWS][TILE_VECTORS];

/* The fast epilogues take sums that have been converted to floats. They read every residual before
 * they store, since a load stalls behind a masked store beside it. */

INLINE void finish_bytes(const lnx_epilogue_params *params, tile_spec size, tile_floats y,
                         size_t at)
{
    const size_t row_bytes = params->row_bytes, channels = params->channels;
    if (params->residual) {
        const uint8_t *residual = (const uint8_t *)params->residual + at;
        EACH_SUM (size, r, v) {
            floats a = vmin(vmax(y[r][v], splat(params->low)), splat(params->high)) + MAGIC_BIAS -
                       params->magic_bias_less_zero;
            ints b = load_bytes(residual + r * row_bytes + v * LANES,
                                lanes_left(v, size.vectors, channels));
            y[r][v] =
                a * params->add.a_scale + to_floats(b - params->add.b_zero) * params->add.b_scale;
        }
    }
    const lnx_byte_range range = params->range;
    uint8_t *result = (uint8_t *)params->result + at;
    UNROLL
    for (size_t r = 0; r < size.rows; r++)
        store_narrow(result + r * row_bytes, y[r], size.vectors, channels, range);
}

INLINE void finish_floats(const lnx_epilogue_params *params, tile_spec size, tile_floats y,
                          size_t at, size_t channels)
{
    const size_t stride = params->row_bytes / sizeof(float);
    if (params->residual) {
        const float *residual = (const float *)(params->residual + at);
        EACH_SUM (size, r, v)
            y[r][v] +=
                load(residual + r * stride + v * LANES, lanes_left(v, size.vectors, channels));
    }
    if (params->has_low) {
        EACH_SUM (size, r, v)
            y[r][v] = vmax(splat(params->low), y[r][v]);
    }
    if (params->has_high) {
        EACH_SUM (size, r, v)
            y[r][v] = vmin(splat(params->high), y[r][v]);
    }
    float *result = (float *)(params->result + at);
    EACH_SUM (size, r, v)
        store(result + r * stride + v * LANES, y[r][v], lanes_left(v, size.vectors, channels));
}

INLINE void finish_fast(const lnx_epilogue_params *params, tile_spec size, tile_floats y,
                        size_t row, bool is_float)
{
    if (!is_float || params->has_scale) {
        EACH_SUM (size, r, v)
            y[r][v] *= load(params->scale + v * LANES, LANES);
    }
    if (params->has_bias) {
        EACH_SUM (size, r, v)
            y[r][v] += load(params->bias + v * LANES, LANES);
    }
    if (!is_float && params->finish == LNX_INT_TO_BYTE)
        finish_bytes(params, size, y, row * params->row_bytes);
    else
        finish_floats(params, size, y, row * params->row_bytes, params->channels);
}

/* The general epilogue, for one vector of channels in up to TILE_ROWS rows. The rows are
 * interleaved to hide GELU's latency. With fewer rows, the last is repeated but not stored. */
static void finish_column(const lnx_tile *tile, size_t top, size_t rows, size_t width,
                          size_t channel)
{
    const lnx_epilogue_params *restrict params = tile->params;
    size_t count = params->channels - channel, size = params->finish == LNX_INT_TO_BYTE ? 1 : 4;
    size_t first = (tile->row + top) * params->row_bytes + channel * size;
    floats y[TILE_ROWS];
    UNROLL
    for (size_t r = 0; r < TILE_ROWS; r++) {
        size_t row = lnx_min(r, rows - 1), at = first + row * params->row_bytes;
        uints sums =
            (uints)load_ints((const int32_t *)tile->sums + (top + row) * width + channel, LANES);
        if (tile->row_sums)
            sums -= (uints)load_ints(params->w_zero + channel, LANES) *
                    (uint32_t)tile->row_sums[(top + row) * LANES];
        y[r] = (floats)sums;
        if (params->finish == LNX_INT_TO_INT)
            continue;
        y[r] = params->finish == LNX_FLOAT_TO_FLOAT ? y[r] : to_floats((ints)sums);
        y[r] = y[r] * load(params->scale + channel, LANES) + load(params->bias + channel, LANES);
        if (params->residual && params->finish != LNX_INT_TO_BYTE)
            y[r] += load((const float *)(params->residual + at), count);
    }
    if (params->applies_gelu)
        gelu_vectors(y, TILE_ROWS);
    UNROLL
    for (size_t r = 0; r < TILE_ROWS; r++) {
        size_t at = first + r * params->row_bytes;
        if (r >= rows)
            break;
        if (params->finish == LNX_INT_TO_BYTE) {
            ints q = clamp_and_round(y[r], splat(params->low), splat(params->high),
                                     splat_int(params->zero));
            if (params->residual)
                q = add_quantized(&params->add, q,
                                  load_bytes((const uint8_t *)params->residual + at, count));
            store_bytes((uint8_t *)params->result + at, q, count);
        } else {
            bool clamps = (params->has_low || params->has_high) && params->finish != LNX_INT_TO_INT;
            store((float *)(params->result + at),
                  clamps ? vmin(splat(params->high), vmax(splat(params->low), y[r])) : y[r], count);
        }
    }
}

INLINE void finish_rows(const lnx_tile *tile, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *params = tile->params;
    const ints *sums = tile->sums;
    bool is_float = params->finish == LNX_FLOAT_TO_FLOAT;
    for (size_t r = 0; r < rows; r++, sums += vectors) {
        tile_floats y;
        for (size_t v = 0; v < vectors; v++)
            y[0][v] = is_float ? (floats)sums[v] : to_floats(sums[v]);
        finish_fast(params, (tile_spec){.rows = 1, .vectors = vectors}, y, tile->row + r, is_float);
    }
}

static __attribute__((noinline)) void finish_stored(const lnx_tile *tile, size_t rows,
                                                    size_t vectors)
{
    if (tile->params->has_fast_path) {
        UNROLL
        for (size_t known = 1; known <= TILE_VECTORS; known++)
            if (known == vectors)
                finish_rows(tile, rows, known);
        return;
    }
    for (size_t first = 0; first < rows; first += TILE_ROWS)
        for (size_t v = 0; v < vectors; v++)
            finish_column(tile, first, lnx_min(rows - first, TILE_ROWS), vectors * LANES,
                          v * LANES);
}
