/* Casts, comparisons, choices, integer arithmetic and the less common functions. */
#include <math.h>

#include "base/element.h"
#include "trial.h"

static const lnx_dtype types[] = {LNX_BOOL,  LNX_UINT8,   LNX_INT8,   LNX_INT32,
                                  LNX_INT64, LNX_FLOAT32, LNX_FLOAT16};

static lnx_tensor with_specials(lnx_tensor x)
{
    static const float specials[] = {0,     -0.0F,    NAN,   INFINITY, -INFINITY, 1e-40F,
                                     3e-8F, -6.1e-5F, 0.5F,  -2.5F,    2049,      65519,
                                     65520, 8388609,  1e10F, -1e30F};
    for (size_t i = 0; lnx_dtype_in(x.dtype, LNX_FLOATS) && i < LNX_COUNT_OF(specials); i++)
        lnx_set_real(&x, (size_t)random_int(0, (int64_t)lnx_tensor_count(&x) - 1), specials[i]);
    return x;
}

/* It broadcasts to [3, count]. */
static lnx_tensor operand(lnx_dtype dtype, int64_t count, double low, double high)
{
    return RANDOM(dtype, low, high, ONE_OF(1, 3), ONE_OF(1, count, count));
}

static void try_casts(int64_t count)
{
    for (size_t from = 0; from < LNX_COUNT_OF(types); from++) {
        for (size_t to = 0; to < LNX_COUNT_OF(types); to++) {
            double range = (double)ONE_OF(1, 300, 70000, 1000000000);
            if (from != to)
                run_trial(&(trial){&lnx_op_cast,
                                   {.dtype = types[to]},
                                   {with_specials(RANDOM(types[from], -range, range, count))},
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
    static const int kinds[] = {LNX_AND, LNX_OR,  LNX_XOR, LNX_ADD, LNX_SUB,
                                LNX_MUL, LNX_DIV, LNX_MIN, LNX_MAX, LNX_MOD};
    double range = dtype == LNX_BOOL ? 1 : 1e6;
    for (size_t i = 0; i < (dtype == LNX_BOOL ? 3 : LNX_COUNT_OF(kinds)); i++) {
        lnx_tensor second = dtype == LNX_BOOL ? operand(dtype, count, 0, 1)
                            : one_in(2)       ? operand(dtype, count, -9, -1)
                                              : operand(dtype, count, 1, 127);
        run_trial(&(trial){&lnx_op_binary,
                           {.kind = kinds[i]},
                           {operand(dtype, count, -range, range), second},
                           .executor = "typed"});
    }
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
    for (int i = 0; i < 12; i++) {
        int64_t count = i < 11 ? awkward_size(1200) : 20001;
        try_casts(count);
        try_functions(count);
        for (size_t t = 0; t < LNX_COUNT_OF(types); t++) {
            try_choices(types[t], count);
            if (!lnx_dtype_in(types[t], LNX_FLOATS))
                try_integers(types[t], count);
        }
    }
    return 0;
}
