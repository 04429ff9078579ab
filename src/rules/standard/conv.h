/* The geometry of a convolution, for operators whose sizes only the run may know. */
#pragma once

#include "rules/window.h"

/* Returns how many windows fit along each axis. image and kernel are lists of spatial sizes. */
lnx_value *lnx_count_windows(lnx_builder *b, const lnx_window *window, lnx_value *image,
                             lnx_value *kernel);

/* Checks that the weights' axes after the first two agree with kernel_shape, and returns w. */
lnx_value *lnx_require_kernel(lnx_builder *b, const lnx_window *window, lnx_value *w);
