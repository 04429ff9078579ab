/* Casts, comparisons, choices, the operators of every type, and the less common functions. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static const lnx_dtype types[] = {LNX_BOOL,  LNX_UINT8,   LNX_INT8,    LNX_UINT16,
                                  LNX_INT16, LNX_UINT32,  LNX_INT32,   LNX_UINT64,
                                  LNX_INT64, LNX_FLOAT32, LNX_FLOAT64, LNX_FLOAT16};
static const lnx_dtype minifloats[] = {LNX_FLOAT16,         LNX_BFLOAT16,    LNX_FLOAT8_E4M3FN,
                                       LNX_FLOAT8_E4M3FNUZ, LNX_FLOAT8_E5M2, LNX_FLOAT8_E5M2FNUZ};

static lnx_tensor with_specials(lnx_tensor x)
{
    static const float specials[] = {0,     -0.0F,    NAN,   INFINITY, -INFINITY, 1e-40F,
                                     3e-8F, -6.1e-5F, 0.5F,  -2.5F,    2049,      65519,
                                     65520, 8388609,  1e10F, -1e30F,   1e19F,     -0x1p31F};
    for (size_t i = 0; lnx_dtype_in(x.dtype, LNX_FLOATS) && i < LNX_COUNT_OF(specials); i++)
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1), specials[i]);
    for (int i = 0; lnx_dtype_in(x.dtype, LNX_INTEGERS) && i < 2; i++)
        lnx_set_int(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1),
                    i ? lnx_dtype_lowest(x.dtype) : lnx_dtype_highest(x.dtype));
    return x;
}

/* Some kernels have a faster method for chunks without special values. */
static lnx_tensor perhaps_special(lnx_tensor x)
{
    return one_in(2) ? with_specials(x) : x;
}

/* It broadcasts to [2, rows, count], where short rows are many. */
static lnx_tensor operand(lnx_dtype dtype, int64_t count, double low, double high)
{
    return RANDOM(dtype, low, high, ONE_OF(1, count < 2000 ? 2 : 1), ONE_OF(1, 2 + 400 / count),
                  ONE_OF(1, count, count));
}

static void try_casts(int64_t count)
{
    for (size_t from = 0; from < LNX_COUNT_OF(types); from++) {
        for (size_t to = 0; to < LNX_COUNT_OF(types); to++) {
            double range = (double)ONE_OF(1, 300, 70000, 1000000000);
            if (from != to)
                run_trial(&(trial){&lnx_op_cast,
                                   {.dtype = types[to]},
                                   {perhaps_special(RANDOM(types[from], -range, range, count))},
                                   .executor = "typed"});
        }
    }
}

static void try_cast(lnx_tensor x, lnx_dtype to, bool no_saturate)
{
    run_trial(&(trial){
        &lnx_op_cast, {.dtype = to, .cast.no_saturate = no_saturate}, {x}, .executor = "typed"});
}

/* Every code, every number halfway between two of them, and doubles just beside those. */
static void try_minifloat(lnx_dtype dtype)
{
    static uint16_t codes[1 << 16];
    static float middles[1 << 16];
    static double beside[1 << 16];
    const int64_t count = 1 << lnx_dtype_bits(dtype);
    lnx_tensor all = {dtype, 1, {count}, codes};
    for (size_t i = 0; i < (size_t)count; i++) {
        lnx_set_bits(&all, i, i);
        middles[i] = (float)((lnx_get_real(&all, i) + lnx_get_real(&all, i - (i > 0))) / 2);
        beside[i] = middles[i] * (one_in(2) ? 1 + 0x1p-40 : 1 - 0x1p-40);
    }
    try_cast(all, LNX_FLOAT32, false);
    try_cast(all, dtype == LNX_FLOAT16 ? LNX_BFLOAT16 : LNX_FLOAT16, false);
    try_cast((lnx_tensor){LNX_FLOAT32, 1, {count}, middles}, dtype, false);
    try_cast((lnx_tensor){LNX_FLOAT64, 1, {count}, beside}, dtype, false);
    for (int no_saturate = 0; no_saturate < 2; no_saturate++)
        try_cast(with_specials(RANDOM(LNX_FLOAT32, -600, 600, 999)), dtype, no_saturate);
    try_cast(int_list(3, (int64_t[]){0x40400001, -0x40BFFFFF, 77}), dtype, false);
    try_cast(RANDOM(dtype, -99, 99, 99), LNX_INT32, false);
}

static void try_choices(lnx_dtype dtype, int64_t count)
{
    for (int kind = LNX_EQUAL; kind <= LNX_LESS_EQUAL; kind++)
        run_trial(
            &(trial){&lnx_op_compare,
                     {.kind = kind},
                     {with_specials(operand(dtype, count, -3, 3)), operand(dtype, count, -3, 3)},
                     .executor = "typed"});
    run_trial(&(trial){&lnx_op_select,
                       .in = {operand(LNX_BOOL, count, 0, 1),
                              with_specials(operand(dtype, count, -99, 99)),
                              operand(dtype, count, -99, 99)},
                       .executor = "typed"});
}

static void try_integers(lnx_dtype dtype, int64_t count)
{
    static const int kinds[] = {LNX_AND,  LNX_OR,         LNX_XOR,        LNX_ADD, LNX_SUB,
                                LNX_MUL,  LNX_DIV,        LNX_MIN,        LNX_MAX, LNX_MOD,
                                LNX_FMOD, LNX_SHIFT_LEFT, LNX_SHIFT_RIGHT};
    double range = dtype == LNX_BOOL ? 1 : 1e6;
    for (size_t i = 0; i < (dtype == LNX_BOOL ? 3 : LNX_COUNT_OF(kinds)); i++) {
        lnx_tensor second = dtype == LNX_BOOL ? operand(dtype, count, 0, 1)
                            : one_in(2)       ? operand(dtype, count, -9, -1)
                                              : operand(dtype, count, 1, 127);
        run_trial(&(trial){&lnx_op_binary,
                           {.kind = kinds[i]},
                           {perhaps_special(operand(dtype, count, -range, range)), second},
                           .executor = dtype == LNX_UINT64 ? "typed reference" : "typed"});
    }
}

static void try_floats(lnx_dtype dtype, int64_t count)
{
    for (int kind = dtype == LNX_FLOAT32 ? LNX_FMOD : LNX_ADD; kind <= LNX_FMOD; kind++)
        if (kind != LNX_MOD)
            run_trial(&(trial){&lnx_op_binary,
                               {.kind = kind},
                               {perhaps_special(operand(dtype, count, -999, 999)),
                                perhaps_special(operand(dtype, count, -3, 3))},
                               .executor = "typed"});
    static const int kinds[] = {LNX_FLOOR, LNX_CEIL,    LNX_ROUND, LNX_SQRT, LNX_EXP, LNX_LOG,
                                LNX_TANH,  LNX_SIGMOID, LNX_ATAN,  LNX_SIN,  LNX_COS};
    if (dtype != LNX_FLOAT64)
        return;
    for (size_t i = 0; i < LNX_COUNT_OF(kinds); i++) {
        const double range = one_in(3) ? 1e-3 : (double)ONE_OF(2, 25, 750, 2000000);
        lnx_tensor x = RANDOM(dtype, -range, range, count);
        for (size_t j = 0; j < (size_t)count; j++) /* This fills the low bits. */
            lnx_set_real(&x, j, lnx_get_real(&x, j) / (j % 99 == 98 ? 1e308 : 0.999));
        run_trial(&(trial){
            &lnx_op_unary, {.kind = kinds[i]}, {with_specials(x)}, 0, "typed", 6e-16, 1e-323});
    }
    for (int kind = LNX_SOFTMAX; kind <= LNX_LOG_SOFTMAX; kind++)
        run_trial(&(trial){&lnx_op_softmax,
                           {.kind = kind, .axis = (int32_t)random_int(1, 2)},
                           {perhaps_special(operand(dtype, count, -30, 30))},
                           0,
                           "typed",
                           1e-13});
    run_trial(&(trial){&lnx_op_norm,
                       {.axis = -1, .norm = {.epsilon = 1e-2F, .uncentered = one_in(2)}},
                       {RANDOM(dtype, 8, 12, 2 + 900 / count, count), RANDOM(dtype, -1, 1, count),
                        one_in(2) ? (lnx_tensor){0} : RANDOM(dtype, -1, 1, count)},
                       0,
                       "typed",
                       .absolute = 1e-12});
}

/* Quotients that round up to a whole number, and subnormal divisors. */
static void try_double_remainders(int64_t count)
{
    lnx_tensor a = RANDOM(LNX_FLOAT64, -3e7, 3e7, count), b = RANDOM(LNX_FLOAT64, -3, 3, count);
    double *x = a.data, *y = b.data;
    for (int64_t i = 0; i < count; i++) {
        y[i] /= one_in(9) ? 1e308 : 0.999;
        x[i] = trunc(x[i] / (double)ONE_OF(1, 1000, 5000000)) * y[i];
    }
    run_trial(&(trial){&lnx_op_binary, {.kind = LNX_FMOD}, {a, b}, .executor = "typed"});
}

/* Powers of every size. Those of integers must be exact. */
static void try_double_powers(int64_t count)
{
    lnx_tensor a = RANDOM(LNX_FLOAT64, 0, 0, count), b = RANDOM(LNX_FLOAT64, 0, 0, count);
    double *x = a.data, *y = b.data;
    for (int64_t i = 0; i < count; i++) {
        x[i] = ldexp((double)random_int(-99999, 999999) / 777777,
                     one_in(2) ? 0 : (int)random_int(-1070, 1020));
        y[i] = (double)random_int(-999, 999) / (double)ONE_OF(1, 25, 77, 999);
    }
    run_trial(
        &(trial){&lnx_op_binary, {.kind = LNX_POW}, {with_specials(a), b}, .executor = "typed"});
    for (int halves = -1; halves <= 14; halves++)
        run_trial(&(trial){&lnx_op_binary,
                           {.kind = LNX_POW},
                           {RANDOM(LNX_INT64, -99, one_in(2) ? 999 : 999999, count),
                            RANDOM(LNX_FLOAT32, halves / 2.0, halves / 2.0, 1)},
                           .executor = "typed"});
}

static void try_numbers(lnx_dtype dtype, int64_t count)
{
    for (int kind = LNX_ABS; kind <= LNX_SIGN; kind++)
        run_trial(&(trial){&lnx_op_unary,
                           {.kind = kind},
                           {with_specials(RANDOM(dtype, -9, 9, count))},
                           .executor = "typed vector"});
    const double least = (double)ONE_OF(-3, 2, 3);
    run_trial(&(trial){&lnx_op_binary,
                       {.kind = LNX_POW},
                       {with_specials(RANDOM(dtype, -9, 9, count)),
                        RANDOM((lnx_dtype)ONE_OF(dtype, LNX_INT64, LNX_FLOAT64), least, fabs(least),
                               ONE_OF(1, count))},
                       0,
                       "typed",
                       dtype == LNX_FLOAT32 ? 2e-7 : 3e-16,
                       3e-45});
    run_trial(&(trial){&lnx_op_clamp,
                       .in = {with_specials(RANDOM(dtype, -9, 9, count)),
                              one_in(3) ? (lnx_tensor){0} : RANDOM(dtype, -5, 2, 1, 1),
                              one_in(3) ? (lnx_tensor){0} : RANDOM(dtype, -2, 5, 1)},
                       .executor = "typed vector"});
}

static void try_quantization(lnx_dtype dtype, int64_t count)
{
    const double low = (double)lnx_dtype_lowest(dtype), high = (double)lnx_dtype_highest(dtype);
    const int64_t dims[] = {2, 2 + 400 / count, count};
    const int axis = (int)random_int(0, 2);
    const int64_t scales = ONE_OF(1, dims[axis], dims[axis]);
    run_trial(
        &(trial){&lnx_op_dequantize,
                 {.dtype = LNX_FLOAT32, .axis = axis},
                 {random_tensor(dtype, 3, dims, low, high), RANDOM(LNX_FLOAT32, 0.1, 0.3, scales),
                  one_in(3) ? (lnx_tensor){0} : RANDOM(dtype, low, high, scales)},
                 .executor = "vector"});
    if (dtype == LNX_INT32)
        return;
    lnx_tensor x = with_specials(random_tensor(LNX_FLOAT32, 3, dims, -high / 4, high / 4)),
               scale = RANDOM(LNX_FLOAT32, 0.1, 0.3, scales);
    for (size_t i = 0; i < lnx_tensor_count(&x); i += 3) /* Ties, which a reciprocal would move. */
        lnx_set_real(&x, i, ((double)random_int(-99, 99) + 0.5) * lnx_get_real(&scale, 0));
    run_trial(&(trial){&lnx_op_quantize,
                       {.quant.multiplies = one_in(3),
                        .dtype = dtype,
                        .quant.precision = LNX_FLOAT32,
                        .axis = axis},
                       {x, scale, one_in(3) ? (lnx_tensor){0} : RANDOM(dtype, low, high, scales)},
                       .executor = "vector"});
}

/* Blocks, packed integers, float8, and divisions in 16 bits. */
static void try_any_quantization(void)
{
    const lnx_dtype dtype = (lnx_dtype)ONE_OF(LNX_UINT8, LNX_INT16, LNX_INT4, LNX_UINT4, LNX_INT2,
                                              LNX_UINT2, LNX_FLOAT8_E4M3FN, LNX_FLOAT8_E5M2FNUZ);
    const lnx_dtype real = (lnx_dtype)ONE_OF(LNX_FLOAT32, LNX_FLOAT32, LNX_FLOAT16, LNX_BFLOAT16);
    const int axis = (int)random_int(0, 2);
    const int32_t block = (int32_t)ONE_OF(0, 0, 1, 3, 16, 64);
    int64_t dims[] = {random_int(1, 3), random_int(1, 5), awkward_size(70)}, blocks[3];
    memcpy(blocks, dims, sizeof blocks);
    dims[axis] = block ? blocks[axis] * block - (block > 1 && one_in(5)) : dims[axis];
    const int rank = block ? 3 : (int)random_int(0, 1);
    const int64_t *shape = block ? blocks : dims + axis;
    const double top = lnx_dtype_in(dtype, LNX_FLOATS) ? one_in(4) : 9;
    run_trial(&(trial){&lnx_op_quantize,
                       {.dtype = dtype,
                        .axis = axis,
                        .quant = {.block = block,
                                  .precision = one_in(3) ? LNX_FLOAT32 : real,
                                  .no_saturate = one_in(2)}},
                       {perhaps_special(random_tensor(real, 3, dims, -5, 5)),
                        random_tensor(real, rank, shape, 0.1, 0.9),
                        one_in(3) ? (lnx_tensor){0} : random_tensor(dtype, rank, shape, -top, top)},
                       .executor = "vector"});
    run_trial(&(trial){&lnx_op_dequantize,
                       {.dtype = LNX_FLOAT32, .axis = axis, .quant.block = block},
                       {random_tensor(dtype, 3, dims, -99, 99),
                        random_tensor(LNX_FLOAT32, rank, shape, 0.1, 0.9),
                        one_in(3) ? (lnx_tensor){0} : random_tensor(dtype, rank, shape, -9, 9)},
                       .executor = "vector blocks"});
}

static void try_products(int64_t rows, int64_t depth, int64_t columns)
{
    run_trial(&(trial){&lnx_op_matmul,
                       {.dtype = LNX_FLOAT64},
                       {RANDOM(LNX_FLOAT64, -1, 1, ONE_OF(1, 2), rows, depth),
                        RANDOM(LNX_FLOAT64, -1, 1, ONE_OF(1, 2), depth, columns)},
                       .executor = "typed",
                       .absolute = 1e-12});
    const lnx_dtype dtype = (lnx_dtype)ONE_OF(LNX_INT32, LNX_UINT32, LNX_INT64);
    run_trial(&(trial){&lnx_op_matmul,
                       {.dtype = dtype},
                       {RANDOM(dtype, -1e5, 1e5, ONE_OF(1, 2), rows, depth),
                        RANDOM(dtype, -1e5, 1e5, ONE_OF(1, 2), depth, columns)},
                       .executor = "integers"});
}

static void try_functions(int64_t count)
{
    static const struct {
        lnx_unary_kind kind;
        double relative, absolute;
    } functions[] = {{LNX_ROUND, 0, 0},          {LNX_FLOOR, 0, 0},  {LNX_CEIL, 0, 0},
                     {LNX_LOG, 4e-7, 0},         {LNX_SIN, 3e-7, 0}, {LNX_COS, 3e-7, 0},
                     {LNX_SOFTPLUS, 5e-7, 4e-38}};
    for (size_t i = 0; i < LNX_COUNT_OF(functions); i++) {
        double range = (double)ONE_OF(2, 110, 60000);
        run_trial(&(trial){&lnx_op_unary,
                           {.kind = functions[i].kind},
                           {with_specials(RANDOM(LNX_FLOAT32, -range, range, count))},
                           0,
                           "vector",
                           functions[i].relative,
                           functions[i].absolute});
    }
    double power = (double)ONE_OF(2, 3, -1);
    run_trial(&(trial){&lnx_op_binary,
                       {.kind = LNX_POW},
                       {with_specials(operand(LNX_FLOAT32, count, -9, 9)),
                        operand(LNX_FLOAT32, count, power, fabs(power))},
                       0,
                       "typed",
                       2e-7,
                       3e-45});
    lnx_tensor bases = with_specials(RANDOM(LNX_FLOAT32, -9, 9, count)),
               exponents = RANDOM(one_in(2) ? LNX_INT32 : LNX_INT64, -50, 50, count);
    lnx_set_real(&bases, 0, -1);
    lnx_set_int(&exponents, 0, (1 << 24) + 1);
    run_trial(
        &(trial){&lnx_op_binary, {.kind = LNX_POW}, {bases, exponents}, 0, "typed", 2e-7, 3e-45});
    run_trial(&(trial){
        &lnx_op_unary, {.kind = LNX_NOT}, {RANDOM(LNX_BOOL, 0, 1, count)}, .executor = "typed"});
}

int main(void)
{
    for (size_t i = 0; i < LNX_COUNT_OF(minifloats); i++)
        try_minifloat(minifloats[i]);
    for (int i = 0; i < 300; i++)
        try_any_quantization();
    run_trial(&(trial){&lnx_op_random,
                       {.kind = LNX_NORMAL, .dtype = LNX_FLOAT32, .random.deviation = 1},
                       {int_list(1, &(int64_t){9999}), int_list(1, &(int64_t){7})},
                       1,
                       "vector"});
    try_products(200, 3, 40);
    try_products(2, 130, 300);
    for (int i = 0; i < 9; i++) {
        int64_t count = i == 8 ? 8201 : awkward_size(i % 2 ? 1200 : 40);
        try_casts(count);
        try_functions(count);
        try_double_remainders(count);
        try_double_powers(count);
        try_products(awkward_size(30), awkward_size(300), awkward_size(70));
        try_floats(LNX_FLOAT32, count);
        try_floats(LNX_FLOAT64, count);
        for (size_t t = 0; t < LNX_COUNT_OF(types); t++) {
            const lnx_dtype dtype = types[t];
            try_choices(dtype, count);
            if (!lnx_dtype_in(dtype, LNX_FLOATS))
                try_integers(dtype, count);
            if (dtype != LNX_BOOL && dtype != LNX_FLOAT16)
                try_numbers(dtype, count);
            if (dtype == LNX_INT32 ||
                (lnx_dtype_in(dtype, LNX_INTEGERS) && lnx_dtype_bits(dtype) <= 16))
                try_quantization(dtype, count);
        }
    }
    return 0;
}
