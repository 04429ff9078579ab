/* lowbit_matmul. A few rows are multiplied by the packed weights directly, which is bound by
 * memory. For more rows, each panel is first unpacked to floats, in the cache. Huge inputs or
 * scales take that way too: the direct way applies scales and zero points to sums, which could
 * overflow first. */
#include <math.h>

#include "base/element.h"
#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"

/* These are round figures. A group is the rows of a column that share one stored scale. */
enum { MIN_UNPACKED_ROWS = 3, MAX_GROUP = 128 };

/* A group's sum of inputs this large, times a scale this large, is still far below FLT_MAX. */
#define HUGE_FACTOR 0x1p48F

enum { HAS_ZEROS = 1, HAS_HUGE_SCALES = 2 }; /* The bits of a packed format. */

/* A packed panel has, for each group of rows, the columns' scales, their zero points if there are
 * any, and then their weights in 32-bit words. */
typedef struct layout {
    size_t bits, groups, group_size;
    size_t group_bytes, vector_bytes; /* One vector's share of a group, and of a panel. */
    bool has_zeros;
    lnx_panels panels; /* How the columns are divided. */
} layout;

static lnx_panels float_panels(const lnx_kernels *kernels, size_t columns, size_t depth)
{
    return lnx_lay_out_panels(kernels, kernels->lowbit, false, columns, 1, depth);
}

typedef struct source {
    const lnx_tensor *w, *scale, *zero;
    lnx_blocks b;
    size_t depth; /* The rows that meet an input, which leaves out the padding of the last block. */
    int centre;   /* What is subtracted to make the weights signed. */
} source;

static source source_of(const lnx_node *node)
{
    const lnx_tensor *w = &node->in[LNX_LAYER_W]->type, *scale = &node->in[LNX_LAYER_W_SCALE]->type;
    const lnx_value *zero = node->in[LNX_LAYER_W_ZERO];
    source s = {w, scale, zero ? &zero->type : NULL, .b = lnx_find_blocks(&node->attrs, w, scale)};
    s.depth = s.b.depth - (size_t)node->attrs.layer.padding_rows;
    s.centre = lnx_dtype_in(w->dtype, LNX_UNSIGNED) ? 1 << (lnx_dtype_bits(w->dtype) - 1) : 0;
    return s;
}

/* A group lies within one quantization block. Where a column is a single block, groups are halved
 * until the last, partial one is at most an eighth of the depth. */
static layout lay_out(const lnx_kernels *kernels, const source *s, size_t format)
{
    layout l = {.bits = lnx_max(lnx_dtype_bits(s->w->dtype), 4),
                .group_size = MAX_GROUP,
                .has_zeros = format & HAS_ZEROS,
                .panels = float_panels(kernels, s->b.columns, s->depth)};
    while (s->b.count > 1 ? s->b.block % l.group_size
                          : l.group_size > 8 && s->depth % l.group_size > s->depth / 8)
        l.group_size /= 2;
    l.groups = lnx_divide_up(s->depth, l.group_size);
    l.group_bytes =
        (1 + l.has_zeros + l.group_size * l.bits / 32) * kernels->lanes * sizeof(uint32_t);
    l.vector_bytes = l.groups * l.group_bytes;
    return l;
}

static float centred_zero(const source *s, size_t at)
{
    return (float)((s->zero ? lnx_get_real(s->zero, at) : 0) - s->centre);
}

/* Returns a word of a column's signed weights, from row k on. Rows past the end are 0. */
static uint32_t read_word(const source *s, size_t bits, size_t column, size_t k)
{
    size_t fields = 32 / bits, at = column * s->b.w_column + k * s->b.w_row;
    uint32_t word = 0;
    if (s->b.w_row == 1 && lnx_dtype_bits(s->w->dtype) == bits && k + fields <= s->b.depth &&
        at * bits % 8 == 0) {
        memcpy(&word, (const char *)s->w->data + at * bits / 8, sizeof word);
        return s->centre ? word ^ (bits == 4 ? 0x88888888 : 0x80808080) : word;
    }
    for (size_t i = 0; i < fields && k + i < s->b.depth; i++)
        word |=
            ((uint32_t)(lnx_get_int(s->w, at + i * s->b.w_row) - s->centre) & ((1U << bits) - 1))
            << (bits * i);
    return word;
}

/* Returns whether the column has a huge scale. */
static bool pack_column(const source *s, const layout *l, size_t column, size_t width, uint32_t *to)
{
    bool is_huge = false;
    for (size_t k = 0; k < l->groups * l->group_size;) {
        size_t at = column * s->b.scale_column + k / s->b.block * s->b.scale_block;
        float parameters[] = {(float)lnx_get_real(s->scale, at), centred_zero(s, at)};
        is_huge |= fabsf(parameters[0]) > HUGE_FACTOR;
        for (size_t i = 0; i <= l->has_zeros; i++, to += width)
            memcpy(to, &parameters[i], sizeof(float));
        for (size_t end = k + l->group_size; k < end; k += 32 / l->bits, to += width)
            *to = read_word(s, l->bits, column, k);
    }
    return is_huge;
}

static bool scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format)
{
    (void)kernels;
    const source s = source_of(node);
    bool has_zeros = false;
    for (size_t i = 0; i < lnx_tensor_count(s.scale) && !has_zeros; i++)
        has_zeros = centred_zero(&s, i) != 0;
    *format = has_zeros ? HAS_ZEROS : 0;
    return true;
}

static size_t packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format)
{
    const source s = source_of(node);
    const layout l = lay_out(kernels, &s, format);
    return format > (HAS_ZEROS | HAS_HUGE_SCALES) ? 0 : l.panels.vectors * l.vector_bytes;
}

/* HAS_HUGE_SCALES does not change the size, so it is found here, where all scales are read. */
static void pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed)
{
    (void)threads;
    const source s = source_of(node);
    const layout l = lay_out(kernels, &s, packed->format);
    for (size_t panel = 0; panel < l.panels.count; panel++) {
        size_t vector = lnx_panel_start(&l.panels, panel), first = vector * kernels->lanes;
        size_t width = lnx_panel_start(&l.panels, panel + 1) * kernels->lanes - first;
        uint32_t *to = (uint32_t *)(packed->data + vector * l.vector_bytes);
        for (size_t i = 0; i < width && first + i < s.b.columns; i++)
            if (pack_column(&s, &l, first + i, width, to + i))
                packed->format |= HAS_HUGE_SCALES;
    }
}

typedef struct product {
    const lnx_job *job;
    layout layout;
    lnx_epilogue epilogue;
    size_t rows, depth;
    /* For the direct way: each row of inputs in whole groups, and then the sum of each group. */
    float *padded;
    char *workers;
    size_t worker_bytes;
} product;

static lnx_lowbit_panel panel_of(const product *p, size_t panel)
{
    size_t vector = lnx_panel_start(&p->layout.panels, panel);
    return (lnx_lowbit_panel){.data = p->job->packed->data + vector * p->layout.vector_bytes,
                              .vectors = lnx_panel_start(&p->layout.panels, panel + 1) - vector,
                              .bits = p->layout.bits,
                              .groups = p->layout.groups,
                              .group_size = p->layout.group_size,
                              .has_zeros = p->layout.has_zeros};
}

/* Multiplies one padded row by the panel, in partial sums that keep its rounding small. */
static void multiply_row(const product *p, float *y, const float *x, const lnx_lowbit_panel *panel)
{
    const lnx_kernels *k = p->job->kernels;
    lnx_lowbit_panel partial = *panel;
    float sums[LNX_MAX_NR];
    for (size_t group = 0; group < panel->groups; group += partial.groups) {
        partial.groups = lnx_min(panel->groups - group, LNX_SUM_TERMS);
        partial.x_sums = x + panel->groups * panel->group_size + group;
        k->gemv_lowbit(group ? sums : y, x + group * panel->group_size, &partial);
        if (group)
            k->add(y, y, 1, sums, 1, panel->vectors * k->lanes);
        partial.data =
            (const char *)partial.data + partial.groups * p->layout.group_bytes * panel->vectors;
    }
}

static void multiply_directly(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const product *p = work;
    const lnx_kernels *k = p->job->kernels;
    lnx_epilogue epilogue = p->epilogue;
    lnx_epilogue_params params;
    alignas(LNX_CACHE_LINE) float sums[MIN_UNPACKED_ROWS * LNX_MAX_NR];
    for (size_t index = first; index < end; index++) {
        lnx_lowbit_panel panel = panel_of(p, index);
        for (size_t row = 0; row < p->rows; row++)
            multiply_row(p, sums + row * panel.vectors * k->lanes,
                         p->padded + row * panel.groups * (panel.group_size + 1), &panel);
        lnx_prepare_panel(&p->layout.panels, NULL, index, &epilogue, &params);
        k->finish(&(lnx_tile){.sums = sums, .params = &params}, p->rows, panel.vectors);
    }
}

static void multiply_unpacked(const void *work, size_t first, size_t end, size_t worker)
{
    const product *p = work;
    const float *x = p->job->call.in[LNX_LAYER_X]->data;
    char *scratch = p->workers + worker * p->worker_bytes;
    const char *rows[LNX_MAX_BLOCK_ROWS];
    size_t blocks = lnx_divide_up(p->rows, LNX_MAX_BLOCK_ROWS);
    lnx_epilogue epilogue = p->epilogue;
    lnx_epilogue_params params;
    for (size_t index = first; index < end; index++) {
        lnx_lowbit_panel panel = panel_of(p, index);
        lnx_panels unpacked =
            float_panels(p->job->kernels, panel.vectors * p->job->kernels->lanes, p->depth);
        p->job->kernels->unpack_lowbit((float *)(scratch + LNX_BLOCK_SCRATCH), &panel);
        lnx_prepare_panel(&p->layout.panels, NULL, index, &epilogue, &params);
        lnx_gemm_args block = {
            scratch + LNX_BLOCK_SCRATCH, rows, &(size_t){0}, .end_panel = 1, .scratch = scratch,
            .panel_params = &params};
        for (size_t b = 0; b < blocks && !lnx_is_cancelled(p->job->call.cancel); b++) {
            block.first_row = lnx_share(p->rows, blocks, b);
            block.row_count = lnx_share(p->rows, blocks, b + 1) - block.first_row;
            for (size_t r = 0; r < block.row_count; r++)
                rows[r] = (const char *)(x + (block.first_row + r) * p->depth);
            lnx_multiply_block(&unpacked, &block, NULL);
        }
    }
}

static void pad_rows(const product *p)
{
    const size_t groups = p->layout.groups, size = p->layout.group_size;
    const float *x = p->job->call.in[LNX_LAYER_X]->data;
    for (size_t row = 0; row < p->rows; row++) {
        float *to = p->padded + row * groups * (size + 1);
        memcpy(to, x + row * p->depth, p->depth * sizeof(float));
        memset(to + p->depth, 0, (groups * size - p->depth) * sizeof(float));
        for (size_t group = 0; p->layout.has_zeros && group < groups; group++)
            to[groups * size + group] = p->job->kernels->sum(to + group * size, size);
    }
}

static bool holds_huge(const lnx_kernels *kernels, const lnx_tensor *x)
{
    float bounds[2] = {0};
    kernels->minmax(bounds, x->data, lnx_tensor_count(x));
    return bounds[1] - bounds[0] > HUGE_FACTOR;
}

static lnx_status run_lowbit(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[LNX_LAYER_X];
    const source s = source_of(job->call.node);
    product p = {.job = job,
                 .layout = lay_out(job->kernels, &s, job->packed->format),
                 .epilogue = lnx_call_epilogue(&job->call),
                 .depth = s.depth};
    p.epilogue.stride = s.b.columns;
    p.rows = lnx_tensor_count(x) / p.depth;
    bool unpacks = p.rows >= MIN_UNPACKED_ROWS || job->packed->format & HAS_HUGE_SCALES ||
                   holds_huge(job->kernels, x);
    size_t padded_bytes = p.layout.groups * (p.layout.group_size + 1) * sizeof(float);
    p.worker_bytes = unpacks ? LNX_BLOCK_SCRATCH + padded_bytes * LNX_MAX_NR : 0;
    LNX_TRY(
        lnx_reserve_scratch(job, unpacks ? 0 : p.rows * padded_bytes, &p.worker_bytes, &p.workers));
    p.padded = (float *)job->call.scratch->data;
    if (!unpacks)
        pad_rows(&p);
    lnx_for_ranges(job, p.layout.panels.count,
                   (p.rows + 1) * p.depth * p.layout.panels.config->vectors,
                   unpacks ? multiply_unpacked : multiply_directly, &p);
    return LNX_OK;
}

static bool matches_lowbit(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    if (node->op != &lnx_op_lowbit_matmul)
        return false;
    const source s = source_of(node);
    return s.depth && s.b.columns;
}

const lnx_executor lnx_lowbit_executor = {.name = "packed",
                                          .matches = matches_lowbit,
                                          .run = run_lowbit,
                                          .overwrites = 1U << LNX_LAYER_RESIDUAL,
                                          .packs = 1U << LNX_LAYER_W | 1U << LNX_LAYER_W_SCALE |
                                                   1U << LNX_LAYER_W_ZERO,
                                          .scan = scan,
                                          .packed_size = packed_size,
                                          .pack = pack};
