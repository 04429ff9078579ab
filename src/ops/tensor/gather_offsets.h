/* Turns the indices of gather, take and scatter into offsets in operand 0, for a call that the
 * shape function accepted. Offsets are in the order of the result, or of the updates. */
#pragma once

#include "ops/infer.h"

typedef struct lnx_gather_offsets {
    const lnx_call *call;
    size_t count, run;             /* The number of offsets, and of adjacent elements at each. */
    int64_t strides[LNX_MAX_RANK]; /* The strides of operand 0. */
} lnx_gather_offsets;

lnx_gather_offsets lnx_call_offsets(const lnx_call *call);

/* For indices by element: starts an iterator over them, whose operand 1 is the offset that an index
 * of 0 would give. */
void lnx_start_elements(lnx_iterator *iter, const lnx_gather_offsets *gather);

/* Sets count of the offsets, from first on. Refuses an index out of range. */
lnx_status lnx_find_offsets(const lnx_gather_offsets *gather, size_t first, size_t count,
                            size_t *offsets, lnx_error *error);
