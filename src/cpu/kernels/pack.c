/* The default packers, which lay each K iteration out as [column][kr]. */
#include <string.h>

#include "cpu/kernels/kernels.h"
#include "cpu/kernels/shuffle.h"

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

typedef uint8_t byte_row __attribute__((vector_size(16)));
typedef uint16_t pair_row __attribute__((vector_size(16)));

/* Stores four rows as [column][4]. */
static inline void zip_four(char *to, const byte_row rows[4])
{
    pair_row pairs[2][2];
    for (size_t i = 0; i < 2; i++) {
        const byte_row a = rows[2 * i], b = rows[2 * i + 1];
        pairs[0][i] = (pair_row)SHUFFLE(byte_row, a, b, 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6,
                                        22, 7, 23);
        pairs[1][i] = (pair_row)SHUFFLE(byte_row, a, b, 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13,
                                        29, 14, 30, 15, 31);
    }
    for (size_t i = 0; i < 2; i++) {
        const pair_row low = SHUFFLE(pair_row, pairs[i][0], pairs[i][1], 0, 8, 1, 9, 2, 10, 3, 11);
        const pair_row high =
            SHUFFLE(pair_row, pairs[i][0], pairs[i][1], 4, 12, 5, 13, 6, 14, 7, 15);
        memcpy(to + 2 * i * sizeof low, &low, sizeof low);
        memcpy(to + (2 * i + 1) * sizeof low, &high, sizeof high);
    }
}

/* Packs and sums a byte_row of adjacent columns in one pass, for a kr of 4. The sums are taken of
 * weights that are raised by 128, the even and the odd columns apart. */
static void pack_adjacent_columns(const lnx_pack_args *p, size_t column, uint32_t *sums)
{
    const size_t depth = p->kc, stride = p->weights.channel_stride, step = 4 * p->nr;
    const uint8_t flip = (uint8_t)lnx_signed_weight(p->weights.dtype, 0);
    const char *from = p->weights.data + column;
    char *to = p->panel + 4 * column;
    for (size_t i = 0; i < sizeof(byte_row); i++)
        sums[i] = (uint32_t)-128 * (uint32_t)lnx_round_up(depth, 4);
    for (size_t k = 0; k < depth;) {
        pair_row even = {0}, odd = {0};
        for (const size_t end = lnx_min(k + SUMMED_ITERATIONS, depth); k < end;
             k += 4, to += step) {
            byte_row rows[4];
#pragma GCC unroll 4
            for (size_t i = 0; i < 4; i++) {
                byte_row row = (byte_row){0} + flip;
                if (k + i < depth)
                    memcpy(&row, from + (k + i) * stride, sizeof row);
                rows[i] = row ^ flip;
                even += (pair_row)(rows[i] ^ 0x80) & 0xFF;
                odd += (pair_row)(rows[i] ^ 0x80) >> 8;
            }
            zip_four(to, rows);
        }
        for (size_t i = 0; i < sizeof(byte_row) / 2; i++) {
            sums[2 * i] += even[i];
            sums[2 * i + 1] += odd[i];
        }
    }
}

/* The last columns overlap those before them. */
static void pack_row_major(const lnx_pack_args *p)
{
    uint32_t sums[LNX_MAX_NR];
    if (p->columns < p->nr)
        memset(p->panel, 0, lnx_round_up(p->kc, 4) * p->nr);
    for (size_t next = 0; next < p->columns; next += sizeof(byte_row)) {
        const size_t column = lnx_min(next, p->columns - sizeof(byte_row));
        pack_adjacent_columns(p, column, sums + column);
    }
    for (size_t column = 0; column < p->columns; column++)
        p->sums[column] += sums[column];
}

void lnx_pack_bytes(const lnx_pack_args *p)
{
    const lnx_weights *w = &p->weights;
    const size_t kr = p->kr, step = p->nr * kr;
    const size_t iterations = p->kernel_rows * lnx_divide_up(p->kc, kr);
    const int8_t flip = lnx_signed_weight(w->dtype, 0);
    char *to = p->panel;
    if (kr == 4 && w->column_stride == 1 && p->kernel_rows == 1 && p->kc == w->channels &&
        p->columns >= sizeof(byte_row)) {
        pack_row_major(p);
        return;
    }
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
