#include "cpu/planar/finish.h"

#include <math.h>
#include <string.h>

static float channel_number(lnx_per_channel numbers, size_t channel, float absent)
{
    if (numbers.data)
        memcpy(&absent, (const char *)numbers.data + (numbers.varies ? channel : 0) * sizeof absent,
               sizeof absent);
    return absent;
}

void lnx_finish_channel(const lnx_kernels *k, const lnx_epilogue *e, size_t channel, float *sums,
                        lnx_strided_rows rows, const float *residual)
{
    /* Adding -0 changes nothing, not even the sign of a zero. */
    lnx_row_epilogue last = {1, -0.0F, e->low, e->high, residual, rows.y_stride}, first = last;
    first.scale = channel_number(e->scale, channel, first.scale);
    first.bias = channel_number(e->bias, channel, first.bias);
    rows.x = sums;
    if (!e->activation.kind) {
        k->planar->finish_rows(&rows, &first);
        return;
    }
    first.low = -INFINITY;
    first.high = INFINITY;
    (e->residual_last ? &first : &last)->residual = NULL;
    lnx_strided_rows in_place = rows;
    in_place.y = sums;
    in_place.y_stride = rows.x_stride;
    k->planar->finish_rows(&in_place, &first);
    const float slope = channel_number(e->slopes, channel, e->activation.alpha);
    k->activate(sums, sums, (rows.rows - 1) * rows.x_stride + rows.count, &e->activation, &slope,
                0);
    k->planar->finish_rows(&rows, &last);
}
