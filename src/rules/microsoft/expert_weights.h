/* The quantized weights of QMoE. */
#pragma once

#include "rules/expansion.h"

/* One layer's matrices, for every expert. Codes have a row for each expert and column of the
 * result, and so do the scales and zero points, which are for blocks of a row. */
typedef struct lnx_expert_weights {
    lnx_term *codes, *scales, *zeros; /* zeros is a scalar if all are equal, and NULL for FP4. */
    lnx_attrs attrs;                  /* Those of a grouped_matmul with them. */
} lnx_expert_weights;

/* Reads layer 0, 1 or 2, given its inputs, of which only zeros may be NULL in a valid node. */
lnx_expert_weights lnx_read_expert_weights(lnx_node_context *n, int layer, lnx_term *bytes,
                                           lnx_term *scales, lnx_term *zeros);

/* Returns the weights as float32 [experts, N, K], in standard operators. */
lnx_term *lnx_dequantize_experts(lnx_node_context *n, const lnx_expert_weights *w);

/* Whether the node has FP4 or 3-bit weights, for which onnxruntime routes in another way. */
bool lnx_has_newer_format(lnx_node_context *n);
