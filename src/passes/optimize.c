#include "passes/passes.h"

#include "passes/pass.h"

static lnx_pass *const passes[] = {
    /* One spelling for each thing, so that the patterns below can be short. */
    lnx_fold_constants,
    lnx_unify_symbols,
    lnx_simplify,
    lnx_simplify_reshapes,
    lnx_read_sizes_early,
    lnx_merge_duplicates,
    lnx_make_unsigned,
    /* Before the layout changes, which would take these patterns apart. */
    lnx_fuse_gelu,
    lnx_widen_halves,
    lnx_merge_duplicates,
    lnx_fuse_norm,
    lnx_absorb_padding,
    /* Before dequantize moves, which would rearrange the weights. */
    lnx_keep_lowbit_weights,
    /* Integer arithmetic wherever the model quantizes. */
    lnx_sink_dequantize,
    lnx_make_integer_layers,
    lnx_keep_byte_weights,
    lnx_requantize,
    lnx_fold_dequantize,
    /* Channels-last. A transpose that is left should move bytes, and a norm may now be in reach. */
    lnx_sink_transposes,
    lnx_sink_dequantize,
    lnx_fuse_norm,
    lnx_fuse_attention,
    /* Fusion goes by use counts, so duplicates go first. */
    lnx_simplify,
    lnx_merge_duplicates,
    lnx_unify_symbols,
    lnx_fuse_epilogues,
    lnx_absorb_flips,
    lnx_absorb_multipliers,
    lnx_absorb_transposes,
    lnx_keep_subnormals,
    /* Last, since a reshape hides the order of axes from the passes above. */
    lnx_reshape_for_transposes,
    lnx_simplify_reshapes,
    lnx_name_sources,
};

lnx_status lnx_optimize(lnx_module *module, lnx_error *error)
{
    lnx_sweep(module);
    for (size_t i = 0; i < LNX_COUNT_OF(passes); i++) {
        lnx_builder b;
        lnx_builder_init(&b, module, error);
        b.folds_large = true;
        b.unfolded = &lnx_op_dequantize;
        passes[i](&b);
        LNX_TRY(b.status);
        lnx_sweep(module);
    }
    return lnx_verify(module, error);
}
