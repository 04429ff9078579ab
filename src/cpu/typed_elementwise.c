/* The elementwise operators on the typed kernels: casts, comparisons, select, logic, powers, and
 * the arithmetic of every type but float32. */
#include <math.h>

#include "base/elementary.h"
#include "cpu/convert.h"
#include "ops/infer.h"
#include "ops/tensor/binary.h"

/* ---- One chunk of each operator. y may be an operand of its type. ---- */

static const lnx_type_kernels *operand_kernels(const lnx_job *job)
{
    return lnx_kernels_of(job->kernels, job->call.in[0]->dtype);
}

/* An operand's chunk in another type: the chunk itself, or a copy in room. */
static const void *operand_as(const lnx_job *job, lnx_dtype to, const void *const *x, int operand,
                              size_t count, void *room)
{
    return lnx_convert(job->kernels, to, job->call.in[operand]->dtype, x[operand], count, room);
}

static void store_as_result(const lnx_job *job, void *y, lnx_dtype from, const void *x,
                            size_t count)
{
    const lnx_dtype to = job->call.out[0]->dtype;
    if (lnx_convert(job->kernels, to, from, x, count, y) != y)
        memcpy(y, x, lnx_dtype_bytes(to, count));
}

static void cast_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_dtype to = job->call.out[0]->dtype;
    if (lnx_kernels_of(job->kernels, to))
        operand_as(job, to, x, 0, count, y);
    else
        lnx_round_to_minifloats(job->kernels, to, job->call.in[0]->dtype, x[0], count, y,
                                !job->call.attrs->cast.no_saturate);
}

static void compare_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_dtype dtype = operand_kernels(job) ? job->call.in[0]->dtype : LNX_FLOAT32;
    lnx_chunk room[2];
    const void *a = operand_as(job, dtype, x, 0, count, &room[0]);
    const void *b = x[1] == x[0] ? a : operand_as(job, dtype, x, 1, count, &room[1]);
    lnx_kernels_of(job->kernels, dtype)->compare(job->call.attrs->kind, y, a, b, count);
}

static void select_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    job->kernels->typed->select(y, x[0], x[1], x[2], lnx_dtype_bits(job->call.out[0]->dtype) / 8,
                                count);
}

static void clamp_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_tensor *low = job->call.in[1], *high = job->call.in[2];
    operand_kernels(job)->clamp(y, x[0], low ? low->data : NULL, high ? high->data : NULL, count);
}

static void not_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    static const uint8_t zeros[LNX_CHUNK];
    operand_kernels(job)->compare(LNX_EQUAL, y, x[0], zeros, count);
}

static void unary_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    operand_kernels(job)->unary(job->call.attrs->kind, y, x[0], count);
}

static void double_function_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    job->kernels->typed->double_function(job->call.attrs->kind, y, x[0], count);
}

static double (*const elementary[LNX_UNARY_COUNT])(double) = {[LNX_ERF] = lnx_erf,
                                                              [LNX_TAN] = lnx_tan,
                                                              [LNX_ATAN] = lnx_atan,
                                                              [LNX_EXPM1] = lnx_expm1,
                                                              [LNX_LOG1P] = lnx_log1p};

static void elementary_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    double (*function)(double) = elementary[job->call.attrs->kind];
    for (size_t i = 0; i < count; i++)
        ((double *)y)[i] = function(((const double *)x[0])[i]);
}

static void arithmetic_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    operand_kernels(job)->binary(job->call.attrs->kind, y, x[0], x[1], count);
}

static void logic_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_dtype dtype = job->call.in[0]->dtype;
    job->kernels->typed->logic(job->call.attrs->kind, y, x[0], x[1], lnx_dtype_bytes(dtype, count),
                               dtype != LNX_BOOL);
}

/* Divisions and shifts are done in int32 if that holds the type, and else in int64. */
static void wide_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const int kind = job->call.attrs->kind;
    const lnx_dtype own = job->call.in[0]->dtype;
    const lnx_dtype dtype = lnx_dtype_highest(own) <= INT32_MAX ? LNX_INT32 : LNX_INT64;
    lnx_chunk room[3];
    const void *a = operand_as(job, dtype, x, 0, count, &room[0]);
    const void *b = operand_as(job, dtype, x, 1, count, &room[1]);
    if (dtype == LNX_INT32)
        job->kernels->typed->narrow_binary(kind, (void *)&room[2], a, b, count);
    else
        job->kernels->typed->wide_binary(kind, room[2].ints, a, b, count);
    store_as_result(job, y, dtype, &room[2], count);
}

static void fmod_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    float rests[LNX_CHUNK];
    job->kernels->typed->fmod(rests, x[0], x[1], count);
    memcpy(y, rests, count * sizeof(float));
}

/* Large exponents are taken one by one, since rounding them to float32 makes them even. */
static void integer_power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_tensor exact = {job->call.in[1]->dtype, 1, {(int64_t)count}, (void *)x[1]};
    float exponents[LNX_CHUNK] = {0}, powers[LNX_CHUNK];
    operand_as(job, LNX_FLOAT32, x, 1, count, exponents);
    job->kernels->pow(powers, x[0], 1, exponents, 1, count);
    for (size_t i = 0; i < count; i++)
        if (fabsf(exponents[i]) >= 0x1p24F)
            powers[i] = (float)lnx_pow(((const float *)x[0])[i], lnx_get_real(&exact, i));
    memcpy(y, powers, count * sizeof(float));
}

static void power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    job->kernels->pow(y, x[0], 1, x[1], 1, count);
}

/* A square or a cube of any type, by products. */
static void small_power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const bool cubes = lnx_get_real(job->call.in[1], 0) == 3;
    lnx_chunk squares;
    operand_kernels(job)->binary(LNX_MUL, cubes ? &squares : y, x[0], x[0], count);
    if (cubes)
        operand_kernels(job)->binary(LNX_MUL, y, &squares, x[0], count);
}

/* The same for an integer and a float, whose power saturates where products would wrap around. */
static void saturating_power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_type_kernels *k = lnx_kernels_of(job->kernels, LNX_FLOAT64);
    lnx_chunk room[2];
    const double *a = operand_as(job, LNX_FLOAT64, x, 0, count, &room[0]);
    double *powers = room[1].doubles;
    k->binary(LNX_MUL, powers, a, a, count);
    if (lnx_get_real(job->call.in[1], 0) == 3)
        k->binary(LNX_MUL, powers, powers, a, count);
    for (size_t i = 0; i < count; i++)
        if (fabs(powers[i]) >= 0x1p53)
            powers[i] = lnx_pow(a[i], lnx_get_real(job->call.in[1], 0));
    store_as_result(job, y, LNX_FLOAT64, powers, count);
}

/* A small power of an integer is exact as a product, while it is below 2^53. */
static double hard_power(double x, double y)
{
    enum { MAX_FACTORS = 16 };
    if (y == 2)
        return x * x;
    if (!(y >= 1 && y <= MAX_FACTORS && y == (int)y && x == lnx_floor(x)))
        return lnx_pow(x, y);
    double power = x;
    for (int factors = 1; factors < (int)y; factors++)
        power *= x;
    return fabs(power) < 0x1p53 ? power : lnx_pow(x, y);
}

/* fmod of float64, and a power in which either type is float64 or that raises an integer to a
 * float. A large integer would show the kernel's last bits, so it counts as a hard case. So
 * does a power of float64, which is the reference evaluator's to the last bit. */
static void double_binary_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const int kind = job->call.attrs->kind;
    const double limit = lnx_dtype_in(job->call.out[0]->dtype, LNX_FLOATS) ? INFINITY : 0x1p32;
    lnx_chunk room[3];
    const double *a = operand_as(job, LNX_FLOAT64, x, 0, count, &room[0]);
    const double *b = operand_as(job, LNX_FLOAT64, x, 1, count, &room[1]);
    double *results = room[2].doubles;
    const bool is_hard = kind == LNX_POW && job->call.out[0]->dtype == LNX_FLOAT64;
    if (!is_hard)
        job->kernels->typed->double_binary(kind, results, a, b, count);
    for (size_t i = 0; i < count; i++)
        if (is_hard || !(fabs(results[i]) < limit))
            results[i] = kind == LNX_POW ? hard_power(a[i], b[i]) : fmod(a[i], b[i]);
    store_as_result(job, y, LNX_FLOAT64, results, count);
}

static void power_of_integers_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_chunk room[3];
    const int64_t *a = operand_as(job, LNX_INT64, x, 0, count, &room[0]);
    const int64_t *b = operand_as(job, LNX_INT64, x, 1, count, &room[1]);
    for (size_t i = 0; i < count; i++)
        room[2].ints[i] = (int64_t)lnx_integer_power(a[i], b[i]);
    store_as_result(job, y, LNX_INT64, &room[2], count);
}

/* ---- Choosing and running ---- */

static lnx_chunk_fn *unary_function(int kind, lnx_dtype dtype)
{
    if (kind == LNX_NOT)
        return not_chunk;
    if (kind == LNX_ABS || kind == LNX_NEG || kind == LNX_SIGN || kind == LNX_SQRT ||
        kind == LNX_FLOOR || kind == LNX_CEIL || kind == LNX_ROUND)
        return unary_chunk;
    if (dtype != LNX_FLOAT64)
        return NULL;
    if (kind == LNX_EXP || kind == LNX_LOG || kind == LNX_TANH || kind == LNX_SIGMOID ||
        kind == LNX_SIN || kind == LNX_COS)
        return double_function_chunk;
    return elementary[kind] ? elementary_chunk : NULL;
}

static lnx_chunk_fn *binary_function(int kind, lnx_dtype first, lnx_dtype second)
{
    const bool is_float = lnx_dtype_in(first, LNX_FLOATS);
    if (kind == LNX_POW && first == LNX_FLOAT32 && second != LNX_FLOAT64)
        return second == LNX_FLOAT32 ? power_chunk : integer_power_chunk;
    if (kind == LNX_POW)
        return is_float || lnx_dtype_in(second, LNX_FLOATS) ? double_binary_chunk
                                                            : power_of_integers_chunk;
    if (kind == LNX_AND || kind == LNX_OR || kind == LNX_XOR)
        return logic_chunk;
    if (kind == LNX_ADD || kind == LNX_SUB || kind == LNX_MUL || kind == LNX_MIN ||
        kind == LNX_MAX || (kind == LNX_DIV && is_float))
        return arithmetic_chunk;
    if (is_float)
        return kind != LNX_FMOD ? NULL : first == LNX_FLOAT32 ? fmod_chunk : double_binary_chunk;
    return first != LNX_UINT64 || kind == LNX_SHIFT_LEFT ? wide_chunk : NULL;
}

/* The function for an operator and the types of its first two operands, or NULL. */
static lnx_chunk_fn *chunk_function(const lnx_kernels *kernels, const lnx_op *op,
                                    const lnx_attrs *attrs, lnx_dtype first, lnx_dtype second)
{
    if (op == &lnx_op_select)
        return lnx_dtype_in(second, LNX_SCALARS) && lnx_dtype_bits(second) >= 8 ? select_chunk
                                                                                : NULL;
    if (op == &lnx_op_cast)
        return first != attrs->dtype && attrs->cast.rounding == LNX_CAST_UP &&
                       lnx_is_convertible(kernels, first) &&
                       lnx_is_convertible(kernels, attrs->dtype)
                   ? cast_chunk
                   : NULL;
    if (op == &lnx_op_compare)
        return lnx_is_convertible(kernels, first) ? compare_chunk : NULL;
    if (!lnx_kernels_of(kernels, first) || !lnx_kernels_of(kernels, second))
        return NULL;
    if (op == &lnx_op_binary)
        return binary_function(attrs->kind, first, second);
    if (op == &lnx_op_unary)
        return unary_function(attrs->kind, first);
    return op == &lnx_op_clamp ? clamp_chunk : NULL;
}

/* Also gives true if the run is stopped. */
static bool holds_zero(const lnx_job *job, const lnx_tensor *x)
{
    uint8_t truths[LNX_CHUNK];
    for (size_t i = 0, all = lnx_tensor_count(x); i < all; i += LNX_CHUNK) {
        size_t count = lnx_min(all - i, LNX_CHUNK);
        lnx_convert(job->kernels, LNX_BOOL, x->dtype,
                    (const char *)x->data + lnx_dtype_bytes(x->dtype, i), count, truths);
        if (memchr(truths, 0, count) || !lnx_poll(&job->call, count))
            return true;
    }
    return false;
}

static bool is_small_power(const lnx_call *call)
{
    if (call->op != &lnx_op_binary || call->attrs->kind != LNX_POW || !lnx_is_single(call->in[1]))
        return false;
    const double exponent = lnx_get_real(call->in[1], 0);
    return exponent == 2 || exponent == 3;
}

static lnx_status run_typed(const lnx_job *job)
{
    enum { SCALAR_COST = 32 }; /* A round figure for a function that is not vectorized. */
    lnx_call call = job->call;
    if (call.op == &lnx_op_clamp) /* Its bounds may have any rank, and are not broadcast. */
        call.input_count = 1;
    const int kind = call.attrs->kind;
    lnx_chunk_fn *run = chunk_function(job->kernels, call.op, call.attrs, call.in[0]->dtype,
                                       call.in[call.input_count > 1]->dtype);
    if (is_small_power(&call))
        run = lnx_dtype_in(call.in[0]->dtype, LNX_INTEGERS) &&
                      lnx_dtype_in(call.in[1]->dtype, LNX_FLOATS)
                  ? saturating_power_chunk
                  : small_power_chunk;
    if (run == wide_chunk && kind != LNX_SHIFT_LEFT && kind != LNX_SHIFT_RIGHT &&
        holds_zero(job, call.in[1]))
        return lnx_run_reference(job);
    lnx_iterator iter;
    lnx_start_broadcast(&iter, &call);
    lnx_for_chunks(job, &iter,
                   run == elementary_chunk || run == double_binary_chunk ? SCALAR_COST : 2, run);
    return LNX_OK;
}

static bool matches_typed(const lnx_node *node, const lnx_kernels *kernels)
{
    if (!(node->op->traits & LNX_ELEMENTWISE))
        return false;
    const lnx_value *second = node->input_count > 1 && node->in[1] ? node->in[1] : node->in[0];
    return chunk_function(kernels, node->op, &node->attrs, node->in[0]->type.dtype,
                          second->type.dtype) != NULL;
}

const lnx_executor lnx_typed_elementwise_executor = {
    .name = "typed", .matches = matches_typed, .run = run_typed, .overwrites = 1U << 0 | 1U << 1};
