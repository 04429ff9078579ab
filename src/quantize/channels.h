/* Decides how much each input channel of some products matters, and how it is scaled.
 *
 * The weights of a block share a step. Multiplying an input by a gain, and dividing its weights by
 * it, leaves the results as they are, and gives small or important weights more of that range. */
#pragma once

#include "base/tensor.h"
#include "quantize/gram.h"

/* What the products that share their inputs have in common. Each list covers whole blocks. */
typedef struct lnx_channels {
    size_t depth;
    lnx_gram gram;
    float *shares;     /* The sum of what lnx_add_channel_shares gives for their weights. */
    float *importance; /* The inputs' powers. Until lnx_choose_gains, a norm's scales, or 0. */
    float *gains;      /* None is above 1, so that no float16 overflows. */
} lnx_channels;

/* Sets the importance, and the gains to numbers of that type that suit weights of those bits. */
void lnx_choose_gains(lnx_channels *c, lnx_dtype dtype, int bits);
