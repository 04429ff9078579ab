/* Layers whose weights arrive at run time. Packing them pays only for many rows, so a float product
 * of fewer reads them where they lie, or copies a block at a time to the first cache. */
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/operands.h"
#include "cpu/kernels/attention.h"
#include "cpu/parallel.h"
#include "ops/nn/matmul.h"

/* These are round figures, and any within a factor of two does. Some show in the results. */
enum {
    MAX_ROWS = 192,  /* More rows repay the packing of a matrix that is deeper than one block. */
    FEW_ROWS = 8,    /* So many rows do not even repay a copy. */
    SIDE = 64,       /* That of a block of weights. */
    WIDE_BAND = 512, /* Few rows read this many columns of STREAMS rows of weights at a time. */
    SHALLOW = 8,     /* Up to this depth, even constant weights are not packed. */
    STREAMS = 16,
    MAX_DEPTH = STREAMS * LNX_SUM_TERMS /* A longer sum would need another level of blocks. */
};

typedef enum method { IN_PLACE, BY_DOTS, BY_COPIES } method;

typedef struct streaming {
    const lnx_job *job;
    lnx_product p;
    lnx_epilogue epilogue;
    method method;
    bool is_bare;
    bool x_is_whole, w_is_whole; /* Whether the operand has a matrix for each of the result's. */
    size_t band, depth;          /* The columns of a task, and the terms that it takes at a time. */
    size_t bands, blocks;
    char *workers;
    size_t worker_bytes, sums_at;
} streaming;

static void multiply_band(const streaming *s, lnx_small_product part, float *copy)
{
    const lnx_kernels *k = s->job->kernels;
    const bool is_transposed = s->job->call.attrs->layer.transposed_w;
    const size_t size = sizeof(float), stride = is_transposed ? s->p.depth : s->p.columns;
    const float *w = part.w;
    for (size_t done = 0; done < s->p.depth; done += part.depth, part.x += part.depth) {
        const float *block = w + done * (is_transposed ? 1 : stride);
        part.depth = lnx_min(s->p.depth - done, s->depth);
        part.accumulates = done > 0;
        part.w = s->method == BY_COPIES ? copy : block;
        part.w_stride = s->method == BY_COPIES ? s->band : stride;
        part.prefetch = (const char *)part.w;
        if (s->method == BY_COPIES && is_transposed)
            k->transpose((char *)copy, s->band * size, (const char *)block, stride * size,
                         part.columns, part.depth);
        else if (s->method == BY_COPIES)
            k->copy_rows((char *)copy, s->band * size, (const char *)block, stride * size,
                         part.depth, part.columns * size);
        (s->method == BY_DOTS ? k->attention->multiply_transposed : k->attention->multiply)(&part);
    }
}

/* The epilogue takes dense rows, a panel wide. */
static void finish_band(const streaming *s, const lnx_small_product *part, size_t row,
                        size_t column, float *dense)
{
    const lnx_kernels *k = s->job->kernels;
    const size_t nr = k->floats->vectors * k->lanes, size = sizeof(float);
    for (size_t at = 0; at < part->columns; at += nr) {
        const size_t count = lnx_min(part->columns - at, nr),
                     vectors = lnx_divide_up(count, k->lanes);
        lnx_epilogue_params params;
        k->prepare(&params, &s->epilogue, column + at, count);
        k->copy_rows((char *)dense, vectors * k->lanes * size, (const char *)(part->y + at),
                     part->y_stride * size, part->rows, count * size);
        k->finish(&(lnx_tile){.sums = dense, .params = &params, .row = row}, part->rows, vectors);
    }
}

static void multiply_bands(const void *work, size_t first, size_t end, size_t worker)
{
    const streaming *s = work;
    const lnx_product *p = &s->p;
    const lnx_call *call = &s->job->call;
    const float *x = call->in[LNX_LAYER_X]->data, *w = call->in[LNX_LAYER_W]->data;
    char *scratch = s->workers + worker * s->worker_bytes;
    const size_t sizes[] = {lnx_tensor_count(&p->batch), s->blocks, s->bands};
    size_t at[LNX_MAX_SPATIAL];
    lnx_unravel(first, sizes, at);
    for (size_t task = first; task < end; task++, lnx_advance(sizes, at)) {
        const size_t matrix = at[0], row = at[1] * MAX_ROWS, column = at[2] * s->band;
        size_t x_matrix = s->x_is_whole ? matrix : lnx_batch_source(&p->batch, &p->x_batch, matrix);
        size_t w_matrix = s->w_is_whole ? matrix : lnx_batch_source(&p->batch, &p->w_batch, matrix);
        float *y = (float *)call->out[0]->data + (matrix * p->rows + row) * p->columns + column;
        const lnx_small_product part = {.y = s->is_bare ? y : (float *)(scratch + s->sums_at),
                                        .x = x + (x_matrix * p->rows + row) * p->depth,
                                        .w = w + w_matrix * p->depth * p->columns +
                                             column *
                                                 (call->attrs->layer.transposed_w ? p->depth : 1),
                                        .y_stride = s->is_bare ? p->columns : s->band,
                                        .x_stride = p->depth,
                                        .rows = lnx_min(p->rows - row, MAX_ROWS),
                                        .columns = lnx_min(p->columns - column, s->band)};
        multiply_band(s, part, (float *)scratch);
        if (!s->is_bare)
            finish_band(s, &part, matrix * p->rows + row, column, (float *)scratch);
    }
}

static bool activates(const lnx_attrs *attrs)
{
    return attrs->layer.activation.kind || attrs->layer.clamp.applies;
}

static bool is_bare(const lnx_call *call)
{
    for (size_t i = LNX_LAYER_X_ZERO; i < LNX_LAYER_OPERANDS; i++)
        if (call->in[i])
            return false;
    return !activates(call->attrs);
}

static void choose_method(streaming *s)
{
    const lnx_product *p = &s->p;
    const bool is_transposed = s->job->call.attrs->layer.transposed_w;
    s->depth = SIDE;
    s->band =
        lnx_min(SIDE / lnx_min(p->depth, SIDE) * SIDE, WIDE_BAND); /* A shallow block is wide. */
    s->method = is_transposed || p->columns > SIDE ? BY_COPIES : IN_PLACE;
    if (p->rows <= FEW_ROWS && is_transposed && p->depth >= STREAMS) {
        s->method = BY_DOTS;
        s->depth = MAX_DEPTH;
    } else if (p->rows <= FEW_ROWS && !is_transposed && p->columns > SIDE) {
        s->method = IN_PLACE;
        s->band = WIDE_BAND;
        s->depth = STREAMS;
    }
}

static lnx_status run_batched(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    if (call->op != &lnx_op_matmul)
        return lnx_run_gemm(job);
    streaming s = {job, lnx_call_product(call), lnx_call_epilogue(call), .is_bare = is_bare(call)};
    lnx_product *p = &s.p;
    lnx_join_matrices(p);
    if (!p->depth || p->depth > MAX_DEPTH || (p->rows > MAX_ROWS && p->depth > SIDE))
        return lnx_run_gemm(job);
    choose_method(&s);
    const size_t matrices = lnx_tensor_count(&p->batch), rows = lnx_min(p->rows, MAX_ROWS);
    s.epilogue.stride = p->columns;
    s.x_is_whole = lnx_tensor_count(&p->x_batch) == matrices;
    s.w_is_whole = lnx_tensor_count(&p->w_batch) == matrices;
    s.blocks = lnx_divide_up(p->rows, MAX_ROWS);
    s.bands = lnx_divide_up(p->columns, s.band);
    lnx_buffer_part(&s.worker_bytes, lnx_max(rows, SIDE) * SIDE * sizeof(float));
    s.sums_at = lnx_buffer_part(&s.worker_bytes, s.is_bare ? 0 : rows * s.band * sizeof(float));
    LNX_TRY(lnx_reserve_scratch(job, 0, &s.worker_bytes, &s.workers));
    const size_t vectors = lnx_divide_up(lnx_min(p->columns, s.band), LNX_MAX_LANES);
    lnx_for_ranges(job, matrices * s.blocks * s.bands, (rows + FEW_ROWS) * vectors * p->depth + 32,
                   multiply_bands, &s);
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

/* A wide product of little depth is bound by its stores, which are faster by rows than by panels.
 * An epilogue would take the gain back. */
static bool matches_shallow(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    for (size_t i = LNX_LAYER_X_ZERO; i < LNX_LAYER_OPERANDS; i++)
        if (node->in[i])
            return false;
    const lnx_matrices m = lnx_constant_matrices(node);
    return m.count && m.first.channels <= SHALLOW && m.columns > SIDE && !activates(&node->attrs);
}

const lnx_executor lnx_shallow_executor = {
    .name = "shallow", .op = &lnx_op_matmul, .matches = matches_shallow, .run = run_batched};
