/* Lowerings of products with constant low-bit weights to lowbit_matmul. They leave any other node,
 * and the faults of a malformed one, to its expansion. */
#pragma once

#include "import/rule.h"

void lnx_lower_matmul_nbits(lnx_builder *b, lnx_node_context *n);
void lnx_lower_matmul_bnb4(lnx_builder *b, lnx_node_context *n);
