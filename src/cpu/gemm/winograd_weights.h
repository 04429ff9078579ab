/* Which convolutions Winograd's method suits, and their transformed weights. */
#pragma once

#include "cpu/gemm/operands.h"
#include "runtime/executor.h"

/* The method that a packed format stands for. */
const lnx_winograd *lnx_winograd_for(const lnx_kernels *kernels, const lnx_tensor *w,
                                     size_t format);

/* The packed weights are panels in which each element of the transform is a kernel row. For bytes,
 * the sum of each filter follows. */
lnx_panels lnx_lay_out_winograd(const lnx_kernels *kernels, const lnx_winograd *method,
                                const lnx_tensor *w);

/* For floats, a second matrix follows, with a kernel row for each tap of the window. F(2x2) leaves
 * out the corners, since they are the corners of its transform too. */
lnx_panels lnx_lay_out_taps(const lnx_kernels *kernels, const lnx_winograd *method,
                            const lnx_tensor *w);

/* Where a float tap's weights are: in the second matrix if is_apart, and else in the first. */
typedef struct lnx_tap_location {
    bool is_apart;
    uint8_t kernel_row;
} lnx_tap_location;

lnx_tap_location lnx_locate_tap(const lnx_winograd *method, size_t tap);

/* These are the matches, scan, packed_size and pack of the executor. */
bool lnx_winograd_matches(const lnx_node *node, const lnx_kernels *kernels);
bool lnx_winograd_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format);
size_t lnx_winograd_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format);
void lnx_winograd_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                       lnx_packed *packed);
