/* The Ascend dialect. A quantized layer is a standard node between AscendQuant and AscendDequant
 * that computes on its input less an offset, which only AscendQuant states. So the offset travels
 * as a note on the ONNX value, and the note's rules take over the nodes that read it.
 * docs/dialects.md has the formulas. */
#pragma once

#include "rules/expansion.h"

/* Makes these integers, with their offset, the node's result. */
void lnx_ascend_set_quantized(lnx_node_context *n, lnx_term *q, float offset);

/* Returns whether the value holds a MatMul's sums, whose channels are the last axis. */
bool lnx_ascend_is_matmul(const lnx_term *sums);

/* Returns whether the offset fits that 8-bit type, and so can be a standard zero point. */
bool lnx_ascend_is_zero_point(float offset, lnx_dtype dtype);

/* Returns (q - offset) * scale, in float32. */
lnx_term *lnx_ascend_dequantize(lnx_node_context *n, lnx_term *q, float offset, float scale);

/* A word for requantizing has the top of a float32 scale in bits 31..13, and a signed offset in
 * bits 45..37. */
float lnx_ascend_word_scale(uint64_t word);
float lnx_ascend_word_offset(uint64_t word);

/* The operators are accepted at any opset. */
#define ASCEND_RULE(op, ...) LNX_RULE(op, 1, LNX_UNBOUNDED, __VA_ARGS__)
