/* grouped_matmul. */
#include "ops/nn/grouped_matmul.h"
#include "trial.h"

static trial start(int64_t rows, int32_t groups, int64_t depth)
{
    return (trial){&lnx_op_grouped_matmul,
                   {.layer = {.group = groups, .transposed_w = true}},
                   {RANDOM(LNX_FLOAT32, -1, 1, rows, depth), [LNX_GROUPED_INDICES] =
                                                                 RANDOM(LNX_INT64, 0, groups - 1,
                                                                        rows, random_int(1, 3))},
                   LNX_BITS(LNX_GROUPED_W, LNX_GROUPED_SCALE, LNX_GROUPED_ZERO),
                   "packed",
                   1e-5,
                   1e-4};
}

static void try_floats(int64_t rows, int32_t groups, int64_t depth, int64_t columns)
{
    trial t = start(rows, groups, depth);
    t.attrs.layer.transposed_w = one_in(2);
    t.in[LNX_GROUPED_W] = t.attrs.layer.transposed_w
                              ? RANDOM(LNX_FLOAT32, -1, 1, groups * columns, depth)
                              : RANDOM(LNX_FLOAT32, -1, 1, groups * depth, columns);
    run_trial(&t);
}

static void try_quantized(int64_t rows, int32_t groups, int64_t blocks, int64_t columns)
{
    const int32_t block = (int32_t)ONE_OF(16, 32),
                  kind = (int32_t)ONE_OF(LNX_LOWBIT_FLOAT, LNX_LOWBIT_INT8, LNX_LOWBIT_E2M1);
    const lnx_dtype dtype =
        kind == LNX_LOWBIT_E2M1 ? LNX_UINT4 : (lnx_dtype)ONE_OF(LNX_UINT2, LNX_UINT4, LNX_UINT8);
    const double greatest = (1 << lnx_dtype_bits(dtype)) - 1;
    trial t = start(rows, groups, blocks * block);
    t.attrs.kind = kind;
    t.attrs.layer.block = block;
    t.in[LNX_GROUPED_W] = RANDOM(dtype, 0, greatest, groups * columns, blocks * block);
    t.in[LNX_GROUPED_SCALE] = RANDOM(LNX_FLOAT32, 0, 1 / greatest, groups * columns, blocks);
    if (kind != LNX_LOWBIT_E2M1)
        t.in[LNX_GROUPED_ZERO] = RANDOM(dtype, 0, greatest, groups * columns, blocks);
    run_trial(&t);
}

int main(void)
{
    for (int i = 0; i < 30; i++) {
        try_floats(random_int(1, 9), (int32_t)random_int(1, 6), awkward_size(70),
                   awkward_size(140));
        try_quantized(random_int(1, 9), (int32_t)random_int(1, 6), random_int(1, 3),
                      awkward_size(70));
    }
    try_floats(300, 2, 40, 70);
    try_quantized(1100, 2, 1, 9);
    return 0;
}
