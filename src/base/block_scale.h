/* How a block of floats is quantized to int8, for the reference evaluator and the kernels alike.
 *
 *     size = max(|x|, LNX_LEAST_BLOCK_SIZE)      code = rint(x * (127 / size))      in float32 */
#pragma once

#include <math.h>
#include <stdint.h>
#include <string.h>

#define LNX_LEAST_BLOCK_SIZE 0x1p-112F /* It keeps 127 / size finite, and the scale normal. */

/* size / 127 without its last two bits, so that its product with 3 * 2^22 is exact. It is NaN for
 * a size at which that product could overflow. */
static inline float lnx_block_scale(float size)
{
    float scale = size * (1.0F / INT8_MAX);
    uint32_t bits;
    memcpy(&bits, &scale, sizeof bits);
    bits = (bits + 2) & ~3U;
    memcpy(&scale, &bits, sizeof bits);
    return size <= 0x1p111F ? scale : NAN;
}
