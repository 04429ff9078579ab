/* Kernels that treat each element by itself. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static lnx_tensor with_specials(lnx_tensor x)
{
    static const float specials[] = {0,      -0.0F, NAN,  INFINITY, 1e-30F,
                                     -1e-5F, 88.5F, -100, 1e30F,    -1e30F};
    for (size_t i = 0; i < LNX_COUNT_OF(specials); i++)
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1), specials[i]);
    return x;
}

static void try_unary(int64_t count)
{
    static const struct {
        lnx_unary_kind kind;
        double relative, absolute;
    } functions[] = {{LNX_ABS, 0, 0},
                     {LNX_NEG, 0, 0},
                     {LNX_SQRT, 0, 0},
                     {LNX_EXP, 3e-7, 3e-45},
                     {LNX_ERF, 4e-7, 0},
                     {LNX_TANH, 4e-7, 0},
                     {LNX_SIGMOID, 4e-7, 2e-38},
                     {LNX_GELU, 2e-7, 2e-7}};
    for (size_t i = 0; i < LNX_COUNT_OF(functions); i++) {
        double range = (double)ONE_OF(1, 6, 110);
        run_trial(&(trial){&lnx_op_unary,
                           {.kind = functions[i].kind},
                           {with_specials(RANDOM(LNX_FLOAT32, -range, range, count))},
                           0,
                           "vector",
                           functions[i].relative,
                           functions[i].absolute});
    }
    run_trial(&(trial){&lnx_op_unary,
                       {.kind = LNX_FLIP_SIGN},
                       {RANDOM(LNX_INT8, -128, 127, count)},
                       .executor = "vector"});
    run_trial(&(trial){&lnx_op_lut,
                       .in = {RANDOM(LNX_UINT8, 0, 255, count), RANDOM(LNX_UINT8, 0, 255, 256)},
                       .executor = "vector"});
    run_trial(&(trial){&lnx_op_clamp,
                       .in = {with_specials(RANDOM(LNX_FLOAT32, -3, 3, count)),
                              one_in(3) ? (lnx_tensor){0} : RANDOM(LNX_FLOAT32, -2, 1, 1),
                              one_in(3) ? (lnx_tensor){0} : RANDOM(LNX_FLOAT32, -1, 2, 1)},
                       .executor = "vector"});
}

static lnx_tensor broadcastable(lnx_dtype dtype, const int64_t *dims, double low, double high)
{
    int64_t own[3];
    for (int axis = 0; axis < 3; axis++)
        own[axis] = one_in(3) ? 1 : dims[axis];
    int rank = (int)ONE_OF(0, 1, 3, 3);
    return random_tensor(dtype, rank, own + 3 - rank, low, high);
}

static void try_binary(int64_t count)
{
    int64_t dims[] = {random_int(1, 3), random_int(1, 5), count};
    for (int kind = LNX_ADD; kind <= LNX_MAX; kind++)
        run_trial(&(trial){&lnx_op_binary,
                           {.kind = kind},
                           {with_specials(broadcastable(LNX_FLOAT32, dims, -9, 9)),
                            broadcastable(LNX_FLOAT32, dims, -9, 9)},
                           .executor = "vector"});
    run_trial(
        &(trial){&lnx_op_qadd,
                 {.qadd = {0.5F, random_real(0.1F, 2), -7, 248, 120, 3, 7}},
                 {broadcastable(LNX_UINT8, dims, 0, 255), broadcastable(LNX_UINT8, dims, 0, 255)},
                 .executor = "vector"});
}

static void try_quantization(int64_t count)
{
    lnx_dtype dtype = one_in(2) ? LNX_INT8 : LNX_UINT8;
    double low = (double)lnx_dtype_lowest(dtype), high = (double)lnx_dtype_highest(dtype);
    int64_t scales = ONE_OF(1, 3);
    lnx_tensor x = with_specials(RANDOM(LNX_FLOAT32, -40, 40, 2, 3, count)),
               scale = RANDOM(LNX_FLOAT32, 0.1, 0.3, scales);
    for (size_t i = 0; i < lnx_tensor_count(&x); i += 3) /* Ties, which a reciprocal would move. */
        lnx_set_real(&x, i, ((double)random_int(-99, 99) + 0.5) * lnx_get_real(&scale, 0));
    run_trial(&(trial){
        &lnx_op_quantize,
        {.quant.multiplies = one_in(2), .dtype = dtype, .quant.precision = LNX_FLOAT32, .axis = 1},
        {x, scale, one_in(4) ? (lnx_tensor){0} : RANDOM(dtype, low, high, scales)},
        .executor = "vector"});
    run_trial(&(trial){&lnx_op_dequantize,
                       {.dtype = LNX_FLOAT32, .axis = -2},
                       {RANDOM(dtype, low, high, 2, 3, count),
                        RANDOM(LNX_FLOAT32, 0.1, 0.3, scales), RANDOM(dtype, low, high, scales)},
                       .executor = "vector"});
    run_trial(&(trial){&lnx_op_choose_qparams,
                       .in = {RANDOM(LNX_FLOAT32, ONE_OF(-5, 1), ONE_OF(-1, 7), 3, count)},
                       .executor = "vector"});
}

int main(void)
{
    for (int i = 0; i < 60; i++) {
        int64_t count = awkward_size(i < 56 ? 150 : 50000);
        try_unary(count);
        try_binary(count);
        try_quantization(count);
    }
    return 0;
}
