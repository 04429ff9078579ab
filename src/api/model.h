/* What stands behind the public lnx_model. */
#pragma once

#include <stdatomic.h>

#include "api/options.h"
#include "api/origin.h"
#include "runtime/plan.h"

/* A variant is another form of a model, which a key describes. There are two kinds.
 *
 * One is the model compiled again, for inputs that its own plan cannot take. Its key has a byte for
 * each input, and then for each overridable initializer: 0 if the model's own plan serves, and else
 * LNX_VARIED plus the number of axes that a tensor has where a scalar is declared.
 *
 * A subset computes only some outputs, and borrows its ports and weights from a model, which may be
 * a variant of the first kind. Its key has a byte for each output, which is 1 if that is skipped.
 */
typedef struct lnx_variant {
    atomic_size_t references;
    lnx_model *model; /* NULL if the parent's plan turned out to serve. */
    /* For each of its model's inputs, the index in the key. Not in a subset. */
    size_t *key_indices;
    uint8_t key[];
} lnx_variant;

enum {
    LNX_VARIED = 1,
    /* lonnx.h promises these counts. Only a subset has no copy of the weights. */
    LNX_KEPT_VARIANTS = 4,
    LNX_KEPT_SUBSETS = 16,
};

/* The latest variants of one kind. It starts zeroed. */
typedef struct lnx_variant_cache {
    atomic_int lock_owner; /* The process whose thread is using the cache, or 0. */
    size_t oldest;
    lnx_variant *kept[LNX_KEPT_SUBSETS];
} lnx_variant_cache;

struct lnx_model {
    lnx_module module; /* Its arena holds all that lnx_model_close does not free by name. */
    lnx_plan plan;
    const lnx_step **steps; /* The plan's steps, each followed by those of its regions. */
    size_t step_count;
    const char *label;  /* Names the file in errors. */
    const char **paths; /* The files that it was opened from. */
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
    /* If options name some of a stored plan's outputs, the model of all. */
    struct lnx_model *whole;
    lnx_error recompiled; /* Why a compiled file's plan was not used, or else empty. */
    bool is_variant;
    /* What it takes to compile the model again. A model without an origin has no variants. */
    lnx_origin *origin;
    lnx_options options;
    lnx_variant_cache variants, subsets;
};

static inline size_t lnx_key_size(const lnx_model *model)
{
    return model->input_count + model->overridable_count;
}

/* Gives a scalar the axes that its byte of a key stands for. */
void lnx_give_axes(lnx_tensor *scalar, uint8_t entry);

/* These find or compile a variant, which needs lnx_variant_release. Any thread may call them. */
lnx_status lnx_variant_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                               lnx_error *error);
lnx_status lnx_subset_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                              lnx_error *error);

/* Drops a reference, and closes the variant with the last. Any thread may call it. */
void lnx_variant_release(lnx_variant *variant);

/* Compiles a decoded model with the outputs that its graph has. Errors leave out the label. */
lnx_status lnx_model_from_onnx(const lnx_onnx_model *onnx, const char *label,
                               const lnx_options *options, lnx_model **out, lnx_error *error);

/* These fill in the model from the file, and give false when memory runs out. The ports need the
 * imported module. */
bool lnx_copy_ports(lnx_model *model, const lnx_onnx_model *onnx);
bool lnx_copy_metadata(lnx_model *model, const lnx_onnx_model *onnx);

/* Whether the node is a float layer that reads a dequantized tensor. */
bool lnx_falls_back_to_float(const lnx_node *node);

/* Fills in model->steps. */
lnx_status lnx_list_steps(lnx_model *model, lnx_error *error);

/* A model with only its label, kernels and threads, which needs closing after a failure too. */
lnx_status lnx_start_model(const char *label, const lnx_options *options, lnx_model **out,
                           lnx_error *error);

/* Makes a model of some of another's outputs, which are listed as in lnx_subset. It borrows all
 * the other's ports, and needs closing after a failure too. */
lnx_status lnx_model_of_subset(const lnx_model *whole, const size_t *outputs, size_t count,
                               lnx_model **out, lnx_error *error);

/* Opens a model from a compiled file's plan. If that plan cannot be used, gives no model, and
 * writes why into the obstacle, which must start empty. */
lnx_status lnx_restore_model(lnx_onnx_source *source, const char *label, const lnx_options *options,
                             lnx_model **out, lnx_error *obstacle, lnx_error *error);
