/* What a pass is, and the passes that there are. optimize.c puts them in order. */
#pragma once

#include "passes/match.h"
#include "passes/rewrite.h"
#include "passes/sensitivity.h"

/* A pass has a rewrite or a run. Its builder folds every constant node but dequantize. */
typedef struct lnx_pass {
    lnx_rewrite *rewrite;        /* A function to apply to each node. */
    void (*run)(lnx_builder *b); /* A function that walks the graph by itself. */
    lnx_hazards hazards;         /* What lnx_is_sensitive answers for. 0 if the pass never asks. */
} lnx_pass;

extern const lnx_pass lnx_drop_unused_results, lnx_take_products_apart, lnx_fold_constants,
    lnx_fold_dequantize, lnx_simplify, lnx_simplify_reshapes, lnx_keep_lowbit_weights,
    lnx_keep_byte_weights, lnx_fuse_factors, lnx_tie_tables, lnx_merge_duplicates, lnx_fuse_norm,
    lnx_fuse_gelu, lnx_fuse_attention, lnx_make_unsigned, lnx_sink_transposes, lnx_sink_dequantize,
    lnx_make_integer_layers, lnx_requantize, lnx_fuse_epilogues, lnx_absorb_flips,
    lnx_absorb_multipliers, lnx_reshape_for_transposes, lnx_unify_symbols, lnx_read_sizes_early,
    lnx_widen_halves, lnx_absorb_padding, lnx_absorb_transposes, lnx_keep_subnormals,
    lnx_fuse_activations, lnx_fuse_tanh_gelu, lnx_fuse_affine, lnx_average_bytes, lnx_write_planar,
    lnx_read_planar, lnx_keep_caches, lnx_simplify_col2im, lnx_retype_byte_pools, lnx_name_sources;
