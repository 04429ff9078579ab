/* What stands behind the public lnx_options. */
#pragma once

#include "base/budget.h"
#include "plugin/plugins.h"

typedef struct lnx_fixed_dim {
    struct lnx_fixed_dim *next;
    lnx_dim_label label;
    int64_t size;
    char text[];
} lnx_fixed_dim;

struct lnx_options {
    size_t threads;
    bool reference, maps, last_row;
    lnx_limits limits;
    lnx_plugins plugins;
    char **outputs; /* Names of tensors that replace the model's outputs, if there are any. */
    size_t output_count;
    lnx_fixed_dim *fixed_dims;
    const lnx_model *parent; /* Set for a variant, which uses its parent's kernels and threads. */
};

/* Fills zeroed options, which need clearing after a failure too. */
lnx_status lnx_options_copy(lnx_options *options, const lnx_options *other, lnx_error *error);
void lnx_options_clear(lnx_options *options);

/* Public functions take NULL for the default options, and private ones do not. */
const lnx_options *lnx_or_defaults(const lnx_options *options);

size_t lnx_threads_for(const lnx_options *options);

/* Gives the graph's inputs the sizes that the options fix, and the graph the outputs that they
 * name, if they name any. */
lnx_status lnx_choose_ports(lnx_onnx_model *onnx, const lnx_options *options, lnx_error *error);
