/* The loops run along a panel of columns, which are independent, and are left to the vectorizer. */
#include "quantize/blocks.h"

#include <float.h>
#include <math.h>

#include "cpu/convert.h"
#include "cpu/kernels/attention.h"

enum { PANEL = LNX_BLOCK };

typedef float line[PANEL]; /* A number for each column of a panel. */

#define EACH_COLUMN(c) for (size_t c = 0; c < PANEL; c++) /* NOLINT(*-macro-parentheses) */

/* Reads a block of the panel that starts at that column, with 0 beyond the matrix. */
static void read_tile(const lnx_float_matrix *m, const lnx_kernels *kernels, size_t column,
                      size_t block, line *tile)
{
    const size_t size = lnx_dtype_bytes(m->stored, 1), along = m->is_transposed;
    const size_t firsts[] = {block * LNX_BLOCK, column}, ends[] = {m->depth, m->columns};
    const size_t count = lnx_min(ends[along] - firsts[along], PANEL), stride = ends[!along];
    const size_t length = lnx_min(stride - firsts[!along], PANEL);
    line rows[PANEL] = {{0}};
    for (size_t i = 0; i < count; i++) {
        double aligned[PANEL];
        line room;
        memcpy(aligned, m->data + ((firsts[along] + i) * stride + firsts[!along]) * size,
               length * size);
        memcpy(rows[i], lnx_convert(kernels, LNX_FLOAT32, m->stored, aligned, length, room),
               length * sizeof(float));
    }
    if (m->is_transposed)
        kernels->transpose((char *)tile, sizeof(line), (char *)rows, sizeof(line), PANEL, PANEL);
    else
        memcpy(tile, rows, sizeof rows);
}

lnx_status lnx_add_channel_shares(const lnx_float_matrix *m, const lnx_workers *w, float *shares,
                                  bool *is_finite, lnx_error *error)
{
    const size_t blocks = lnx_divide_up(m->depth, LNX_BLOCK), depth = blocks * LNX_BLOCK;
    LNX_TRY(lnx_buffer_reserve(w->scratch, lnx_times(depth, sizeof(line) + sizeof(float)), error));
    line *squares = (line *)w->scratch->data;
    float *parts = squares[depth];
    *is_finite = true;
    for (size_t column = 0; column < m->columns; column += PANEL) {
        for (size_t block = 0; block < blocks; block++)
            read_tile(m, w->kernels, column, block, squares + block * LNX_BLOCK);
        w->kernels->mul(*squares, *squares, 1, *squares, 1, depth * PANEL);
        line sums;
        for (size_t k = 0; k < depth; k++)
            parts[k] = 1;
        w->kernels->gemv_transposed(sums, parts, *squares, PANEL, depth, PANEL);
        EACH_COLUMN (c) {
            *is_finite &= sums[c] <= FLT_MAX;
            sums[c] = sums[c] >= FLT_MIN ? 1 / sums[c] / (float)m->columns : 0;
        }
        w->kernels->gemv(parts, sums, *squares, PANEL, m->depth, PANEL);
        w->kernels->add(shares, shares, 1, parts, 1, m->depth);
    }
    return LNX_OK;
}

lnx_status lnx_blocks_create(const lnx_float_matrix *m, int bits, bool is_table, lnx_blocks *out,
                             lnx_error *error)
{
    const int64_t columns = (int64_t)m->columns;
    const int64_t blocks = (int64_t)lnx_divide_up(m->depth, LNX_BLOCK);
    *out = (lnx_blocks){bits,
                        .operands = {{LNX_UINT8, 3, {columns, blocks, LNX_BLOCK * bits / 8}, NULL},
                                     {m->used, 2, {columns, blocks}, NULL},
                                     {LNX_UINT8, 2, {columns, (blocks * bits + 7) / 8}, NULL}}};
    if (is_table)
        out->operands[LNX_CODES] = (lnx_tensor){LNX_UINT8, 2, {columns, (int64_t)m->depth}, NULL};
    size_t total = 0, offsets[LNX_BLOCK_OPERANDS];
    for (size_t i = 0; i < LNX_BLOCK_OPERANDS; i++)
        offsets[i] = lnx_buffer_part(&total, lnx_tensor_bytes(&out->operands[i]));
    LNX_TRY(lnx_buffer_zeroed(&out->memory, total, error));
    for (size_t i = 0; i < LNX_BLOCK_OPERANDS; i++)
        out->operands[i].data = out->memory.data + offsets[i];
    return LNX_OK;
}

/* ---- Rounding ---- */

typedef struct powers {
    double signal, noise;
} powers;

typedef struct rounding {
    const lnx_float_matrix *matrix;
    const lnx_kernels *kernels;
    const lnx_factor *factor;
    const float *gains;
    const lnx_blocks *out;
    size_t first, end;
    float top;      /* The highest code. */
    powers *powers; /* For each panel. */
    line *errors;   /* For each thread and channel: the weights less their rounded values. */
} rounding;

/* The values that a block's codes stand for. */
typedef struct grid {
    line scale, inverse, zero;
} grid;

static inline float clamp(float x, float low, float high)
{
    x = x > low ? x : low;
    return x < high ? x : high;
}

/* The nearest integer from 0 to top. The sum has no bits left for a fraction. */
static inline float nearest_code(float x, float top)
{
    return clamp(x, 0, top) + 0x1p23F - 0x1p23F;
}

/* Makes the grid that covers the range in about that many steps. Even float32 scales are numbers
 * of float16 where that is precise enough, since lonnx then keeps them in half the memory. */
static grid make_grid(const rounding *r, const line low, const line high, const line steps)
{
    const lnx_dtype dtype = r->matrix->used, half = dtype == LNX_FLOAT32 ? LNX_FLOAT16 : dtype;
    const float most = dtype == LNX_FLOAT16 ? 65504 : FLT_MAX, top = r->top;
    const float tolerance = dtype == LNX_FLOAT32 ? 0x1p-7F : 1;
    line exact, near;
    uint16_t halves[PANEL];
    EACH_COLUMN (c)
        exact[c] = clamp((high[c] - low[c]) / steps[c], 0, most);
    lnx_convert(r->kernels, half, LNX_FLOAT32, exact, PANEL, halves);
    lnx_convert(r->kernels, LNX_FLOAT32, half, halves, PANEL, near);
    grid g;
    EACH_COLUMN (c) {
        g.scale[c] = fabsf(near[c] - exact[c]) <= exact[c] * tolerance ? near[c] : exact[c];
        g.inverse[c] = 1 / (g.scale[c] + FLT_MIN); /* A block of zeros has the scale 0. */
        g.zero[c] = nearest_code((top - (low[c] + high[c]) * g.inverse[c]) / 2, top);
    }
    return g;
}

/* Gives each column the grid on which its weights have the least weighted squared error. The grids
 * that are tried run from one step wider than the weights' range to almost three steps narrower.
 * More of them, or more zero points for each, gain under 1%. */
static grid choose_grid(const rounding *r, line *weights, const float *importance)
{
    enum { GRIDS = 16 };
    const float top = r->top;
    line low = {0}, high = {0}, least, best;
    EACH_COLUMN (c) {
        least[c] = FLT_MAX;
        best[c] = top;
    }
    for (size_t k = 0; k < LNX_BLOCK; k++) {
        EACH_COLUMN (c) {
            low[c] = weights[k][c] < low[c] ? weights[k][c] : low[c];
            high[c] = weights[k][c] > high[c] ? weights[k][c] : high[c];
        }
    }
    for (int i = 0; i < GRIDS; i++) {
        line steps, loss = {0};
        EACH_COLUMN (c)
            steps[c] = top - 1 + (float)i / 4;
        const grid g = make_grid(r, low, high, steps);
        for (size_t k = 0; k < LNX_BLOCK; k++) {
            const float weight = importance[k] / (*steps * *steps);
            EACH_COLUMN (c) {
                const float exact = weights[k][c] * g.inverse[c] + g.zero[c];
                const float miss = exact - nearest_code(exact, top);
                loss[c] += miss * miss * weight;
            }
        }
        EACH_COLUMN (c) {
            const float wins = loss[c] < least[c] ? 1 : 0; /* A branch would be mispredicted. */
            best[c] += wins * (steps[c] - best[c]);
        }
        r->kernels->min(least, least, 1, loss, 1, PANEL);
    }
    return make_grid(r, low, high, best);
}

/* Where a column's row of an operand starts. */
static uint8_t *row_of(const lnx_tensor *operand, size_t column)
{
    return (uint8_t *)operand->data +
           column *
               lnx_dtype_bytes(operand->dtype, (size_t)lnx_dims_product(operand, 1, operand->rank));
}

static void store_block(const rounding *r, size_t column, size_t block, const grid *g, line *codes)
{
    const lnx_tensor *operands = r->out->operands;
    const size_t bits = (size_t)r->out->bits, size = lnx_dtype_bytes(r->matrix->used, 1);
    const size_t length = lnx_min(r->matrix->depth - block * LNX_BLOCK, LNX_BLOCK);
    line room;
    const char *scales =
        lnx_convert(r->kernels, r->matrix->used, LNX_FLOAT32, g->scale, PANEL, room);
    for (size_t c = 0; c < lnx_min(r->end - column, PANEL); c++) {
        uint8_t *bytes = row_of(&operands[LNX_CODES], column + c) + block * LNX_BLOCK * bits / 8;
        for (size_t k = 0; k < length; k++)
            bytes[k * bits / 8] |= (int)codes[k][c] << k * bits % 8;
        memcpy(row_of(&operands[LNX_SCALES], column + c) + block * size, scales + c * size, size);
        row_of(&operands[LNX_ZEROS], column + c)[block * bits / 8] |= (int)g->zero[c]
                                                                      << block * bits % 8;
    }
}

/* Rounds a panel's next block, whose rows in the factor are that band, and sets its errors. */
static void round_block(const rounding *r, size_t column, size_t place, line *earlier, powers *sums)
{
    const lnx_kernels *kernels = r->kernels;
    const lnx_band band = lnx_band_of(&r->factor->lower, place);
    const size_t before = band.width - LNX_BLOCK;
    const size_t *order = (const size_t *)r->factor->order.data + place * LNX_BLOCK;
    const float *lower = band.rows + before, top = r->top;
    line tile[LNX_BLOCK], weights[LNX_BLOCK], ideal[LNX_BLOCK], errors[LNX_BLOCK], sum;
    line owed[LNX_BLOCK] = {{0}}; /* What would cancel the errors of the earlier blocks. */
    float importance[LNX_BLOCK];
    read_tile(r->matrix, kernels, column, *order / LNX_BLOCK, tile);
    if (before)
        kernels->attention->multiply(&(lnx_small_product){*owed, band.rows, *earlier, PANEL,
                                                          band.width, PANEL, LNX_BLOCK, PANEL,
                                                          before, .prefetch = (char *)owed});

    /* The grid is fitted to the ideal weights, which would cancel all earlier errors exactly. */
    for (size_t k = 0; k < LNX_BLOCK; k++) {
        importance[k] = lower[k * band.width + k];
        kernels->div(weights[k], tile[order[k] % LNX_BLOCK], 1, &r->gains[order[k]], 0, PANEL);
        kernels->gemv_transposed(sum, lower + k * band.width, *errors, PANEL, k, PANEL);
        EACH_COLUMN (c) {
            errors[k][c] = -(owed[k][c] + sum[c]);
            ideal[k][c] = weights[k][c] - errors[k][c];
        }
    }
    const grid g = choose_grid(r, ideal, importance);

    line signal = {0}, noise = {0};
    for (size_t k = 0; k < LNX_BLOCK; k++) {
        line codes;
        kernels->gemv_transposed(sum, lower + k * band.width, *errors, PANEL, k, PANEL);
        EACH_COLUMN (c) {
            const float target = weights[k][c] + owed[k][c] + sum[c];
            codes[c] = nearest_code(target * g.inverse[c] + g.zero[c], top);
            const float rounded = (codes[c] - g.zero[c]) * g.scale[c];
            errors[k][c] = weights[k][c] - rounded;
            signal[c] += weights[k][c] * weights[k][c] * importance[k];
            noise[c] += (target - rounded) * (target - rounded) * importance[k];
        }
        memcpy(tile[order[k] % LNX_BLOCK], codes, sizeof codes);
    }
    memcpy(earlier + before, errors, sizeof errors);
    store_block(r, column, *order / LNX_BLOCK, &g, tile);
    sums->signal += kernels->sum(signal, PANEL);
    sums->noise += kernels->sum(noise, PANEL);
}

static void round_panel(const void *job, size_t panel, size_t worker)
{
    const rounding *r = job;
    const lnx_triangle *lower = &r->factor->lower;
    powers sums = {0};
    for (size_t place = 0; place < lower->blocks; place++)
        round_block(r, r->first + panel * PANEL, place,
                    r->errors + worker * lower->span * LNX_BLOCK, &sums);
    r->powers[panel] = sums;
}

lnx_status lnx_round_columns(const lnx_float_matrix *m, size_t first, size_t end,
                             const float *gains, const lnx_factor *factor, const lnx_workers *w,
                             lnx_blocks *out, lnx_error *error)
{
    const size_t panels = lnx_divide_up(end - first, PANEL);
    const size_t lines = lnx_threads_count(w->threads) * factor->lower.span * LNX_BLOCK;
    LNX_TRY(lnx_buffer_reserve(w->scratch, lines * sizeof(line) + panels * sizeof(powers), error));
    line *errors = (line *)w->scratch->data;
    const rounding r = {m,
                        w->kernels,
                        factor,
                        gains,
                        out,
                        first,
                        end,
                        (float)((1 << out->bits) - 1),
                        (powers *)(errors + lines),
                        errors};
    lnx_threads_run(w->threads, round_panel, &r, panels);
    for (size_t panel = 0; panel < panels; panel++) {
        out->signal += r.powers[panel].signal;
        out->noise += r.powers[panel].noise;
    }
    return LNX_OK;
}
