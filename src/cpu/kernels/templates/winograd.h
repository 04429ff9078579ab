/* The transforms of Winograd's convolution: F(2x2, 3x3) for floats, and F(4x4, 3x3) for floats and
 * bytes. */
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
static bool transform_input_floats(const lnx_winograd_input *input)
{
    const lnx_winograd_input in = *input; /* A copy stays in registers. */
    floats zero_or_nan = {0};
    for (size_t c = 0; c < in.channels; c += LANES) {
        floats x[16], scaled_sum = {0};
        for (size_t i = 0; i < 16; i++) {
            x[i] = load((const float *)in.pixels[i] + c, in.channels - c);
            scaled_sum = fmadd(x[i], splat(0x1p80F), scaled_sum);
        }
        zero_or_nan = fmadd(scaled_sum, splat(0), zero_or_nan);
        for (size_t i = 0; i < 4; i++)
            transform_input_floats_1d(x + i, 4);
        for (size_t i = 0; i < 4; i++)
            transform_input_floats_1d(x + 4 * i, 1);
        for (size_t i = 0; i < 16; i++)
            store((float *)(in.elements + i * in.stride) + c, x[i], LANES);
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

#define NEAR_SQUARED (LNX_NEAR_POINT * LNX_NEAR_POINT)
#define FAR_SQUARED (LNX_FAR_POINT * LNX_FAR_POINT)

INLINE floats add_scaled(floats x, float factor, floats y)
{
    return fmadd(y, splat(factor), x);
}

INLINE void transform_input_large_1d(floats *y, const floats *x)
{
    floats near_even = add_scaled(x[4], -FAR_SQUARED, x[2]),
           near_odd = add_scaled(x[3], -FAR_SQUARED, x[1]);
    floats far_even = add_scaled(x[4], -NEAR_SQUARED, x[2]),
           far_odd = add_scaled(x[3], -NEAR_SQUARED, x[1]);
    y[0] = add_scaled(near_even, -NEAR_SQUARED, add_scaled(x[2], -FAR_SQUARED, x[0]));
    y[1] = add_scaled(near_even, LNX_NEAR_POINT, near_odd);
    y[2] = add_scaled(near_even, -LNX_NEAR_POINT, near_odd);
    y[3] = add_scaled(far_even, LNX_FAR_POINT, far_odd);
    y[4] = add_scaled(far_even, -LNX_FAR_POINT, far_odd);
    y[5] = add_scaled(add_scaled(x[5], -FAR_SQUARED, x[3]), -NEAR_SQUARED, near_odd);
}

/* Sums of squares, for each channel: over the whole tile, and over the four quarters of its middle.
 * A quarter lies in the windows of the 2x2 outputs above it. */
typedef struct energies {
    floats all, quarters[2][2];
} energies;

/* Transforms count channels, from that one on. */
INLINE energies transform_large_channels(const lnx_winograd_input *in, size_t channel, size_t count)
{
    energies e = {0};
    floats columns[6][6];
    UNROLL
    for (size_t i = 0; i < 6; i++) {
        floats x[6], rim = {0};
        UNROLL
        for (size_t j = 0; j < 6; j++) {
            x[j] = load((const float *)in->pixels[6 * j + i] + channel, count);
            if (i % 5 && j % 5)
                e.quarters[j / 3][i / 3] = fmadd(x[j], x[j], e.quarters[j / 3][i / 3]);
            else
                rim = fmadd(x[j], x[j], rim);
        }
        e.all += rim;
        transform_input_large_1d(columns[i], x);
    }
    e.all += (e.quarters[0][0] + e.quarters[0][1]) + (e.quarters[1][0] + e.quarters[1][1]);
    char *to = in->elements + channel * sizeof(float);
#pragma GCC unroll 1
    for (size_t j = 0; j < 6; j++) {
        floats x[6], y[6];
        for (size_t i = 0; i < 6; i++)
            x[i] = columns[i][j];
        transform_input_large_1d(y, x);
        for (size_t i = 0; i < 6; i++, to += in->stride)
            store((float *)to, y[i], LANES);
    }
    return e;
}

/* Unlike F(2x2), it gives an output rounding errors from inputs outside of its window. So the tile
 * may be at most 64 times as large as each quarter, by the norm of its largest channel. */
static bool transform_input_large(const lnx_winograd_input *input)
{
    const lnx_winograd_input in = *input;
    energies most = {0};
    floats zero_or_nan = {0};
    for (size_t c = 0; c < in.channels; c += LANES) {
        energies e = in.channels - c >= LANES
                         ? transform_large_channels(&in, c, LANES)
                         : transform_large_channels(&in, c, (in.channels - c) % LANES);
        zero_or_nan = fmadd(e.all * 0x1p32F, splat(0), zero_or_nan);
        most.all = vmax(most.all, e.all);
        for (size_t i = 0; i < 4; i++)
            most.quarters[i / 2][i % 2] =
                vmax(most.quarters[i / 2][i % 2], e.quarters[i / 2][i % 2]);
    }
    const float least = max_lane(most.all) * 0x1p-12F;
    bool is_usable = sum_lanes(zero_or_nan) == 0;
    for (size_t i = 0; i < 4; i++)
        if (i / 2 * 2 < in.height && i % 2 * 2 < in.width)
            is_usable &= max_lane(most.quarters[i / 2][i % 2]) >= least;
    return is_usable;
}

INLINE void transform_output_large_1d(floats *y, size_t step, const floats *x)
{
    floats near_sum = x[1] + x[2], near = x[1] - x[2], far_sum = x[3] + x[4], far = x[3] - x[4];
    y[0] = x[0] + near_sum + far_sum;
    y[step] = add_scaled(far * LNX_FAR_POINT, LNX_NEAR_POINT, near);
    y[2 * step] = add_scaled(far_sum * FAR_SQUARED, NEAR_SQUARED, near_sum);
    y[3 * step] = add_scaled(add_scaled(x[5], FAR_SQUARED * LNX_FAR_POINT, far),
                             NEAR_SQUARED * LNX_NEAR_POINT, near);
}

static void transform_output_large(const lnx_winograd_tile *tile)
{
    const size_t vectors = tile->vectors, stride = tile->sums_stride, line = tile->line_bytes;
    for (size_t v = 0; v < vectors; v++) {
        floats lines[4 * 6];
        for (size_t i = 0; i < 6; i++) {
            floats x[6];
            for (size_t j = 0; j < 6; j++)
                x[j] = ((const floats *)(tile->sums + (6 * j + i) * stride))[v];
            transform_output_large_1d(lines + i, 6, x);
        }
        for (size_t i = 0; i < 4; i++)
            transform_output_large_1d((floats *)(tile->results + i * line) + v, vectors,
                                      lines + 6 * i);
    }
}

static const lnx_winograd winograd_large_floats = {4, &float_gemm, transform_input_large,
                                                   transform_output_large};

#ifdef HAS_WIDE_DOT
/* For bytes, F(4x4) interpolates at 0, 1, -1, 2, -2 and infinity. Transformed bytes fit in 16 bits.
 */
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

static bool transform_input_bytes(const lnx_winograd_input *input)
{
    const lnx_winograd_input in = *input;
    for (size_t next = 0; next < in.channels; next += (size_t)2 * LANES) {
        const size_t c = lnx_min(next, in.channels - (size_t)2 * LANES); /* The last may overlap. */
        char *y = in.elements + c * sizeof(int16_t);
        shorts x[36];
        for (size_t i = 0; i < 6; i++) {
            for (size_t j = 0; j < 6; j++)
                x[6 * j + i] = load_widened(in.pixels[6 * j + i] + c);
            transform_input_bytes_1d(x + i, 6);
        }
        for (size_t i = 0; i < 6; i++) {
            transform_input_bytes_1d(x + 6 * i, 1);
            for (size_t j = 6 * i; j < 6 * i + 6; j++)
                store_ints(y + j * in.stride, (ints)x[j], LANES);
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
