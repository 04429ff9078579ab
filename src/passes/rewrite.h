/* The walk that applies a rewrite to every node, and ways for a rewrite to rebuild a node. */
#pragma once

#include "ir/builder.h"

/* Returns what replaces the node's only result, or NULL to keep it. New nodes go in front of the
 * node, and are not visited. Those left unused are removed at once, so trying is harmless. */
typedef lnx_value *lnx_rewrite(lnx_builder *b, lnx_node *node);

/* Applies the rewrite, in order, to each pure node of the graph and its regions. */
void lnx_rewrite_all(lnx_builder *b, lnx_rewrite *rewrite);

/* A copy of the node's operands that may be changed. NULL on failure. */
lnx_value **lnx_copy_operands(lnx_builder *b, const lnx_node *node);

/* Emits a one-result node again, with x as operand 0. */
lnx_value *lnx_reapply(lnx_builder *b, const lnx_node *node, lnx_value *x);

/* Replaces a node of any number of results by its operator on these attributes and operands, and
 * reapplies outer, unless that is NULL, to each result. Returns NULL, for a rewrite to pass on. */
lnx_value *lnx_remake(lnx_builder *b, lnx_node *node, const lnx_attrs *attrs,
                      lnx_value *const *operands, const lnx_node *outer);

/* Replaces all of the node's results. Returns NULL too. */
lnx_value *lnx_replace_results(lnx_builder *b, lnx_node *node, lnx_value *const *results);

/* Turns node(inner(x)) into inner(node(x)), through lnx_remake. */
lnx_value *lnx_swap_with_producer(lnx_builder *b, lnx_node *node);
