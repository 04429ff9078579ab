/* grouped_matmul. The choices are sorted by group, so that each matrix is read once for all the
 * rows that chose it, and not at all if none did. */
#include <math.h>
#include <string.h>

#include "cpu/gemm/lowbit_matrix.h"
#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"
#include "ops/nn/grouped_matmul.h"

/* The rows of one low-bit product. It is a round figure, which repays unpacking the weights. */
enum { MAX_LOWBIT_ROWS = 4 * LNX_MAX_BLOCK_ROWS };

/* The layout of the packed matrices, which lie one after another. */
typedef struct layout {
    lnx_groups groups;
    bool is_lowbit;
    size_t bytes; /* Of one matrix, or 0 for an invalid format. */
    lnx_panels panels;
    lnx_lowbit_weights weights;
    lnx_lowbit_matrix lowbit;
} layout;

static lnx_lowbit_weights lowbit_weights(const lnx_node *node)
{
    lnx_value *const *in = node->in;
    return lnx_find_lowbit_weights(&node->attrs, &in[LNX_GROUPED_W]->type,
                                   &in[LNX_GROUPED_SCALE]->type,
                                   in[LNX_GROUPED_ZERO] ? &in[LNX_GROUPED_ZERO]->type : NULL);
}

static layout lay_out(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    layout l = {lnx_find_groups(&node->attrs, &node->in[LNX_GROUPED_W]->type),
                .is_lowbit = node->in[LNX_GROUPED_SCALE]};
    if (l.is_lowbit && !(format >> LNX_LOWBIT_FORMAT_BITS)) {
        l.weights = lowbit_weights(node);
        l.lowbit = lnx_lay_out_lowbit(kernels, &l.weights, l.groups.columns, format);
        l.bytes = l.lowbit.bytes;
    } else if (!format) {
        l.panels = lnx_lay_out_panels(kernels, kernels->floats, false, l.groups.columns, 1,
                                      l.groups.depth);
        l.bytes = lnx_round_up(l.panels.bytes, LNX_CACHE_LINE);
    }
    return l;
}

static bool has_constant_weights(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    const lnx_value *w = node->in[LNX_GROUPED_W];
    return lnx_is_constant(w) && lnx_tensor_count(&w->type);
}

static bool scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    (void)kernels;
    if (node->in[LNX_GROUPED_SCALE]) {
        const lnx_lowbit_weights weights = lowbit_weights(node);
        *format = lnx_scan_lowbit(&weights);
    }
    return true;
}

static size_t packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    const layout l = lay_out(node, kernels, format);
    return l.groups.count * l.bytes;
}

typedef struct packing {
    layout l;
    const char *from;
    char *to;
} packing;

static void pack_group(const void *work, size_t group, size_t worker)
{
    (void)worker;
    const packing *p = work;
    const lnx_groups *g = &p->l.groups;
    char *to = p->to + group * p->l.bytes;
    if (p->l.is_lowbit)
        lnx_pack_lowbit(&p->l.lowbit, &p->l.weights, group * g->columns, NULL, to);
    else
        lnx_pack_float_matrix(&p->l.panels, p->from + group * g->columns * g->depth * sizeof(float),
                              g->column_stride, g->row_stride, to);
}

static void pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed)
{
    const packing p = {lay_out(node, kernels, packed->format), node->in[LNX_GROUPED_W]->type.data,
                       packed->data};
    lnx_threads_run(threads, pack_group, &p, p.l.groups.count);
}

/* ---- Running ---- */

/* Dense rows times one group's matrix. */
typedef struct product {
    const lnx_job *job;
    layout l;
    const char *matrix;
    const float *x;
    size_t rows;
    lnx_epilogue epilogue;
    char *workers;
    size_t worker_bytes;
} product;

static void multiply_panels(const void *work, size_t first, size_t end, size_t worker)
{
    const product *p = work;
    const char *rows[LNX_MAX_BLOCK_ROWS];
    for (size_t r = 0; r < p->rows; r++)
        rows[r] = (const char *)(p->x + r * p->l.groups.depth);
    const lnx_gemm_args block = {p->matrix,
                                 rows,
                                 &(size_t){0},
                                 p->rows,
                                 first,
                                 end,
                                 .scratch = p->workers + worker * p->worker_bytes};
    lnx_epilogue epilogue = p->epilogue;
    lnx_multiply_block(&p->l.panels, &block, &epilogue);
}

static void multiply(product *p)
{
    if (!p->l.is_lowbit) {
        const size_t cost = (p->rows + 4) * p->l.groups.depth * p->l.panels.config->vectors;
        lnx_for_ranges(p->job, p->l.panels.count, cost, multiply_panels, p);
        return;
    }
    p->l.lowbit.first.data = p->matrix;
    lnx_multiply_lowbit(p->job,
                        &(lnx_lowbit_product){p->x, p->rows, &p->l.lowbit, .epilogue = p->epilogue},
                        p->workers, p->worker_bytes);
}

/* Computes the results of p->rows choices. More than one are gathered into x, and computed in y. */
static void multiply_choices(product *p, const size_t *choices, float *x, float *y)
{
    const lnx_call *call = &p->job->call;
    const size_t depth = p->l.groups.depth, columns = p->l.groups.columns;
    const size_t per_row = (size_t)call->in[LNX_GROUPED_INDICES]->dims[1];
    const float *inputs = call->in[LNX_GROUPED_X]->data;
    float *results = call->out[0]->data;
    const size_t copied = p->rows > 1 ? p->rows : 0;
    p->x = copied ? x : inputs + choices[0] / per_row * depth;
    p->epilogue.result = copied ? y : results + choices[0] * columns;
    for (size_t r = 0; r < copied; r++)
        memcpy(x + r * depth, inputs + choices[r] / per_row * depth, depth * sizeof *x);
    multiply(p);
    for (size_t r = 0; r < copied; r++)
        memcpy(results + choices[r] * columns, y + r * columns, columns * sizeof *y);
}

/* A counting sort. Afterwards ends[g] is where group g's choices end in the order. */
static lnx_status sort_choices(const lnx_call *call, size_t count, size_t groups, size_t *ends,
                               size_t *order)
{
    memset(ends, 0, (groups + 1) * sizeof *ends);
    for (size_t i = 0, group; i < count; i++) {
        LNX_TRY(lnx_count_work(call, 1));
        LNX_TRY(lnx_chosen_group(call, i, &group));
        ends[group + 1]++;
    }
    for (size_t group = 1; group < groups; group++)
        ends[group] += ends[group - 1];
    const int64_t *indices = call->in[LNX_GROUPED_INDICES]->data;
    for (size_t i = 0; i < count; i++) {
        LNX_TRY(lnx_count_work(call, 1));
        order[ends[indices[i]]++] = i;
    }
    return LNX_OK;
}

static lnx_status run_grouped(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    product p = {job, .l = lay_out(call->node, job->kernels, job->packed->format)};
    const lnx_groups *g = &p.l.groups;
    const size_t count = lnx_tensor_count(call->in[LNX_GROUPED_INDICES]);
    const size_t most = lnx_min(count, p.l.is_lowbit ? MAX_LOWBIT_ROWS : LNX_MAX_BLOCK_ROWS);
    size_t shared = 0;
    lnx_buffer_part(&shared, (g->count + 1 + count) * sizeof(size_t));
    const size_t x_at = lnx_buffer_part(&shared, most * g->depth * sizeof(float));
    const size_t y_at = lnx_buffer_part(&shared, most * g->columns * sizeof(float));
    p.worker_bytes = p.l.is_lowbit ? lnx_lowbit_scratch(&p.l.lowbit, most) : LNX_BLOCK_SCRATCH;
    LNX_TRY(lnx_reserve_scratch(job, shared, &p.worker_bytes, &p.workers));
    char *scratch = call->scratch->data;
    size_t *ends = (size_t *)scratch, *order = ends + g->count + 1;
    LNX_TRY(sort_choices(call, count, g->count, ends, order));
    p.epilogue = (lnx_epilogue){
        .finish = LNX_FLOAT_TO_FLOAT, .low = -INFINITY, .high = INFINITY, .stride = g->columns};
    for (size_t group = 0, done = 0; group < g->count; group++) {
        p.matrix = job->packed->data + group * p.l.bytes;
        for (; done < ends[group]; done += p.rows) {
            LNX_TRY(lnx_check_cancelled(call->cancel, call->error));
            p.rows = lnx_divide_up(ends[group] - done, lnx_divide_up(ends[group] - done, most));
            multiply_choices(&p, order + done, (float *)(scratch + x_at),
                             (float *)(scratch + y_at));
        }
    }
    return LNX_OK;
}

const lnx_executor lnx_grouped_executor = {
    .name = "packed",
    .op = &lnx_op_grouped_matmul,
    .matches = has_constant_weights,
    .run = run_grouped,
    .packs = LNX_BITS(LNX_GROUPED_W, LNX_GROUPED_SCALE, LNX_GROUPED_ZERO),
    .scan = scan,
    .packed_size = packed_size,
    .pack = pack};
