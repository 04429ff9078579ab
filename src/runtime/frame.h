/* One caller's tensors and memory for running a plan.
 *
 * Reshaping is part of the run: a step infers its results' shapes only if an operand's shape
 * differs from the run before, or data decides them. With the same shapes nothing is allocated. */
#pragma once

#include "runtime/plan.h"
#include "runtime/state.h"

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
    double seconds;             /* Its time, without that of its regions' steps. */
    bool took_reference;
} lnx_step_profile;

typedef struct lnx_frame {
    const lnx_plan *plan;
    lnx_workspace *workspace;
    lnx_tensor *slots;
    lnx_tensor **tensors;    /* Each step's operands and results. */
    size_t *strides;         /* By slot: its row stride, or 0 if it is dense. */
    size_t *tensor_strides;  /* The same for each of tensors, in the steps that have strides. */
    lnx_buffer *wholes;      /* By slot: the memory that a concat's first part took for it. */
    lnx_tensor *outputs;     /* The last run's outputs, which may be inputs of the next. */
    lnx_tensor *old_results; /* Room for any one step's shapes from the run before. */
    /* By number in the plan: the member of its ring that was used last. */
    lnx_allocation **allocations;
    /* The allocation that holds each slot and each output, which may be another frame's. NULL for a
     * constant. */
    lnx_allocation **holders, **output_holders;
    lnx_allocation **pinned; /* By output: what is pinned for the caller, or NULL. */
    lnx_allocation external; /* The holder of other memory, such as the caller's. */
    lnx_arena *arena;
    bool has_states;            /* Some input is a state slot. */
    lnx_buffer *bound_outputs;  /* By slot: the caller's memory for the value, if any. */
    struct lnx_frame **regions; /* By step: a frame for each region. */
    lnx_step_profile *profiles; /* By step. */
    /* By slot: whether its shape differs from the last run, or a value that follows shapes was
     * computed again. */
    bool *changed;
    bool has_shapes;  /* The slots have the shapes of the last run, which succeeded. */
    bool has_changes; /* Some entry of changed is set. */
} lnx_frame;

/* The frame lives in the arena, except for its buffers, which lnx_frame_free frees even after a
 * failure. */
lnx_status lnx_frame_init(lnx_frame *frame, const lnx_plan *plan, lnx_workspace *workspace,
                          lnx_arena *arena, lnx_error *error);
void lnx_frame_free(lnx_frame *frame);

/* Frees the buffers that are not pinned, and leaves the frame ready to run. */
void lnx_frame_trim(lnx_frame *frame);

/* The tensor must have the input's type, and any dimension that the graph fixes. */
void lnx_frame_set_input(lnx_frame *frame, size_t index, const lnx_tensor *tensor);

/* Makes a state's value an input of the next run, which may extend it, and binds its output. */
lnx_status lnx_frame_set_state(lnx_frame *frame, size_t index, lnx_state *state, lnx_error *error);

/* If the inputs may lie in the last run's outputs, pins those until the next call. That run must
 * have succeeded, and the next one's inputs must be set. */
void lnx_frame_pin_fed_back(lnx_frame *frame);

/* Makes runs compute the output in that buffer, if it fits and is a result that no other output
 * shares. */
void lnx_frame_bind_output(lnx_frame *frame, size_t index, lnx_buffer buffer);

lnx_status lnx_frame_run(lnx_frame *frame, lnx_error *error);

/* ---- For the rest of the runtime ---- */

/* value may be NULL, which gives NULL. */
static inline lnx_tensor *lnx_frame_tensor(const lnx_frame *frame, lnx_value *value)
{
    if (!value)
        return NULL;
    return lnx_is_constant(value) ? &value->type : &frame->slots[value->slot];
}

static inline void lnx_note_change(lnx_frame *frame, size_t slot)
{
    frame->changed[slot] = frame->has_changes = true;
}

static inline lnx_allocation *lnx_frame_holder(const lnx_frame *frame, const lnx_value *value)
{
    return lnx_is_constant(value) ? NULL : frame->holders[value->slot];
}

/* Makes a value of the frame an input of one of its regions, without copying it. */
void lnx_frame_pass(const lnx_frame *frame, lnx_value *value, lnx_frame *region, size_t index);

/* Gives the value an allocation in which nothing alive lies, and makes that its holder. */
lnx_status lnx_frame_claim(lnx_frame *frame, const lnx_value *value, lnx_allocation **out,
                           lnx_error *error);

/* Copies a result that lies in an operand or a region's output to its own memory, if a later
 * step might write over it. */
lnx_status lnx_frame_preserve(lnx_frame *frame, const lnx_value *value, lnx_error *error);
