/* Layers whose weights arrive at run time. They are packed in every run, unless a matrix product
 * has so few rows, as in decoding, that packing would cost more than the products, or its
 * matrices are so small that they are read where they lie. */
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"
#include "ops/nn/matmul.h"

/* These are round figures, and any within a factor of two does. */
enum {
    MIN_PACKED_ROWS = 4,    /* With fewer rows for a matrix of weights, packing does not pay. */
    SMALL_SIDE = 64,        /* A matrix of weights with no longer side stays in the first cache. */
    SMALL_BAND = 96,        /* The rows of a small product in one task. */
    POLL_PRODUCTS = 1 << 24 /* The multiply-adds in one row between checks for cancellation. */
};

typedef struct gemv_work {
    const lnx_job *job;
    lnx_product p;
} gemv_work;

static void multiply_rows(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const gemv_work *t = work;
    const lnx_product *p = &t->p;
    const lnx_call *call = &t->job->call;
    const size_t chunk = lnx_round_up(POLL_PRODUCTS / p->depth + 1, LNX_MAX_NR);
    for (size_t row = first; row < end; row++) {
        size_t x_matrix = lnx_batch_source(&p->batch, &p->x_batch, row / p->rows);
        size_t w_matrix = lnx_batch_source(&p->batch, &p->w_batch, row / p->rows);
        const float *x = call->in[LNX_LAYER_X]->data, *w = call->in[LNX_LAYER_W]->data;
        float *y = (float *)call->out[0]->data + row * p->columns;
        x += (x_matrix * p->rows + row % p->rows) * p->depth;
        w += w_matrix * p->depth * p->columns;
        for (size_t at = 0; at < p->columns && !(at && lnx_is_cancelled(call->cancel));
             at += chunk) {
            size_t width = lnx_min(p->columns - at, chunk);
            if (call->attrs->layer.transposed_w)
                t->job->kernels->gemv(y + at, x, w + at * p->depth, p->depth, width, p->depth);
            else
                t->job->kernels->gemv_transposed(y + at, x, w + at, p->columns, p->depth, width);
        }
    }
}

typedef struct small_work {
    const lnx_job *job;
    lnx_product p;
    size_t bands;
    bool x_is_whole, w_is_whole; /* Whether the operand has a matrix for each of the result's. */
    size_t offsets[SMALL_SIDE];  /* Where each row of a matrix of weights starts. */
} small_work;

static void multiply_small(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const small_work *s = work;
    const lnx_product *p = &s->p;
    const lnx_call *call = &s->job->call;
    const float *x = call->in[LNX_LAYER_X]->data, *w = call->in[LNX_LAYER_W]->data;
    float transposed[SMALL_SIDE * SMALL_SIDE];
    lnx_correlation c = {
        .offsets = s->offsets, .y_stride = p->columns, .terms = p->depth, .count = p->columns};
    for (size_t i = first; i < end; i++) {
        size_t matrix = i / s->bands, row = i % s->bands * SMALL_BAND;
        size_t x_matrix = s->x_is_whole ? matrix : lnx_batch_source(&p->batch, &p->x_batch, matrix);
        size_t w_matrix = s->w_is_whole ? matrix : lnx_batch_source(&p->batch, &p->w_batch, matrix);
        c.y = (float *)call->out[0]->data + (matrix * p->rows + row) * p->columns;
        c.x = w + w_matrix * p->depth * p->columns;
        c.weights = (const char *)(x + (x_matrix * p->rows + row) * p->depth);
        c.rows = lnx_min(p->rows - row, SMALL_BAND);
        if (call->attrs->layer.transposed_w) {
            s->job->kernels->transpose((char *)transposed, p->columns * sizeof *w,
                                       (const char *)c.x, p->depth * sizeof *w, p->columns,
                                       p->depth);
            c.x = transposed;
        }
        s->job->kernels->planar->correlate(&c);
    }
}

/* A single row of inputs would not repay the transposing of its weights. */
static bool has_small_matrices(const lnx_call *call, const lnx_product *p)
{
    return p->depth && lnx_max(p->depth, p->columns) <= SMALL_SIDE &&
           lnx_tensor_count(&p->w_batch) > 1 &&
           (p->rows >= MIN_PACKED_ROWS || !call->attrs->layer.transposed_w);
}

static lnx_status run_small(const lnx_job *job, const lnx_product *p)
{
    const size_t matrices = lnx_tensor_count(&p->batch);
    small_work s = {.job = job,
                    .p = *p,
                    .bands = lnx_divide_up(p->rows, SMALL_BAND),
                    .x_is_whole = lnx_tensor_count(&p->x_batch) == matrices,
                    .w_is_whole = lnx_tensor_count(&p->w_batch) == matrices};
    for (size_t k = 0; k < p->depth; k++)
        s.offsets[k] = k * p->columns;
    size_t vectors = lnx_min(p->rows, SMALL_BAND) * lnx_divide_up(p->columns, LNX_MAX_LANES);
    lnx_for_ranges(job, matrices * s.bands, vectors * p->depth + 32, multiply_small, &s);
    return LNX_OK;
}

static bool is_bare_float_product(const lnx_call *call)
{
    for (size_t i = LNX_LAYER_X_ZERO; i < LNX_LAYER_OPERANDS; i++)
        if (call->in[i])
            return false;
    return call->op == &lnx_op_matmul && !call->attrs->layer.activation.kind &&
           !call->attrs->layer.clamp.applies;
}

static lnx_status run_batched(const lnx_job *job)
{
    if (!is_bare_float_product(&job->call))
        return lnx_run_gemm(job);
    gemv_work t = {job, lnx_call_product(&job->call)};
    if (has_small_matrices(&job->call, &t.p))
        return run_small(job, &t.p);
    size_t rows = lnx_tensor_count(&t.p.batch) * t.p.rows;
    if (!t.p.depth || rows >= MIN_PACKED_ROWS * lnx_tensor_count(&t.p.w_batch))
        return lnx_run_gemm(job);
    lnx_for_ranges(job, rows, t.p.depth * t.p.columns / 2, multiply_rows, &t);
    return LNX_OK;
}

static bool matches_batched(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return lnx_has_gemm_kernels(node) && !lnx_has_constant_weights(node);
}

const lnx_executor lnx_batched_executor = {.name = "batched",
                                           .matches = matches_batched,
                                           .run = run_batched,
                                           .overwrites = 1U << LNX_LAYER_RESIDUAL};
