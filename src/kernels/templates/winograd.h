/* The transforms of Winograd's F(2x2, 3x3), which need only additions. */
#pragma once

#include "kernels/templates/lanes.h"

INLINE void spread_line(floats *x, size_t step)
{
    floats a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
    x[0] = a - c;
    x[step] = b + c;
    x[2 * step] = c - b;
    x[3 * step] = b - d;
}

static void winograd_inputs(float *y, size_t stride, const float *const *pixels, size_t channels)
{
    for (size_t c = 0; c < channels; c += LANES) {
        floats x[16];
        for (size_t i = 0; i < 16; i++)
            x[i] = load(pixels[i] + c, channels - c);
        for (size_t i = 0; i < 4; i++)
            spread_line(x + i, 4);
        for (size_t i = 0; i < 4; i++)
            spread_line(x + 4 * i, 1);
        for (size_t i = 0; i < 16; i++)
            store(y + i * stride + c, x[i], LANES);
    }
}

static void winograd_outputs(float *y, size_t y_stride, const float *sums, size_t stride,
                             size_t width)
{
    for (size_t c = 0; c < width; c += LANES) {
        floats lines[2][4];
        for (size_t i = 0; i < 4; i++) {
            floats x[4];
            for (size_t j = 0; j < 4; j++)
                x[j] = load(sums + (4 * j + i) * stride + c, LANES);
            lines[0][i] = x[0] + x[1] + x[2];
            lines[1][i] = x[1] - x[2] - x[3];
        }
        for (size_t i = 0; i < 2; i++) {
            store(y + i * y_stride + c, lines[i][0] + lines[i][1] + lines[i][2], LANES);
            store(y + i * y_stride + width + c, lines[i][1] - lines[i][2] - lines[i][3], LANES);
        }
    }
}
