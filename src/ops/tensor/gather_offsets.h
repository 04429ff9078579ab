/* Where the indices of gather, take and scatter point, for a call that the shape function accepted.
 * Each place is a run of elements in operand 0. Places are in the order of the result or updates.
 */
#pragma once

#include "ops/infer.h"

typedef struct lnx_gather_offsets {
    const lnx_call *call;
    size_t count, run;
    int64_t strides[LNX_MAX_RANK]; /* Of operand 0. */
} lnx_gather_offsets;

lnx_gather_offsets lnx_call_offsets(const lnx_call *call);

/* Sets the offsets of count places, from first on. Refuses an index out of range. */
lnx_status lnx_find_offsets(const lnx_gather_offsets *places, size_t first, size_t count,
                            size_t *offsets, lnx_error *error);
