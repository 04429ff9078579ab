/* Chooses each point's range, and a factor for each of its channels.
 *
 * Dividing a channel by its factor and multiplying its readers' weights by it changes no result,
 * but moves rounding noise between the activations and the weights. Equalization across layers and
 * SmoothQuant are both this. Points that factors pass between form a region, and share them. */
#pragma once

#include "quantize/int8/placement.h"

/* Sets the used points' factors, offsets, step and zero, and the quantized layers' noise. */
void lnx_equalize(lnx_editor *e, const lnx_placement *placement);

/* The mean of a channel's rounding errors for that step, in steps. It is far from 0 where images
 * have flat parts, in which a channel has one value. It is 0 if the point has no picks. */
float lnx_mean_error(const lnx_point *point, size_t channel, float step);

static inline float lnx_factor_of(const lnx_point *point, size_t channel)
{
    return point->factors ? point->factors[channel] : 1;
}

static inline float lnx_offset_of(const lnx_point *point, size_t channel)
{
    return point->offsets ? point->offsets[channel] : 0;
}
