/* Casts, comparisons, choices, the operators of every type, and the less common functions. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static const lnx_dtype types[] = {LNX_BOOL,  LNX_UINT8,   LNX_INT8,    LNX_UINT16,
                                  LNX_INT16, LNX_UINT32,  LNX_INT32,   LNX_UINT64,
                                  LNX_INT64, LNX_FLOAT32, LNX_FLOAT64, LNX_FLOAT16};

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
            if (from != to && (types[from] != LNX_FLOAT64 || types[to] != LNX_FLOAT16))
                run_trial(&(trial){&lnx_op_cast,
                                   {.dtype = types[to]},
                                   {perhaps_special(RANDOM(types[from], -range, range, count))},
                                   .executor = "typed"});
        }
    }
}

/* Every float16, and every float32 that lies halfway between two of them. */
static void try_every_half(void)
{
    static uint16_t codes[1 << 16];
    static float middles[1 << 16];
    lnx_tensor halves = {LNX_FLOAT16, 1, {1 << 16}, codes},
               ties = {LNX_FLOAT32, 1, {1 << 16}, middles};
    for (size_t i = 1; i < LNX_COUNT_OF(codes); i++) {
        codes[i] = (uint16_t)i;
        middles[i] = (float)(lnx_get_real(&halves, i) + lnx_get_real(&halves, i - 1)) / 2;
    }
    run_trial(&(trial){&lnx_op_cast, {.dtype = LNX_FLOAT32}, {halves}, .executor = "typed"});
    run_trial(&(trial){&lnx_op_cast, {.dtype = LNX_FLOAT16}, {ties}, .executor = "typed"});
}

static void try_choices(lnx_dtype dtype, int64_t count)
{
    for (int kind = LNX_EQUAL; dtype != LNX_FLOAT16 && kind <= LNX_LESS_EQUAL; kind++)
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
    static const int kinds[] = {LNX_FLOOR, LNX_CEIL, LNX_ROUND,   LNX_SQRT, LNX_EXP,
                                LNX_LOG,   LNX_TANH, LNX_SIGMOID, LNX_ATAN};
    if (dtype != LNX_FLOAT64)
        return;
    for (size_t i = 0; i < LNX_COUNT_OF(kinds); i++) {
        const double range = one_in(3) ? 1e-3 : (double)ONE_OF(2, 25, 750);
        lnx_tensor x = RANDOM(dtype, -range, range, count);
        for (size_t j = 0; j < (size_t)count; j++) /* This fills the low bits. */
            lnx_set_real(&x, j, lnx_get_real(&x, j) / (j % 99 == 98 ? 1e308 : 0.999));
        run_trial(&(trial){
            &lnx_op_unary, {.kind = kinds[i]}, {with_specials(x)}, 0, "typed", 6e-16, 1e-323});
    }
    run_trial(&(trial){&lnx_op_softmax,
                       {.axis = -1},
                       {perhaps_special(operand(dtype, count, -30, 30))},
                       0,
                       "typed",
                       1e-13});
}

static void try_numbers(lnx_dtype dtype, int64_t count)
{
    for (int kind = LNX_ABS; kind <= LNX_SIGN; kind++)
        run_trial(&(trial){&lnx_op_unary,
                           {.kind = kind},
                           {with_specials(RANDOM(dtype, -9, 9, count))},
                           .executor = "typed vector"});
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

static void try_double_product(int64_t rows, int64_t depth, int64_t columns)
{
    run_trial(&(trial){&lnx_op_matmul,
                       {.dtype = LNX_FLOAT64},
                       {RANDOM(LNX_FLOAT64, -1, 1, ONE_OF(1, 2), rows, depth),
                        RANDOM(LNX_FLOAT64, -1, 1, ONE_OF(1, 2), depth, columns)},
                       .executor = "typed",
                       .absolute = 1e-12});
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
    try_every_half();
    try_double_product(200, 3, 40);
    try_double_product(2, 130, 300);
    for (int i = 0; i < 9; i++) {
        int64_t count = i == 8 ? 8201 : awkward_size(i % 2 ? 1200 : 40);
        try_casts(count);
        try_functions(count);
        try_double_product(awkward_size(30), awkward_size(300), awkward_size(70));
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
