/* What stands behind the public handles that several files use. */
#pragma once

#include "onnx/model.h"
#include "runtime/frame.h"

struct lnx_options {
    size_t threads;
    bool reference;
};

struct lnx_model {
    lnx_module module; /* Its arena holds everything else that is not freed by name. */
    lnx_plan plan;
    const char *label; /* Names the file in errors. */
    lnx_port *inputs, *outputs;
    size_t input_count, output_count;
    lnx_map inputs_by_name;
    const struct lnx_kernels *kernels; /* NULL on the reference evaluator. */
    lnx_threads *threads;
};

struct lnx_context {
    const lnx_model *model;
    lnx_arena arena;
    lnx_workspace workspace;
    lnx_frame frame;
    double *seconds;
    bool has_outputs;
};
