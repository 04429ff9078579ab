/* 3x3 convolutions by Winograd's method, which takes a square of outputs at a time.
 *
 * Floats use squares of 2x2: 16 products in place of 36, with about the rounding errors of the
 * direct sums. Larger squares have far larger ones. Bytes use 4x4, exactly: 36 products of 16 bits
 * in place of 144. */
#pragma once

#include "execute/layer.h"

extern const lnx_executor lnx_winograd_executor;

/* The packed weights are panels with a run for each point of the transform, and 32 bits for each
 * step. For bytes, the sum of each filter follows. */
lnx_panels lnx_lay_out_winograd(const lnx_kernels *kernels, const lnx_tensor *w);

static inline const lnx_winograd *lnx_winograd_for(const lnx_kernels *kernels, const lnx_tensor *w)
{
    return w->dtype == LNX_FLOAT32 ? kernels->winograd_floats : kernels->winograd_bytes;
}

/* For a layer with constant weights: whether its shapes suit, and whether its weights do too. */
bool lnx_suits_winograd(const lnx_node *node, const lnx_kernels *kernels);
bool lnx_winograd_is_exact(const lnx_matrices *m);

lnx_status lnx_pack_winograd(const lnx_kernels *kernels, const lnx_tensor *w, const lnx_matrices *m,
                             lnx_step *step, lnx_error *error);
