/* Lowerings of the operators on constant low-bit weights, which keep those packed. They leave any
 * other node, and the faults of a malformed one, to its expansion. */
#pragma once

#include "import/rule.h"

void lnx_lower_matmul_nbits(lnx_builder *b, lnx_node_context *n);
void lnx_lower_matmul_bnb4(lnx_builder *b, lnx_node_context *n);
void lnx_lower_gather_block_quantized(lnx_builder *b, lnx_node_context *n);

/* Reads bytes as a matrix of unsigned codes, whose rows are each padded to whole bytes. Codes of 3
 * bits become 4 bits. Returns NULL unless the bytes are a constant of that size. */
lnx_value *lnx_as_codes(lnx_builder *b, lnx_value *bytes, int bits, int64_t rows, int64_t length);

/* Sets the tensor's data to zeroed memory in the buffer. Returns false on failure. */
bool lnx_allocate_tensor(lnx_builder *b, lnx_tensor *tensor, lnx_buffer *buffer);
