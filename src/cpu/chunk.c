#include "cpu/chunk.h"

#include <math.h>

/* Converts the integers at x to the type. */
#define MAP_INTEGERS(type, dtype, x)            \
    if ((dtype) == LNX_BOOL)                    \
        LNX_MAP(type, LNX_AT(uint8_t, x) != 0); \
    else if ((dtype) == LNX_UINT8)              \
        LNX_MAP(type, LNX_AT(uint8_t, x));      \
    else if ((dtype) == LNX_INT8)               \
        LNX_MAP(type, LNX_AT(int8_t, x));       \
    else if ((dtype) == LNX_INT32)              \
        LNX_MAP(type, LNX_AT(int32_t, x));      \
    else                                        \
        LNX_MAP(type, LNX_AT(int64_t, x))

static void widen_to_ints(void *restrict y, lnx_dtype dtype, const void *x, size_t count)
{
    MAP_INTEGERS(int64_t, dtype, x); // NOLINT(*-signed-char-misuse): these are numbers
}

void lnx_widen_to_floats(void *restrict y, lnx_dtype dtype, const void *x, size_t count)
{
    MAP_INTEGERS(float, dtype, x);
}

/* The analyzer does not see that widening fills x. NOLINTBEGIN(clang-analyzer-core.*) */
void lnx_narrow_ints(void *restrict y, lnx_dtype dtype, const int64_t *x, size_t count)
{
    if (dtype == LNX_BOOL)
        LNX_MAP(uint8_t, x[i] != 0);
    else if (dtype == LNX_INT32)
        LNX_MAP(int32_t, x[i]);
    else if (dtype == LNX_INT64)
        LNX_MAP(int64_t, x[i]);
    else
        LNX_MAP(uint8_t, x[i]);
}
/* NOLINTEND(clang-analyzer-core.*) */

static void truncate_floats(void *restrict y, const float *x, size_t count)
{
    LNX_MAP(int64_t, fabsf(x[i]) < 0x1p63F ? (int64_t)x[i]
                     : isnan(x[i])         ? 0
                     : x[i] > 0            ? INT64_MAX
                                           : INT64_MIN);
}

static void narrow_floats(void *restrict y, lnx_dtype dtype, const float *x, size_t count)
{
    if (dtype == LNX_BOOL) {
        LNX_MAP(uint8_t, x[i] != 0);
        return;
    }
    lnx_chunk truncated;
    truncate_floats(truncated.ints, x, count);
    lnx_narrow_ints(y, dtype, truncated.ints, count);
}

const int64_t *lnx_as_ints(const lnx_tensor *operand, const void *x, size_t count, lnx_chunk *room)
{
    if (operand->dtype == LNX_INT64)
        return x;
    widen_to_ints(room, operand->dtype, x, count);
    return room->ints;
}

void lnx_cast_chunk(const lnx_job *job, void *restrict y, const void *const *x, size_t count)
{
    lnx_dtype from = job->call.in[0]->dtype, to = job->call.out[0]->dtype;
    lnx_chunk room;
    if (lnx_is_integral(from) && lnx_is_integral(to)) {
        lnx_narrow_ints(y, to, lnx_as_ints(job->call.in[0], x[0], count, &room), count);
        return;
    }
    float *wide = to == LNX_FLOAT32 ? y : room.floats;
    if (from == LNX_FLOAT16)
        job->kernels->from_half(wide, x[0], count);
    else if (from != LNX_FLOAT32)
        lnx_widen_to_floats(wide, from, x[0], count);
    const float *floats = from == LNX_FLOAT32 ? x[0] : wide;
    if (to == LNX_FLOAT16)
        job->kernels->to_half(y, floats, count);
    else if (to != LNX_FLOAT32)
        narrow_floats(y, to, floats, count);
}
