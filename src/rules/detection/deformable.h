/* Vendors' deformable convolution and attention. */
#pragma once

#include "rules/expansion.h"

/* The attributes of ONNX's DeformConv. */
typedef struct lnx_deformation {
    int64_t strides[2], dilations[2], pads[4], group, offset_group;
} lnx_deformation;

/* Sets result 0 to DeformConv of input 0 and these float32 operands. bias and mask may be NULL. */
void lnx_deform_convolve(lnx_node_context *n, const lnx_deformation *settings, lnx_term *w,
                         lnx_term *offset, lnx_term *bias, lnx_term *mask);

/* Returns multi-scale deformable attention of the node's five inputs, as float32 [N, Q, M, D]:
 *
 *     value [N, S, M, D]    the levels' shapes [L, 2] as (h, w)    their first rows in S [L]
 *     locations [N, Q, M, L, P, 2] as (x, y) from 0 to 1           weights [N, Q, M, L, P] */
lnx_term *lnx_deformable_attention(lnx_node_context *n);
