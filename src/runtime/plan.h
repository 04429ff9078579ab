/* A compiled graph: for each node, how it runs and where its results live. Nothing in a plan
 * depends on the sizes of the inputs, and nothing in it changes during a run. */
#pragma once

#include "runtime/executor.h"

typedef struct lnx_step {
    lnx_node *node;
    const lnx_executor *executor;
    const char *kernel;       /* The name in profiles: "OPERATOR.EXECUTOR". */
    const lnx_packed *packed; /* NULL if the executor packs nothing. */
    size_t packed_bytes;      /* The size of packed, in whole cache lines. */
    size_t packed_at;         /* Its offset, if the distinct data of all steps are put in a row. */
    lnx_buffer packed_memory; /* Holds packed, unless the step borrows that. */
    struct lnx_plan *regions;
    size_t first_tensor;  /* Where the step's tensors start in lnx_frame.tensors. */
    atomic_size_t *draws; /* How often a random step has run, in all contexts. Else NULL. */
    bool is_view;         /* The result is the first operand's memory. */
    bool follows_shapes;  /* The results are short, and change only when some shape does. */
    bool decides_shapes;  /* The results' shapes depend on data. */
    bool has_strides;     /* Some operand or result may have a row stride. */
    uint8_t chain_before, chain_after; /* The steps of its chain that precede and follow it. */
} lnx_step;

#define LNX_NO_ALLOCATION SIZE_MAX

/* A value that lies in the memory of a larger one, as a range of one axis. The lengths along that
 * axis are fixed, and all other sizes may change. It is dense if the axes before that one have one
 * element. Otherwise it has the whole's row stride if it may, and else falls back to a copy. */
typedef struct lnx_subtensor {
    /* For a cut, its step's operand. Else the outermost concat's result, which is its own whole
     * too. NULL if the value has memory of its own. */
    const lnx_value *whole;
    size_t start;
    int axis;
    bool is_cut;   /* It is a result of a split or a slice, and is not written. */
    bool is_first; /* It is computed before the rest of its whole, and takes the memory for all. */
    bool has_stride; /* The axis is the last, and all steps that read or write it take a stride. */
    bool needs_one_image; /* It falls back whenever the batch is larger than 1. */
} lnx_subtensor;

/* A value that is not a constant. Its index in the plan is value->slot. */
typedef struct lnx_slot {
    size_t allocation; /* The number of its allocation. An input or a view has none. */
    size_t last_use;   /* The last step that reads its memory, or step_count for an output. */
    bool is_output;    /* It outlasts the run, so that it can be an input of the next. */
    bool is_cache;     /* It is an input that a state slot may extend in place. */
    size_t outputs;    /* How many of the graph's outputs are this value or a view of it. */
    lnx_subtensor subtensor;
} lnx_slot;

/* The value whose memory a chain of views shows. */
static inline const lnx_value *lnx_viewed_value(const lnx_value *value)
{
    while (value->producer && value->producer->op->traits & LNX_VIEW)
        value = value->producer->in[0];
    return value;
}

typedef struct lnx_plan {
    lnx_graph *graph;
    lnx_step *steps;
    lnx_slot *slots;
    /* For each of the graph's outputs, the allocation that it is copied to if its memory would not
     * outlast the run. */
    size_t *output_copies;
    bool *outputs_stay; /* For each output: whether its own memory always outlasts the run. */
    size_t step_count, slot_count, allocation_count, tensor_count;
    /* Whether this is a plan for the reference evaluator, which is the oracle for all others. Every
     * step then infers and computes its results in each run, and no two values share memory. */
    bool is_literal;
} lnx_plan;

/* Lists the steps of a swept graph and its regions, without executors. The plan
 * lives in the arena, but for what is packed, which lnx_plan_free frees even after a failure. */
lnx_status lnx_plan_steps(lnx_plan *plan, lnx_graph *graph, bool is_literal, lnx_arena *arena,
                          lnx_error *error);

/* Gives the step its executor and its kernel's name. Releases the operands that the executor packs,
 * so the step must have its packed weights by then. */
lnx_status lnx_set_executor(lnx_step *step, const lnx_executor *executor, lnx_arena *arena,
                            lnx_error *error);

/* Shares allocations between values whose lifetimes do not overlap. Steps need their executors. */
lnx_status lnx_plan_memory(lnx_plan *plan, lnx_arena *arena, lnx_error *error);

void lnx_plan_free(lnx_plan *plan);
