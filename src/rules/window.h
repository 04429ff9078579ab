/* Reads the sliding window of a convolution or a pool from a node's attributes. */
#pragma once

#include "import/rule.h"

/* A row declares these for lnx_read_window, which also reads kernel_shape and ceil_mode. */
#define LNX_WINDOW_ATTRIBUTES "auto_pad:s=NOTSET dilations:I pads:I strides:I "
#define LNX_POOL_ATTRIBUTES LNX_WINDOW_ATTRIBUTES "ceil_mode:i=0 kernel_shape:I! "

/* rank counts the spatial axes. The window is safe to use even after an error. */
lnx_window lnx_read_window(const lnx_node_context *n, int64_t rank);
