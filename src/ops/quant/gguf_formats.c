/* The layout of each format's block. A decoder names its parts in the order of the bytes. */
#include <math.h>

#include "base/minifloat.h"
#include "ops/quant/gguf.h"

static uint32_t read_number(const uint8_t *bytes, size_t size)
{
    uint32_t number = 0;
    memcpy(&number, bytes, size);
    return number;
}

static float read_half(const uint8_t *bytes)
{
    return (float)lnx_minifloat_decode(LNX_FLOAT16, read_number(bytes, 2));
}

/* Fields of a few bits lie in planes: each run of bytes holds that many fields in its lowest bits,
 * as many more in the next bits, and so on. With a run of 1, they simply follow each other. */
static inline int field(const uint8_t *bytes, size_t index, size_t bits, size_t run)
{
    size_t planes = 8 / bits, plane = index / run;
    return bytes[plane / planes * run + index % run] >> plane % planes * bits & ((1 << bits) - 1);
}

/* ---- Evenly spaced levels ---- */

static void decode_q1_0(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    for (size_t i = 0; i < 128; i++)
        out->codes[i] = (int8_t)(2 * field(in + 2, i, 1, 1) - 1);
}

static void decode_q2_0(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    for (size_t i = 0; i < 64; i++)
        out->codes[i] = (int8_t)(field(in + 2, i, 2, 1) - 1);
}

static void decode_q4_0(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    for (size_t i = 0; i < 32; i++)
        out->codes[i] = (int8_t)(field(in + 2, i, 4, 16) - 8);
}

static void decode_q4_1(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    out->offsets[0] = read_half(in + 2);
    for (size_t i = 0; i < 32; i++)
        out->codes[i] = (int8_t)field(in + 4, i, 4, 16);
}

static void decode_q5_0(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    for (size_t i = 0; i < 32; i++)
        out->codes[i] = (int8_t)(16 * field(in + 2, i, 1, 1) + field(in + 6, i, 4, 16) - 16);
}

static void decode_q5_1(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    out->offsets[0] = read_half(in + 2);
    for (size_t i = 0; i < 32; i++)
        out->codes[i] = (int8_t)(16 * field(in + 4, i, 1, 1) + field(in + 8, i, 4, 16));
}

static void decode_q8_0(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    memcpy(out->codes, in + 2, 32);
}

/* The block holds a sum after its scale, which decoding does not need. */
static void decode_q8_1(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    memcpy(out->codes, in + 4, 32);
}

static void decode_q8_k(const uint8_t *in, lnx_gguf_block *out)
{
    memcpy(out->scales, in, sizeof(float));
    memcpy(out->codes, in + 4, 256);
}

/* A byte is a fraction of 256, whose first digits in base 3 are the codes. */
static void decode_tq1_0(const uint8_t *in, lnx_gguf_block *out)
{
    static const struct {
        size_t bytes, digits;
    } runs[] = {{32, 5}, {16, 5}, {4, 4}};
    int8_t *code = out->codes;
    for (size_t run = 0; run < LNX_COUNT_OF(runs); in += runs[run++].bytes)
        for (size_t digit = 0, power = 1; digit < runs[run].digits; digit++, power *= 3)
            for (size_t i = 0; i < runs[run].bytes; i++)
                *code++ = (int8_t)((uint8_t)(in[i] * power) * 3 / 256 - 1);
    out->scales[0] = read_half(in);
}

static void decode_tq2_0(const uint8_t *in, lnx_gguf_block *out)
{
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = (int8_t)(field(in, i, 2, 32) - 1);
    out->scales[0] = read_half(in + 64);
}

/* ---- Evenly spaced levels, with scales that are quantized in turn ---- */

static void decode_q2_k(const uint8_t *in, lnx_gguf_block *out)
{
    const uint8_t *factors = in, *codes = in + 16;
    float scale = read_half(in + 80), minimum = read_half(in + 82);
    for (size_t g = 0; g < 16; g++) {
        out->scales[g] = scale * (float)(factors[g] & 15);
        out->offsets[g] = -minimum * (float)(factors[g] >> 4);
    }
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = (int8_t)field(codes, i, 2, 32);
}

static void decode_q3_k(const uint8_t *in, lnx_gguf_block *out)
{
    const uint8_t *high = in, *low = in + 32, *low_factors = in + 96, *high_factors = in + 104;
    float scale = read_half(in + 108);
    for (size_t g = 0; g < 16; g++)
        out->scales[g] =
            scale * (float)(field(low_factors, g, 4, 8) + 16 * field(high_factors, g, 2, 4) - 32);
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = (int8_t)(4 * field(high, i, 1, 32) + field(low, i, 2, 32) - 4);
}

/* Reads one of eight factors of 6 bits. The first four bytes hold one each, and the top bits of the
 * others, whose low bits are the given nibbles. */
static float six_bits(const uint8_t *bytes, const uint8_t *nibbles, int shift, size_t g)
{
    return (float)(g < 4 ? bytes[g] & 63
                         : (bytes[g - 4] >> 6 << 4) + (nibbles[g - 4] >> shift & 15));
}

static void decode_k_scales(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in), minimum = read_half(in + 2);
    for (size_t g = 0; g < 8; g++) {
        out->scales[g] = scale * six_bits(in + 4, in + 12, 0, g);
        out->offsets[g] = -minimum * six_bits(in + 8, in + 12, 4, g);
    }
}

static void decode_q4_k(const uint8_t *in, lnx_gguf_block *out)
{
    decode_k_scales(in, out);
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = (int8_t)field(in + 16, i, 4, 32);
}

static void decode_q5_k(const uint8_t *in, lnx_gguf_block *out)
{
    decode_k_scales(in, out);
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = (int8_t)(16 * field(in + 16, i, 1, 32) + field(in + 48, i, 4, 32));
}

static void decode_q6_k(const uint8_t *in, lnx_gguf_block *out)
{
    const uint8_t *low = in, *high = in + 128, *factors = in + 192;
    float scale = read_half(in + 208);
    for (size_t g = 0; g < 16; g++)
        out->scales[g] = scale * (float)(int8_t)factors[g];
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = (int8_t)(field(low, i, 4, 64) + 16 * field(high, i, 2, 32) - 32);
}

/* ---- Sixteen uneven levels ---- */

static const int8_t iq4_levels[] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                    1,    13,   25,  38,  53,  69,  89,  113};

/* These levels are twice the values of float4_e2m1, so their scales are halved. */
static const int8_t fp4_levels[] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static void decode_iq4_nl(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = read_half(in);
    for (size_t i = 0; i < 32; i++)
        out->codes[i] = iq4_levels[field(in + 2, i, 4, 16)];
}

static void decode_iq4_xs(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in);
    for (size_t g = 0; g < 8; g++)
        out->scales[g] = scale * (float)(16 * field(in + 2, g, 2, 1) + field(in + 4, g, 4, 1) - 32);
    for (size_t i = 0; i < 256; i++)
        out->codes[i] = iq4_levels[field(in + 8, i, 4, 16)];
}

static void decode_mxfp4(const uint8_t *in, lnx_gguf_block *out)
{
    out->scales[0] = ldexpf(0.5F, in[0] - 127);
    for (size_t i = 0; i < 32; i++)
        out->codes[i] = fp4_levels[field(in + 1, i, 4, 16)];
}

/* A scale is a float8_e4m3 with no sign and no NaN. The byte 127 means 0. */
static void decode_nvfp4(const uint8_t *in, lnx_gguf_block *out)
{
    for (size_t g = 0; g < 4; g++) {
        int exponent = in[g] >> 3 & 15, mantissa = in[g] & 7;
        if (in[g] != 127)
            out->scales[g] = exponent ? ldexpf((float)(8 + mantissa), exponent - 11)
                                      : ldexpf((float)mantissa, -10);
    }
    for (size_t i = 0; i < 64; i++)
        out->codes[i] = fp4_levels[field(in + 4, i, 4, 8)];
}

/* ---- Points from a codebook ---- */

/* signs has a bit for each weight of the point that is negated. */
static void put_point(int8_t *codes, const lnx_codebook *book, int index, uint32_t signs)
{
    unsigned digits = book->points[index];
    for (size_t i = 0; i < book->length; i++, digits /= book->level_count)
        codes[i] = (int8_t)(book->levels[digits % book->level_count] * (signs >> i & 1 ? -1 : 1));
}

/* Gives the lowest seven bits, and an eighth that makes the number of minus signs even. */
static uint32_t even_signs(uint32_t bits)
{
    return (bits & 127) | (uint32_t)__builtin_parity(bits & 127) << 7;
}

static float odd(uint32_t nibble)
{
    return (float)(2 * nibble + 1);
}

/* A group has four indices, and a word with their signs and, on top, its factor. */
static void decode_iq2_xxs(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in) / 8;
    for (size_t g = 0; g < 8; g++) {
        const uint8_t *indices = in + 2 + 8 * g;
        uint32_t word = read_number(indices + 4, 4);
        out->scales[g] = scale * odd(word >> 28);
        for (size_t i = 0; i < 4; i++)
            put_point(out->codes + 32 * g + 8 * i, &lnx_iq2_xxs_codebook, indices[i],
                      even_signs(word >> 7 * i));
    }
}

static void decode_iq2_xs(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in) / 8;
    for (size_t i = 0; i < 32; i++) {
        uint32_t word = read_number(in + 2 + 2 * i, 2);
        put_point(out->codes + 8 * i, &lnx_iq2_xs_codebook, (int)word % 512,
                  even_signs(word / 512));
    }
    for (size_t g = 0; g < 16; g++)
        out->scales[g] = scale * odd(field(in + 66, g, 4, 1));
}

static void decode_iq2_s(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in) / 8;
    const uint8_t *low = in + 2, *signs = in + 34, *high = in + 66, *factors = in + 74;
    for (size_t i = 0; i < 32; i++)
        put_point(out->codes + 8 * i, &lnx_iq2_s_codebook, low[i] + 256 * field(high, i, 2, 1),
                  signs[i]);
    for (size_t g = 0; g < 16; g++)
        out->scales[g] = scale * odd(field(factors, g, 4, 1));
}

/* The words are as in IQ2_XXS, but follow all indices. Two points share eight signs. */
static void decode_iq3_xxs(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in) / 4;
    for (size_t g = 0; g < 8; g++) {
        const uint8_t *indices = in + 2 + 8 * g;
        uint32_t word = read_number(in + 66 + 4 * g, 4);
        out->scales[g] = scale * odd(word >> 28);
        for (size_t i = 0; i < 8; i++)
            put_point(out->codes + 32 * g + 4 * i, &lnx_iq3_xxs_codebook, indices[i],
                      even_signs(word >> i / 2 * 7) >> i % 2 * 4);
    }
}

static void decode_iq3_s(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in);
    const uint8_t *low = in + 2, *high = in + 66, *signs = in + 74, *factors = in + 106;
    for (size_t i = 0; i < 64; i++)
        put_point(out->codes + 4 * i, &lnx_iq3_s_codebook, low[i] + 256 * field(high, i, 1, 1),
                  field(signs, i, 4, 1));
    for (size_t g = 0; g < 8; g++)
        out->scales[g] = scale * odd(field(factors, g, 4, 1));
}

/* The point is moved up or down by an eighth, so the codes count in eighths. */
static void put_moved_point(int8_t *codes, int index, bool moves_down)
{
    put_point(codes, &lnx_iq1_codebook, index, 0);
    for (size_t i = 0; i < 8; i++)
        codes[i] = (int8_t)(8 * codes[i] + (moves_down ? -1 : 1));
}

/* A group's word has the high bits of four indices, its factor and its direction. */
static void decode_iq1_s(const uint8_t *in, lnx_gguf_block *out)
{
    float scale = read_half(in) / 8;
    for (size_t g = 0; g < 8; g++) {
        const uint8_t *low = in + 2 + 4 * g;
        uint32_t word = read_number(in + 34 + 2 * g, 2);
        out->scales[g] = scale * odd(word >> 12 & 7);
        for (size_t i = 0; i < 4; i++)
            put_moved_point(out->codes + 32 * g + 8 * i, low[i] + 256 * (int)(word >> 3 * i & 7),
                            word >> 15);
    }
}

/* A point's nibble has its index's high bits and its direction. Each of four words has four
 * factors and, on top, a nibble of the scale. */
static void decode_iq1_m(const uint8_t *in, lnx_gguf_block *out)
{
    const uint8_t *low = in, *nibbles = in + 32, *words = in + 48;
    for (size_t i = 0; i < 32; i++) {
        int nibble = field(nibbles, i, 4, 1);
        put_moved_point(out->codes + 8 * i, low[i] + 256 * (nibble & 7), nibble & 8);
    }
    uint32_t half = 0;
    for (size_t i = 0; i < 4; i++)
        half |= read_number(words + 2 * i, 2) >> 12 << 4 * i;
    float scale = (float)lnx_minifloat_decode(LNX_FLOAT16, half) / 8;
    for (size_t g = 0; g < 16; g++)
        out->scales[g] = scale * odd(read_number(words + g / 4 * 2, 2) >> g % 4 * 3 & 7);
}

#define FORMAT(name, ...) {__VA_ARGS__, decode_##name},
const lnx_gguf_format lnx_gguf_formats[] = {LNX_GGUF_FORMATS(FORMAT)};
