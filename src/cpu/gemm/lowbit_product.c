/* Multiplies rows of floats by a packed low-bit matrix, in one of three ways.
 *
 * Where the inputs may be quantized, a thread does so for a block of rows, and then takes strips.
 * Otherwise a few rows are multiplied by the packed weights directly, which is bound by memory, and
 * for more rows each panel is first unpacked to floats, in the cache. Huge inputs or scales are
 * unpacked too: the direct way applies scales to sums, which could overflow first. */
#include <string.h>

#include "cpu/gemm/lowbit_matrix.h"
#include "cpu/gemm/panels.h"
#include "cpu/parallel.h"

/* These are round figures. A block's totals stay in the first cache, and its inputs in the next. */
enum {
    MIN_UNPACKED_ROWS = 3,
    MIN_BLOCK_ROWS = 16,
    MAX_BLOCK_ROWS = 64,
    BLOCK_BYTES = 384 << 10,
    ROW_MULTIPLE = 4 /* The kernels take this many rows at a time, or a divisor of it. */
};

/* A thread's scratch, for the ways that read the packed weights directly. */
typedef struct workspace {
    size_t block; /* The block of rows that the inputs hold, or SIZE_MAX. */
    alignas(LNX_CACHE_LINE) float sums[MAX_BLOCK_ROWS * LNX_STRIP_VECTORS * LNX_MAX_LANES];
    float partial_sums[MAX_BLOCK_ROWS * LNX_STRIP_VECTORS * LNX_MAX_LANES];
    /* Blocks of int8, or for each row its floats in whole groups and then each group's sum. */
    char inputs[];
} workspace;

typedef struct work {
    const lnx_job *job;
    const lnx_lowbit_product *p;
    size_t block_rows;
    char *workers;
    size_t worker_bytes;
} work;

static size_t padded_depth(const lnx_lowbit_matrix *m)
{
    return m->first.groups * m->first.group_size;
}

/* The bytes of a row in a workspace's inputs. */
static size_t input_bytes(const lnx_lowbit_matrix *m)
{
    return m->input_block ? padded_depth(m) / m->input_block * sizeof(lnx_int8_block)
                          : (padded_depth(m) + m->first.groups) * sizeof(float);
}

static size_t max_block_rows(const lnx_lowbit_matrix *m)
{
    size_t rows = BLOCK_BYTES / input_bytes(m) / ROW_MULTIPLE * ROW_MULTIPLE;
    return lnx_min(lnx_max(rows, MIN_BLOCK_ROWS), MAX_BLOCK_ROWS);
}

size_t lnx_lowbit_scratch(const lnx_lowbit_matrix *m, size_t rows)
{
    if (m->input_block)
        return sizeof(workspace) + lnx_min(rows, max_block_rows(m)) * input_bytes(m);
    return lnx_max(sizeof(workspace), LNX_BLOCK_SCRATCH) + LNX_MAX_NR * input_bytes(m);
}

static void prepare_inputs(const lnx_lowbit_matrix *m, const float *x, size_t rows, char *inputs)
{
    const size_t groups = m->first.groups, size = m->first.group_size;
    for (size_t row = 0; row < rows; row++, x += m->depth) {
        if (m->input_block) {
            m->kernels->lowbit_bytes->quantize((lnx_int8_block *)inputs + row, rows,
                                               groups * size / m->input_block, x, m->depth,
                                               m->input_block, m->first.bits);
            continue;
        }
        float *to = (float *)(inputs + row * input_bytes(m));
        memcpy(to, x, m->depth * sizeof(float));
        memset(to + m->depth, 0, (groups * size - m->depth) * sizeof(float));
        for (size_t group = 0; m->first.zero_size && group < groups; group++)
            to[groups * size + group] = m->kernels->sum(to + group * size, size);
    }
}

/* Sets a strip's [row][column] sums, from partial sums that keep their rounding small. */
static void sum_strip(const lnx_lowbit_matrix *m, size_t index, size_t rows, workspace *w,
                      float *sums)
{
    const lnx_kernels *k = m->kernels;
    lnx_strip part = lnx_strip_of(m, index);
    for (size_t group = 0; group < m->first.groups; group += part.groups) {
        const size_t at = group * part.group_size;
        float *y = group ? w->partial_sums : sums;
        part.groups = lnx_min(m->first.groups - group, LNX_SUM_TERMS);
        if (m->input_block) {
            const size_t block = at ? at / m->input_block : 0;
            k->lowbit_bytes->multiply(y, (const lnx_int8_block *)w->inputs + block * rows, rows,
                                      m->input_block, &part);
        } else {
            for (size_t row = 0; row < rows; row++) {
                const float *x = (const float *)(w->inputs + row * input_bytes(m));
                k->lowbit_floats->gemv(y + row * m->width, x + at, x + padded_depth(m) + group,
                                       &part);
            }
        }
        if (group)
            k->add(sums, sums, 1, y, 1, rows * m->width);
        part.data += part.groups * part.group_bytes;
    }
}

/* Some rows of one strip, or some whole strips of the only row, which are then the tile's lines. */
typedef struct tile {
    size_t first_row, rows, first_strip, strips;
} tile;

static void sum_tile(const lnx_lowbit_matrix *m, tile t, workspace *w)
{
    for (size_t i = 0; i < t.strips; i++)
        sum_strip(m, t.first_strip + i, t.rows, w, w->sums + i * m->width);
}

static void multiply_tile(const lnx_lowbit_product *p, tile t, workspace *w)
{
    const lnx_lowbit_matrix *m = p->matrix;
    const lnx_kernels *k = m->kernels;
    const size_t column = t.first_strip * m->width, lines = t.rows * t.strips;
    const size_t columns = lnx_min(m->columns - column, m->width);
    const bool is_narrow = columns <= k->lanes; /* The epilogue takes no empty vector. */
    lnx_epilogue epilogue = p->epilogue;
    lnx_epilogue_params params;
    epilogue.stride = t.strips > 1 ? m->width : epilogue.stride;
    k->prepare(&params, &epilogue, column, columns);
    sum_tile(m, t, w);
    for (size_t i = 1; is_narrow && i < lines; i++)
        memcpy(w->sums + i * k->lanes, w->sums + i * m->width, k->lanes * sizeof(float));
    k->finish(&(lnx_tile){.sums = w->sums, .params = &params, .row = t.first_row}, lines,
              is_narrow ? 1 : LNX_STRIP_VECTORS);
    if (!p->factor)
        return;
    sum_tile(p->factor, t, w);
    float *y = (float *)epilogue.result + t.first_row * epilogue.stride + column;
    for (size_t row = 0; row < t.rows; row++, y += epilogue.stride)
        k->mul(y, y, 1, w->sums + row * m->width, 1, t.strips * columns);
}

/* An item is a strip for one block of rows. */
static void multiply_strips(const void *argument, size_t first, size_t end, size_t worker)
{
    const work *all = argument;
    const lnx_lowbit_product *p = all->p;
    const lnx_lowbit_matrix *m = p->matrix;
    const lnx_epilogue *e = &p->epilogue;
    const bool joins_strips =
        p->rows == 1 && !e->scale.varies && !e->bias.varies && !e->slopes.varies;
    const size_t joined_end = joins_strips ? lnx_min(end, m->columns / m->width) : 0;
    workspace *w = (workspace *)(all->workers + worker * all->worker_bytes);
    for (size_t block = first / m->strips; first < end; block++) {
        tile t = {.first_row = block * all->block_rows};
        t.rows = lnx_min(p->rows - t.first_row, all->block_rows);
        if (w->block != block)
            prepare_inputs(m, p->x + t.first_row * m->depth, t.rows, w->inputs);
        w->block = block;
        for (; first < lnx_min(end, (block + 1) * m->strips); first += t.strips) {
            t.first_strip = first - block * m->strips;
            t.strips = first < joined_end ? lnx_min(joined_end - first, MAX_BLOCK_ROWS) : 1;
            multiply_tile(p, t, w);
        }
    }
}

static size_t strips_per_panel(const lnx_kernels *kernels)
{
    return kernels->lowbit_floats->config->vectors / LNX_STRIP_VECTORS;
}

/* An item is a panel, for all rows. */
static void multiply_unpacked(const void *argument, size_t first, size_t end, size_t worker)
{
    const work *all = argument;
    const lnx_lowbit_product *p = all->p;
    const lnx_lowbit_matrix *m = p->matrix;
    const lnx_kernels *k = m->kernels;
    const size_t blocks = lnx_divide_up(p->rows, LNX_MAX_BLOCK_ROWS), strips = strips_per_panel(k);
    char *scratch = all->workers + worker * all->worker_bytes;
    float *weights = (float *)(scratch + LNX_BLOCK_SCRATCH);
    const char *rows[LNX_MAX_BLOCK_ROWS];
    lnx_epilogue_params params;
    for (size_t index = first; index < end; index++) {
        const size_t column = index * strips * m->width;
        const size_t columns = lnx_min(m->columns - column, strips * m->width);
        lnx_panels panel =
            lnx_lay_out_panels(k, k->lowbit_floats->config, false, columns, 1, m->depth);
        for (size_t v = 0; v < panel.vectors; v++) {
            lnx_strip strip = lnx_strip_of(m, index * strips + v / LNX_STRIP_VECTORS);
            k->lowbit_floats->unpack(weights + v * k->lanes, panel.vectors * k->lanes, &strip,
                                     v % LNX_STRIP_VECTORS);
        }
        k->prepare(&params, &p->epilogue, column, columns);
        lnx_gemm_args block = {(const char *)weights, rows,
                               &(size_t){0},          .end_panel = 1,
                               .scratch = scratch,    .panel_params = &params};
        for (size_t b = 0; b < blocks && !lnx_is_cancelled(all->job->call.cancel); b++) {
            block.first_row = lnx_share(p->rows, blocks, b);
            block.row_count = lnx_share(p->rows, blocks, b + 1) - block.first_row;
            for (size_t r = 0; r < block.row_count; r++)
                rows[r] = (const char *)(p->x + (block.first_row + r) * m->depth);
            lnx_multiply_block(&panel, &block, NULL);
        }
    }
}

static bool holds_huge(const lnx_lowbit_product *p)
{
    float bounds[2] = {0};
    p->matrix->kernels->minmax(bounds, p->x, p->rows * p->matrix->depth);
    return bounds[1] - bounds[0] > LNX_HUGE_FACTOR;
}

void lnx_multiply_lowbit(const lnx_job *job, const lnx_lowbit_product *p, char *workers,
                         size_t worker_bytes)
{
    const lnx_lowbit_matrix *m = p->matrix;
    work all = {job, p, .workers = workers, .worker_bytes = worker_bytes};
    if (!p->rows)
        return;
    if (!m->input_block && (p->rows >= MIN_UNPACKED_ROWS || m->has_huge_scales || holds_huge(p))) {
        const size_t strips = strips_per_panel(m->kernels);
        lnx_for_ranges(job, lnx_divide_up(m->strips, strips),
                       (p->rows + 1) * m->depth * strips * LNX_STRIP_VECTORS, multiply_unpacked,
                       &all);
        return;
    }
    const size_t even = lnx_divide_up(p->rows, lnx_divide_up(p->rows, max_block_rows(m)));
    all.block_rows = lnx_min(lnx_round_up(even, ROW_MULTIPLE), p->rows);
    for (size_t i = 0; i < lnx_threads_count(job->threads); i++)
        ((workspace *)(workers + i * worker_bytes))->block = SIZE_MAX;
    lnx_for_ranges(job, lnx_divide_up(p->rows, all.block_rows) * m->strips,
                   (all.block_rows + 1) * m->depth * (p->factor || !m->input_block ? 2 : 1),
                   multiply_strips, &all);
}
