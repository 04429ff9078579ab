/* The passes, and the driver that they share. */
#pragma once

#include "passes/match.h"
#include "passes/sensitivity.h"

/* The builder folds all that is constant but dequantize, and keeps the first error. */
typedef void lnx_pass(lnx_builder *b);

lnx_pass lnx_fold_constants, lnx_fold_dequantize, lnx_simplify, lnx_simplify_reshapes;
lnx_pass lnx_keep_lowbit_weights, lnx_keep_byte_weights;
lnx_pass lnx_merge_duplicates, lnx_fuse_norm, lnx_fuse_gelu, lnx_fuse_attention;
lnx_pass lnx_make_unsigned, lnx_sink_transposes, lnx_sink_dequantize, lnx_make_integer_layers;
lnx_pass lnx_requantize, lnx_fuse_epilogues, lnx_absorb_flips, lnx_absorb_multipliers,
    lnx_reshape_for_transposes;
lnx_pass lnx_unify_symbols, lnx_read_sizes_early, lnx_widen_halves, lnx_absorb_padding,
    lnx_absorb_transposes, lnx_keep_subnormals, lnx_name_sources;

/* Returns what replaces the node's only result, or NULL to keep it. New nodes go in front of the
 * node, and are not visited. What is made but not used is removed at once, so trying is harmless.
 */
typedef lnx_value *lnx_rewrite(lnx_builder *b, lnx_node *node);

/* Applies the rewrite, in order, to each pure node of the graph and its regions. */
void lnx_rewrite_all(lnx_builder *b, lnx_rewrite *rewrite);

/* A copy of the node's operands that may be changed. NULL on failure. */
lnx_value **lnx_copy_operands(lnx_builder *b, const lnx_node *node);

/* Emits a one-result node again, with x as operand 0. */
lnx_value *lnx_reapply(lnx_builder *b, const lnx_node *node, lnx_value *x);

/* Replaces a node of any number of results by its operator on these attributes and operands. If
 * there is an outer node, it is reapplied to each result. Returns NULL, for a rewrite to pass on.
 */
lnx_value *lnx_remake(lnx_builder *b, lnx_node *node, const lnx_attrs *attrs,
                      lnx_value *const *operands, const lnx_node *outer);

/* Turns node(inner(x)) into inner(node(x)), through lnx_remake. */
lnx_value *lnx_swap_with_producer(lnx_builder *b, lnx_node *node);
