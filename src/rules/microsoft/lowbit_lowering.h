/* Lowerings of the operators on constant low-bit weights, which keep those packed. They leave any
 * other node, and the faults of a malformed one, to its expansion. */
#pragma once

#include "import/rule.h"

void lnx_lower_matmul_nbits(lnx_builder *b, lnx_node_context *n);
void lnx_lower_matmul_bnb4(lnx_builder *b, lnx_node_context *n);
void lnx_lower_gather_block_quantized(lnx_builder *b, lnx_node_context *n);

/* Sets the tensor's data to zeroed memory in the buffer. Returns false on failure. */
bool lnx_allocate_tensor(lnx_builder *b, lnx_tensor *tensor, lnx_buffer *buffer);
