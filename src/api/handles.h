/* What stands behind the public handles that several files use. */
#pragma once

#include "onnx/model.h"
#include "plugin/plugins.h"
#include "runtime/frame.h"

struct lnx_options {
    size_t threads;
    bool reference;
    lnx_plugins plugins;
};

struct lnx_model {
    lnx_module module; /* Its arena holds everything else that is not freed by name. */
    lnx_plan plan;
    const lnx_step **steps; /* The plan's, each followed by those of its regions. */
    size_t step_count;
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
    lnx_record **records; /* In the order of the model's steps. */
    lnx_arena kept[2];    /* What the outputs point to, by the frame's turn. */
    lnx_buffer *targets;  /* By output: the caller's buffer, if it has one. */
    bool has_outputs;
};

/* These fill in model->steps and context->records. */
lnx_status lnx_list_steps(lnx_model *model, lnx_error *error);
lnx_status lnx_list_records(lnx_context *context, lnx_error *error);
