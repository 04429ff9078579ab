/* Arm64 with sdot, which takes signed inputs. */
#include "cpu/kernels/neon/vector.h"

#define BYTE_KR 4
#define INPUT_OFFSET 128

INLINE ints dot(ints sums, ints inputs, ints weights)
{
    return vdotq_s32(sums, (int8x16_t)((bytes)inputs ^ INPUT_OFFSET), (int8x16_t)weights);
}

#define ISA_NAME dotprod
#define ONLY_DOT_KERNELS
#include "cpu/kernels/templates/table.h"
