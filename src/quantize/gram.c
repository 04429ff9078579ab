#include "quantize/gram.h"

#include <float.h>
#include <math.h>

#include "cpu/kernels/attention.h"

enum {
    TILE = LNX_BLOCK * LNX_BLOCK,
    CHUNK = 128 /* The rows that are added at a time. A block of them fits in the first cache. */
};

/* The tiles in the bands before that block. */
static size_t tiles_before(size_t block, size_t span)
{
    const size_t rest = block % span;
    return ((block - rest) * (span + 1) + rest * (rest + 1)) / 2;
}

size_t lnx_triangle_bytes(size_t blocks, size_t span)
{
    return lnx_times(tiles_before(blocks, span), TILE * sizeof(float));
}

lnx_band lnx_band_of(const lnx_triangle *t, size_t block)
{
    return (lnx_band){(float *)t->entries.data + tiles_before(block, t->span) * TILE,
                      block - block % t->span, (block % t->span + 1) * LNX_BLOCK};
}

static lnx_status allocate(lnx_triangle *t, lnx_error *error)
{
    return lnx_buffer_zeroed(&t->entries, lnx_triangle_bytes(t->blocks, t->span), error);
}

/* The first entry of a band's tile in the columns of that block. */
static float *tile_of(lnx_band band, size_t block)
{
    return band.rows + (block - band.first_block) * LNX_BLOCK;
}

/* ---- Summing ---- */

typedef struct chunk {
    const lnx_triangle *sums;
    const lnx_kernels *kernels;
    const float *rows[CHUNK];
    float inverse_lengths[CHUNK];
    size_t count, depth;
    float (*panels)[CHUNK][LNX_BLOCK]; /* The scaled rows, a block at a time. */
} chunk;

static void pack_panel(const void *job, size_t block, size_t worker)
{
    (void)worker;
    const chunk *c = job;
    const size_t first = block * LNX_BLOCK, width = lnx_min(c->depth - first, LNX_BLOCK);
    if (width < LNX_BLOCK)
        memset(c->panels[block], 0, sizeof c->panels[block]);
    for (size_t r = 0; r < c->count; r++)
        c->kernels->mul(c->panels[block][r], c->rows[r] + first, 1, &c->inverse_lengths[r], 0,
                        width);
}

static void add_to_band(const void *job, size_t block, size_t worker)
{
    (void)worker;
    const chunk *c = job;
    const lnx_band band = lnx_band_of(c->sums, block);
    float channels[LNX_BLOCK][CHUNK];
    c->kernels->transpose((char *)channels, sizeof *channels, (const char *)c->panels[block],
                          sizeof **c->panels, c->count, LNX_BLOCK);
    for (size_t other = band.first_block; other <= block; other++)
        c->kernels->attention->multiply(&(lnx_small_product){
            tile_of(band, other), *channels, *c->panels[other], band.width, CHUNK, LNX_BLOCK,
            LNX_BLOCK, LNX_BLOCK, c->count, .accumulates = true, .prefetch = (char *)channels});
}

lnx_status lnx_gram_add(lnx_gram *gram, const float *x, size_t rows, size_t depth,
                        const lnx_workers *w, lnx_error *error)
{
    chunk c = {&gram->sums, w->kernels, .depth = depth};
    if (!gram->sums.entries.data)
        LNX_TRY(allocate(&gram->sums, error));
    LNX_TRY(lnx_buffer_reserve(w->scratch, lnx_times(gram->sums.blocks, sizeof *c.panels), error));
    c.panels = (void *)w->scratch->data;
    for (size_t r = 0; r < rows; r++, x += depth) {
        float square;
        w->kernels->gemv(&square, x, x, depth, 1, depth);
        if (square >= FLT_MIN && square <= FLT_MAX) {
            c.rows[c.count] = x;
            c.inverse_lengths[c.count++] = 1 / sqrtf(square);
        }
        if (c.count == CHUNK || (c.count && r + 1 == rows)) {
            lnx_threads_run(w->threads, pack_panel, &c, gram->sums.blocks);
            lnx_threads_run(w->threads, add_to_band, &c, gram->sums.blocks);
            gram->rows += c.count;
            c.count = 0;
        }
    }
    return LNX_OK;
}

float lnx_gram_diagonal(const lnx_gram *gram, size_t channel)
{
    const lnx_band band = lnx_band_of(&gram->sums, channel / LNX_BLOCK);
    return tile_of(band, channel / LNX_BLOCK)[channel % LNX_BLOCK * (band.width + 1)];
}

/* ---- Factoring ---- */

typedef struct factoring {
    const lnx_gram *gram;
    const lnx_kernels *kernels;
    const float *diagonal, *gains;
    const lnx_triangle *lower;
    size_t *order;
    size_t pivot; /* The block whose band has just been factored. */
} factoring;

/* The sum of the diagonal over some channels. */
static float importance(const factoring *f, size_t first, size_t count)
{
    float sum = 0;
    for (size_t k = first; k < first + count; k++)
        sum += f->diagonal[k] * f->gains[k] * f->gains[k];
    return sum;
}

/* Where a run of size channels ranks among the runs from channel first up to end. */
static size_t rank_of(const factoring *f, size_t run, size_t size, size_t first, size_t end)
{
    const float own = importance(f, run, size);
    size_t rank = 0;
    for (size_t other = first; other < end; other += size) {
        const float theirs = importance(f, other, size);
        rank += theirs > own || (theirs == own && other < run);
    }
    return rank;
}

static void choose_order(const factoring *f)
{
    const size_t end = f->lower->blocks * LNX_BLOCK, span = f->lower->span * LNX_BLOCK;
    for (size_t at = 0; at < end; at += LNX_BLOCK) {
        const size_t first = at - at % span;
        const size_t rank = rank_of(f, at, LNX_BLOCK, first, lnx_min(first + span, end));
        for (size_t k = at; k < at + LNX_BLOCK; k++)
            f->order[first + rank * LNX_BLOCK + rank_of(f, k, 1, at, at + LNX_BLOCK)] = k;
    }
}

static void fill_band(const void *job, size_t block, size_t worker)
{
    (void)worker;
    const factoring *f = job;
    const lnx_band band = lnx_band_of(f->lower, block);
    const size_t *rows = f->order + block * LNX_BLOCK;
    for (size_t other = band.first_block; f->gram->rows && other <= block; other++) {
        const size_t *columns = f->order + other * LNX_BLOCK;
        const lnx_band source = lnx_band_of(&f->gram->sums, lnx_max(*rows, *columns) / LNX_BLOCK);
        const float *from = tile_of(source, lnx_min(*rows, *columns) / LNX_BLOCK);
        float *to = tile_of(band, other);
        for (size_t i = 0; i < LNX_BLOCK; i++, to += band.width)
            for (size_t j = 0; j < LNX_BLOCK; j++)
                to[j] = from[lnx_max(rows[i], columns[j]) % LNX_BLOCK * source.width +
                             lnx_min(rows[i], columns[j]) % LNX_BLOCK] *
                        f->gains[rows[i]] * f->gains[columns[j]];
    }
    for (size_t i = 0; i < LNX_BLOCK; i++)
        tile_of(band, block)[i * (band.width + 1)] = importance(f, rows[i], 1);
}

/* Factors a band that all later ones have been subtracted from. sums has room for one row. */
static void factor_band(const factoring *f, float *sums)
{
    const lnx_band band = lnx_band_of(f->lower, f->pivot);
    const float *tile = tile_of(band, f->pivot);
    for (size_t i = LNX_BLOCK; i-- > 0;) {
        const size_t length = band.width - LNX_BLOCK + i;
        float *row = band.rows + i * band.width, weights[LNX_BLOCK];
        for (size_t k = i + 1; k < LNX_BLOCK; k++)
            weights[k] = tile[k * band.width + i] * tile[k * band.width + k];
        f->kernels->gemv_transposed(sums, weights + i + 1, row + band.width, band.width,
                                    LNX_BLOCK - i - 1, length + 1);
        f->kernels->sub(row, row, 1, sums, 1, length + 1);
        f->kernels->div(row, row, 1, row + length, 0, length);
    }
}

/* Subtracts the pivot's band from one before it in its segment. */
static void update_band(const void *job, size_t task, size_t worker)
{
    (void)worker;
    const factoring *f = job;
    const lnx_band pivot = lnx_band_of(f->lower, f->pivot);
    const lnx_band band = lnx_band_of(f->lower, pivot.first_block + task);
    const float *tile = pivot.rows + task * LNX_BLOCK, *diagonal = tile_of(pivot, f->pivot);
    float weights[LNX_BLOCK][LNX_BLOCK];
    for (size_t k = 0; k < LNX_BLOCK; k++)
        for (size_t i = 0; i < LNX_BLOCK; i++)
            weights[i][k] = -tile[k * pivot.width + i] * diagonal[k * (pivot.width + 1)];
    f->kernels->attention->multiply(&(lnx_small_product){
        band.rows, *weights, pivot.rows, band.width, LNX_BLOCK, pivot.width, LNX_BLOCK, band.width,
        LNX_BLOCK, .accumulates = true, .prefetch = (char *)weights});
}

lnx_status lnx_factor_gram(const lnx_gram *gram, const float *diagonal, const float *gains,
                           const lnx_workers *w, lnx_factor *out, lnx_error *error)
{
    const size_t blocks = gram->sums.blocks, span = gram->rows ? gram->sums.span : 1;
    *out = (lnx_factor){{blocks, span, {0}}, {0}};
    LNX_TRY(allocate(&out->lower, error));
    LNX_TRY(lnx_buffer_reserve(&out->order, lnx_times(blocks, LNX_BLOCK * sizeof(size_t)), error));
    LNX_TRY(lnx_buffer_reserve(w->scratch, span * LNX_BLOCK * sizeof(float), error));
    factoring f = {gram, w->kernels, diagonal, gains, &out->lower, (size_t *)out->order.data, 0};
    choose_order(&f);
    lnx_threads_run(w->threads, fill_band, &f, blocks);
    for (f.pivot = blocks; f.pivot-- > 0;) {
        factor_band(&f, (float *)w->scratch->data);
        lnx_threads_run(w->threads, update_band, &f, f.pivot % span);
    }
    return LNX_OK;
}

void lnx_factor_free(lnx_factor *factor)
{
    lnx_buffer_free(&factor->lower.entries);
    lnx_buffer_free(&factor->order);
}
