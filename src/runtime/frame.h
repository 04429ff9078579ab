/* One caller's tensors and memory for running a plan.
 *
 * Binding is part of the run: from the first shape that differs from the run before, each step
 * infers its results' shapes before it runs. Otherwise nothing is inferred or allocated. */
#pragma once

#include "runtime/plan.h"

typedef struct lnx_frame {
    const lnx_plan *plan;
    lnx_workspace *workspace;
    lnx_tensor *slots;
    lnx_tensor **tensors; /* Each step's operands and results. */
    lnx_tensor *outputs;  /* After a run. Their data is valid until the next run ends. */
    lnx_tensor *former;   /* Room for the results of any one step. */
    lnx_buffer *blocks;
    struct lnx_frame **regions; /* By step. */
    bool *took_reference;       /* By step, in the last run. */
    double *seconds;            /* By step, added to if it is set. */
    size_t turn;                /* Which of its two blocks each output uses. */
    bool is_bound;
} lnx_frame;

/* The frame lives in the arena, but for its blocks, which lnx_frame_free frees even after a
 * failure. */
lnx_status lnx_frame_init(lnx_frame *frame, const lnx_plan *plan, lnx_workspace *workspace,
                          lnx_arena *arena, lnx_error *error);
void lnx_frame_free(lnx_frame *frame);

/* The tensor must have the input's type, and any dimension that the graph fixes. */
void lnx_frame_set_input(lnx_frame *frame, size_t index, const lnx_tensor *tensor);

lnx_status lnx_frame_run(lnx_frame *frame, lnx_error *error);
