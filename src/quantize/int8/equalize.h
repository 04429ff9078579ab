/* Chooses each point's range, and a factor for each of its channels.
 *
 * Dividing a channel by its factor and multiplying its readers' weights by it changes no result,
 * but moves rounding noise between the activations and the weights. Equalization across layers and
 * SmoothQuant are both this. Points that factors pass between form a region, and share them. */
#pragma once

#include "quantize/int8/placement.h"

/* Sets the used points' factors, step and zero, and the quantized layers' noise. */
void lnx_equalize(lnx_editor *e, const lnx_placement *placement);

/* The constant upper bound of a Clip from 0 that makes the value, or else infinity. */
float lnx_ceiling_of(const lnx_edit_value *value);

static inline float lnx_factor_of(const lnx_point *point, size_t channel)
{
    return point->factors ? point->factors[channel] : 1;
}
