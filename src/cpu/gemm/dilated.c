/* Float convolutions whose dilation puts many taps in the padding, as in atrous spatial pyramids.
 * Each tap is multiplied only for the pixels at which it falls on the input, which is read in
 * place. A pixel's sums over its taps are added in order, so the blocks do not show in the results.
 */
#include <math.h>

#include "cpu/gemm/gemm_weights.h"
#include "cpu/parallel.h"
#include "ops/infer.h"

/* These are round figures. */
enum {
    MIN_CHANNELS = 32,  /* With fewer, adding a tap's sums costs more than skipping saves. */
    MAX_TAPS = 64,      /* They keep a task short enough to be cancelled. */
    USUAL_SIZE = 64,    /* What a size counts as, if only a run knows it. */
    MAX_PERCENTAGE = 90 /* That of the taps that fall on the input. */
};

typedef struct dilated {
    const lnx_job *job;
    lnx_geometry g;
    lnx_panels panels;
    lnx_epilogue epilogue;
    size_t blocks; /* Those of one image. */
    char *workers;
    size_t worker_bytes;
} dilated;

/* The pixels of a block at which each tap falls on the input, and the inputs there. */
typedef struct tap_rows {
    size_t count;
    uint8_t pixels[LNX_MAX_BLOCK_ROWS];
    const char *inputs[LNX_MAX_BLOCK_ROWS];
} tap_rows;

static void list_rows(const dilated *d, size_t image, size_t first, size_t count, tap_rows *rows)
{
    const lnx_geometry *g = &d->g;
    const size_t pixel_bytes = lnx_operand_stride(d->job, LNX_LAYER_X) * sizeof(float);
    const char *x =
        (const char *)d->job->call.in[LNX_LAYER_X]->data + image * lnx_volume(g->in) * pixel_bytes;
    size_t tap[LNX_MAX_SPATIAL] = {0}, out[LNX_MAX_SPATIAL];
    do {
        rows->count = 0;
        lnx_unravel(first, g->out, out);
        for (size_t i = 0; i < count; i++, lnx_advance(g->out, out)) {
            const size_t pixel = lnx_tap_pixel(g, out, tap);
            if (pixel == SIZE_MAX)
                continue;
            rows->pixels[rows->count] = (uint8_t)i;
            rows->inputs[rows->count++] = x + pixel * pixel_bytes;
        }
        rows++;
    } while (lnx_advance(g->kernel, tap));
}

static void add_tap(const dilated *d, const tap_rows *rows, const char *weights, size_t vectors,
                    float *totals, float *sums)
{
    static const alignas(LNX_CACHE_LINE) float zeros[LNX_MAX_NR];
    static const size_t offset = 0;
    const lnx_kernels *k = d->job->kernels;
    const size_t width = vectors * k->lanes;
    const lnx_tiling tiling = lnx_tile_rows(d->panels.config, rows->count);
    lnx_tile tile = {.offsets = &offset,
                     .kernel_rows = 1,
                     .k_iterations = d->panels.k_iterations,
                     .weights = weights,
                     .prefetch = weights,
                     .start = zeros};
    for (size_t t = 0, row = 0; row < rows->count; row += lnx_tile_height(tiling, t++)) {
        tile.rows = rows->inputs + row;
        tile.sums = sums + row * width;
        d->panels.config->tiles[lnx_tile_height(tiling, t) - 1][vectors - 1](&tile);
    }
    for (size_t row = 0, end = 1; row < rows->count; row = end++) {
        while (end < rows->count && rows->pixels[end] == rows->pixels[end - 1] + 1)
            end++;
        float *run = totals + rows->pixels[row] * width;
        k->add(run, run, 1, sums + row * width, 1, (end - row) * width);
    }
}

/* A task is one panel of one block. */
static void multiply_panels(const void *work, size_t first, size_t end, size_t worker)
{
    const dilated *d = work;
    const lnx_panels *p = &d->panels;
    const lnx_kernels *k = d->job->kernels;
    const size_t pixels = lnx_volume(d->g.out);
    char *scratch = d->workers + worker * d->worker_bytes;
    float *totals = (float *)scratch, *sums = (float *)(scratch + LNX_BLOCK_SCRATCH / 2);
    tap_rows *rows = (tap_rows *)(scratch + LNX_BLOCK_SCRATCH);
    lnx_epilogue epilogue = d->epilogue;
    for (size_t task = first; task < end; task++) {
        const size_t panel = task % p->count, block = task / p->count % d->blocks,
                     image = task / p->count / d->blocks;
        const size_t start = lnx_share(pixels, d->blocks, block),
                     count = lnx_share(pixels, d->blocks, block + 1) - start;
        if (task == first || panel == 0)
            list_rows(d, image, start, count, rows);
        const size_t vector = lnx_panel_start(p, panel),
                     vectors = lnx_panel_start(p, panel + 1) - vector;
        const char *weights = d->job->packed->data + vector * p->vector_bytes;
        memset(totals, 0, count * vectors * k->lanes * sizeof *totals);
        for (size_t tap = 0; tap < p->kernel_rows; tap++)
            add_tap(d, &rows[tap], weights + tap * vectors * p->k_iterations * p->w_step, vectors,
                    totals, sums);
        lnx_epilogue_params params;
        lnx_prepare_panel(p, d->job->packed->data, panel, &epilogue, &params);
        k->finish(&(lnx_tile){.sums = totals, .params = &params, .row = image * pixels + start},
                  count, vectors);
    }
}

static lnx_status run_dilated(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    lnx_matrices matrices;
    lnx_find_matrices(call->op, call->attrs, call->in[LNX_LAYER_W], NULL, &matrices);
    dilated d = {job, lnx_call_geometry(call),
                 lnx_lay_out_gemm(job->kernels, &matrices, job->packed),
                 .epilogue = lnx_call_epilogue(call)};
    lnx_set_strides(&d.epilogue, job, matrices.columns);
    d.blocks = lnx_divide_up(lnx_volume(d.g.out), LNX_MAX_BLOCK_ROWS);
    d.worker_bytes = LNX_BLOCK_SCRATCH + matrices.taps * sizeof(tap_rows);
    LNX_TRY(lnx_reserve_scratch(job, 0, &d.worker_bytes, &d.workers));
    lnx_for_ranges(job, d.g.batch * d.blocks * d.panels.count,
                   LNX_MAX_BLOCK_ROWS * d.panels.iterations * d.panels.config->vectors,
                   multiply_panels, &d);
    return LNX_OK;
}

/* The share of the taps along one axis that fall on the input, for a stride of 1. */
static double share_inside(const lnx_node *node, int axis)
{
    const lnx_window *w = &node->attrs.window;
    const int64_t known = lnx_dim(&node->in[LNX_LAYER_X]->type, axis + 1),
                  in = known > 0 ? known : USUAL_SIZE;
    const int64_t taps = node->in[LNX_LAYER_W]->type.dims[axis + 2],
                  reach = (taps - 1) * w->dilation[axis];
    const bool is_explicit = w->padding == LNX_PAD_EXPLICIT;
    const int64_t before = is_explicit ? w->pad_before[axis] : reach / 2;
    const double out =
        (double)in + (is_explicit ? (double)(before + w->pad_after[axis] - reach) : 0);
    double inside = 0;
    for (int64_t tap = 0; tap < taps; tap++) {
        const double shift = (double)(before - tap * w->dilation[axis]);
        inside += fmax(fmin(shift + (double)in, out) - fmax(shift, 0), 0);
    }
    return out > 0 ? inside / out / (double)taps : 1;
}

static bool matches_dilated(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    const lnx_matrices m = lnx_constant_matrices(node);
    if (m.count != 1 || m.taps_per_row != 1 || m.taps > MAX_TAPS ||
        m.first.channels < MIN_CHANNELS || m.first.channels > LNX_LONGEST_SUM ||
        node->attrs.window.dilation[node->attrs.window.rank - 1] == 1)
        return false;
    double share = 1;
    for (int axis = 0; axis < node->attrs.window.rank; axis++)
        share *= share_inside(node, axis);
    return share * 100 <= MAX_PERCENTAGE;
}

/* A weight that is not finite makes NaN of the padding, which must then be multiplied. */
static bool scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type;
    bool is_finite = true;
    for (size_t i = 0, count = lnx_tensor_count(w); i < count; i++)
        is_finite &= isfinite(lnx_get_float32(w, i));
    return is_finite && lnx_gemm_scan(node, kernels, format);
}

const lnx_executor lnx_dilated_executor = {.name = "dilated",
                                           .op = &lnx_op_conv,
                                           .matches = matches_dilated,
                                           .run = run_dilated,
                                           .overwrites = 1U << LNX_LAYER_RESIDUAL,
                                           .takes_stride = lnx_layer_takes_stride,
                                           .packs = 1U << LNX_LAYER_W,
                                           .scan = scan,
                                           .packed_size = lnx_gemm_packed_size,
                                           .pack = lnx_gemm_pack};
