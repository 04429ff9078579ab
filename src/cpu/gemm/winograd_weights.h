/* Which convolutions Winograd's method suits, and their transformed weights. */
#pragma once

#include "cpu/gemm/operands.h"
#include "runtime/executor.h"

/* The packed weights are panels in which each element of the transform is a kernel row. For bytes,
 * the sum of each filter follows. */
lnx_panels lnx_lay_out_winograd(const lnx_kernels *kernels, const lnx_tensor *w);

/* For floats, a second matrix follows, with a kernel row for each tap that is not a corner of the
 * window. The corners need none, since they are the corners of the transform too. */
lnx_panels lnx_lay_out_inner_taps(const lnx_kernels *kernels, const lnx_tensor *w);

/* Where a float tap's weights are: in the second matrix if is_inner, and else in the first. */
typedef struct lnx_tap_location {
    bool is_inner;
    uint8_t kernel_row;
} lnx_tap_location;

extern const lnx_tap_location lnx_tap_locations[9];

static inline const lnx_winograd *lnx_winograd_for(const lnx_kernels *kernels, const lnx_tensor *w)
{
    return w->dtype == LNX_FLOAT32 ? kernels->winograd_floats : kernels->winograd_bytes;
}

/* These are the matches, scan, packed_size and pack of the executor. */
bool lnx_winograd_matches(const lnx_node *node, const lnx_kernels *kernels);
bool lnx_winograd_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format);
size_t lnx_winograd_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format);
void lnx_winograd_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                       lnx_packed *packed);
