/* The epilogue of a layer, which turns a tile's sums into results. gemm.h has its formula. */
#pragma once

#include "cpu/kernels/templates/activation.h"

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

/* store_narrow for four whole vectors. A load of all would stall after several stores. */
INLINE void store_four_narrow(uint8_t *at, const floats x[4], lnx_byte_range range)
{
#ifdef HAS_NARROW
    store_ints(at, (ints)narrow(x, range), LANES);
#else
    UNROLL
    for (size_t i = 0; i < 4; i += TILE_VECTORS)
        store_narrow(at + i * LANES, x + i, TILE_VECTORS, (size_t)TILE_VECTORS * LANES, range);
#endif
}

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
    const bool is_byte = e->finish == LNX_INT_TO_BYTE, has_gain = is_byte && e->activation.kind;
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
        if (e->activation.kind == LNX_FUSED_PRELU)
            store(params->slopes + c,
                  e->slopes.data ? (floats)load_channels(e->slopes, at, count)
                                 : splat(e->activation.alpha),
                  LANES);
        if (has_gain)
            store(params->gain + c,
                  e->gain.data ? (floats)load_channels(e->gain, at, count) : splat(1), LANES);
        is_large |= ~((vabs(scale) <= 0.5F) & (vabs(bias) <= 0x1p29F));
    }
    size_t size = is_byte ? 1 : 4;
    params->result = (char *)e->result + channel * size;
    params->residual = e->residual ? (const char *)e->residual + channel * size : NULL;
    params->row_bytes = e->stride * size;
    params->residual_row_bytes = (e->residual_stride ? e->residual_stride : e->stride) * size;
    params->channels = channels;
    params->finish = e->finish;
    params->has_scale = e->scale.data;
    params->has_bias = e->bias.data;
    params->has_low = e->low > -INFINITY;
    params->has_high = e->high < INFINITY;
    params->activation = e->finish == LNX_INT_TO_INT ? (lnx_fused_activation){0} : e->activation;
    params->residual_last = e->residual_last;
    params->table = is_byte ? e->table : NULL;
    params->low = e->low;
    params->high = e->high;
    params->zero = e->zero;
    params->add = e->add;
    bool is_usual = !e->w_zero.data && !params->activation.kind && e->finish != LNX_INT_TO_INT;
    if (is_byte && (!e->residual || (e->table && e->residual_last))) {
        is_usual &= sum_lanes(to_floats(is_large)) == 0;
        params->range = params->index_range = make_range(e->low, e->high, e->zero);
    }
    if (is_byte && e->residual) {
        is_usual &= fabsf(e->add.a_scale) + fabsf(e->add.b_scale) <= 0x1p20F;
        params->magic_bias_less_zero = MAGIC_BIAS - (float)(e->zero - e->add.a_zero);
        params->range = make_range(e->add.low, e->add.high, e->add.zero);
    }
    params->has_fast_path = is_usual && !params->table;
    params->has_fast_table = is_usual && params->table;
}

typedef enum dot_kind { FLOAT_DOT, BYTE_DOT, WIDE_DOT } dot_kind;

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

INLINE const char *residual_row(const lnx_epilogue_params *params, size_t row)
{
    return params->residual + row * params->residual_row_bytes;
}

typedef floats tile_floats[TILE_ROWS][TILE_VECTORS];

/* The fast epilogues take sums that have been converted to floats. They read every residual before
 * they store, since a load stalls behind a masked store beside it. */

/* Gives the quantized sums with the residual, before they are rounded. */
INLINE void add_residual_bytes(const lnx_epilogue_params *params, tile_spec size, tile_floats y,
                               size_t row)
{
    EACH_SUM (size, r, v) {
        floats a = vmin(vmax(y[r][v], splat(params->low)), splat(params->high)) + MAGIC_BIAS -
                   params->magic_bias_less_zero;
        ints b = load_bytes((const uint8_t *)residual_row(params, row + r) + v * LANES,
                            lanes_left(v, size.vectors, params->channels));
        y[r][v] = a * params->add.a_scale + to_floats(b - params->add.b_zero) * params->add.b_scale;
    }
}

INLINE void finish_bytes(const lnx_epilogue_params *params, tile_spec size, tile_floats y,
                         size_t row)
{
    const size_t row_bytes = params->row_bytes, channels = params->channels;
    if (params->residual)
        add_residual_bytes(params, size, y, row);
    const lnx_byte_range range = params->range;
    uint8_t *result = (uint8_t *)params->result + row * row_bytes;
    UNROLL
    for (size_t r = 0; r < size.rows; r++)
        store_narrow(result + r * row_bytes, y[r], size.vectors, channels, range);
}

INLINE void finish_floats(const lnx_epilogue_params *params, tile_spec size, tile_floats y,
                          size_t row, size_t channels)
{
    const size_t stride = params->row_bytes / sizeof(float);
    if (params->residual) {
        EACH_SUM (size, r, v)
            y[r][v] += load((const float *)residual_row(params, row + r) + v * LANES,
                            lanes_left(v, size.vectors, channels));
    }
    if (params->has_low) {
        EACH_SUM (size, r, v)
            y[r][v] = vmax(splat(params->low), y[r][v]);
    }
    if (params->has_high) {
        EACH_SUM (size, r, v)
            y[r][v] = vmin(splat(params->high), y[r][v]);
    }
    float *result = (float *)params->result + row * stride;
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
        finish_bytes(params, size, y, row);
    else
        finish_floats(params, size, y, row, params->channels);
}

/* Stores a row of bytes that a table has given, or their quantized sum with the residual. */
INLINE void store_entries(const lnx_epilogue_params *params, const uint8_t *entries, size_t row,
                          size_t vectors)
{
    const size_t channels = params->channels;
    uint8_t *result = (uint8_t *)params->result + row * params->row_bytes;
    if (params->residual && params->residual_last) {
        const lnx_qadd *add = &params->add;
        floats y[TILE_VECTORS];
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            ints a = load_bytes(entries + v * LANES, LANES);
            ints b = load_bytes((const uint8_t *)residual_row(params, row) + v * LANES,
                                lanes_left(v, vectors, channels));
            y[v] = to_floats(a - add->a_zero) * add->a_scale +
                   to_floats(b - add->b_zero) * add->b_scale;
        }
        store_narrow(result, y, vectors, channels, params->range);
    } else { /* A load that spans two recent stores would stall. */
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            size_t count = lanes_left(v, vectors, channels);
            if (count == LANES)
                memcpy(result + v * LANES, entries + v * LANES, LANES);
            else
                store_bytes(result + v * LANES, load_bytes(entries + v * LANES, LANES), count);
        }
    }
}

/* Makes the indices into a table. Each four vectors of sums become one of bytes, whatever rows they
 * are in, so that a narrow tile too looks up whole vectors. */
INLINE void index_sums(uint8_t *indices, const lnx_epilogue_params *restrict params,
                       const ints *sums, size_t count, size_t vectors)
{
    UNROLL
    for (size_t first = 0; first < TILE_ROWS * vectors; first += 4) {
        if (first >= count)
            break;
        floats y[4];
        UNROLL
        for (size_t i = 0; i < 4; i++) {
            size_t channel = (first + i) % vectors * LANES;
            y[i] = to_floats(sums[lnx_min(first + i, count - 1)]) *
                   load(params->scale + channel, LANES);
        }
        if (params->has_bias) {
            UNROLL
            for (size_t i = 0; i < 4; i++)
                y[i] += load(params->bias + (first + i) % vectors * LANES, LANES);
        }
        store_four_narrow(indices + first * LANES, y, params->index_range);
    }
}

/* The same for one row, to which the residual is added first. */
INLINE void index_with_residual(uint8_t *indices, const lnx_epilogue_params *params,
                                const ints *sums, size_t row, size_t vectors)
{
    tile_floats y;
    UNROLL
    for (size_t v = 0; v < vectors; v++)
        y[0][v] = to_floats(sums[v]) * load(params->scale + v * LANES, LANES) +
                  load(params->bias + v * LANES, LANES);
    add_residual_bytes(params, (tile_spec){.rows = 1, .vectors = vectors}, y, row);
    store_narrow(indices, y[0], vectors, vectors * LANES, params->range);
}

/* The fast epilogue with a table, for up to TILE_ROWS rows. */
INLINE void finish_with_table(const lnx_tile *tile, size_t top, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *restrict params = tile->params;
    const ints *sums = (const ints *)tile->sums + top * vectors;
    const size_t width = vectors * LANES, row = tile->row + top, row_bytes = params->row_bytes;
    const size_t looked_up = lnx_round_up(rows * width, sizeof(bytes));
    alignas(bytes) uint8_t entries[TILE_ROWS * TILE_VECTORS * LANES];
    if (params->residual && !params->residual_last) {
        memset(entries + looked_up - sizeof(bytes), 0, sizeof(bytes));
        for (size_t r = 0; r < rows; r++)
            index_with_residual(entries + r * width, params, sums + r * vectors, row + r, vectors);
    } else {
        index_sums(entries, params, sums, rows * vectors, vectors);
    }
    translate_row(entries, entries, looked_up, params->table);
    if (!(params->residual && params->residual_last) && params->channels == width &&
        sizeof(bytes) % width == 0) {
        char *result = params->result + row * row_bytes;
        for (size_t r = 0; r < rows; r++)
            memcpy(result + r * row_bytes, entries + r * width, width);
        return;
    }
    for (size_t r = 0; r < rows; r++)
        store_entries(params, entries + r * width, row + r, vectors);
}

/* The general epilogues take one vector of channels, in every row of the tile. */

INLINE ints corrected_sums(const lnx_tile *tile, size_t row, size_t width, size_t channel)
{
    uints sums = (uints)load_ints((const int32_t *)tile->sums + row * width + channel, LANES);
    if (tile->row_sums)
        sums -= (uints)load_ints(tile->params->w_zero + channel, LANES) *
                (uint32_t)tile->row_sums[row * LANES];
    return (ints)sums;
}

static void finish_integer_column(const lnx_tile *shared, size_t rows, size_t width, size_t channel)
{
    const lnx_tile tile = *shared; /* A copy stays in registers: the stores could alias it. */
    const lnx_epilogue_params *restrict params = tile.params;
    const size_t count = params->channels - channel;
    const floats scale = load(params->scale + channel, LANES),
                 bias = load(params->bias + channel, LANES);
    for (size_t r = 0, at = tile.row * params->row_bytes; r < rows; r++, at += params->row_bytes) {
        ints sums = corrected_sums(&tile, r, width, channel);
        if (params->finish == LNX_INT_TO_INT) {
            store_ints(params->result + at + channel * sizeof(int32_t), sums, count);
            continue;
        }
        ints q = clamp_and_round(to_floats(sums) * scale + bias, splat(params->low),
                                 splat(params->high), splat_int(params->zero));
        ints residual = {0};
        if (params->residual)
            residual =
                load_bytes((const uint8_t *)residual_row(params, tile.row + r) + channel, count);
        if (params->residual && !params->residual_last)
            q = add_quantized(&params->add, q, residual);
        if (params->table) {
            uint8_t entries[LANES];
            store_bytes(entries, q, LANES);
            for (size_t i = 0; i < LANES; i++)
                entries[i] = params->table[entries[i]];
            q = load_bytes(entries, LANES);
        }
        if (params->residual && params->residual_last)
            q = add_quantized(&params->add, q, residual);
        store_bytes((uint8_t *)params->result + at + channel, q, count);
    }
}

/* Where a tile's floats go, and what is done to them beyond the activation. */
typedef struct float_rows {
    char *first;
    size_t row_bytes, channels;
    const char *residual;
    bool clamps;
} float_rows;

INLINE void finish_float_column(const lnx_tile *shared, size_t rows, size_t width, size_t channel,
                                lnx_fused_kind kind, float_rows out)
{
    const lnx_tile tile = *shared;
    const lnx_epilogue_params *params = tile.params;
    const lnx_fused_activation activation = params->activation;
    const size_t count = out.channels - channel;
    const floats scale = load(params->scale + channel, LANES),
                 bias = load(params->bias + channel, LANES);
    const floats slopes =
        kind == LNX_FUSED_PRELU ? load(params->slopes + channel, LANES) : splat(0);
    const bool is_float = params->finish == LNX_FLOAT_TO_FLOAT, has_scale = params->has_scale;
    const char *first = params->residual_last ? NULL : out.residual;
    const char *last = params->residual_last ? out.residual : NULL;
    size_t at = channel * sizeof(float);
    const size_t residual_row_bytes = params->residual_row_bytes;
    size_t from = tile.row * residual_row_bytes + channel * sizeof(float);
    for (size_t r = 0; r < rows; r++, at += out.row_bytes, from += residual_row_bytes) {
        ints sums = corrected_sums(&tile, r, width, channel);
        floats y = is_float ? (floats)sums : to_floats(sums);
        if (has_scale)
            y *= scale;
        y += bias;
        if (first)
            y += load((const float *)(first + from), count);
        y = activate_lanes(kind, &activation, y, slopes);
        if (last)
            y += load((const float *)(last + from), count);
        if (out.clamps)
            y = vmin(splat(params->high), vmax(splat(params->low), y));
        store((float *)(out.first + at), y, count);
    }
}

/* An activation after nothing but a scale and a bias, on the whole vectors of channels. Returns
 * where those end. */
INLINE size_t finish_activated(const lnx_tile *tile, size_t rows, size_t width, lnx_fused_kind kind,
                               float_rows out)
{
    const lnx_epilogue_params *params = tile->params;
    lnx_fused_activation activation = params->activation;
    if (kind == LNX_FUSED_SWISH && activation.alpha != 1)
        return 0;
    if (kind == LNX_FUSED_SWISH) /* As a constant, it costs no product. */
        activation.alpha = 1;
    const size_t end = out.channels / LANES * LANES;
    const bool is_float = params->finish == LNX_FLOAT_TO_FLOAT,
               is_scaled = params->has_scale || !is_float;
    const int32_t *const sums = tile->sums;
    for (size_t channel = 0; channel < end; channel += LANES) {
        const floats scale = load(params->scale + channel, LANES),
                     bias = load(params->bias + channel, LANES);
        const floats slopes =
            kind == LNX_FUSED_PRELU ? load(params->slopes + channel, LANES) : splat(0);
        for (size_t r = 0; r < rows; r++) {
            floats y = (floats)load_ints(sums + r * width + channel, LANES);
            if (is_scaled)
                y = (is_float ? y : to_floats((ints)y)) * scale;
            store((float *)(out.first + r * out.row_bytes) + channel,
                  activate_lanes(kind, &activation, y + bias, slopes), LANES);
        }
    }
    return end;
}

/* Quantizes the activations that have replaced a tile's sums. */
INLINE void finish_with_gain(const lnx_tile *tile, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *restrict params = tile->params;
    const floats *activations = tile->sums, low = splat(params->low), high = splat(params->high);
    const size_t first = tile->row;
    for (size_t row = first; row < first + rows; row++, activations += vectors) {
        tile_floats y;
        UNROLL
        for (size_t v = 0; v < vectors; v++)
            y[0][v] = vmin(vmax(activations[v] * load(params->gain + v * LANES, LANES), low), high);
        finish_bytes(params, (tile_spec){.rows = 1, .vectors = vectors}, y, row);
    }
}

NOINLINE void finish_general(const lnx_tile *tile, size_t rows, size_t width)
{
    const lnx_epilogue_params *params = tile->params;
    const int32_t kind = params->activation.kind;
    const bool is_byte = params->finish == LNX_INT_TO_BYTE;
    if (params->finish == LNX_INT_TO_INT || (is_byte && !kind)) {
        for (size_t channel = 0; channel < width; channel += LANES)
            finish_integer_column(tile, rows, width, channel);
        return;
    }
    const float_rows out =
        is_byte
            ? (float_rows){tile->sums, width * sizeof(float), .channels = width}
            : (float_rows){params->result + tile->row * params->row_bytes, params->row_bytes,
                           params->channels, params->residual, params->has_low || params->has_high};
    const bool only_activates = !tile->row_sums && !out.residual && !out.clamps;
    UNROLL
    for (int32_t known = 0; known < LNX_FUSED_COUNT; known++) {
        if (known != kind)
            continue;
        size_t channel =
            known && only_activates ? finish_activated(tile, rows, width, known, out) : 0;
        for (; channel < width; channel += LANES)
            finish_float_column(tile, rows, width, channel, known, out);
    }
    UNROLL
    for (size_t known = 1; known <= TILE_VECTORS; known++)
        if (is_byte && known * LANES == width)
            finish_with_gain(tile, rows, known);
}

NOINLINE void finish_tabulated(const lnx_tile *tile, size_t rows, size_t vectors)
{
    UNROLL
    for (size_t known = 1; known <= TILE_VECTORS; known++)
        for (size_t top = 0; known == vectors && top < rows; top += TILE_ROWS)
            finish_with_table(tile, top, lnx_min(rows - top, TILE_ROWS), known);
}

/* The next two keep the parameters in registers. They take whole vectors without a residual. */

INLINE void finish_plain_floats(const lnx_tile *tile, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *params = tile->params;
    const floats *sums = tile->sums, low = splat(params->low), high = splat(params->high);
    const size_t row_bytes = params->row_bytes;
    const bool clamps = params->has_low || params->has_high;
    floats scale[TILE_VECTORS], bias[TILE_VECTORS];
    for (size_t v = 0; v < vectors; v++) {
        scale[v] = load(params->scale + v * LANES, LANES);
        bias[v] = load(params->bias + v * LANES, LANES);
    }
    for (char *y = params->result + tile->row * row_bytes; rows; rows--, y += row_bytes) {
        for (size_t v = 0; v < vectors; v++) {
            floats x = *sums++ * scale[v] + bias[v];
            store((float *)y + v * LANES, clamps ? vmin(high, vmax(low, x)) : x, LANES);
        }
    }
}

/* It narrows four vectors at a time, whatever rows they are in. Returns the rows that it took. */
INLINE size_t finish_plain_bytes(const lnx_tile *tile, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *params = tile->params;
    const ints *sums = tile->sums;
    const size_t row_bytes = params->row_bytes, height = 4 / vectors, width = vectors * LANES;
    const lnx_byte_range range = params->range;
    const bool has_bias = params->has_bias;
    floats scale[TILE_VECTORS];
    for (size_t v = 0; v < vectors; v++)
        scale[v] = load(params->scale + v * LANES, LANES);
    char *result = params->result + tile->row * row_bytes;
    for (size_t left = rows / height; left; left--, sums += height * vectors) {
        floats y[4];
        for (size_t i = 0; i < 4; i++) {
            y[i] = to_floats(sums[lnx_min(i, height * vectors - 1)]) * scale[i % vectors];
            if (has_bias)
                y[i] += load(params->bias + i % vectors * LANES, LANES);
        }
        alignas(bytes) uint8_t narrowed[sizeof(bytes)];
        store_four_narrow(narrowed, y, range);
        for (size_t r = 0; r < height; r++, result += row_bytes)
            memcpy(result, narrowed + r * width, width);
    }
    return rows / height * height;
}

INLINE void finish_rows(const lnx_tile *tile, size_t rows, size_t vectors)
{
    const lnx_epilogue_params *params = tile->params;
    const bool is_float = params->finish == LNX_FLOAT_TO_FLOAT;
    const bool is_plain = !params->residual && params->channels == vectors * LANES;
    if (is_plain && is_float) {
        finish_plain_floats(tile, rows, vectors);
        return;
    }
    size_t r =
        is_plain && params->finish == LNX_INT_TO_BYTE ? finish_plain_bytes(tile, rows, vectors) : 0;
    const ints *sums = (const ints *)tile->sums + r * vectors;
    for (; r < rows; r++, sums += vectors) {
        tile_floats y;
        for (size_t v = 0; v < vectors; v++)
            y[0][v] = is_float ? (floats)sums[v] : to_floats(sums[v]);
        finish_fast(params, (tile_spec){.rows = 1, .vectors = vectors}, y, tile->row + r, is_float);
    }
}

NOINLINE void finish_stored(const lnx_tile *tile, size_t rows, size_t vectors)
{
    if (tile->params->has_fast_path) {
        UNROLL
        for (size_t known = 1; known <= TILE_VECTORS; known++)
            if (known == vectors)
                finish_rows(tile, rows, known);
    } else if (tile->params->has_fast_table) {
        finish_tabulated(tile, rows, vectors);
    } else {
        finish_general(tile, rows, vectors * LANES);
    }
}
