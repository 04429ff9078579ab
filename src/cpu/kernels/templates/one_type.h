/* The kernels of one type. typed.h includes this once for each, after it defines:
 *
 *     T                 the type
 *     WRAPPING          a type for its sums and products, in which overflow is defined
 *     LOWEST, HIGHEST   its range
 *     IS_FLOAT          1 or 0
 *     NAMED(name)       the name with the type's prefix
 *
 * NOLINTBEGIN(*-signed-char-misuse, *-branch-clone, misc-redundant-expression) */

INLINE T NAMED(combine)(int kind, T a, T b)
{
    if (kind == LNX_MIN || kind == LNX_MAX) {
        const T extreme = (kind == LNX_MIN ? a < b : a > b) ? a : b;
#if IS_FLOAT
        return isnan(a) ? a : extreme;
#else
        return extreme;
#endif
    }
    return (T)(kind == LNX_ADD   ? (WRAPPING)a + (WRAPPING)b
               : kind == LNX_SUB ? (WRAPPING)a - (WRAPPING)b
                                 : (WRAPPING)a * (WRAPPING)b);
}

static void NAMED(unary)(int kind, void *y, const void *from, size_t count)
{
    const T *x = from;
    if (kind == LNX_NEG)
        MAP(T, -(WRAPPING)x[i]);
    else if (kind == LNX_SIGN)
        MAP(T, x[i] > 0 ? 1 : x[i] <= 0 && x[i] != 0 ? (T)-1 : x[i]);
#if IS_FLOAT
    else if (kind == LNX_ABS)
        MAP(T, EXACT(fabs, x[i]));
    else if (kind == LNX_SQRT)
        MAP(T, EXACT(sqrt, x[i]));
    else if (kind == LNX_FLOOR)
        MAP(T, EXACT(floor, x[i]));
    else if (kind == LNX_CEIL)
        MAP(T, EXACT(ceil, x[i]));
    else
        MAP(T, EXACT(nearbyint, x[i]));
#else
    else
        MAP(T, LOWEST != 0 && x[i] <= 0 ? -(WRAPPING)x[i] : (WRAPPING)x[i]);
#endif
}

static void NAMED(binary)(int kind, void *y, const void *left, const void *right, size_t count)
{
    const T *a = left, *b = right;
    if (kind == LNX_ADD)
        MAP(T, NAMED(combine)(LNX_ADD, a[i], b[i]));
    else if (kind == LNX_SUB)
        MAP(T, NAMED(combine)(LNX_SUB, a[i], b[i]));
    else if (kind == LNX_MUL)
        MAP(T, NAMED(combine)(LNX_MUL, a[i], b[i]));
    else if (kind == LNX_MIN)
        MAP(T, NAMED(combine)(LNX_MIN, a[i], b[i]));
    else if (kind == LNX_MAX)
        MAP(T, NAMED(combine)(LNX_MAX, a[i], b[i]));
    else if (IS_FLOAT)
        MAP(T, a[i] / b[i]);
}

static void NAMED(compare)(int kind, uint8_t *y, const void *left, const void *right, size_t count)
{
    const T *a = left, *b = right;
    if (kind == LNX_EQUAL)
        MAP(uint8_t, a[i] == b[i]);
    else if (kind == LNX_LESS)
        MAP(uint8_t, a[i] < b[i]);
    else
        MAP(uint8_t, a[i] <= b[i]);
}

INLINE T NAMED(clamp_element)(T x, T low, T high)
{
    const T raised = x < low ? low : x;
    return high < raised ? high : raised;
}

static void NAMED(clamp)(void *y, const void *from, const void *lower, const void *upper,
                         size_t count)
{
    const T low = lower ? *(const T *)lower : LOWEST, high = upper ? *(const T *)upper : HIGHEST;
    const T *x = from;
    MAP(T, NAMED(clamp_element)(x[i], low, high));
}

/* A float that fits int32, as most do, is converted by way of it. */
static void NAMED(cast)(lnx_dtype to, void *restrict y, const void *from, size_t count)
{
    const T *x = from;
    if (to == LNX_BOOL) {
        MAP(uint8_t, x[i] != 0);
    } else if (to == LNX_FLOAT64) {
        MAP(double, x[i]);
    } else if (to == LNX_FLOAT32 && LOWEST == 0 && sizeof(T) == 8) {
        MAP(float, (double)x[i]); /* The reference evaluator rounds a uint64 twice. */
    } else if (to == LNX_FLOAT32) {
        MAP(float, x[i]);
    } else {
        const size_t bits = lnx_dtype_bits(to);
#if IS_FLOAT
#ifdef HAS_TRUNCATE_TO_BYTES
        if (sizeof(T) == sizeof(float) && bits == 8) {
            const size_t done = truncate_to_bytes(y, from, count);
            y = (char *)y + done;
            x += done;
            count -= done;
        }
#endif
        int is_large = 0;
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            is_large |= -!(EXACT(fabs, x[i]) < (T)0x1p31);
        if (is_large)
            EACH(i, count, store_truncated((char *)y + i * bits / 8, x[i], to, bits));
        else
            MAP_TO_WIDTH(bits, (int32_t)x[i]);
#else
        MAP_TO_WIDTH(bits, x[i]);
#endif
    }
}

INLINE T NAMED(quantize_steps)(float steps, T zero)
{
    const float low = (float)((int32_t)LOWEST - (int32_t)zero);
    const float high = low + ((float)HIGHEST - (float)LOWEST);
    steps = steps > low ? steps : low;
    steps = steps < high ? steps : high;
    return (T)((int32_t)(steps + 0x1.8p23F - 0x1.8p23F) + zero); /* The sum rounds it. */
}

static void NAMED(quantize)(void *restrict y, const float *x, const float *scales,
                            const void *zeros, size_t count, bool multiplies)
{
    if (sizeof(T) <= 2 && multiplies)
        MAP(T, NAMED(quantize_steps)(x[i] * scales[i], ((const T *)zeros)[i]));
    else if (sizeof(T) <= 2)
        MAP(T, NAMED(quantize_steps)(x[i] / scales[i], ((const T *)zeros)[i]));
}

static void NAMED(dequantize)(float *restrict y, const void *from, const float *scales,
                              const void *zero_points, size_t count)
{
    const T *x = from, *zeros = zero_points;
    if (sizeof(T) <= 2)
        MAP(float, (float)(x[i] - zeros[i]) * scales[i]);
    else if (sizeof(T) == 4 && LOWEST != 0 && !IS_FLOAT)
        MAP(float, (float)((double)x[i] - (double)zeros[i]) * scales[i]);
}

/* The loop is unrolled once it is vectorized, which keeps the partial results in registers. */
INLINE void NAMED(extend_partials)(int kind, T *restrict partial, const T *x)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < PARTIALS; i++)
        partial[i] = NAMED(combine)(kind, partial[i], x[i]);
}

/* The compiler may combine integers in any order. Floats have the same partial results at any
 * vector width, and a sum of them is never -0. */
INLINE void NAMED(reduce_by)(int kind, T *restrict y, const T *x, size_t rows, size_t length)
{
    for (size_t row = 0; row < rows; row++, x += length) {
        T total = x[0];
        size_t done = 1;
        if (IS_FLOAT && length >= PARTIALS) {
            T partial[PARTIALS];
            memcpy(partial, x, sizeof partial);
            for (done = PARTIALS; done + PARTIALS <= length; done += PARTIALS)
                NAMED(extend_partials)(kind, partial, x + done);
            if (kind == LNX_MIN || kind == LNX_MAX) { /* These may take an element twice. */
                NAMED(extend_partials)(kind, partial, x + length - PARTIALS);
                done = length;
            }
            EACH(i, PARTIALS / 2,
                 partial[i] = NAMED(combine)(kind, partial[i], partial[i + PARTIALS / 2]));
            EACH(i, PARTIALS / 4,
                 partial[i] = NAMED(combine)(kind, partial[i], partial[i + PARTIALS / 4]));
            total = NAMED(combine)(kind, NAMED(combine)(kind, partial[0], partial[2]),
                                   NAMED(combine)(kind, partial[1], partial[3]));
        }
        EACH(i, length - done, total = NAMED(combine)(kind, total, x[done + i]));
        y[row] = kind == LNX_ADD ? (T)(total + 0) : total;
    }
}

static void NAMED(reduce)(int kind, void *restrict y, const void *x, size_t rows, size_t length)
{
    if (kind == LNX_ADD)
        NAMED(reduce_by)(LNX_ADD, y, x, rows, length);
    else if (kind == LNX_MUL)
        NAMED(reduce_by)(LNX_MUL, y, x, rows, length);
    else if (kind == LNX_MIN)
        NAMED(reduce_by)(LNX_MIN, y, x, rows, length);
    else
        NAMED(reduce_by)(LNX_MAX, y, x, rows, length);
}

/* Products, and columns too few for a vector, are taken one column at a time. */
static void NAMED(cumulate)(void *restrict to, const void *from, void *restrict sums, lnx_columns c,
                            lnx_running running)
{
#if IS_FLOAT
    typedef double total;
#else
    typedef WRAPPING total;
#endif
    const T *x = from;
    T *y = to;
    total *totals = sums;
    if (running.multiplies || c.width < 4) {
        for (size_t i = 0; i < c.width; i++) {
            total t = running.starts ? running.multiplies : totals[i];
            for (ptrdiff_t row = 0, at = (ptrdiff_t)i; row < (ptrdiff_t)c.rows;
                 row++, at += c.stride)
                y[at] = (T)(t = running.multiplies ? t * (total)x[at] : t + (total)x[at]);
            totals[i] = t;
        }
        return;
    }
    if (running.starts)
        memset(totals, 0, c.width * sizeof *totals);
    for (ptrdiff_t at = 0; c.rows--; at += c.stride)
        EACH(i, c.width, (y + at)[i] = (T)(totals[i] += (total)(x + at)[i]));
}

static void NAMED(find)(int32_t *restrict found, const void *from, const void *wanted_elements,
                        lnx_columns c, bool last)
{
    const T *x = from, *wanted = wanted_elements;
    if (c.stride == 1) {
        const uint32_t flip = last ? UINT32_MAX >> 1 : 0; /* This reverses the order of rows. */
        uint32_t least = UINT32_MAX;
        for (uint32_t row = 0, rows = (uint32_t)c.rows; row < rows; row++, x++) {
            uint32_t candidate = (row ^ flip) | -(uint32_t)(*x != *wanted);
            least = candidate < least ? candidate : least;
        }
        *found = least == UINT32_MAX ? -1 : (int32_t)(least ^ flip);
        return;
    }
    memset(found, -1, c.width * sizeof *found);
    for (size_t visit = 0; visit < c.rows; visit++) {
        const int32_t row = (int32_t)(last ? visit : c.rows - 1 - visit);
        EACH(i, c.width,
             found[i] ^= (found[i] ^ row) & -(int32_t)((x + row * c.stride)[i] == wanted[i]));
    }
}

static const lnx_type_kernels NAMED(kernels) = {
    NAMED(unary),    NAMED(binary),     NAMED(compare), NAMED(clamp),    NAMED(cast),
    NAMED(quantize), NAMED(dequantize), NAMED(reduce),  NAMED(cumulate), NAMED(find)};

/* NOLINTEND(*-signed-char-misuse, *-branch-clone, misc-redundant-expression) */
#undef T
#undef WRAPPING
#undef LOWEST
#undef HIGHEST
#undef NAMED
