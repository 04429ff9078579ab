/* Estimates the range that each channel will take on inputs other than those of calibration. */
#pragma once

#include "quantize/int8/placement.h"

typedef struct lnx_range {
    float low, high;
} lnx_range;

/* Sets a range for each of a rounded point's channels. */
void lnx_estimate_ranges(const lnx_point *point, lnx_range *ranges);

/* The constant upper bound of a Clip from 0 that makes the value, or else infinity. */
float lnx_ceiling_of(const lnx_edit_value *value);
