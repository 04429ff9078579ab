/* Elementwise operators on the common types, as plain loops that the compiler vectorizes.
 *
 * A row is cut into chunks. Each operand's chunk is made dense, as float32 or int64 where it is
 * computed on, so there is one loop for each operation rather than one for each type and step. */
#include <math.h>

#include "base/elementary.h"
#include "cpu/parallel.h"
#include "ops/infer.h"

enum { CHUNK = 512 };

typedef union chunk {
    float floats[CHUNK];
    int64_t ints[CHUNK];
    uint8_t bytes[CHUNK];
} chunk;

/* Sets each of count elements at y, and returns. */
#define MAP(type, expression)                    \
    do {                                         \
        for (size_t i = 0; i < count; i++)       \
            ((type *)y)[i] = (type)(expression); \
        return;                                  \
    } while (0)

#define AT(type, elements) (((const type *)(elements))[i])

/* A MAP of the integers at x. */
#define MAP_INTEGERS(type, dtype, x)        \
    do {                                    \
        if ((dtype) == LNX_BOOL)            \
            MAP(type, AT(uint8_t, x) != 0); \
        if ((dtype) == LNX_UINT8)           \
            MAP(type, AT(uint8_t, x));      \
        if ((dtype) == LNX_INT8)            \
            MAP(type, AT(int8_t, x));       \
        if ((dtype) == LNX_INT32)           \
            MAP(type, AT(int32_t, x));      \
        MAP(type, AT(int64_t, x));          \
    } while (0)

static bool is_integral(lnx_dtype dtype)
{
    return dtype == LNX_INT64 || dtype == LNX_INT32 || dtype == LNX_BOOL ||
           lnx_dtype_is_byte(dtype);
}

static void widen_to_ints(void *restrict y, lnx_dtype dtype, const void *x, size_t count)
{
    MAP_INTEGERS(int64_t, dtype, x); // NOLINT(*-signed-char-misuse): these are numbers
}

static void widen_to_floats(void *restrict y, lnx_dtype dtype, const void *x, size_t count)
{
    MAP_INTEGERS(float, dtype, x);
}

static void narrow_ints(void *restrict y, lnx_dtype dtype, const int64_t *x, size_t count)
{
    if (dtype == LNX_BOOL)
        MAP(uint8_t, x[i] != 0);
    if (dtype == LNX_INT32)
        MAP(int32_t, x[i]);
    if (dtype == LNX_INT64)
        MAP(int64_t, x[i]);
    MAP(uint8_t, x[i]);
}

static void truncate_floats(void *restrict y, const float *x, size_t count)
{
    MAP(int64_t, fabsf(x[i]) < 0x1p63F ? (int64_t)x[i]
                 : isnan(x[i])         ? 0
                 : x[i] > 0            ? INT64_MAX
                                       : INT64_MIN);
}

static void narrow_floats(void *restrict y, lnx_dtype dtype, const float *x, size_t count)
{
    if (dtype == LNX_BOOL)
        MAP(uint8_t, x[i] != 0);
    chunk whole;
    truncate_floats(whole.ints, x, count);
    narrow_ints(y, dtype, whole.ints, count);
}

static void repeat(void *restrict y, const void *x, size_t size, size_t count)
{
    if (size == 8)
        MAP(uint64_t, *(const uint64_t *)x);
    if (size == 4)
        MAP(uint32_t, *(const uint32_t *)x);
    if (size == 2)
        MAP(uint16_t, *(const uint16_t *)x);
    MAP(uint8_t, *(const uint8_t *)x);
}

/* ---- One chunk of each operator. x has its operands, dense and in their own types. ---- */

typedef void chunk_fn(const lnx_job *job, void *restrict y, const void *const *x, size_t count);

static const int64_t *as_ints(const lnx_tensor *operand, const void *x, size_t count, chunk *room)
{
    if (operand->dtype == LNX_INT64)
        return x;
    widen_to_ints(room, operand->dtype, x, count);
    return room->ints;
}

static void cast_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    lnx_dtype from = job->call.in[0]->dtype, to = job->call.out[0]->dtype;
    chunk room;
    if (is_integral(from) && is_integral(to)) {
        narrow_ints(y, to, as_ints(job->call.in[0], x[0], count, &room), count);
        return;
    }
    float *wide = to == LNX_FLOAT32 ? y : room.floats;
    if (from == LNX_FLOAT16)
        job->kernels->from_half(wide, x[0], count);
    else if (from != LNX_FLOAT32)
        widen_to_floats(wide, from, x[0], count);
    const float *floats = from == LNX_FLOAT32 ? x[0] : wide;
    if (to == LNX_FLOAT16)
        job->kernels->to_half(y, floats, count);
    else if (to != LNX_FLOAT32)
        narrow_floats(y, to, floats, count);
}

#define MAP_COMPARISON(kind, a, b)          \
    do {                                    \
        if ((kind) == LNX_EQUAL)            \
            MAP(uint8_t, (a)[i] == (b)[i]); \
        if ((kind) == LNX_LESS)             \
            MAP(uint8_t, (a)[i] < (b)[i]);  \
        MAP(uint8_t, (a)[i] <= (b)[i]);     \
    } while (0)

static void compare_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const lnx_tensor *operand = job->call.in[0];
    int kind = job->call.attrs->kind;
    if (operand->dtype == LNX_FLOAT32) {
        const float *a = x[0], *b = x[1];
        MAP_COMPARISON(kind, a, b);
    }
    chunk room[2];
    const int64_t *a = as_ints(operand, x[0], count, &room[0]),
                  *b = as_ints(operand, x[1], count, &room[1]);
    MAP_COMPARISON(kind, a, b);
}

/* Without a branch, which data would make unpredictable. */
#define MAP_CHOICE(type) \
    MAP(type, AT(type, b) ^ ((AT(type, a) ^ AT(type, b)) & -(type)(condition[i] != 0)))

static void select_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const uint8_t *condition = x[0];
    const void *a = x[1], *b = x[2];
    size_t bits = lnx_dtype_bits(job->call.out[0]->dtype);
    if (bits == 64)
        MAP_CHOICE(uint64_t);
    if (bits == 32)
        MAP_CHOICE(uint32_t);
    if (bits == 16)
        MAP_CHOICE(uint16_t);
    MAP_CHOICE(uint8_t);
}

static void logic_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const uint8_t *a = x[0], *b = x[1];
    if (job->call.op == &lnx_op_unary)
        MAP(uint8_t, !a[i]);
    if (job->call.attrs->kind == LNX_AND)
        MAP(uint8_t, (a[i] != 0) & (b[i] != 0));
    if (job->call.attrs->kind == LNX_OR)
        MAP(uint8_t, (a[i] | b[i]) != 0);
    MAP(uint8_t, !a[i] != !b[i]);
}

/* For integer exponents. Large ones go one by one, since rounding them to float32 makes them even.
 */
static void whole_power_chunk(const lnx_job *job, void *restrict y, const void *const *x,
                              size_t count)
{
    const lnx_tensor exact = {job->call.in[1]->dtype, 1, {(int64_t)count}, (void *)x[1]};
    float exponents[CHUNK] = {0};
    widen_to_floats(exponents, exact.dtype, x[1], count);
    job->kernels->pow(y, x[0], 1, exponents, 1, count);
    for (size_t i = 0; i < count; i++)
        if (fabsf(exponents[i]) >= 0x1p24F)
            ((float *)y)[i] = (float)lnx_pow(AT(float, x[0]), lnx_get_real(&exact, i));
}

static void power_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const float *a = x[0], *b = x[1];
    float only = lnx_is_single(job->call.in[1]) ? b[0] : 0;
    if (only == 2)
        MAP(float, a[i] * a[i]);
    if (only == 3)
        MAP(float, a[i] * a[i] * a[i]);
    job->kernels->pow(y, a, 1, b, 1, count);
}

static int64_t floored_remainder(int64_t a, int64_t b)
{
    int64_t rest = b == -1 ? 0 : a % b;
    return rest && (rest < 0) != (b < 0) ? rest + b : rest;
}

/* No divisor is 0. The analyzer does not see that as_ints fills a and b.
 * NOLINTBEGIN(clang-analyzer-core.*) */
static void combine_ints(void *restrict y, int kind, const int64_t *a, const int64_t *b,
                         size_t count)
{
    switch (kind) {
    case LNX_ADD:
        MAP(uint64_t, AT(uint64_t, a) + AT(uint64_t, b));
    case LNX_SUB:
        MAP(uint64_t, AT(uint64_t, a) - AT(uint64_t, b));
    case LNX_MUL:
        MAP(uint64_t, AT(uint64_t, a) * AT(uint64_t, b));
    case LNX_DIV:
        MAP(uint64_t, b[i] == -1 ? -AT(uint64_t, a) : (uint64_t)(a[i] / b[i]));
    case LNX_MIN:
        MAP(int64_t, a[i] < b[i] ? a[i] : b[i]);
    case LNX_MAX:
        MAP(int64_t, a[i] > b[i] ? a[i] : b[i]);
    case LNX_MOD:
        MAP(int64_t, floored_remainder(a[i], b[i]));
    case LNX_AND:
        MAP(int64_t, a[i] & b[i]);
    case LNX_OR:
        MAP(int64_t, a[i] | b[i]);
    default:
        MAP(int64_t, a[i] ^ b[i]);
    }
}
/* NOLINTEND(clang-analyzer-core.*) */

static void integer_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    const lnx_tensor *result = job->call.out[0];
    chunk room[3];
    combine_ints(result->dtype == LNX_INT64 ? y : &room[2], job->call.attrs->kind,
                 as_ints(result, x[0], count, &room[0]), as_ints(result, x[1], count, &room[1]),
                 count);
    if (result->dtype != LNX_INT64)
        narrow_ints(y, result->dtype, room[2].ints, count);
}

/* ---- Choosing and running ---- */

static bool is_common(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT32 || is_integral(dtype);
}

static chunk_fn *binary_function(int kind, lnx_dtype first, lnx_dtype second)
{
    if (kind == LNX_POW && first == LNX_FLOAT32 && is_common(second))
        return second == LNX_FLOAT32 ? power_chunk : whole_power_chunk;
    if (kind == LNX_POW || kind == LNX_FMOD || kind == LNX_SHIFT_LEFT || kind == LNX_SHIFT_RIGHT ||
        !is_integral(first))
        return NULL;
    return first == LNX_BOOL ? logic_chunk : integer_chunk;
}

/* For the types of the first and last operands. NULL if there is none. */
static chunk_fn *chunk_function(const lnx_op *op, const lnx_attrs *attrs, lnx_dtype first,
                                lnx_dtype last)
{
    if (op == &lnx_op_binary)
        return binary_function(attrs->kind, first, last);
    if (op == &lnx_op_unary)
        return attrs->kind == LNX_NOT ? logic_chunk : NULL;
    if (op == &lnx_op_compare)
        return is_common(first) ? compare_chunk : NULL;
    if (op == &lnx_op_select)
        return lnx_dtype_in(last, LNX_SCALARS) && lnx_dtype_bits(last) >= 8 ? select_chunk : NULL;
    bool casts = op == &lnx_op_cast && first != attrs->dtype &&
                 (is_common(first) || first == LNX_FLOAT16) &&
                 (is_common(attrs->dtype) || attrs->dtype == LNX_FLOAT16);
    return casts ? cast_chunk : NULL;
}

static void run_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const lnx_call *call = &job->call;
    chunk_fn *run = chunk_function(call->op, call->attrs, call->in[0]->dtype,
                                   call->in[call->input_count - 1]->dtype);
    chunk repeated[3];
    const void *unused = call->in[0]->data, *x[] = {unused, unused, unused};
    size_t advance[3] = {0}, result_size = lnx_dtype_bits(call->out[0]->dtype) / 8;
    for (size_t k = 0; k < call->input_count; k++) {
        size_t size = lnx_dtype_bits(call->in[k]->dtype) / 8;
        const char *first = (const char *)call->in[k]->data + (size_t)at[k + 1] * size;
        if (step[k + 1]) {
            x[k] = first;
            advance[k] = CHUNK * size;
        } else {
            repeat(&repeated[k], first, size, lnx_min(count, CHUNK));
            x[k] = &repeated[k];
        }
    }
    for (size_t done = 0; done < count; done += CHUNK) {
        for (size_t k = 0; done && k < call->input_count; k++)
            x[k] = (const char *)x[k] + advance[k];
        run(job, (char *)call->out[0]->data + ((size_t)at[0] + done) * result_size, x,
            lnx_min(count - done, CHUNK));
    }
}

static bool holds_zero(const lnx_tensor *x)
{
    for (size_t i = 0, count = lnx_tensor_count(x); i < count; i++)
        if (lnx_get_bits(x, i) == 0)
            return true;
    return false;
}

static lnx_status run_typed(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    int kind = call->attrs->kind;
    if (call->op == &lnx_op_binary && (kind == LNX_DIV || kind == LNX_MOD) &&
        holds_zero(call->in[1]))
        return lnx_run_reference(job);
    lnx_iterator iter;
    lnx_start_broadcast(&iter, call);
    lnx_for_rows(job, &iter, 2, run_row);
    return LNX_OK;
}

static bool matches_integer_elementwise(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    if (!(node->op->traits & LNX_ELEMENTWISE) || node->op->optional)
        return false;
    lnx_dtype first = node->in[0]->type.dtype, last = node->in[node->input_count - 1]->type.dtype;
    return chunk_function(node->op, &node->attrs, first, last) != NULL;
}

const lnx_executor lnx_integer_elementwise_executor = {
    .name = "typed", .matches = matches_integer_elementwise, .run = run_typed};
