/* matmul on float64. The weights are not packed while compiling: a task copies a panel if it has
 * rows enough to repay that. */
#include "cpu/kernels/typed.h"
#include "cpu/parallel.h"
#include "ops/nn/matmul.h"

/* These are round figures, and none changes a result. */
enum {
    BLOCK_ROWS = 192, /* Their inputs stay in the second-level cache, */
    DEPTH = 128,      /* and so many rows of a panel in the first. */
    COPIED_FROM = 13, /* More rows than two tiles have. */
    BAND_PANELS = 8   /* The panels of a task. */
};

typedef struct product {
    const lnx_job *job;
    lnx_product p;
    size_t blocks, bands;
    char *panels;
    size_t panel_bytes;
} product;

static void multiply_panel(const lnx_typed_kernels *k, lnx_double_product part, double *panel)
{
    if (part.rows >= COPIED_FROM || part.columns < k->panel_columns) {
        if (part.columns < k->panel_columns)
            memset(panel, 0, part.depth * k->panel_columns * sizeof(double));
        for (size_t i = 0; i < part.depth; i++)
            memcpy(panel + i * k->panel_columns, part.w + i * part.w_stride,
                   part.columns * sizeof(double));
        part.w = panel;
        part.w_stride = k->panel_columns;
    }
    k->multiply(&part);
}

static void multiply_blocks(const void *work, size_t first, size_t end, size_t worker)
{
    const product *t = work;
    const lnx_product *p = &t->p;
    const lnx_call *call = &t->job->call;
    const lnx_typed_kernels *k = t->job->kernels->typed;
    const size_t band_columns = BAND_PANELS * k->panel_columns;
    for (size_t task = first; task < end; task++) {
        const size_t matrix = task / t->bands / t->blocks, start = task % t->bands * band_columns;
        const size_t row = task / t->bands % t->blocks * BLOCK_ROWS;
        const double *x = call->in[LNX_LAYER_X]->data, *w = call->in[LNX_LAYER_W]->data;
        double *y = (double *)call->out[0]->data + (matrix * p->rows + row) * p->columns;
        x += (lnx_batch_source(&p->batch, &p->x_batch, matrix) * p->rows + row) * p->depth;
        w += lnx_batch_source(&p->batch, &p->w_batch, matrix) * p->depth * p->columns;
        for (size_t at = 0; at < p->depth && !(at && lnx_is_cancelled(call->cancel)); at += DEPTH)
            for (size_t column = start; column < lnx_min(start + band_columns, p->columns);
                 column += k->panel_columns)
                multiply_panel(
                    k,
                    (lnx_double_product){.y = y + column,
                                         .x = x + at,
                                         .w = w + at * p->columns + column,
                                         .y_stride = p->columns,
                                         .x_stride = p->depth,
                                         .w_stride = p->columns,
                                         .rows = lnx_min(p->rows - row, BLOCK_ROWS),
                                         .depth = lnx_min(p->depth - at, DEPTH),
                                         .columns = lnx_min(p->columns - column, k->panel_columns),
                                         .accumulates = at > 0},
                    (double *)(t->panels + worker * t->panel_bytes));
    }
}

static lnx_status run_doubles(const lnx_job *job)
{
    const size_t panel_columns = job->kernels->typed->panel_columns;
    product t = {job, lnx_call_product(&job->call),
                 .panel_bytes = DEPTH * panel_columns * sizeof(double)};
    if (!t.p.depth)
        return lnx_run_reference(job);
    t.blocks = lnx_divide_up(t.p.rows, BLOCK_ROWS);
    t.bands = lnx_divide_up(t.p.columns, BAND_PANELS * panel_columns);
    LNX_TRY(lnx_reserve_scratch(job, 0, &t.panel_bytes, &t.panels));
    const size_t sums =
        lnx_min(t.p.rows, BLOCK_ROWS) * lnx_min(t.p.columns, BAND_PANELS * panel_columns);
    lnx_for_ranges(job, lnx_tensor_count(&t.p.batch) * t.blocks * t.bands,
                   lnx_times(sums, t.p.depth) / 4 + sums, multiply_blocks, &t);
    return LNX_OK;
}

/* Only a product of float32 has an epilogue. */
static bool matches_doubles(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return node->in[LNX_LAYER_X]->type.dtype == LNX_FLOAT64 && !node->attrs.layer.transposed_w;
}

const lnx_executor lnx_double_product_executor = {
    .name = "typed", .op = &lnx_op_matmul, .matches = matches_doubles, .run = run_doubles};
