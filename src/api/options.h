/* What stands behind the public lnx_options. */
#pragma once

#include "base/budget.h"
#include "plugin/plugins.h"

struct lnx_options {
    size_t threads;
    bool reference, maps, last_row, has_seed;
    lnx_limits limits;
    lnx_plugins plugins;
    char **outputs; /* Names of tensors that replace the model's outputs, if there are any. */
    size_t output_count;
    struct lnx_override *overrides;
    uint64_t seed;
    const lnx_model *parent; /* Set for a variant, which uses its parent's kernels and threads. */
};

/* Fills zeroed options, which need clearing after a failure too. */
lnx_status lnx_options_copy(lnx_options *options, const lnx_options *other, lnx_error *error);
void lnx_options_clear(lnx_options *options);

/* Public functions take NULL for the default options, and private ones do not. */
const lnx_options *lnx_or_defaults(const lnx_options *options);

size_t lnx_threads_for(const lnx_options *options);

/* Gives the graph the outputs that the options name, if they name any. */
lnx_status lnx_choose_outputs(lnx_onnx_model *onnx, const lnx_options *options, lnx_error *error);
