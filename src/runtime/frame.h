/* One caller's tensors and memory for running a plan.
 *
 * Binding is part of the run: a step infers its results' shapes only if an operand's shape differs
 * from the run before, or data decides them. With the same shapes nothing is allocated. */
#pragma once

#include "runtime/allocation.h"
#include "runtime/plan.h"

/* What all the steps of one caller's run share. */
typedef struct lnx_workspace {
    const struct lnx_kernels *kernels;
    lnx_threads *threads;
    lnx_buffer scratch; /* Free for any step to use while it runs. */
    lnx_arena heap;     /* The bytes of strings and the items of containers, for one run. */
    double clock;       /* When the last step ended, while profiling. */
    bool is_profiling;
    lnx_cancel_token cancel;
} lnx_workspace;

/* What the runs have shown of a step. */
typedef struct lnx_step_profile {
    lnx_tensor *const *tensors; /* Its operands and results, once it has run. */
    double seconds;             /* Without the steps of its regions. */
    bool took_reference;
} lnx_step_profile;

typedef struct lnx_frame {
    const lnx_plan *plan;
    lnx_workspace *workspace;
    lnx_tensor *slots;
    lnx_tensor **tensors;    /* Each step's operands and results. */
    lnx_tensor *outputs;     /* After a run. They may be inputs of the next, which replaces them. */
    lnx_tensor *former;      /* Room for the results of any one step. */
    lnx_allocation **blocks; /* Of each ring, the block that was used last. */
    /* The block that holds each slot and each output, which may be another frame's. NULL for a
     * constant. */
    lnx_allocation **holders, **output_holders;
    lnx_allocation **pinned; /* By output: the block that is pinned for the caller, or NULL. */
    lnx_allocation foreign;  /* Stands for memory that is no block, such as the caller's. */
    lnx_arena *arena;
    lnx_buffer *bound_outputs;  /* By slot: the caller's memory, which stands in for its block. */
    struct lnx_frame **regions; /* By step. */
    lnx_step_profile *profiles; /* By step. */
    bool *changed;    /* By slot: since the last run, its shape or what follows from shapes has. */
    bool is_bound;    /* The last run succeeded. */
    bool has_changes; /* Some entry of changed is set. */
} lnx_frame;

/* The frame lives in the arena, but for its blocks, which lnx_frame_free frees even after a
 * failure. */
lnx_status lnx_frame_init(lnx_frame *frame, const lnx_plan *plan, lnx_workspace *workspace,
                          lnx_arena *arena, lnx_error *error);
void lnx_frame_free(lnx_frame *frame);

/* Frees the blocks, but for the pinned ones, and leaves the frame ready to run. */
void lnx_frame_trim(lnx_frame *frame);

/* The tensor must have the input's type, and any dimension that the graph fixes. */
void lnx_frame_set_input(lnx_frame *frame, size_t index, const lnx_tensor *tensor);

/* After a run that succeeded, and once the next one's inputs are set: if they may lie in that run's
 * outputs, keeps later runs from writing there, until the next call. */
void lnx_frame_pin_fed_back(lnx_frame *frame);

/* Has the output made in that memory, if a step makes it for this output alone and it fits. */
void lnx_frame_bind_output(lnx_frame *frame, size_t index, lnx_buffer buffer);

lnx_status lnx_frame_run(lnx_frame *frame, lnx_error *error);

/* ---- For the executors of control flow ---- */

static inline lnx_allocation *lnx_frame_holder(const lnx_frame *frame, const lnx_value *value)
{
    return lnx_is_constant(value) ? NULL : frame->holders[value->slot];
}

/* Makes a value of the frame an input of one of its regions, without copying it. */
void lnx_frame_pass(const lnx_frame *frame, lnx_value *value, lnx_frame *region, size_t index);

/* The value's block, in which nothing alive lies. It becomes the value's holder. */
lnx_status lnx_frame_claim(lnx_frame *frame, const lnx_value *value, lnx_allocation **out,
                           lnx_error *error);

/* For a result that lies in an operand or in a region's output: copies it to its own block, if a
 * later step might write over it. */
lnx_status lnx_frame_secure(lnx_frame *frame, const lnx_value *value, lnx_error *error);
