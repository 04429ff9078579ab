/* matmul on integers of 32 and 64 bits, which wrap around. Models use it for indices and counts, so
 * it packs nothing. */
#include "cpu/parallel.h"
#include "ops/nn/matmul.h"

/* The columns whose sums are kept together. A loop of this constant length is vectorized. */
enum { BAND = 16 };

typedef struct product {
    const lnx_call *call;
    lnx_product p;
} product;

/* NOLINTBEGIN(*-macro-parentheses) */
#define DEFINE_MULTIPLY_ROW(name, T)                                                  \
    static void name(const product *t, T *y, const T *x, const T *w)                  \
    {                                                                                 \
        const size_t depth = t->p.depth, columns = t->p.columns;                      \
        size_t column = 0;                                                            \
        for (; column + BAND <= columns; column += BAND) {                            \
            T sums[BAND] = {0};                                                       \
            for (size_t k = 0; k < depth; k++)                                        \
                _Pragma("GCC unroll 16") for (size_t i = 0; i < BAND; i++) sums[i] += \
                    x[k] * w[k * columns + column + i];                               \
            memcpy(y + column, sums, sizeof sums);                                    \
        }                                                                             \
        for (; column < columns; column++) {                                          \
            T sum = 0;                                                                \
            for (size_t k = 0; k < depth; k++)                                        \
                sum += x[k] * w[k * columns + column];                                \
            y[column] = sum;                                                          \
        }                                                                             \
    }
/* NOLINTEND(*-macro-parentheses) */

DEFINE_MULTIPLY_ROW(multiply_narrow_row, uint32_t)
DEFINE_MULTIPLY_ROW(multiply_wide_row, uint64_t)

static void multiply_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const product *t = work;
    const lnx_product *p = &t->p;
    const size_t size = lnx_dtype_bytes(t->call->out[0]->dtype, 1);
    for (size_t row = first; row < end; row++) {
        const size_t matrix = row / p->rows;
        const size_t x_row =
            lnx_batch_source(&p->batch, &p->x_batch, matrix) * p->rows + row % p->rows;
        const size_t w_row = lnx_batch_source(&p->batch, &p->w_batch, matrix) * p->depth;
        const void *x = (const char *)t->call->in[LNX_LAYER_X]->data + x_row * p->depth * size;
        const void *w = (const char *)t->call->in[LNX_LAYER_W]->data + w_row * p->columns * size;
        void *y = (char *)t->call->out[0]->data + row * p->columns * size;
        if (size == sizeof(uint32_t))
            multiply_narrow_row(t, y, x, w);
        else
            multiply_wide_row(t, y, x, w);
    }
}

static lnx_status run_integers(const lnx_job *job)
{
    enum { MAX_WEIGHTS = 1 << 22 }; /* A costlier row could not be cancelled soon enough. */
    const product t = {&job->call, lnx_call_product(&job->call)};
    if (!t.p.depth || t.p.depth * t.p.columns > MAX_WEIGHTS)
        return lnx_run_reference(job);
    lnx_for_ranges(job, lnx_tensor_count(&t.p.batch) * t.p.rows, t.p.depth * t.p.columns + 16,
                   multiply_rows, &t);
    return LNX_OK;
}

static bool matches_integers(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    const lnx_dtype dtype = node->in[LNX_LAYER_X]->type.dtype;
    return lnx_dtype_in(dtype, LNX_INTEGERS) && lnx_dtype_bits(dtype) >= 32 &&
           !node->attrs.layer.transposed_w;
}

const lnx_executor lnx_integer_product_executor = {
    .name = "integers", .op = &lnx_op_matmul, .matches = matches_integers, .run = run_integers};
