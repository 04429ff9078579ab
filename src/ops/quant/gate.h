/* What qmean and qmul share with their executors and with the pass that makes them. */
#pragma once

#include "ir/op.h"

/* Whether no part of a qmul overflows or underflows, and its quotient fits an int32. */
static inline bool lnx_has_moderate_scales(const lnx_qmul *q)
{
    const float scales[] = {q->a_scale, q->b_scale, q->scale};
    for (size_t i = 0; i < LNX_COUNT_OF(scales); i++)
        if (!(scales[i] >= 0x1p-30F && scales[i] <= 0x1p30F))
            return false;
    return q->a_scale * q->b_scale / q->scale <= 0x1p14F;
}

/* The result of a qmean for count bytes with that sum. */
static inline float lnx_dequantize_mean(const lnx_attrs *attrs, uint64_t sum, size_t count)
{
    double steps = (double)sum - (double)count * attrs->qmean.zero;
    return (float)(steps * attrs->qmean.scale / (double)count);
}
