/* Packs weights into panels. */
#include <string.h>

#include "base/buffer.h"
#include "cpu/gemm/panels.h"

enum { SUMMED_ROWS = 256 }; /* As many bytes as int16 can sum. */

lnx_panels lnx_lay_out_panels(const lnx_kernels *kernels, lnx_weight_traits traits, size_t columns,
                              size_t runs, size_t run_length)
{
    bool is_float = traits.is_float;
    const lnx_gemm_config *config = is_float          ? kernels->floats
                                    : traits.is_small ? kernels->small_bytes
                                                      : kernels->bytes;
    lnx_panels p = {.kernels = kernels,
                    .config = config,
                    .is_float = is_float,
                    .columns = columns,
                    .vectors = lnx_divide_up(columns, kernels->lanes),
                    .runs = runs,
                    .run_length = run_length,
                    .steps = lnx_divide_up(run_length, config->depth),
                    .step_bytes = kernels->lanes * (is_float ? sizeof(float) : config->depth)};
    p.count = lnx_divide_up(p.vectors, config->vectors);
    size_t vector_bytes = runs * p.steps * p.step_bytes;
    lnx_buffer_part(&p.bytes, p.vectors * vector_bytes);
    if (!is_float)
        p.sums_at = lnx_buffer_part(&p.bytes, columns * sizeof(int32_t));
    if (traits.has_zeros) {
        p.zeros_at = lnx_buffer_part(&p.bytes, columns * sizeof(int32_t));
        p.ones_at = lnx_buffer_part(&p.bytes, vector_bytes);
    }
    return p;
}

/* Visits a column's weights in the order of the inputs. */
typedef struct cursor {
    size_t channel, at;
} cursor;

static size_t next_weight(const lnx_weights *w, cursor *c)
{
    size_t at = c->at + c->channel * w->channel_stride;
    if (++c->channel == w->channels)
        *c = (cursor){0, c->at + w->tap_stride};
    return at;
}

static void pack_floats(const lnx_panels *p, const lnx_weights *w, const char *from, size_t columns,
                        size_t width, char *to)
{
    size_t length = p->runs * p->run_length, row_bytes = width * sizeof(float);
    for (size_t k = 0; columns < width && k < length; k++)
        memset(to + k * row_bytes + 4 * columns, 0, 4 * (width - columns));
    if (w->column_stride == 1) {
        cursor c = {0};
        for (size_t k = 0; k < length; k++)
            memcpy(to + k * row_bytes, from + 4 * next_weight(w, &c), 4 * columns);
        return;
    }
    size_t taps = length / w->channels;
    if (taps == 1 && w->channel_stride == 1) {
        p->kernels->transpose(to, row_bytes, from, 4 * w->column_stride, columns, length);
        return;
    }
    for (size_t channel = 0; channel < w->channels; channel++) /* Taps lie next to each other. */
        p->kernels->transpose(to + channel * row_bytes, w->channels * row_bytes,
                              from + 4 * channel * w->channel_stride, 4 * w->column_stride, columns,
                              taps);
}

/* Copies the weights for the next step of a run, which has count of them. */
static void pack_step(const lnx_panels *p, const lnx_weights *w, cursor *c, size_t count,
                      const char *restrict from, size_t columns, char *restrict to)
{
    const size_t depth = p->config->depth, stride = w->column_stride;
    size_t at[LNX_MAX_DEPTH] = {0};
    bool is_even = count == depth;
    for (size_t i = 0; i < count; i++) {
        at[i] = next_weight(w, c);
        is_even &= at[i] == at[0] + i * w->channel_stride;
    }
    if (is_even && stride == 1) {
        p->kernels->zip(to, from + at[0], w->channel_stride, depth, columns, 1);
        return;
    }
    for (size_t column = 0; count == 4 && column < columns; column++) {
        const uint8_t *x = (const uint8_t *)from + column * stride;
        uint32_t lane = x[at[0]] | x[at[1]] << 8 | x[at[2]] << 16 | (uint32_t)x[at[3]] << 24;
        memcpy(to + 4 * column, &lane, sizeof lane);
    }
    for (size_t i = 0; count != 4 && i < count; i++)
        for (size_t column = 0; column < columns; column++)
            to[column * depth + i] = from[column * stride + at[i]];
}

static void pack_bytes(const lnx_panels *p, const lnx_weights *w, const char *from, size_t columns,
                       size_t width, char *to, uint32_t *sums)
{
    const size_t depth = p->config->depth, row_bytes = width * depth, rows = p->runs * p->steps;
    const int8_t flip = lnx_signed_weight(w->dtype, 0);
    memset(to, flip, rows * row_bytes); /* Padding is 0 once it has been flipped. */
    if (depth == 4 && p->runs * p->run_length == w->channels && w->channel_stride == 1 &&
        w->channels % 4 == 0) {
        p->kernels->transpose(to, row_bytes, from, w->column_stride, columns, rows);
    } else {
        cursor c = {0};
        char *next = to;
        for (size_t run = 0; run < p->runs; run++)
            for (size_t k = 0; k < p->run_length; k += depth, next += row_bytes)
                pack_step(p, w, &c, lnx_min(depth, p->run_length - k), from, columns, next);
    }
    for (size_t i = 0; flip && i < rows * row_bytes; i++)
        to[i] = (char)(to[i] ^ flip);
    for (size_t first = 0; first < rows; first += SUMMED_ROWS) {
        int16_t parts[LNX_MAX_PANEL * LNX_MAX_DEPTH] = {0};
        for (size_t row = first; row < lnx_min(first + SUMMED_ROWS, rows); row++)
            for (size_t i = 0; i < row_bytes; i++)
                parts[i] = (int16_t)(parts[i] + (int8_t)to[row * row_bytes + i]);
        for (size_t column = 0; column < columns; column++)
            for (size_t i = 0; i < depth; i++)
                sums[column] += (uint32_t)parts[column * depth + i];
    }
}

static void pack_ones(const lnx_panels *p, char *to)
{
    size_t depth = p->config->depth;
    memset(to, 0, p->runs * p->steps * p->step_bytes);
    for (size_t run = 0; run < p->runs; run++)
        for (size_t k = 0; k < p->run_length; k++)
            to[(run * p->steps + k / depth) * p->step_bytes + k % depth] = 1;
}

void lnx_pack_panel(const lnx_panels *p, const lnx_weights *w, size_t panel, char *matrix)
{
    size_t vector = lnx_panel_start(p, panel), first = vector * p->kernels->lanes;
    size_t width = lnx_panel_start(p, panel + 1) * p->kernels->lanes - first;
    size_t columns = lnx_min(width, p->columns - first);
    char *to = matrix + vector * p->runs * p->steps * p->step_bytes;
    if (p->is_float) {
        pack_floats(p, w, w->data + 4 * first * w->column_stride, columns, width, to);
        return;
    }
    uint32_t sums[LNX_MAX_PANEL] = {0};
    pack_bytes(p, w, w->data + first * w->column_stride, columns, width, to, sums);
    for (size_t column = 0; p->zeros_at && column < columns; column++) {
        int8_t zero = lnx_weight_zero(w, first + column);
        ((int32_t *)(matrix + p->zeros_at))[first + column] = (int32_t)zero;
        sums[column] -= (uint32_t)zero * (uint32_t)(p->runs * p->run_length);
    }
    memcpy(matrix + p->sums_at + first * sizeof(int32_t), sums, columns * sizeof(int32_t));
    if (p->ones_at && panel == 0)
        pack_ones(p, matrix + p->ones_at);
}
