/* The default packers, which lay each K iteration out as [column][kr]. */
#include <string.h>

#include "cpu/kernels/kernels.h"

enum { SUMMED_ITERATIONS = 256 }; /* int16 can hold the sum of this many int8. */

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

void lnx_pack_floats(const lnx_pack_args *p)
{
    const lnx_weights *w = &p->weights;
    const size_t length = p->kernel_rows * p->kc, columns = p->columns, row_bytes = 4 * p->nr;
    char *to = p->panel;
    for (size_t k = 0; columns < p->nr && k < length; k++)
        memset(to + k * row_bytes + 4 * columns, 0, row_bytes - 4 * columns);
    if (w->column_stride == 1) {
        cursor c = {0};
        for (size_t k = 0; k < length; k++)
            memcpy(to + k * row_bytes, w->data + 4 * next_weight(w, &c), 4 * columns);
        return;
    }
    size_t taps = length / w->channels;
    if (taps == 1 && w->channel_stride == 1) {
        p->kernels->transpose(to, row_bytes, w->data, 4 * w->column_stride, columns, length);
        return;
    }
    for (size_t channel = 0; channel < w->channels; channel++) /* Taps lie next to each other. */
        p->kernels->transpose(to + channel * row_bytes, w->channels * row_bytes,
                              w->data + 4 * channel * w->channel_stride, 4 * w->column_stride,
                              columns, taps);
}

/* Copies the next count weights of each column, which are those of one K iteration. */
static void pack_iteration(const lnx_pack_args *p, cursor *c, size_t count, char *restrict to)
{
    const lnx_weights *w = &p->weights;
    const size_t kr = p->kr, columns = p->columns, stride = w->column_stride;
    const char *restrict from = w->data;
    size_t at[LNX_MAX_KR];
    bool can_zip = stride == 1 && count == kr && kr >= 2 && kr <= LNX_MAX_ZIPPED;
    at[0] = next_weight(w, c);
    for (size_t i = 1; i < count; i++) {
        at[i] = next_weight(w, c);
        can_zip &= at[i] == at[0] + i * w->channel_stride;
    }
    if (can_zip) {
        p->kernels->zip(to, from + at[0], w->channel_stride, kr, columns, 1);
    } else if (count == 4 && kr == 4) {
        for (size_t column = 0; column < columns; column++) {
            const uint8_t *x = (const uint8_t *)from + column * stride;
            uint32_t lane = x[at[0]] | x[at[1]] << 8 | x[at[2]] << 16 | (uint32_t)x[at[3]] << 24;
            memcpy(to + 4 * column, &lane, sizeof lane);
        }
    } else {
        for (size_t i = 0; i < count; i++)
            for (size_t column = 0; column < columns; column++)
                to[column * kr + i] = from[column * stride + at[i]];
    }
}

/* Sums the packed panel, since it is dense and in the cache. */
static void sum_columns(const lnx_pack_args *p, size_t iterations)
{
    const size_t kr = p->kr, stride = p->nr * kr;
    const int8_t *weights = (const int8_t *)p->panel;
    int16_t parts[LNX_MAX_NR * LNX_MAX_KR];
    for (size_t first = 0; first < iterations; first += SUMMED_ITERATIONS) {
        memset(parts, 0, stride * sizeof *parts);
        for (size_t k = first; k < lnx_min(first + SUMMED_ITERATIONS, iterations); k++)
            for (size_t i = 0; i < stride; i++)
                parts[i] = (int16_t)(parts[i] + weights[k * stride + i]);
        for (size_t column = 0; column < p->columns; column++)
            for (size_t i = 0; i < kr; i++)
                p->sums[column] += (uint32_t)parts[column * kr + i];
    }
}

void lnx_pack_bytes(const lnx_pack_args *p)
{
    const lnx_weights *w = &p->weights;
    const size_t kr = p->kr, step = p->nr * kr;
    const size_t iterations = p->kernel_rows * lnx_divide_up(p->kc, kr);
    const int8_t flip = lnx_signed_weight(w->dtype, 0);
    char *to = p->panel;
    memset(to, flip, iterations * step); /* Padding is 0 once it has been flipped. */
    if (kr == 4 && p->kernel_rows * p->kc == w->channels && w->channel_stride == 1 &&
        w->channels % 4 == 0) {
        p->kernels->transpose(to, step, w->data, w->column_stride, p->columns, iterations);
    } else {
        cursor c = {0};
        char *next = to;
        for (size_t row = 0; row < p->kernel_rows; row++)
            for (size_t k = 0; k < p->kc; k += kr, next += step)
                pack_iteration(p, &c, lnx_min(kr, p->kc - k), next);
    }
    for (size_t i = 0; flip && i < iterations * step; i++)
        to[i] = (char)(to[i] ^ flip);
    sum_columns(p, iterations);
}
