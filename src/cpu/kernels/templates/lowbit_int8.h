/* Products of low-bit weights with inputs that are quantized to int8 in blocks.
 *
 * The codes are the unsigned operand of the dot products. A block's integer sum starts from
 * MAGIC_BIAS's bits, less what the codes' offset adds, so it ends as a float without a conversion:
 * a fused multiply-add takes MAGIC_BIAS off and applies the inputs' scale, with one rounding. */
#pragma once

#include "base/block_scale.h"
#include "cpu/kernels/templates/epilogue.h"
#include "cpu/kernels/templates/strip.h"

enum { MAGIC_BITS = 0x4B400000, MAX_STEPS = 8 }; /* A step takes four inputs. */

/* Without a dot product of bytes, sums have 16 bits, which hold MAX_STEPS steps of 4-bit codes.
 * Codes of 8 bits are then taken as two halves. */
#define HAS_SHORT_SUMS (BYTE_KR == 2)

#if HAS_SHORT_SUMS && !defined(HAS_PAIR_DOT)
typedef int16_t signed_shorts __attribute__((vector_size(4 * LANES)));

INLINE shorts pair_dot(shorts sums, ints codes, ints inputs)
{
    signed_shorts even = (signed_shorts)((shorts)inputs << 8) >> 8,
                  odd = (signed_shorts)inputs >> 8;
    return sums + ((shorts)codes & 0xFF) * (shorts)even + ((shorts)codes >> 8) * (shorts)odd;
}

INLINE ints add_pairs(shorts x)
{
    return ((ints)x >> 16) + ((ints)((uints)x << 16) >> 16);
}
#endif

/* The sums of one block, for one row and one vector of columns. */
typedef struct block_sum {
    ints whole;
    shorts low, high;
} block_sum;

INLINE block_sum start_block(const lnx_int8_block *x)
{
    return (block_sum){.whole = splat_int(HAS_SHORT_SUMS ? 0 : x->start)};
}

INLINE void add_step(block_sum *sum, ints codes, const lnx_int8_block *x, size_t step,
                     bool has_bytes)
{
    const ints inputs = load_splat(x->codes + 4 * step);
#if HAS_SHORT_SUMS
    sum->low = pair_dot(sum->low, has_bytes ? codes & 0x0F0F0F0F : codes, inputs);
    if (has_bytes)
        sum->high = pair_dot(sum->high, codes >> 4 & 0x0F0F0F0F, inputs);
#else
    (void)has_bytes;
    sum->whole = dot(sum->whole, codes, inputs);
#endif
}

/* The sum plus MAGIC_BIAS. */
INLINE floats end_block(block_sum sum, const lnx_int8_block *x, bool has_bytes)
{
#if HAS_SHORT_SUMS
    sum.whole = add_pairs(sum.low) + x->start;
    if (has_bytes)
        sum.whole += add_pairs(sum.high) * 16;
#else
    (void)x;
    (void)has_bytes;
#endif
    return (floats)sum.whole;
}

/* The zero points are whole, so their term comes off exactly. */
INLINE floats take_zeros_off(floats biased, const lnx_int8_block *x, floats zeros)
{
    return fmadd(-zeros, splat(x->sum), biased);
}

INLINE floats scale_block(floats biased, const lnx_int8_block *x)
{
#ifdef HAS_UNFUSED_FMADD
    return (biased - MAGIC_BIAS) * x->scale;
#else
    return fmadd(biased, splat(x->scale), splat(x->offset));
#endif
}

INLINE ints load_codes(const char *words, size_t step, size_t v, size_t bits)
{
    ints all = load_words(words, step * bits / 8, v);
    return bits == 8 ? all
                     : (ints)((uints)all >> (step * bits % 8) & ((1U << bits) - 1) * 0x01010101U);
}

/* One row is bound by memory, and uses each code once. */
INLINE void multiply_one_row(float *y, const lnx_int8_block *x, const lnx_strip *strip,
                             size_t steps, size_t bits)
{
    const size_t block_bytes = steps * bits / 8 * WORD_ROW_BYTES;
    floats totals[LNX_STRIP_VECTORS] = {{0}};
    const char *group = strip->data;
    for (size_t g = 0; g < strip->groups; g++) {
        const char *words = group + strip->words_at, *end = group + strip->group_bytes;
        prefetch_strip(group, 1);
        do {
            block_sum sums[LNX_STRIP_VECTORS] = {start_block(x), start_block(x)};
            prefetch_strip(words, block_bytes);
            UNROLL
            for (size_t step = 0; step < steps; step++)
                for (size_t v = 0; v < LNX_STRIP_VECTORS; v++)
                    add_step(&sums[v], load_codes(words, step, v, bits), x, step, bits == 8);
            floats biased[LNX_STRIP_VECTORS];
            for (size_t v = 0; v < LNX_STRIP_VECTORS; v++)
                biased[v] = end_block(sums[v], x, bits == 8);
            for (size_t v = 0; strip->zero_size && v < LNX_STRIP_VECTORS; v++)
                biased[v] = take_zeros_off(biased[v], x, load_zeros(strip, group, v));
            for (size_t v = 0; v < LNX_STRIP_VECTORS; v++)
                totals[v] =
                    fmadd(scale_block(biased[v], x), load_scales(strip, group, v), totals[v]);
            x++;
        } while ((words += block_bytes) != end);
        group = end;
    }
    for (size_t v = 0; v < LNX_STRIP_VECTORS; v++)
        store(y + v * LANES, totals[v], LANES);
}

/* For more rows, the weights of one block stay in registers while all rows pass by, and the totals
 * are in the first cache. A few rows at a time hide the latency of the dot products. */
enum { HELD_VECTORS = TILE_VECTORS > 2 && !HAS_SHORT_SUMS ? 2 : 1 };
#if HAS_SHORT_SUMS && !defined(HAS_PAIR_DOT)
enum { PASSING_ROWS = 1 };
#else
enum { PASSING_ROWS = 4 };
#endif

typedef struct held_block {
    ints codes[HELD_VECTORS][MAX_STEPS];
    floats scales[HELD_VECTORS], zeros[HELD_VECTORS];
    size_t steps;
    bool has_bytes;
} held_block;

#define EACH_HELD(rows, r, v)                                             \
    UNROLL                                                                \
    for (size_t r = 0; r < (rows); r++) /* NOLINT(*-macro-parentheses) */ \
        UNROLL                                                            \
    for (size_t v = 0; v < HELD_VECTORS; v++) /* NOLINT(*-macro-parentheses) */

INLINE void hold_codes(held_block *w, const char *words, size_t first, size_t bits)
{
    EACH_HELD (w->steps, step, v)
        w->codes[v][step] = load_codes(words, step, first + v, bits);
}

INLINE void pass_rows(floats *totals, const lnx_int8_block *x, size_t rows, const held_block *w,
                      bool has_zeros)
{
    block_sum sums[PASSING_ROWS][HELD_VECTORS];
    EACH_HELD (rows, r, v)
        sums[r][v] = start_block(x + r);
    UNROLL
    for (size_t step = 0; step < w->steps; step++)
        EACH_HELD (rows, r, v)
            add_step(&sums[r][v], w->codes[v][step], x + r, step, w->has_bytes);
    EACH_HELD (rows, r, v) {
        floats biased = end_block(sums[r][v], x + r, w->has_bytes);
        floats *total = totals + r * LNX_STRIP_VECTORS + v;
        biased = has_zeros ? take_zeros_off(biased, x + r, w->zeros[v]) : biased;
        *total = fmadd(scale_block(biased, x + r), w->scales[v], *total);
    }
}

/* Where the weights of one block are, for the held vectors from first on. */
typedef struct block_place {
    const lnx_strip *strip;
    const char *group, *words;
    size_t first;
} block_place;

INLINE void add_block(float *y, const lnx_int8_block *x, size_t rows, const block_place *at,
                      size_t steps, bool has_bytes)
{
    const lnx_strip *strip = at->strip;
    const char *group = at->group, *words = at->words;
    const size_t first = HELD_VECTORS == 1 ? at->first : 0;
    held_block w = {.steps = steps, .has_bytes = has_bytes};
    for (size_t v = 0; v < HELD_VECTORS; v++) {
        w.scales[v] = load_scales(strip, group, first + v);
        w.zeros[v] = strip->zero_size ? load_zeros(strip, group, first + v) : splat(0);
    }
    if (has_bytes || (!HAS_SHORT_SUMS && strip->bits == 8))
        hold_codes(&w, words, first, 8);
    else if (strip->bits == 4)
        hold_codes(&w, words, first, 4);
    else
        hold_codes(&w, words, first, 2);
    floats *totals = (floats *)y + first;
    const size_t passed = rows / PASSING_ROWS * PASSING_ROWS;
    if (strip->zero_size)
        for (size_t r = 0; r < passed; r += PASSING_ROWS)
            pass_rows(totals + r * LNX_STRIP_VECTORS, x + r, PASSING_ROWS, &w, true);
    else
        for (size_t r = 0; r < passed; r += PASSING_ROWS)
            pass_rows(totals + r * LNX_STRIP_VECTORS, x + r, PASSING_ROWS, &w, false);
#pragma GCC unroll 1 /* Zero points of 0 change nothing, so the last rows need one variant. */
    for (size_t r = passed; r < rows; r++)
        pass_rows(totals + r * LNX_STRIP_VECTORS, x + r, 1, &w, true);
}

/* Each variant is a function, since gcc spills the codes to keep an outer loop's values. */
#define DEFINE_ADD_BLOCK(name, steps, has_bytes)                                            \
    static void name(float *y, const lnx_int8_block *x, size_t rows, const block_place *at) \
    {                                                                                       \
        add_block(y, x, rows, at, steps, has_bytes);                                        \
    }
DEFINE_ADD_BLOCK(add_whole_block, MAX_STEPS, false)
DEFINE_ADD_BLOCK(add_half_block, MAX_STEPS / 2, false)
#if HAS_SHORT_SUMS
DEFINE_ADD_BLOCK(add_whole_byte_block, MAX_STEPS, true)
DEFINE_ADD_BLOCK(add_half_byte_block, MAX_STEPS / 2, true)
#endif

NOINLINE void multiply_rows(float *y, const lnx_int8_block *x, size_t rows, size_t block,
                            const lnx_strip *strip)
{
    const size_t block_bytes = block * strip->bits / 32 * WORD_ROW_BYTES;
    __typeof__(&add_whole_block) add = block == sizeof x->codes ? add_whole_block : add_half_block;
#if HAS_SHORT_SUMS
    if (strip->bits == 8)
        add = block == sizeof x->codes ? add_whole_byte_block : add_half_byte_block;
#endif
    memset(y, 0, rows * WORD_ROW_BYTES);
    block_place at = {.strip = strip, .group = strip->data};
    for (size_t g = 0; g < strip->groups; g++, at.group = at.words) {
        const char *end = at.group + strip->group_bytes;
        prefetch_strip(at.group, 1);
        for (at.words = at.group + strip->words_at; at.words != end; at.words += block_bytes) {
            for (size_t i = 0; i < block_bytes; i += LNX_CACHE_LINE)
                prefetch_strip(at.words + i, 1);
            for (at.first = 0; at.first < LNX_STRIP_VECTORS; at.first += HELD_VECTORS)
                add(y, x, rows, &at);
            x += rows;
        }
    }
}

static void multiply_strip(float *y, const lnx_int8_block *x, size_t rows, size_t block,
                           const lnx_strip *strip)
{
    const bool is_whole = block == sizeof x->codes;
    if (rows > 1 || (!is_whole && strip->bits != 4))
        multiply_rows(y, x, rows, block, strip);
    else if (!is_whole)
        multiply_one_row(y, x, strip, MAX_STEPS / 2, 4);
    else if (strip->bits == 4)
        multiply_one_row(y, x, strip, MAX_STEPS, 4);
    else if (strip->bits == 8)
        multiply_one_row(y, x, strip, MAX_STEPS, 8);
    else
        multiply_one_row(y, x, strip, MAX_STEPS, 2);
}

/* Quantizes 32 inputs. Their codes' sum is exact in any order, and is NaN if an input is not
 * finite. */
INLINE void quantize_block(lnx_int8_block *y, const float *x, int32_t code_offset)
{
    enum { VECTORS = sizeof y->codes / LANES };
    floats sizes = splat(LNX_LEAST_BLOCK_SIZE), sums = {0};
    UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        sizes = vmax(vabs(load(x + v * LANES, LANES)), sizes);
    const float size = max_lane(sizes), inverse = INT8_MAX / size;
    ints codes[VECTORS];
    UNROLL
    for (size_t v = 0; v < VECTORS; v++) {
        floats biased = load(x + v * LANES, LANES) * inverse + MAGIC_BIAS;
        codes[v] = (ints)biased & 0xFF;
        sums += biased - MAGIC_BIAS;
    }
    UNROLL
    for (size_t v = 0; v < VECTORS; v++)
        store_bytes((uint8_t *)y->codes + v * LANES, codes[v], LANES);
    const float sum = sum_lanes(sums), scale = isnan(sum) ? NAN : lnx_block_scale(size);
    y->start = MAGIC_BITS - (isnan(sum) ? 0 : (int32_t)sum) * code_offset;
    y->scale = scale;
    y->offset = scale * -MAGIC_BIAS;
    y->sum = sum;
}

static void quantize_blocks(lnx_int8_block *y, size_t stride, size_t count, const float *x,
                            size_t length, size_t block, size_t bits)
{
    const int32_t code_offset = (1 << (bits - 1)) - INPUT_OFFSET;
    for (size_t at = 0; count--; at += block, y += stride) {
        const size_t left = lnx_min(length - lnx_min(at, length), block);
        float padded[sizeof y->codes];
        for (size_t i = 0; left < sizeof y->codes && i < sizeof y->codes; i += LANES)
            store(padded + i, i < left ? load(x + at + i, left - i) : splat(0), LANES);
        quantize_block(y, left < sizeof y->codes ? padded : x + at, code_offset);
    }
}

static const lnx_lowbit_bytes lowbit_bytes = {quantize_blocks, multiply_strip};
