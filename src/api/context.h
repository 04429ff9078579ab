/* What stands behind the public lnx_context. */
#pragma once

#include "api/model.h"
#include "api/tensor.h"
#include "runtime/frame.h"

/* A caller's buffer for one output. */
typedef struct lnx_output_buffer {
    lnx_buffer buffer;
    bool is_offer; /* Whether an output that does not fit stays in the context, without failing. */
} lnx_output_buffer;

/* A context's state for running one plan: the model's, or a variant's. */
typedef struct lnx_runner {
    const lnx_model *model;
    lnx_variant *variant; /* The variant for its inputs, or NULL. */
    lnx_variant *subset;  /* The subset of that variant's outputs or of the model's, or NULL. */
    lnx_arena arena;
    lnx_frame frame;
    lnx_step_profile **profiles; /* In the order of the model's steps. */
    lnx_allocation **emptied;    /* By output: the allocation whose buffer was taken, or NULL. */
    bool has_outputs;            /* Whether its last run succeeded. */
} lnx_runner;

struct lnx_context {
    const lnx_model *model;
    lnx_budget budget;
    lnx_arena arena;
    lnx_workspace workspace;
    /* The first runs the model, and its frame holds the inputs. The others run variants: two, so
     * that the last run's outputs outlive a change of variant. */
    lnx_runner runners[3];
    lnx_runner *latest;
    uint8_t *key;        /* The key of the variant that the inputs need. */
    size_t varied_count; /* The number of the key's bytes that are not 0. */
    uint8_t *skipped;    /* The key of the subset that is selected. */
    size_t skipped_count;
    lnx_tensor *overrides; /* By overridable initializer, once any has been set. */
    /* Outputs' strings and items. Runs alternate, since one's outputs may be the next's inputs. */
    lnx_arena output_heaps[2];
    size_t latest_heap;
    lnx_output_buffer *output_buffers;   /* By output. */
    lnx_recycler **recyclers;            /* By output, or NULL until a large one is taken. */
    lnx_state **states, **output_states; /* By input and by output: its state slot, or NULL. */
    lnx_state *borrowed;                 /* By output, once a buffer has been an input's too. */
    bool has_states, has_outputs;
};

/* The index among the context's inputs and overridable initializers of a runner's input. */
static inline size_t lnx_input_index(const lnx_runner *runner, size_t input)
{
    const size_t *key_indices = runner->variant ? runner->variant->key_indices : NULL;
    return key_indices ? key_indices[input] : input;
}

static inline bool lnx_runner_computes(const lnx_runner *runner, size_t output)
{
    return !runner->subset || !runner->subset->key[output];
}

/* Fails with the names of the inputs that are not set. */
lnx_status lnx_check_inputs_set(const lnx_context *context, lnx_error *error);

/* Hands the context's inputs to the runner of a variant. */
lnx_status lnx_pass_inputs(const lnx_context *context, lnx_runner *runner, lnx_error *error);

/* Gives the memory of taken outputs that have been destroyed back to the run's allocations. */
void lnx_recycle_outputs(lnx_context *context);

/* Copies a checked value into the state. A tensor without a type unsets it. */
lnx_status lnx_set_state(lnx_context *context, lnx_state *state, const lnx_tensor *value,
                         lnx_error *error);

/* Before a run, makes a state of each input whose memory is an output's buffer, and afterwards
 * undoes that. Both need the context's budget. */
lnx_status lnx_borrow_states(lnx_context *context, lnx_error *error);
void lnx_return_states(lnx_context *context, lnx_status status);

/* A run lists the states among the context's inputs before it chooses its runner. Within its
 * budget, it then starts them, and ends them with the status so far, which may become a failure. */
void lnx_list_states(lnx_context *context);
lnx_status lnx_start_states(lnx_context *context, lnx_error *error);
lnx_status lnx_end_states(lnx_context *context, lnx_status status, lnx_error *error);
