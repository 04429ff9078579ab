/* Where the elements of a padded tensor come from, which pad's evaluator and executor share. */
#pragma once

#include "ops/infer.h"

typedef struct lnx_pad_amounts {
    int64_t before[LNX_MAX_RANK], after[LNX_MAX_RANK];
} lnx_pad_amounts;

/* The input's rank must be known. Amounts that are not known yet become LNX_UNKNOWN. */
lnx_status lnx_read_pad_amounts(const lnx_call *call, lnx_pad_amounts *m);

/* The elements that an amount removes. */
static inline int64_t lnx_cropped(int64_t amount)
{
    return amount < 0 ? -amount : 0;
}

/* The index of the input that an index of the result shows, or -1 for the constant. */
int64_t lnx_pad_source(const lnx_call *call, const lnx_pad_amounts *m, int axis, int64_t index);
