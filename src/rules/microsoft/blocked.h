/* Images in onnxruntime's NCHWc layout. One has the shape [N, C, H, W], with C padded to a multiple
 * of the block, but its elements lie as [N, C / block, H, W, block].
 *
 * A blocked value really has that order, so any node may read it. Its note holds the same image in
 * the plain order, and rules compute on that. In a model that onnxruntime has saved, nothing is
 * then left to read the blocked values, and they are never computed. */
#pragma once

#include "rules/expansion.h"

/* Returns the plain image, for a blocked one with or without a note. */
lnx_term *lnx_unblock(lnx_node_context *n, lnx_term *blocked);

/* Sets result 0 to the blocked form of a plain image. */
void lnx_set_blocked_result(lnx_node_context *n, lnx_term *plain);

/* Sets result 0 of a node that works in either order, such as an elementwise one. If its inputs are
 * blocked, so is the result. */
void lnx_keep_blocks(lnx_node_context *n,
                     lnx_term *(*apply)(lnx_node_context *n, lnx_term *const *in));
