#pragma once

#include "rules/expansion.h"

#define LNX_CONV_ATTRIBUTES \
    "auto_pad:s=NOTSET dilations:I group:i=1 kernel_shape:I pads:I strides:I"
#define LNX_POOL_ATTRIBUTES \
    "auto_pad:s=NOTSET ceil_mode:i=0 dilations:I kernel_shape:I! pads:I strides:I"
#define LNX_FUSED_CONV_ATTRIBUTES "activation:s activation_params:F " LNX_CONV_ATTRIBUTES

/* Convolves in[0] with in[1], adds the bias in[2] and the image in[3], which may be NULL, and
 * applies the node's activation. */
lnx_term *lnx_apply_fused_conv(lnx_node_context *n, lnx_term *const in[4]);
