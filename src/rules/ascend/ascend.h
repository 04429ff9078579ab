/* The Ascend dialect. A quantized layer is a standard node between AscendQuant and AscendDequant
 * that computes on its input less an offset, which only AscendQuant states. So the offset travels
 * as a note, and the note claims the layer. docs/dialects.md has the formulas. */
#pragma once

#include "import/expand.h"

/* Makes these integers, with their offset, the node's result. */
void lnx_ascend_finish_quantized(lnx_node_context *n, lnx_term *q, float offset);

/* Whether the tensor holds a MatMul's sums, whose channels are the last axis. */
bool lnx_ascend_is_product(const lnx_term *sums);

/* Whether the offset is a value of that integer type, and so can be a standard zero point. */
bool lnx_ascend_is_zero_point(float offset, lnx_dtype dtype);

/* (q - offset) * scale, in float32. */
lnx_term *lnx_ascend_dequantize(lnx_node_context *n, lnx_term *q, float offset, float scale);

/* A vector, shaped to broadcast along axis 1 of x. */
lnx_term *lnx_ascend_along_channels(lnx_node_context *n, lnx_term *vector, const lnx_term *x);

/* The operators are accepted at any opset. */
#define ASCEND_RULE(op, ...) LNX_RULE(op, 1, LNX_UNBOUNDED, __VA_ARGS__)
