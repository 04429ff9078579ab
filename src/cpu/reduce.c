/* reduce. Each run of adjacent axes is reduced in a pass of its own. */
#include "cpu/chunk.h"
#include "ops/infer.h"

/* Changing any of these numbers changes the last bits of sums. They are round figures. */
enum {
    WIDTH = 256,          /* The columns that are reduced at once, on the stack. */
    MAX_KERNEL_ROW = 4096 /* A longer row is reduced as columns, which can be cancelled. */
};

/* One pass, from x as [outer, length, inner] to y as [outer, inner]. */
typedef struct reduction {
    const lnx_job *job;
    const lnx_type_kernels *kernels;
    lnx_dtype dtype;
    size_t size;    /* The bytes of an element. */
    int kind;       /* The binary operator. */
    size_t divisor; /* For the last pass of a mean, and else 1. */
    lnx_span span;
    const char *x;
    char *y;
} reduction;

static void combine(const reduction *r, void *y, const void *x, size_t count)
{
    if (r->dtype == LNX_FLOAT32 && r->kind == LNX_ADD)
        r->job->kernels->add(y, y, 1, x, 1, count);
    else
        r->kernels->binary(r->kind, y, y, x, count);
}

/* Combines count rows of width elements, which lie stride bytes apart. Many are combined in
 * halves, which keeps a sum's rounding small. */
static void reduce_columns(const reduction *r, void *y, const char *x, size_t count, size_t stride,
                           size_t width)
{
    if (count > LNX_SUM_TERMS) {
        _Alignas(LNX_CACHE_LINE) char second[WIDTH * sizeof(double)];
        reduce_columns(r, y, x, count / 2, stride, width);
        if (lnx_is_cancelled(r->job->call.cancel))
            return;
        reduce_columns(r, second, x + count / 2 * stride, count - count / 2, stride, width);
        combine(r, y, second, width);
        return;
    }
    memcpy(y, x, width * r->size);
    for (size_t row = 1; row < count; row++)
        combine(r, y, x + row * stride, width);
}

/* Several short rows are taken as one, whose parts are combined in the end. */
static void reduce_narrow_columns(const reduction *r, void *y, const char *x)
{
    _Alignas(LNX_CACHE_LINE) char partial[WIDTH * sizeof(double)];
    const size_t length = r->span.length, inner = r->span.inner, row_bytes = inner * r->size;
    size_t rows = lnx_min(length, WIDTH / inner), rest = length % rows;
    reduce_columns(r, partial, x, length / rows, rows * row_bytes, rows * inner);
    if (rest)
        combine(r, partial, x + (length - rest) * row_bytes, rest * inner);
    for (; rows > 1; rows -= rows / 2)
        combine(r, partial, partial + (rows - rows / 2) * row_bytes, rows / 2 * inner);
    memcpy(y, partial, row_bytes);
}

static void divide(const reduction *r, void *y, size_t count)
{
    if (r->divisor == 1)
        return;
    if (r->dtype == LNX_FLOAT32)
        r->job->kernels->div(y, y, 1, &(float){(float)r->divisor}, 0, count);
    else if (r->dtype == LNX_FLOAT64)
        for (size_t i = 0; i < count; i++)
            ((double *)y)[i] /= (double)r->divisor;
    else
        for (size_t i = 0; i < count; i++)
            ((int64_t *)y)[i] /= (int64_t)r->divisor;
}

/* Rows that would not fill a vector are transposed to columns, many at a time. */
static void reduce_short_rows(const reduction *r, char *y, const char *x, size_t count)
{
    _Alignas(LNX_CACHE_LINE) char columns[LNX_MAX_LANES * WIDTH * sizeof(float)];
    const size_t length = r->span.length;
    for (size_t row = 0, rows; row < count; row += rows) {
        rows = lnx_min(count - row, WIDTH);
        lnx_transpose_rows(r->job, columns, x + row * length * r->size, rows, length, r->size);
        reduce_columns(r, y + row * r->size, columns, length, rows * r->size, rows);
    }
}

static void reduce_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const reduction *r = work;
    const lnx_kernels *k = r->job->kernels;
    const size_t length = r->span.length;
    const void *x = r->x + first * length * r->size;
    void *y = r->y + first * r->size;
    if (length < LNX_MAX_LANES && r->size <= sizeof(float) && r->span.outer >= length)
        reduce_short_rows(r, y, x, end - first);
    else if (length < LNX_MAX_LANES || r->dtype != LNX_FLOAT32 || r->kind == LNX_MUL)
        r->kernels->reduce(r->kind, y, x, end - first, length);
    else if (r->kind == LNX_ADD)
        k->sum_rows(y, x, end - first, length);
    else
        k->extreme_of_rows(y, x, end - first, length, r->kind == LNX_MIN);
    divide(r, y, end - first);
}

static void reduce_bands(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const reduction *r = work;
    const size_t length = r->span.length, inner = r->span.inner,
                 bands = lnx_divide_up(inner, WIDTH);
    for (size_t band = first; band < end; band++) {
        size_t outer = band / bands, column = band % bands * WIDTH;
        size_t width = lnx_min(WIDTH, inner - column);
        const char *x = r->x + (outer * length * inner + column) * r->size;
        char *y = r->y + (outer * inner + column) * r->size;
        if (inner <= WIDTH / 2)
            reduce_narrow_columns(r, y, x);
        else
            reduce_columns(r, y, x, length, inner * r->size, width);
        divide(r, y, width);
    }
}

static void run_pass(const reduction *r)
{
    if (r->span.inner == 1 && r->span.length <= MAX_KERNEL_ROW)
        lnx_for_ranges(r->job, r->span.outer, r->span.length, reduce_rows, r);
    else
        lnx_for_ranges(r->job, r->span.outer * lnx_divide_up(r->span.inner, WIDTH),
                       r->span.length * lnx_min(r->span.inner, WIDTH), reduce_bands, r);
}

typedef struct conversion {
    const lnx_kernels *kernels;
    lnx_dtype to, from;
    char *y;
    const char *x;
} conversion;

static void convert(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const conversion *c = work;
    lnx_kernels_of(c->kernels, c->from)
        ->cast(c->to, c->y + lnx_dtype_bytes(c->to, first), c->x + lnx_dtype_bytes(c->from, first),
               end - first);
}

/* Takes the first run of axes out of the set and out of the shape. Axes of size 1 join any run. */
static lnx_span take_axes(lnx_tensor *shape, uint32_t *axes)
{
    int first = *axes ? __builtin_ctz(*axes) : 0, end = first;
    while (end < shape->rank && (*axes >> end & 1 || shape->dims[end] == 1))
        *axes &= ~(1U << end++);
    lnx_span span = lnx_span_of(shape, first, end);
    for (int axis = first; axis < end; axis++)
        shape->dims[axis] = 1;
    return span;
}

static int binary_kind(int kind)
{
    return kind == LNX_REDUCE_PRODUCT ? LNX_MUL
           : kind == LNX_REDUCE_MAX   ? LNX_MAX
           : kind == LNX_REDUCE_MIN   ? LNX_MIN
                                      : LNX_ADD;
}

/* A mean of integers is taken in int64, and truth values are reduced as bytes. Passes but the last
 * write to the two halves of the scratch memory in turn. */
static lnx_status run_reduce(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[0], *y = job->call.out[0];
    const size_t count = lnx_tensor_count(x), results = lnx_tensor_count(y);
    if (!count)
        return lnx_run_reference(job);
    const bool averages = job->call.attrs->kind == LNX_REDUCE_MEAN;
    const lnx_dtype dtype = x->dtype == LNX_BOOL                               ? LNX_UINT8
                            : averages && lnx_dtype_in(x->dtype, LNX_INTEGERS) ? LNX_INT64
                                                                               : x->dtype;
    const bool widens = dtype == LNX_INT64 && x->dtype != dtype;
    uint32_t axes = lnx_reduced_axes(&job->call);
    lnx_tensor shape = *x;
    reduction r = {job,
                   lnx_kernels_of(job->kernels, dtype),
                   dtype,
                   lnx_dtype_bits(dtype) / 8,
                   binary_kind(job->call.attrs->kind),
                   1,
                   take_axes(&shape, &axes),
                   .x = x->data};
    const size_t half = axes || dtype != x->dtype ? count / r.span.length * r.size : 0;
    LNX_TRY(lnx_buffer_reserve(job->call.scratch, half + (widens ? count * r.size : half),
                               job->call.error));
    char *scratch = job->call.scratch->data;
    if (widens) {
        lnx_for_ranges(job, count, 2, convert,
                       &(conversion){job->kernels, dtype, x->dtype, scratch + half, r.x});
        r.x = scratch + half;
    }
    for (size_t pass = 0;; pass++) {
        r.y = axes || dtype != x->dtype ? scratch + pass % 2 * half : y->data;
        r.divisor = averages && !axes ? count / results : 1;
        run_pass(&r);
        if (!axes)
            break;
        r.x = r.y;
        r.span = take_axes(&shape, &axes);
    }
    if (dtype != x->dtype)
        lnx_for_ranges(job, results, 2, convert,
                       &(conversion){job->kernels, y->dtype, dtype, y->data, r.y});
    return LNX_OK;
}

static bool matches_reduce(const lnx_node *node, const lnx_kernels *kernels)
{
    const lnx_dtype dtype = node->in[0]->type.dtype;
    const int kind = node->attrs.kind;
    if (dtype == LNX_BOOL)
        return kind == LNX_REDUCE_MAX || kind == LNX_REDUCE_MIN;
    return lnx_kernels_of(kernels, dtype) && (dtype != LNX_UINT64 || kind != LNX_REDUCE_MEAN);
}

const lnx_executor lnx_reduce_executor = {
    .name = "vector", .op = &lnx_op_reduce, .matches = matches_reduce, .run = run_reduce};
