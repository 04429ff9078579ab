/* qmean and qmul. */
#include "ops/quant/gate.h"

#include "cpu/parallel.h"
#include "ops/infer.h"

enum {
    CHUNK = 256,         /* The columns that are handled at once: a round figure, for the stack. */
    PIECE = 2048,        /* The factors that are dequantized at once, likewise. */
    BLOCK_ROWS = 1 << 15 /* The rows between checks for cancellation. Their sums fit 32 bits. */
};

static void average_chunks(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const lnx_job *job = work;
    const lnx_call *call = &job->call;
    const lnx_span span = lnx_span_of(call->in[0], 1, call->in[0]->rank - 1);
    const size_t chunks = lnx_divide_up(span.inner, CHUNK);
    for (size_t chunk = first; chunk < end; chunk++) {
        size_t image = chunk / chunks, column = chunk % chunks * CHUNK;
        size_t width = lnx_min(CHUNK, span.inner - column);
        uint64_t totals[CHUNK] = {0};
        for (size_t row = 0; row < span.length; row += BLOCK_ROWS) {
            if (row && lnx_is_cancelled(call->cancel))
                return;
            int32_t sums[CHUNK];
            size_t at = (image * span.length + row) * span.inner + column;
            job->kernels->sum_bytes(sums, (const uint8_t *)call->in[0]->data + at, span.inner,
                                    lnx_min(BLOCK_ROWS, span.length - row), width);
            for (size_t i = 0; i < width; i++)
                totals[i] += (uint64_t)sums[i];
        }
        float *y = (float *)call->out[0]->data + image * span.inner + column;
        for (size_t i = 0; i < width; i++)
            y[i] = lnx_dequantize_mean(call->attrs, totals[i], span.length);
    }
}

static lnx_status run_qmean(const lnx_job *job)
{
    const lnx_span span = lnx_span_of(job->call.in[0], 1, job->call.in[0]->rank - 1);
    lnx_for_ranges(job, span.outer * lnx_divide_up(span.inner, CHUNK),
                   lnx_times(span.length + 1, lnx_min(span.inner, CHUNK)), average_chunks, job);
    return LNX_OK;
}

const lnx_executor lnx_qmean_executor = {.name = "vector", .op = &lnx_op_qmean, .run = run_qmean};

/* A qmul whose gate b is dequantized a piece at a time, on the stack. */
typedef struct product {
    const lnx_job *job;
    const uint8_t *a, *b;
    lnx_qmul q;
    lnx_span span; /* The result's. b repeats along its length. */
} product;

/* The product commutes, so either operand may be the gate. */
static product start_product(const lnx_job *job, size_t gate)
{
    const lnx_qmul q = job->call.attrs->qmul;
    const lnx_qmul swapped = {q.b_scale, q.a_scale, q.scale, q.b_zero, q.a_zero, q.zero};
    return (product){job, job->call.in[!gate]->data, job->call.in[gate]->data,
                     .q = gate ? q : swapped};
}

static void multiply_row(const lnx_job *job, const int64_t *at, const int64_t *step, size_t count)
{
    const size_t gate = step[1] != 0;
    const product p = start_product(job, gate);
    const uint8_t *a = p.a + at[2 - gate], *b = p.b + at[1 + gate];
    float factors[PIECE];
    for (size_t i = 0; i < count; i += PIECE) {
        size_t length = lnx_min(PIECE, count - i);
        if (step[1 + gate]) {
            job->kernels->dequantize(factors, b + i, length, p.q.b_scale, p.q.b_zero, 0);
        } else if (i == 0) {
            uint8_t repeated[PIECE];
            memset(repeated, *b, length);
            job->kernels->dequantize(factors, repeated, length, p.q.b_scale, p.q.b_zero, 0);
        }
        job->kernels->qmul((uint8_t *)job->call.out[0]->data + at[0] + i, a + i, factors, length,
                           &p.q);
    }
}

/* The gate of an image is dequantized for several pixels in a row, so that a call of the kernel has
 * whole vectors however few the channels are. */
static void multiply_pixels(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const product *p = work;
    const lnx_kernels *k = p->job->kernels;
    const size_t pixels = p->span.length, channels = p->span.inner;
    float factors[2 * PIECE];
    while (first < end) {
        const size_t image = first / pixels, stop = lnx_min(end, (image + 1) * pixels);
        const size_t copies = lnx_min(lnx_divide_up(PIECE, channels), stop - first);
        k->dequantize(factors, p->b + image * channels, channels, p->q.b_scale, p->q.b_zero, 0);
        for (size_t i = 1; i < copies; i++)
            memcpy(factors + i * channels, factors, channels * sizeof(float));
        for (size_t count; first < stop; first += count) {
            count = lnx_min(copies, stop - first);
            k->qmul((uint8_t *)p->job->call.out[0]->data + first * channels,
                    p->a + first * channels, factors, count * channels, &p->q);
        }
    }
}

/* Whether the gate is [images, 1, channels] for a result that is seen as *span. */
static bool is_per_channel(const lnx_tensor *gate, const lnx_tensor *y, lnx_span *span)
{
    const int missing = y->rank - gate->rank;
    int end = y->rank;
    while (end > missing && gate->dims[end - 1 - missing] == y->dims[end - 1])
        end--;
    int first = end;
    while (first > 0 && (first <= missing || gate->dims[first - 1 - missing] == 1))
        first--;
    *span = lnx_span_of(y, first, end);
    return span->length > 1 && span->inner > 1 && span->inner <= PIECE &&
           span->outer * span->inner == lnx_tensor_count(gate);
}

static lnx_status run_qmul(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    const size_t gate = lnx_tensor_count(call->in[0]) == lnx_tensor_count(call->out[0]);
    product p = start_product(job, gate);
    if (lnx_tensor_count(call->in[!gate]) == lnx_tensor_count(call->out[0]) &&
        is_per_channel(call->in[gate], call->out[0], &p.span)) {
        lnx_for_ranges(job, p.span.outer * p.span.length, p.span.inner, multiply_pixels, &p);
        return LNX_OK;
    }
    lnx_iterator iter;
    lnx_start_broadcast(&iter, call);
    lnx_for_rows(job, &iter, 2, multiply_row);
    return LNX_OK;
}

static bool matches_qmul(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return lnx_has_moderate_scales(&node->attrs.qmul);
}

const lnx_executor lnx_qmul_executor = {.name = "vector",
                                        .op = &lnx_op_qmul,
                                        .matches = matches_qmul,
                                        .run = run_qmul,
                                        .overwrites = 1U << 0 | 1U << 1};
