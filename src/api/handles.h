/* What stands behind the public handles that several files use. */
#pragma once

#include "api/origin.h"
#include "api/variant.h"
#include "base/budget.h"
#include "onnx/model.h"
#include "plugin/plugins.h"
#include "runtime/frame.h"

struct lnx_options {
    size_t threads;
    bool reference, maps;
    lnx_limits limits;
    lnx_plugins plugins;
    char **outputs; /* If there are any, they replace the model's. */
    size_t output_count;
    const lnx_model *parent; /* Of a variant, which uses its kernels and threads. */
};

struct lnx_model {
    lnx_module module; /* Its arena holds everything else that is not freed by name. */
    lnx_plan plan;
    const lnx_step **steps; /* The plan's, each followed by those of its regions. */
    size_t step_count;
    const char *label;  /* Names the file in errors. */
    const char **paths; /* Of the files that it was opened from. */
    size_t path_count;
    lnx_port *inputs, *outputs; /* The overridable initializers follow the inputs. */
    size_t input_count, overridable_count, output_count;
    lnx_map inputs_by_name;
    lnx_metadata metadata;
    const struct lnx_kernels *kernels; /* NULL on the reference evaluator. */
    lnx_threads *threads;
    lnx_limits limits;
    /* What a plan from a compiled file points into: that file, or copies of parts of it. */
    lnx_file file;
    lnx_buffer copies[2];
    lnx_error recompiled; /* Why the file's plan was not used. Else empty. */
    bool is_variant;
    /* What compiling it again takes. Without an origin it has no variants. */
    lnx_origin *origin;
    lnx_options options;
    lnx_variants variants;
};

typedef struct lnx_target {
    lnx_buffer buffer;
    bool is_offer; /* An output that does not fit is no failure. */
} lnx_target;

/* A context's means of running one plan. */
typedef struct lnx_runner {
    const lnx_model *model;
    lnx_variant *variant; /* NULL for the model itself. */
    lnx_arena arena;
    lnx_frame frame;
    lnx_step_profile **profiles; /* In the order of the model's steps. */
    bool has_outputs;            /* Its last run succeeded. */
} lnx_runner;

struct lnx_context {
    const lnx_model *model;
    lnx_budget budget;
    lnx_arena arena;
    lnx_workspace workspace;
    /* The first is the model's, and its frame holds the inputs. The others are for variants: two,
     * so that the last run's outputs outlive a change of variant. */
    lnx_runner runners[3];
    lnx_runner *latest;
    uint8_t *key;          /* Of the variant that the inputs need. */
    size_t varied_count;   /* Of its bytes that are not 0. */
    lnx_tensor *overrides; /* By overridable initializer, once any has been set. */
    lnx_arena kept[2];     /* What the outputs point to, in turn. */
    size_t kept_turn;
    lnx_target *targets; /* By output: the caller's buffer, if it has one. */
    bool has_outputs;
};

/* Fills zeroed options, which need clearing after a failure too. */
lnx_status lnx_options_copy(lnx_options *options, const lnx_options *other, lnx_error *error);
void lnx_options_clear(lnx_options *options);

/* options may be NULL. */
lnx_budget lnx_budget_for(const lnx_options *options);
size_t lnx_threads_for(const lnx_options *options);

/* The first opens a model's file, and the second decodes it too. The source needs closing also
 * after a failure. options may be NULL. */
lnx_status lnx_open_source(lnx_onnx_source *source, const char *path, const lnx_options *options,
                           lnx_error *error);
lnx_status lnx_read_file(lnx_onnx_model *onnx, const char *path, const lnx_options *options,
                         lnx_error *error);

/* A file that one public function works on, within a budget. */
typedef struct lnx_open_model {
    const char *path;
    lnx_budget budget;
    lnx_onnx_model onnx;
} lnx_open_model;

/* It needs closing after a failure too, which returns the status with the path in its message. */
lnx_status lnx_open_file(lnx_open_model *file, const char *path, const lnx_options *options,
                         lnx_error *error);
lnx_status lnx_close_file(lnx_open_model *file, lnx_status status, lnx_error *error);

/* Compiles a decoded model with the outputs that its graph has. Errors leave out the label. */
lnx_status lnx_model_from_onnx(const lnx_onnx_model *onnx, const char *label,
                               const lnx_options *options, lnx_model **out, lnx_error *error);

/* Gives the graph the outputs that the options name, if they name any. */
lnx_status lnx_choose_outputs(lnx_onnx_model *onnx, const lnx_options *options, lnx_error *error);

/* These give false when memory runs out. The first is for a module that has been imported. */
bool lnx_copy_ports(lnx_model *model, const lnx_onnx_model *onnx);
bool lnx_copy_metadata(lnx_model *model, const lnx_onnx_model *onnx);

/* Whether the tensor has the type, and no size that conflicts with it. */
bool lnx_suits(const lnx_tensor *tensor, const lnx_tensor *wanted);

/* Fails with the names of the inputs that are not set. */
lnx_status lnx_check_inputs_set(const lnx_context *context, lnx_error *error);

/* Hands the context's inputs to the runner of a variant. */
lnx_status lnx_pass_inputs(const lnx_context *context, lnx_runner *runner, lnx_error *error);

/* Whether the operator is a product, and the multiply-adds of a call whose shapes are known. */
bool lnx_multiplies(const lnx_op *op);
double lnx_multiply_adds(const lnx_call *call);

/* Whether the node is a float layer that reads a dequantized tensor. */
bool lnx_falls_back_to_float(const lnx_node *node);

/* These fill in model->steps and runner->records. */
lnx_status lnx_list_steps(lnx_model *model, lnx_error *error);
lnx_status lnx_list_profiles(lnx_runner *runner, lnx_error *error);

/* A model with only its label, kernels and threads, which needs closing after a failure too. */
lnx_status lnx_start_model(const char *label, const lnx_options *options, lnx_model **out,
                           lnx_error *error);

/* Opens the plan of a compiled file, or else gives no model and fills in the empty obstacle. */
lnx_status lnx_restore_model(lnx_onnx_source *source, const char *label, const lnx_options *options,
                             lnx_model **out, lnx_error *obstacle, lnx_error *error);
