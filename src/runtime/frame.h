/* One caller's tensors and memory for running a plan.
 *
 * Binding is part of the run: a step infers its results' shapes only if an operand's shape differs
 * from the run before, or data decides them. With the same shapes nothing is allocated. */
#pragma once

#include "runtime/plan.h"

/* What the runs have shown of a step. */
typedef struct lnx_record {
    lnx_tensor *const *tensors; /* Its operands and results, once it has run. */
    double seconds;             /* Without the steps of its regions. */
    bool took_reference;
} lnx_record;

typedef struct lnx_frame {
    const lnx_plan *plan;
    lnx_workspace *workspace;
    lnx_tensor *slots;
    lnx_tensor **tensors; /* Each step's operands and results. */
    lnx_tensor *outputs;  /* After a run. They may be inputs of the next, which replaces them. */
    lnx_tensor *former;   /* Room for the results of any one step. */
    lnx_buffer *blocks;
    lnx_buffer *lent;           /* By slot: the caller's memory, which stands in for its block. */
    struct lnx_frame **regions; /* By step. */
    lnx_record *records;        /* By step. */
    bool *changed;     /* By slot: since the last run, its shape or what follows from shapes has. */
    size_t turn;       /* Which of its two blocks each output uses. */
    bool is_bound;     /* The last run succeeded. */
    bool was_fed_back; /* An input of the last run may lie in an output of the one before. */
    bool has_changes;  /* Some entry of changed is set. */
} lnx_frame;

/* The frame lives in the arena, but for its blocks, which lnx_frame_free frees even after a
 * failure. */
lnx_status lnx_frame_init(lnx_frame *frame, const lnx_plan *plan, lnx_workspace *workspace,
                          lnx_arena *arena, lnx_error *error);
void lnx_frame_free(lnx_frame *frame);

/* Frees the blocks, but for those that may hold an input, and leaves the frame ready to run. */
void lnx_frame_shed(lnx_frame *frame);

/* The tensor must have the input's type, and any dimension that the graph fixes. */
void lnx_frame_set_input(lnx_frame *frame, size_t index, const lnx_tensor *tensor);

/* Has the output made in that memory, if a step makes it for this output alone and it fits. */
void lnx_frame_lend_output(lnx_frame *frame, size_t index, lnx_buffer buffer);

lnx_status lnx_frame_run(lnx_frame *frame, lnx_error *error);
