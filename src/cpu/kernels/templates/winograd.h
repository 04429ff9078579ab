/* The transforms of Winograd's convolution: F(2x2, 3x3) for floats, and F(4x4, 3x3) for bytes. */
#pragma once

#include "cpu/kernels/templates/tile.h"

INLINE void spread_line(floats *x, size_t step)
{
    floats a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    x[0] = a - c;
    x[step] = b + c;
    x[2 * step] = c - b;
    x[3 * step] = b - d;
}

/* A huge input overflows its channel's magnified sum, at one instruction for each vector. */
static bool transform_floats(char *y, size_t stride, const char *const *pixels, size_t channels)
{
    floats zero_or_nan = {0};
    for (size_t c = 0; c < channels; c += LANES) {
        floats x[16], magnified = {0};
        for (size_t i = 0; i < 16; i++) {
            x[i] = load((const float *)pixels[i] + c, channels - c);
            magnified = fused(x[i], splat(0x1p80F), magnified);
        }
        zero_or_nan = fused(magnified, splat(0), zero_or_nan);
        for (size_t i = 0; i < 4; i++)
            spread_line(x + i, 4);
        for (size_t i = 0; i < 4; i++)
            spread_line(x + 4 * i, 1);
        for (size_t i = 0; i < 16; i++)
            store((float *)(y + i * stride) + c, x[i], LANES);
    }
    return sum_lanes(zero_or_nan) == 0;
}

static void restore_floats(const lnx_winograd_tile *square)
{
    const size_t vectors = square->vectors, stride = square->sums_stride, line = square->line_bytes;
    for (size_t v = 0; v < vectors; v++) {
        floats lines[2][4];
        for (size_t i = 0; i < 4; i++) {
            floats x[4];
            for (size_t j = 0; j < 4; j++)
                x[j] = ((const floats *)(square->sums + (4 * j + i) * stride))[v];
            lines[0][i] = x[0] + x[1] + x[2];
            lines[1][i] = x[1] - x[2] - x[3];
        }
        for (size_t i = 0; i < 2; i++) {
            floats *y = (floats *)(square->results + i * line) + v;
            y[0] = lines[i][0] + lines[i][1] + lines[i][2];
            y[vectors] = lines[i][1] - lines[i][2] - lines[i][3];
        }
    }
}

static const lnx_winograd winograd_floats = {2, &float_gemm, transform_floats, restore_floats};

#ifdef HAS_WIDE_DOT
/* The points are 0, 1, -1, 2, -2 and infinity. Transformed bytes stay within 16 bits. */
INLINE void spread_shorts(shorts *x, size_t step)
{
    shorts a = x[0], b = x[step], c = x[2 * step], d = x[3 * step], e = x[4 * step],
           f = x[5 * step];
    shorts even = e - c, odd = d - b, even_by_4 = e - (c << 2), odd_by_4 = d - (b << 2);
    x[0] = ((a - c) << 2) + even;
    x[step] = even_by_4 + odd_by_4;
    x[2 * step] = even_by_4 - odd_by_4;
    x[3 * step] = even + (odd << 1);
    x[4 * step] = even - (odd << 1);
    x[5 * step] = f - d - (odd << 2);
}

static bool transform_bytes(char *y, size_t stride, const char *const *pixels, size_t channels)
{
    for (size_t c = 0; c < channels; c += (size_t)2 * LANES, y += sizeof(shorts)) {
        shorts x[36];
        for (size_t i = 0; i < 6; i++) {
            for (size_t j = 0; j < 6; j++)
                x[6 * j + i] = load_widened(pixels[6 * j + i] + c);
            spread_shorts(x + i, 6);
        }
        for (size_t i = 0; i < 6; i++) {
            spread_shorts(x + 6 * i, 1);
            for (size_t j = 6 * i; j < 6 * i + 6; j++)
                *(shorts *)(y + j * stride) = x[j];
        }
    }
    return true;
}

/* Gives 24 times the results, since the weights' transform leaves out its fractions. */
INLINE void gather_line(words *y, size_t step, const words *x)
{
    words near_sum = (x[1] + x[2]) << 2, near = (x[1] - x[2]) << 2, far_sum = x[3] + x[4],
          far = x[3] - x[4];
    y[0] = x[0] - near_sum + far_sum;
    y[step] = (far << 1) - near;
    y[2 * step] = (far_sum << 2) - near_sum;
    y[3 * step] = ((far + x[5]) << 3) - near;
}

/* Dividing by 576 is exact in wrapping arithmetic: 9 has an inverse, and 64 costs 6 bits. */
static void restore_bytes(const lnx_winograd_tile *square)
{
    const uint32_t inverse_of_9 = 0x38E38E39;
    const size_t vectors = square->vectors, stride = square->sums_stride, line = square->line_bytes;
    for (size_t v = 0; v < vectors; v++) {
        words lines[4 * 6], start = ((const words *)square->start)[v];
        for (size_t i = 0; i < 6; i++) {
            words x[6];
            for (size_t j = 0; j < 6; j++)
                x[j] = ((const words *)(square->sums + (6 * j + i) * stride))[v];
            gather_line(lines + i, 6, x);
        }
        for (size_t i = 0; i < 4; i++) {
            words y[4], *to = (words *)(square->results + i * line) + v;
            gather_line(y, 1, lines + 6 * i);
            for (size_t j = 0; j < 4; j++)
                to[j * vectors] = (words)((ints)(y[j] * inverse_of_9) >> 6) + start;
        }
    }
}

DEFINE_GEMM_CONFIG(wide_gemm, matrix, WIDE, 2, 6);
static const lnx_winograd winograd_bytes = {4, &wide_gemm, transform_bytes, restore_bytes};
#else
static const lnx_winograd winograd_bytes = {0};
#endif
