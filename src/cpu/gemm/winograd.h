/* 3x3 convolutions by Winograd's method, which takes a square of outputs at a time.
 *
 * Floats use squares of 2x2: 16 products in place of 36, with about the rounding errors of the
 * direct sums. Larger squares have far larger ones. Bytes use 4x4, exactly: 36 products of 16 bits
 * in place of 144.
 *
 * The transforms subtract inputs from each other, so they would turn an infinite or huge float into
 * NaN. A square that holds one is summed directly instead. */
#pragma once

#include "cpu/gemm/operands.h"

extern const lnx_executor lnx_winograd_executor;

/* The packed weights are panels with a run for each point of the transform, and 32 bits for each
 * step. For bytes, the sum of each filter follows. */
lnx_panels lnx_lay_out_winograd(const lnx_kernels *kernels, const lnx_tensor *w);

/* For floats, a second matrix follows, with a run for each tap that is not a corner of the window.
 * The corners need none, since they are the corners of the transform too. */
lnx_panels lnx_lay_out_inner_taps(const lnx_kernels *kernels, const lnx_tensor *w);

/* Where a float tap's weights are: in that run of the second matrix, or else of the first. */
typedef struct lnx_tap_place {
    bool is_inner;
    uint8_t run;
} lnx_tap_place;

extern const lnx_tap_place lnx_tap_places[9];

static inline const lnx_winograd *lnx_winograd_for(const lnx_kernels *kernels, const lnx_tensor *w)
{
    return w->dtype == LNX_FLOAT32 ? kernels->winograd_floats : kernels->winograd_bytes;
}

/* For a layer with constant weights: whether its shapes suit, and whether its weights do too. */
bool lnx_suits_winograd(const lnx_node *node, const lnx_kernels *kernels);
bool lnx_weights_suit_winograd(const lnx_matrices *m);

lnx_status lnx_pack_winograd(const lnx_kernels *kernels, const lnx_tensor *w, const lnx_matrices *m,
                             lnx_step *step, lnx_error *error);
