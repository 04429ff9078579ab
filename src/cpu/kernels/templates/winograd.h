/* The transforms of Winograd's convolution: F(2x2, 3x3) for floats, and F(4x4, 3x3) for bytes. */
#pragma once

#include "cpu/kernels/templates/tile.h"

INLINE void transform_input_floats_1d(floats *x, size_t step)
{
    floats a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    x[0] = a - c;
    x[step] = b + c;
    x[2 * step] = c - b;
    x[3 * step] = b - d;
}

/* A huge input overflows scaled_sum, which detects it at one instruction for each vector. */
static bool transform_input_floats(char *y, size_t stride, const char *const *pixels,
                                   size_t channels)
{
    floats zero_or_nan = {0};
    for (size_t c = 0; c < channels; c += LANES) {
        floats x[16], scaled_sum = {0};
        for (size_t i = 0; i < 16; i++) {
            x[i] = load((const float *)pixels[i] + c, channels - c);
            scaled_sum = fmadd(x[i], splat(0x1p80F), scaled_sum);
        }
        zero_or_nan = fmadd(scaled_sum, splat(0), zero_or_nan);
        for (size_t i = 0; i < 4; i++)
            transform_input_floats_1d(x + i, 4);
        for (size_t i = 0; i < 4; i++)
            transform_input_floats_1d(x + 4 * i, 1);
        for (size_t i = 0; i < 16; i++)
            store((float *)(y + i * stride) + c, x[i], LANES);
    }
    return sum_lanes(zero_or_nan) == 0;
}

static void transform_output_floats(const lnx_winograd_tile *tile)
{
    const size_t vectors = tile->vectors, stride = tile->sums_stride, line = tile->line_bytes;
    for (size_t v = 0; v < vectors; v++) {
        floats lines[2][4];
        for (size_t i = 0; i < 4; i++) {
            floats x[4];
            for (size_t j = 0; j < 4; j++)
                x[j] = ((const floats *)(tile->sums + (4 * j + i) * stride))[v];
            lines[0][i] = x[0] + x[1] + x[2];
            lines[1][i] = x[1] - x[2] - x[3];
        }
        for (size_t i = 0; i < 2; i++) {
            floats *y = (floats *)(tile->results + i * line) + v;
            y[0] = lines[i][0] + lines[i][1] + lines[i][2];
            y[vectors] = lines[i][1] - lines[i][2] - lines[i][3];
        }
    }
}

static const lnx_winograd winograd_floats = {2, &float_gemm, transform_input_floats,
                                             transform_output_floats};

#ifdef HAS_WIDE_DOT
/* F(4x4) interpolates at 0, 1, -1, 2, -2 and infinity. Transformed bytes fit in 16 bits. */
INLINE void transform_input_bytes_1d(shorts *x, size_t step)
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

static bool transform_input_bytes(char *y, size_t stride, const char *const *pixels,
                                  size_t channels)
{
    for (size_t c = 0; c < channels; c += (size_t)2 * LANES, y += sizeof(shorts)) {
        shorts x[36];
        for (size_t i = 0; i < 6; i++) {
            for (size_t j = 0; j < 6; j++)
                x[6 * j + i] = load_widened(pixels[6 * j + i] + c);
            transform_input_bytes_1d(x + i, 6);
        }
        for (size_t i = 0; i < 6; i++) {
            transform_input_bytes_1d(x + 6 * i, 1);
            for (size_t j = 6 * i; j < 6 * i + 6; j++)
                *(shorts *)(y + j * stride) = x[j];
        }
    }
    return true;
}

/* Gives 24 times the results, since the weights' transform leaves out its fractions. */
INLINE void transform_output_bytes_1d(uints *y, size_t step, const uints *x)
{
    uints near_sum = (x[1] + x[2]) << 2, near = (x[1] - x[2]) << 2, far_sum = x[3] + x[4],
          far = x[3] - x[4];
    y[0] = x[0] - near_sum + far_sum;
    y[step] = (far << 1) - near;
    y[2 * step] = (far_sum << 2) - near_sum;
    y[3 * step] = ((far + x[5]) << 3) - near;
}

/* Dividing by 576 is exact in wrapping arithmetic: 9 has an inverse, and 64 costs 6 bits. */
static void transform_output_bytes(const lnx_winograd_tile *tile)
{
    const uint32_t inverse_of_9 = 0x38E38E39;
    const size_t vectors = tile->vectors, stride = tile->sums_stride, line = tile->line_bytes;
    for (size_t v = 0; v < vectors; v++) {
        uints lines[4 * 6], start = ((const uints *)tile->start)[v];
        for (size_t i = 0; i < 6; i++) {
            uints x[6];
            for (size_t j = 0; j < 6; j++)
                x[j] = ((const uints *)(tile->sums + (6 * j + i) * stride))[v];
            transform_output_bytes_1d(lines + i, 6, x);
        }
        for (size_t i = 0; i < 4; i++) {
            uints y[4], *to = (uints *)(tile->results + i * line) + v;
            transform_output_bytes_1d(y, 1, lines + 6 * i);
            for (size_t j = 0; j < 4; j++)
                to[j * vectors] = (uints)((ints)(y[j] * inverse_of_9) >> 6) + start;
        }
    }
}

DEFINE_GEMM_CONFIG(wide_gemm, matrix, WIDE, 6, 2, 2, NULL);
static const lnx_winograd winograd_bytes = {4, &wide_gemm, transform_input_bytes,
                                            transform_output_bytes};
#else
static const lnx_winograd winograd_bytes = {0};
#endif
