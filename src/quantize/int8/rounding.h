/* Rounds filters to symmetric int8, with a scale for each. */
#pragma once

#include "quantize/int8/placement.h"

typedef struct lnx_rounded {
    lnx_edit_value *codes; /* An initializer with the shape of the weights. */
    float *scales, *bias;  /* For each filter, with its gain. No scale is 0 or negative. */
    double noise;          /* The power of the weights' errors, over that of the weights. */
} lnx_rounded;

/* x is the layer's input, whose factors go into the weights and whose means correct the bias. It is
 * NULL without data. known maps codes to their initializers, so that equal ones are stored once. */
lnx_status lnx_round_filters(lnx_editor *e, const lnx_filters *f, const lnx_point *x,
                             lnx_map *known, lnx_rounded *out, lnx_error *error);
