/* lowbit_matmul. A few rows are multiplied by the packed weights directly, which is bound by
 * memory. For more, each panel is first expanded to floats, in the cache. So it is for huge inputs
 * or scales: the direct way applies scales and zero points to sums, which could overflow before. */
#include <math.h>

#include "base/element.h"
#include "cpu/gemm/operands.h"
#include "cpu/parallel.h"

enum { EXPANDED_FROM = 3, LONGEST_GROUP = 128 };

#define HUGE_FACTOR 0x1p48F

/* Stands before the panels. */
typedef struct header {
    alignas(LNX_CACHE_LINE) size_t bits;
    size_t groups, group_size;
    size_t vector_bytes; /* Of one vector's share of a panel. */
    bool has_zeros, has_huge_scales;
} header;

/* Of one group in one vector. */
static size_t group_bytes(const header *h, const lnx_kernels *kernels)
{
    return (1 + h->has_zeros + h->group_size * h->bits / 32) * kernels->lanes * 4;
}

static lnx_panels float_panels(const lnx_kernels *kernels, size_t columns, size_t depth)
{
    return lnx_lay_out_panels(kernels, (lnx_weight_traits){.is_float = true}, columns, 1, depth);
}

typedef struct source {
    const lnx_tensor *w, *scale, *zero;
    lnx_blocks b;
    int centre; /* What is subtracted to make the weights signed. */
} source;

static float centred_zero(const source *s, size_t at)
{
    return (float)((s->zero ? lnx_get_real(s->zero, at) : 0) - s->centre);
}

/* The fields of a column from row k on. Rows past the end are 0. */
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

static void pack_column(const source *s, header *h, size_t column, size_t width, uint32_t *to)
{
    for (size_t k = 0; k < h->groups * h->group_size;) {
        size_t at = column * s->b.scale_column + k / s->b.block * s->b.scale_block;
        float parameters[] = {(float)lnx_get_real(s->scale, at), centred_zero(s, at)};
        h->has_huge_scales |= fabsf(parameters[0]) > HUGE_FACTOR;
        for (size_t i = 0; i <= h->has_zeros; i++, to += width)
            memcpy(to, &parameters[i], sizeof(float));
        for (size_t end = k + h->group_size; k < end; k += 32 / h->bits, to += width)
            *to = read_word(s, h->bits, column, k);
    }
}

static lnx_status pack(const source *s, const lnx_kernels *kernels, size_t depth, lnx_step *step,
                       lnx_error *error)
{
    header h = {.bits = lnx_max(lnx_dtype_bits(s->w->dtype), 4), .group_size = LONGEST_GROUP};
    while (s->b.count > 1 ? s->b.block % h.group_size
                          : h.group_size > 8 && depth % h.group_size > depth / 8)
        h.group_size /= 2;
    h.groups = lnx_divide_up(depth, h.group_size);
    const uint8_t *stored = step->stored.data;
    h.has_zeros = stored && stored[offsetof(header, has_zeros)];
    h.has_huge_scales = stored && stored[offsetof(header, has_huge_scales)];
    for (size_t i = 0; !stored && i < lnx_tensor_count(s->scale) && !h.has_zeros; i++)
        h.has_zeros = centred_zero(s, i) != 0;
    h.vector_bytes = h.groups * group_bytes(&h, kernels);
    lnx_panels panels = float_panels(kernels, s->b.columns, depth);
    size_t bytes = sizeof h + panels.vectors * h.vector_bytes;
    const size_t fields = offsetof(header, has_huge_scales) + sizeof h.has_huge_scales;
    if (stored)
        return lnx_adopt_packed(step, memcmp(stored, &h, fields) == 0, bytes, error);
    LNX_TRY(lnx_buffer_zeroed(&step->packed, bytes, error));
    for (size_t panel = 0; panel < panels.count; panel++) {
        size_t vector = lnx_panel_start(&panels, panel), first = vector * kernels->lanes;
        size_t width = lnx_panel_start(&panels, panel + 1) * kernels->lanes - first;
        uint32_t *to = (uint32_t *)(step->packed.data + sizeof h + vector * h.vector_bytes);
        for (size_t i = 0; i < width && first + i < s->b.columns; i++)
            pack_column(s, &h, first + i, width, to + i);
    }
    memcpy(step->packed.data, &h, fields);
    return LNX_OK;
}

typedef struct product {
    const lnx_job *job;
    const header *h;
    lnx_panels panels;
    lnx_epilogue epilogue;
    size_t rows, depth;
    float *padded; /* For a few rows: each one in whole groups, and then the sum of each group. */
    char *workers;
    size_t each;
} product;

static lnx_lowbit_panel panel_of(const product *p, size_t panel)
{
    size_t vector = lnx_panel_start(&p->panels, panel);
    return (lnx_lowbit_panel){.data = (const char *)(p->h + 1) + vector * p->h->vector_bytes,
                              .vectors = lnx_panel_start(&p->panels, panel + 1) - vector,
                              .bits = p->h->bits,
                              .groups = p->h->groups,
                              .group_size = p->h->group_size,
                              .has_zeros = p->h->has_zeros};
}

/* One row times the panel, a block of groups at a time. x is a padded row. */
static void multiply_row(const product *p, float *y, const float *x, const lnx_lowbit_panel *panel)
{
    const lnx_kernels *k = p->job->kernels;
    lnx_lowbit_panel block = *panel;
    float sums[LNX_MAX_PANEL];
    for (size_t group = 0; group < panel->groups; group += block.groups) {
        block.groups = lnx_min(panel->groups - group, LNX_SUM_TERMS);
        block.x_sums = x + panel->groups * panel->group_size + group;
        k->gemv_lowbit(group ? sums : y, x + group * panel->group_size, &block);
        if (group)
            k->add(y, y, 1, sums, 1, panel->vectors * k->lanes);
        block.data =
            (const char *)block.data + block.groups * group_bytes(p->h, k) * panel->vectors;
    }
}

static void multiply_directly(const void *work, size_t first, size_t end, size_t worker)
{
    (void)worker;
    const product *p = work;
    const lnx_kernels *k = p->job->kernels;
    lnx_epilogue epilogue = p->epilogue;
    lnx_epilogue_params params;
    alignas(LNX_CACHE_LINE) float sums[EXPANDED_FROM * LNX_MAX_PANEL];
    for (size_t index = first; index < end; index++) {
        lnx_lowbit_panel panel = panel_of(p, index);
        for (size_t row = 0; row < p->rows; row++)
            multiply_row(p, sums + row * panel.vectors * k->lanes,
                         p->padded + row * panel.groups * (panel.group_size + 1), &panel);
        lnx_prepare_panel(&p->panels, NULL, index, &epilogue, &params);
        k->finish(&(lnx_tile){.sums = sums, .params = &params}, p->rows, panel.vectors);
    }
}

static void multiply_expanded(const void *work, size_t first, size_t end, size_t worker)
{
    const product *p = work;
    const float *x = p->job->call.in[LNX_LAYER_X]->data;
    char *scratch = p->workers + worker * p->each;
    const char *rows[LNX_MAX_BLOCK_ROWS];
    size_t blocks = lnx_divide_up(p->rows, LNX_MAX_BLOCK_ROWS);
    lnx_epilogue epilogue = p->epilogue;
    lnx_epilogue_params params;
    for (size_t index = first; index < end; index++) {
        lnx_lowbit_panel panel = panel_of(p, index);
        lnx_panels expanded =
            float_panels(p->job->kernels, panel.vectors * p->job->kernels->lanes, p->depth);
        p->job->kernels->unpack_lowbit((float *)(scratch + LNX_BLOCK_SCRATCH), &panel);
        lnx_prepare_panel(&p->panels, NULL, index, &epilogue, &params);
        lnx_gemm_args block = {
            scratch + LNX_BLOCK_SCRATCH, rows, &(size_t){0}, .end_panel = 1, .scratch = scratch,
            .panel_params = &params};
        for (size_t b = 0; b < blocks && !lnx_is_cancelled(p->job->call.cancel); b++) {
            block.first_row = lnx_share(p->rows, blocks, b);
            block.row_count = lnx_share(p->rows, blocks, b + 1) - block.first_row;
            for (size_t r = 0; r < block.row_count; r++)
                rows[r] = (const char *)(x + (block.first_row + r) * p->depth);
            lnx_multiply_block(&expanded, &block, NULL);
        }
    }
}

static void pad_rows(const product *p)
{
    const size_t groups = p->h->groups, size = p->h->group_size;
    const float *x = p->job->call.in[LNX_LAYER_X]->data;
    for (size_t row = 0; row < p->rows; row++) {
        float *to = p->padded + row * groups * (size + 1);
        memcpy(to, x + row * p->depth, p->depth * sizeof(float));
        memset(to + p->depth, 0, (groups * size - p->depth) * sizeof(float));
        for (size_t group = 0; p->h->has_zeros && group < groups; group++)
            to[groups * size + group] = p->job->kernels->sum(to + group * size, size);
    }
}

static bool holds_huge(const lnx_kernels *kernels, const lnx_tensor *x)
{
    float bounds[2] = {0};
    kernels->minmax(bounds, x->data, lnx_tensor_count(x));
    return bounds[1] - bounds[0] > HUGE_FACTOR;
}

static lnx_status run_blocked(const lnx_job *job)
{
    const lnx_tensor *x = job->call.in[LNX_LAYER_X], *y = job->call.out[0];
    product p = {.job = job,
                 .h = job->packed,
                 .epilogue = lnx_call_epilogue(&job->call),
                 .depth = (size_t)x->dims[x->rank - 1]};
    p.epilogue.stride = (size_t)y->dims[y->rank - 1];
    p.panels = float_panels(job->kernels, p.epilogue.stride, p.depth);
    p.rows = lnx_tensor_count(x) / p.depth;
    bool expands = p.rows >= EXPANDED_FROM || p.h->has_huge_scales || holds_huge(job->kernels, x);
    size_t padded_bytes = p.h->groups * (p.h->group_size + 1) * sizeof(float);
    p.each = expands ? LNX_BLOCK_SCRATCH + padded_bytes * LNX_MAX_PANEL : 0;
    LNX_TRY(lnx_reserve_scratch(job, expands ? 0 : p.rows * padded_bytes, &p.each, &p.workers));
    p.padded = (float *)job->call.scratch->data;
    if (!expands)
        pad_rows(&p);
    lnx_for_ranges(job, p.panels.count, (p.rows + 1) * p.depth * p.panels.config->vectors,
                   expands ? multiply_expanded : multiply_directly, &p);
    return LNX_OK;
}

static const lnx_executor executor = {"packed", 1U << LNX_LAYER_RESIDUAL, run_blocked};

lnx_status lnx_choose_lowbit(lnx_step *step, const lnx_kernels *kernels, lnx_error *error)
{
    const lnx_node *node = step->node;
    lnx_value *w = node->in[LNX_LAYER_W], *scale = node->in[LNX_LAYER_W_SCALE],
              *zero = node->in[LNX_LAYER_W_ZERO];
    source s = {&w->type, &scale->type, zero ? &zero->type : NULL,
                lnx_find_blocks(&node->attrs, &w->type, &scale->type),
                lnx_dtype_in(w->type.dtype, LNX_UNSIGNED) ? 1 << (lnx_dtype_bits(w->type.dtype) - 1)
                                                          : 0};
    size_t depth = s.b.depth - (size_t)node->attrs.axis;
    if (!depth || !s.b.columns)
        return LNX_OK;
    step->executor = &executor;
    LNX_TRY(pack(&s, kernels, depth, step, error));
    lnx_release(w);
    lnx_release(scale);
    lnx_release(zero);
    return LNX_OK;
}
