#include "passes/optimize.h"

#include "passes/pass.h"

static const lnx_pass *const passes[] = {
    /* Canonicalization comes first, so that the patterns below can be short. */
    &lnx_drop_unused_results,
    &lnx_fold_constants,
    &lnx_unify_symbols,
    &lnx_simplify,
    &lnx_simplify_reshapes,
    &lnx_read_sizes_early,
    &lnx_merge_duplicates,
    &lnx_make_unsigned,
    /* These patterns are matched before the layout changes, which would take them apart. */
    &lnx_fuse_gelu,
    &lnx_widen_halves,
    &lnx_merge_duplicates,
    &lnx_fuse_norm,
    &lnx_absorb_padding,
    /* Low-bit weights are claimed before dequantize sinks, which would rearrange them. */
    &lnx_keep_lowbit_weights,
    /* Arithmetic is done on integers wherever the model quantizes. */
    &lnx_sink_dequantize,
    &lnx_make_integer_layers,
    &lnx_keep_byte_weights,
    &lnx_requantize,
    &lnx_fold_dequantize,
    &lnx_simplify_col2im,
    /* Images become channels-last. Transposes left over then move bytes, and more norms match. */
    &lnx_sink_transposes,
    &lnx_sink_dequantize,
    &lnx_fuse_norm,
    &lnx_fuse_attention,
    /* Fusion goes by use counts, so duplicates go first. */
    &lnx_simplify,
    &lnx_merge_duplicates,
    &lnx_unify_symbols,
    &lnx_average_bytes,
    &lnx_fuse_tanh_gelu,
    &lnx_fuse_activations,
    &lnx_fuse_epilogues,
    &lnx_absorb_flips,
    &lnx_absorb_multipliers,
    &lnx_absorb_transposes,
    &lnx_keep_subnormals,
    &lnx_fuse_affine,
    &lnx_keep_caches,
    &lnx_retype_byte_pools,
    /* No pass above expects a planar image. */
    &lnx_write_planar,
    &lnx_read_planar,
    /* Transposes become reshapes last, since a reshape hides the order of axes from a pass. */
    &lnx_reshape_for_transposes,
    &lnx_simplify_reshapes,
    &lnx_tie_tables,
    /* No pass above expects a layer to have a factor. */
    &lnx_fuse_factors,
    &lnx_name_sources,
};

/* The fusions that an output can block, for a graph that has lost some. Each of these passes must
 * be right on all that any pass makes, and must not read the data of a layer's weights. */
static const lnx_pass *const repeated_passes[] = {
    &lnx_drop_unused_results, &lnx_take_products_apart,
    &lnx_fuse_attention,      &lnx_simplify,
    &lnx_fuse_activations,    &lnx_fuse_epilogues,
    &lnx_absorb_transposes,   &lnx_reshape_for_transposes,
    &lnx_simplify_reshapes,   &lnx_name_sources,
};

static lnx_status run_passes(lnx_module *module, const lnx_pass *const *list, size_t count,
                             lnx_error *error)
{
    lnx_sweep(module);
    for (size_t i = 0; i < count; i++) {
        lnx_builder b;
        lnx_builder_init(&b, module, error);
        b.folds_large = true;
        b.unfolded = &lnx_op_dequantize;
        if (list[i]->hazards)
            lnx_mark_sensitive(b.graph, list[i]->hazards);
        if (list[i]->run)
            list[i]->run(&b);
        else
            lnx_rewrite_all(&b, list[i]->rewrite);
        LNX_TRY(b.status);
        lnx_sweep(module);
    }
    return lnx_verify(module, error);
}

lnx_status lnx_optimize(lnx_module *module, lnx_error *error)
{
    return run_passes(module, passes, LNX_COUNT_OF(passes), error);
}

lnx_status lnx_optimize_again(lnx_module *module, bool fuses, lnx_error *error)
{
    return run_passes(module, repeated_passes, fuses ? LNX_COUNT_OF(repeated_passes) : 1, error);
}
