/* Matrix products of float32 with so few columns that they would leave most lanes empty. A task
 * sums each column of some rows as a plane: as dot products if the rows are long, and else with
 * vectors that run down the transposed rows. The weights are read as they stand. */
#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"
#include "cpu/planar/finish.h"
#include "ops/nn/matmul.h"
#include "ops/nn/planar.h"

/* These are round figures. */
enum {
    DOT_DEPTH = 32,      /* So many terms for each column repay the sums across a vector. */
    BLOCK_FLOATS = 4096, /* A block's inputs stay in the first cache. */
    MAX_ROWS = 256
};

typedef struct narrow_product {
    const lnx_job *job;
    lnx_product p;
    lnx_epilogue epilogue;
    bool takes_dots;
    size_t rows, blocks; /* The rows of a block, and the blocks of a matrix. */
    size_t plane_size;
    size_t offsets[DOT_DEPTH * LNX_FEW_CHANNELS];
    char *workers;
    size_t worker_bytes, planes_at, weights_at;
} narrow_product;

static void sum_planes(const narrow_product *n, float *sums, const float *x, const float *w,
                       size_t rows, float *planes)
{
    const lnx_kernels *k = n->job->kernels;
    const size_t depth = n->p.depth, columns = n->p.columns, size = sizeof *x;
    if (n->takes_dots) {
        for (size_t c = 0; c < columns; c++)
            k->gemv(sums + c * n->plane_size, w + c * depth, x, depth, rows, depth);
        return;
    }
    if (depth == 2 || depth == 3) { /* These are too short for the transposing kernel. */
        for (size_t i = 0; i < depth; i++)
            k->copy_stepping((char *)(planes + n->offsets[i]), (const char *)(x + i),
                             (ptrdiff_t)depth, rows, size);
    } else if (depth > 1) {
        k->transpose((char *)planes, n->plane_size * size, (const char *)x, depth * size, rows,
                     depth);
    }
    k->planar->correlate(&(lnx_correlation){sums, depth > 1 ? planes : x, n->offsets,
                                            (const char *)w, n->plane_size, columns, depth, rows});
}

static void multiply_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    const narrow_product *n = work;
    const lnx_product *p = &n->p;
    const lnx_call *call = &n->job->call;
    const lnx_kernels *k = n->job->kernels;
    char *scratch = n->workers + worker * n->worker_bytes;
    const float *w = NULL;
    float *sums = (float *)scratch;
    for (size_t task = first, current = SIZE_MAX; task < end; task++) {
        const size_t matrix = task / n->blocks, row = task % n->blocks * n->rows;
        const size_t rows = lnx_min(n->rows, p->rows - row);
        const size_t w_matrix = lnx_batch_source(&p->batch, &p->w_batch, matrix);
        if (w_matrix != current) {
            w = (const float *)call->in[LNX_LAYER_W]->data + w_matrix * p->depth * p->columns;
            if (p->columns > 1 && !call->attrs->layer.transposed_w) {
                lnx_transpose_floats(n->job, scratch + n->weights_at, p->depth * sizeof *w,
                                     (const char *)w, p->columns * sizeof *w, p->depth, p->columns);
                w = (const float *)(scratch + n->weights_at);
            }
            current = w_matrix;
        }
        const float *x =
            (const float *)call->in[LNX_LAYER_X]->data +
            (lnx_batch_source(&p->batch, &p->x_batch, matrix) * p->rows + row) * p->depth;
        sum_planes(n, sums, x, w, rows, (float *)(scratch + n->planes_at));
        float *y = (float *)call->out[0]->data + (matrix * p->rows + row) * p->columns;
        for (size_t c = 0; c < p->columns; c++) {
            float *plane = sums + c * n->plane_size;
            lnx_finish_channel(
                k, &n->epilogue, c, plane,
                (lnx_strided_rows){p->columns > 1 ? plane : y, .rows = 1, .count = rows}, NULL);
        }
        if (p->columns > 1)
            k->zip((char *)y, (const char *)sums, n->plane_size * sizeof *y, p->columns, rows,
                   sizeof *y);
    }
}

static lnx_status run_product(const lnx_job *job)
{
    narrow_product n = {job, lnx_call_product(&job->call),
                        .epilogue = lnx_call_epilogue(&job->call)};
    lnx_product *p = &n.p;
    if (!p->depth)
        return lnx_run_reference(job);
    lnx_join_matrices(p);
    n.takes_dots = p->depth >= DOT_DEPTH * p->columns;
    n.rows =
        lnx_min(lnx_round_up(BLOCK_FLOATS / p->depth + 1, n.takes_dots ? 4 : LNX_MAX_NR), MAX_ROWS);
    n.blocks = lnx_divide_up(p->rows, n.rows);
    n.plane_size = n.rows + LNX_MAX_LANES; /* Planes then fall into different sets of the cache. */
    for (size_t i = 0; !n.takes_dots && i < p->depth; i++)
        n.offsets[i] = i * n.plane_size;
    lnx_buffer_part(&n.worker_bytes, p->columns * n.plane_size * sizeof(float));
    n.planes_at = lnx_buffer_part(&n.worker_bytes,
                                  n.takes_dots ? 0 : p->depth * n.plane_size * sizeof(float));
    n.weights_at = lnx_buffer_part(&n.worker_bytes,
                                   p->columns > 1 ? p->depth * p->columns * sizeof(float) : 0);
    LNX_TRY(lnx_reserve_scratch(job, 0, &n.worker_bytes, &n.workers));
    lnx_for_ranges(job, lnx_tensor_count(&p->batch) * n.blocks,
                   lnx_min(n.rows, p->rows) * (p->depth / 2 + 4) * p->columns + 64, multiply_blocks,
                   &n);
    return LNX_OK;
}

/* Short rows come here only if they can fill a vector, and share one matrix of weights. */
static bool matches_product(const lnx_node *node, const lnx_kernels *kernels)
{
    const lnx_tensor *x = &node->in[LNX_LAYER_X]->type, *w = &node->in[LNX_LAYER_W]->type;
    if (!lnx_takes_float32(node, kernels) || node->attrs.dtype != LNX_FLOAT32 || w->rank < 1 ||
        node->in[LNX_LAYER_RESIDUAL])
        return false;
    const int swapped = node->attrs.layer.transposed_w;
    const int64_t columns = w->rank > 1 ? w->dims[w->rank - 1 - swapped] : 1;
    const int64_t depth = w->dims[w->rank > 1 ? w->rank - 2 + swapped : 0];
    if (columns < 1 || columns > LNX_FEW_CHANNELS)
        return false;
    return depth < 0 || depth >= DOT_DEPTH * columns ||
           (w->rank <= 2 &&
            (!lnx_shape_known(x) || lnx_tensor_count(x) >= (size_t)depth * LNX_MAX_LANES));
}

const lnx_executor lnx_planar_product_executor = {
    .name = "planar", .op = &lnx_op_matmul, .matches = matches_product, .run = run_product};
