/* The elementwise operators on the typed kernels: casts, comparisons, select, logic, powers, and
 * the arithmetic of every type but float32. */
#include <math.h>

#include "base/elementary.h"
#include "cpu/chunk.h"
#include "ops/infer.h"

/* ---- One chunk of each operator. y may be an operand of its type. ---- */

static const lnx_type_kernels *operand_kernels(const lnx_job *job)
{
    return lnx_kernels_of(job->kernels, job->call.in[0]->dtype);
}

/* The elements at x in another type that has kernels: x itself, or a copy in room. Truth values
 * become 0 and 1, even as bool. */
static const void *converted(const lnx_job *job, lnx_dtype to, lnx_dtype from, const void *x,
                             size_t count, void *room)
{
    uint8_t truths[LNX_CHUNK];
    if (from == to && from != LNX_BOOL)
        return x;
    if (from == LNX_BOOL) {
        lnx_kernels_of(job->kernels, from)->cast(LNX_BOOL, truths, x, count);
        x = truths;
    }
    lnx_kernels_of(job->kernels, from)->cast(to, room, x, count);
    return room;
}

/* float16 is converted by way of float32. */
static void cast_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_dtype from = job->call.in[0]->dtype, to = job->call.out[0]->dtype;
    lnx_chunk room;
    if (from == LNX_FLOAT16) {
        job->kernels->from_half(to == LNX_FLOAT32 ? y : room.floats, x[0], count);
        converted(job, to, LNX_FLOAT32, room.floats, count, y);
    } else if (to == LNX_FLOAT16) {
        job->kernels->to_half(y, converted(job, LNX_FLOAT32, from, x[0], count, &room), count);
    } else {
        converted(job, to, from, x[0], count, y);
    }
}

static void compare_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_dtype dtype = job->call.in[0]->dtype;
    uint8_t room[2][LNX_CHUNK];
    operand_kernels(job)->compare(job->call.attrs->kind, y,
                                  converted(job, dtype, dtype, x[0], count, room[0]),
                                  converted(job, dtype, dtype, x[1], count, room[1]), count);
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

static double (*const elementary[LNX_UNARY_COUNT])(double) = {
    [LNX_ERF] = lnx_erf,   [LNX_SIN] = lnx_sin,     [LNX_COS] = lnx_cos,    [LNX_TAN] = lnx_tan,
    [LNX_ATAN] = lnx_atan, [LNX_EXPM1] = lnx_expm1, [LNX_LOG1P] = lnx_log1p};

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

/* Divisions and shifts are done in int64. */
static void wide_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_dtype dtype = job->call.in[0]->dtype;
    lnx_chunk room[3];
    job->kernels->typed->wide_binary(job->call.attrs->kind, room[2].ints,
                                     converted(job, LNX_INT64, dtype, x[0], count, &room[0]),
                                     converted(job, LNX_INT64, dtype, x[1], count, &room[1]),
                                     count);
    lnx_kernels_of(job->kernels, LNX_INT64)->cast(dtype, y, &room[2], count);
}

static void fmod_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    float rests[LNX_CHUNK];
    if (job->call.in[0]->dtype == LNX_FLOAT32) {
        job->kernels->typed->fmod(rests, x[0], x[1], count);
        memcpy(y, rests, count * sizeof(float));
        return;
    }
    for (size_t i = 0; i < count; i++)
        ((double *)y)[i] = fmod(((const double *)x[0])[i], ((const double *)x[1])[i]);
}

/* Large exponents are taken one by one, since rounding them to float32 makes them even. */
static void integer_power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const lnx_tensor exact = {job->call.in[1]->dtype, 1, {(int64_t)count}, (void *)x[1]};
    float exponents[LNX_CHUNK] = {0}, powers[LNX_CHUNK];
    converted(job, LNX_FLOAT32, exact.dtype, x[1], count, exponents);
    job->kernels->pow(powers, x[0], 1, exponents, 1, count);
    for (size_t i = 0; i < count; i++)
        if (fabsf(exponents[i]) >= 0x1p24F)
            powers[i] = (float)lnx_pow(((const float *)x[0])[i], lnx_get_real(&exact, i));
    memcpy(y, powers, count * sizeof(float));
}

static void power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    const float *a = x[0], *b = x[1];
    float exponent = lnx_is_single(job->call.in[1]) ? b[0] : 0, squares[LNX_CHUNK];
    if (exponent != 2 && exponent != 3) {
        job->kernels->pow(y, a, 1, b, 1, count);
        return;
    }
    job->kernels->mul(exponent == 2 ? y : squares, a, 1, a, 1, count);
    if (exponent == 3)
        job->kernels->mul(y, squares, 1, a, 1, count);
}

static void double_power_chunk(const lnx_job *job, void *y, const void *const *x, size_t count)
{
    lnx_chunk room;
    const double *b = converted(job, LNX_FLOAT64, job->call.in[1]->dtype, x[1], count, &room);
    if (lnx_is_single(job->call.in[1]) && b[0] == 2)
        operand_kernels(job)->binary(LNX_MUL, y, x[0], x[0], count);
    else
        for (size_t i = 0; i < count; i++)
            ((double *)y)[i] = lnx_pow(((const double *)x[0])[i], b[i]);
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
    if (kind == LNX_EXP || kind == LNX_LOG || kind == LNX_TANH || kind == LNX_SIGMOID)
        return double_function_chunk;
    return elementary[kind] ? elementary_chunk : NULL;
}

static lnx_chunk_fn *binary_function(int kind, lnx_dtype first, lnx_dtype second)
{
    const bool is_float = lnx_dtype_in(first, LNX_FLOATS);
    if (kind == LNX_POW && first == LNX_FLOAT32 && second != LNX_FLOAT64)
        return second == LNX_FLOAT32 ? power_chunk : integer_power_chunk;
    if (kind == LNX_POW)
        return first == LNX_FLOAT64 ? double_power_chunk : NULL;
    if (kind == LNX_AND || kind == LNX_OR || kind == LNX_XOR)
        return logic_chunk;
    if (kind == LNX_ADD || kind == LNX_SUB || kind == LNX_MUL || kind == LNX_MIN ||
        kind == LNX_MAX || (kind == LNX_DIV && is_float))
        return arithmetic_chunk;
    if (is_float)
        return kind == LNX_FMOD ? fmod_chunk : NULL;
    return first != LNX_UINT64 || kind == LNX_SHIFT_LEFT ? wide_chunk : NULL;
}

/* By way of float32, a float64 would be rounded twice to float16. */
static bool can_cast(const lnx_kernels *kernels, lnx_dtype from, lnx_dtype to)
{
    return from != to && (from == LNX_FLOAT16 || lnx_kernels_of(kernels, from)) &&
           (to == LNX_FLOAT16 ? from != LNX_FLOAT64 : lnx_kernels_of(kernels, to) != NULL);
}

/* The function for an operator and the types of its first two operands, or NULL. */
static lnx_chunk_fn *chunk_function(const lnx_kernels *kernels, const lnx_op *op,
                                    const lnx_attrs *attrs, lnx_dtype first, lnx_dtype second)
{
    if (op == &lnx_op_select)
        return lnx_dtype_in(second, LNX_SCALARS) && lnx_dtype_bits(second) >= 8 ? select_chunk
                                                                                : NULL;
    if (op == &lnx_op_cast)
        return can_cast(kernels, first, attrs->dtype) ? cast_chunk : NULL;
    if (!lnx_kernels_of(kernels, first) || !lnx_kernels_of(kernels, second))
        return NULL;
    if (op == &lnx_op_binary)
        return binary_function(attrs->kind, first, second);
    if (op == &lnx_op_unary)
        return unary_function(attrs->kind, first);
    return op == &lnx_op_compare ? compare_chunk : op == &lnx_op_clamp ? clamp_chunk : NULL;
}

/* Also gives true if the run is stopped. */
static bool holds_zero(const lnx_job *job, const lnx_tensor *x)
{
    uint8_t truths[LNX_CHUNK];
    for (size_t i = 0, all = lnx_tensor_count(x); i < all; i += LNX_CHUNK) {
        size_t count = lnx_min(all - i, LNX_CHUNK);
        converted(job, LNX_BOOL, x->dtype, (const char *)x->data + lnx_dtype_bytes(x->dtype, i),
                  count, truths);
        if (memchr(truths, 0, count) || !lnx_poll(&job->call, count))
            return true;
    }
    return false;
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
    if (run == wide_chunk && kind != LNX_SHIFT_LEFT && kind != LNX_SHIFT_RIGHT &&
        holds_zero(job, call.in[1]))
        return lnx_run_reference(job);
    lnx_iterator iter;
    lnx_start_broadcast(&iter, &call);
    lnx_for_chunks(job, &iter,
                   run == elementary_chunk || run == double_power_chunk ? SCALAR_COST : 2, run);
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
