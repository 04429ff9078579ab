/* The kernels of kernels/recurrent.h. */
#pragma once

#include "cpu/kernels/templates/tile.h"

enum { MAX_STRIPS = 8 }; /* So many sums hide the latency of a multiply-add. */

INLINE size_t strips_at_once(size_t rows)
{
    if (rows > 3)
        return TILE_VECTORS;
    return rows == 1 ? MAX_STRIPS : 4;
}

/* A tile that reaches past the last strip repeats that one. */
INLINE size_t strip_at(const lnx_state_product *p, size_t position)
{
    size_t strip = lnx_min(position, p->count - 1);
    return p->descends ? p->count - 1 - strip : strip;
}

INLINE void multiply_strips(const lnx_state_product *p, size_t row, size_t first, size_t rows,
                            dot_kind kind)
{
    const tile_spec spec = {rows, strips_at_once(rows), kind};
    const bool is_float = kind == FLOAT_DOT;
    const size_t w_step = (size_t)LANES * (is_float ? sizeof(float) : BYTE_KR);
    const char *strips[MAX_STRIPS], *states = p->states + row * p->state_bytes;
    accumulator sums[TILE_ROWS][MAX_STRIPS];
    EACH_SUM (spec, r, v) {
        strips[v] = p->strips + strip_at(p, first + v) * p->strip_bytes;
        sums[r][v] = (accumulator){{0}, {0}};
    }
    size_t w_at = is_float ? 0 : LNX_STRIP_HEADER * sizeof(ints);
    size_t at = is_float ? 0 : sizeof(lnx_byte_state);
    for (const size_t end = at + 4 * p->iterations; at != end; at += 4, w_at += w_step) {
        ints w[MAX_STRIPS];
        EACH_SUM (spec, r, v) {
            const char *weights = strips[v] + w_at;
            if (r == 0)
                load_weight_row(&w[v], &weights, (tile_spec){1, 1, kind});
            accumulate(&sums[r][v], load_splat(states + r * p->state_bytes + at), w[v], kind);
        }
    }
    const lnx_state_product own = *p; /* The stores could alias the original. */
    EACH_SUM (spec, r, v)
        store_ints(own.y + (row + r) * own.y_stride + strip_at(&own, first + v) * LANES,
                   is_float ? (ints)sums[r][v].f32 : sums[r][v].i32, LANES);
}

/* Each tile is a function, since gcc spills their pointers if they share one. */
#define DEFINE_STATE_TILE(kind, rows)                                                      \
    static void kind##_states_##rows(const lnx_state_product *p, size_t row, size_t first) \
    {                                                                                      \
        multiply_strips(p, row, first, rows, kind##_DOT);                                  \
    }
#define LIST_STATE_TILE(kind, rows) kind##_states_##rows,
#define EACH_HEIGHT(X, kind) \
    X(kind, 1)               \
    X(kind, 2)               \
    X(kind, 3)               \
    X(kind, 4)               \
    X(kind, 5)               \
    X(kind, 6)

EACH_HEIGHT(DEFINE_STATE_TILE, FLOAT)
EACH_HEIGHT(DEFINE_STATE_TILE, BYTE)

static void multiply_states(const lnx_state_product *p, bool is_float)
{
    static void (*const tiles[2][TILE_ROWS])(const lnx_state_product *, size_t, size_t) = {
        {EACH_HEIGHT(LIST_STATE_TILE, BYTE)}, {EACH_HEIGHT(LIST_STATE_TILE, FLOAT)}};
    for (size_t row = 0, rows; row < p->rows; row += rows) {
        /* The last two tiles share their rows evenly. */
        rows = p->rows - row;
        rows = rows <= TILE_ROWS ? rows : lnx_min((rows + 1) / 2, TILE_ROWS);
        for (size_t first = 0; first < p->count; first += strips_at_once(rows))
            tiles[is_float][rows - 1](p, row, first);
    }
}

static void multiply_float_states(const lnx_state_product *p)
{
    multiply_states(p, true);
}

static void multiply_byte_states(const lnx_state_product *p)
{
    multiply_states(p, false);
    for (size_t r = 0; r < p->rows; r++) {
        const lnx_byte_state *state = (const lnx_byte_state *)(p->states + r * p->state_bytes);
        const uint32_t zero = (uint32_t)(state->zero - INPUT_OFFSET), sum = (uint32_t)state->sum;
        const float scale = state->scale;
        float *y = p->y + r * p->y_stride;
        for (size_t v = 0; v < p->count; v++, y += LANES) {
            const uints *header = (const uints *)(p->strips + v * p->strip_bytes);
            uints sums = (uints)load_ints(y, LANES) - header[LNX_STRIP_SUMS] * zero -
                         header[LNX_STRIP_ZEROS] * sum;
            store(y, to_floats((ints)sums) * ((floats)header[LNX_STRIP_SCALES] * scale), LANES);
        }
    }
}

static void quantize_state(lnx_byte_state *state, const float *x, size_t count)
{
    typedef uint16_t widened __attribute__((vector_size(2 * LANES)));
    const int32_t zero = state->zero;
    const floats scale = splat(state->scale);
    ints sums = {0};
    for (size_t i = 0; i < count; i += LANES) {
        ints steps = clamp_and_round(load(x + i, count - i) / scale, splat((float)-zero),
                                     splat((float)(255 - zero)), splat_int(0));
        steps = (ints)fill_tail((floats)steps, count - i, 0);
        sums += steps;
        widened q = __builtin_convertvector(steps + zero, widened);
        if (BYTE_KR == 2)
            memcpy(state->elements + i * sizeof(uint16_t), &q, sizeof q);
        else
            store_bytes((uint8_t *)state->elements + i, steps + zero, LANES);
    }
    state->sum = 0;
    for (size_t i = 0; i < LANES; i++)
        state->sum += sums[i];
}

static const lnx_recurrent_kernels recurrent_kernels = {BYTE_KR, multiply_float_states,
                                                        multiply_byte_states, quantize_state};
