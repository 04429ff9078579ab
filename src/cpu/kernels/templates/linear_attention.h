/* Updates a state of linear attention and takes two products with it, in one pass. */
#pragma once

#include "cpu/kernels/linear_attention.h"
#include "cpu/kernels/templates/lanes.h"

INLINE void update_columns(const lnx_state_update *given, size_t first, size_t vectors,
                           size_t count)
{
    const lnx_state_update u = *given; /* The stores below could alias the caller's. */
    floats written[LNX_STATE_VECTORS], results[LNX_STATE_VECTORS], predicted[LNX_STATE_VECTORS];
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        const size_t at = first + v * LANES;
        written[v] = u.rate * (load(u.value + at, count) - load(u.predicted + at, count));
        results[v] = predicted[v] = splat(0);
    }
    for (size_t d = 0; d < u.depth; d++) {
        const floats decay = splat(u.decay[d * u.decay_step]), key = splat(u.key[d]);
        const floats query = splat(u.query[d]), probe = splat(u.probe[d]);
        UNROLL
        for (size_t v = 0; v < vectors; v++) {
            const size_t at = first + v * LANES;
            floats state = decay * load(u.from + d * u.from_stride + at, count);
            state = fmadd(key, written[v], state);
            store(u.to + d * u.to_stride + at, state, count);
            results[v] = fmadd(query, state, results[v]);
            predicted[v] = fmadd(probe, state, predicted[v]);
        }
    }
    UNROLL
    for (size_t v = 0; v < vectors; v++) {
        store(u.result + first + v * LANES, results[v], count);
        store(u.next_predicted + first + v * LANES, predicted[v], count);
    }
}

static void update_state(const lnx_state_update *u)
{
    const size_t wide = (size_t)LNX_STATE_VECTORS * LANES;
    size_t i = 0;
    for (; i + wide <= u->width; i += wide)
        update_columns(u, i, LNX_STATE_VECTORS, LANES);
    for (; i < u->width; i += LANES)
        update_columns(u, i, 1, u->width - i);
}
