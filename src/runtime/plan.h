/* A compiled graph: for each node, how it runs and where its results live. Nothing in a plan
 * depends on the sizes of the inputs, and nothing in it changes during a run. */
#pragma once

#include "ir/graph.h"
#include "os/file.h"
#include "os/threads.h"

struct lnx_frame;
struct lnx_kernels;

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

/* One run of one step. */
typedef struct lnx_job {
    lnx_call call;
    const struct lnx_kernels *kernels;
    lnx_threads *threads;
    const void *packed;        /* What was prepared for the step while compiling. */
    struct lnx_frame *frame;   /* The frame that runs the step. */
    struct lnx_frame *regions; /* One for each of the node's regions. */
    bool *took_reference;      /* Set by the reference executor, also as another's fallback. */
} lnx_job;

typedef struct lnx_executor {
    const char *name;
    /* A bit for each operand that result 0 may overwrite, if their types and shapes are equal. */
    uint32_t overwrites;
    /* The results have their shapes and memory, and are not all empty. But see
     * lnx_places_results. */
    lnx_status (*run)(const lnx_job *job);
} lnx_executor;

extern const lnx_executor lnx_reference_executor, lnx_direct_executor, lnx_if_executor,
    lnx_loop_executor;

typedef struct lnx_step {
    lnx_node *node;
    const lnx_executor *executor;
    const char *kernel; /* "OPERATOR.EXECUTOR" */
    lnx_buffer packed;  /* Holds no pointers. */
    /* If the step comes from a file, what that says was packed: untrusted, and aligned. A cache
     * line of it can be read even if it is empty. */
    lnx_bytes stored;
    const char *stored_executor;
    lnx_threads *packers; /* May be NULL. */
    struct lnx_plan *regions;
    size_t first_tensor;  /* Where its operands, and then its results, stand in a frame's list. */
    atomic_size_t *draws; /* How often a random step has run, in all contexts. Else NULL. */
    bool is_view;         /* Its result is its first operand's memory. */
    bool follows_shapes;  /* Its results are short, and change only when some shape does. */
    bool decides_shapes;  /* Its results' shapes depend on data. */
} lnx_step;

#define LNX_NO_BLOCK SIZE_MAX

/* A value that is not a constant. Its index in the plan is value->slot. */
typedef struct lnx_slot {
    size_t block;    /* The block of memory that holds it. An input or a view has none. */
    size_t last_use; /* The last step that reads its memory, or step_count for an output. */
    bool is_output;  /* Its block outlasts the run, so that it can be an input of the next. */
} lnx_slot;

typedef struct lnx_plan {
    lnx_graph *graph;
    lnx_step *steps;
    lnx_slot *slots;
    /* For each of the graph's outputs, the block that it is copied to if its memory would not
     * outlast the run, or LNX_NO_BLOCK if it is always made where it can stay. */
    size_t *output_copies;
    size_t step_count, slot_count, block_count, tensor_count;
    /* The plan of the reference evaluator, which is the oracle for all others. Every step infers
     * and computes its results in each run, and no two values share memory. */
    bool is_literal;
} lnx_plan;

/* Lists the steps of a swept graph and its regions, each with the reference executor. The plan
 * lives in the arena, but for what is packed, which lnx_plan_free frees even after a failure. */
lnx_status lnx_plan_steps(lnx_plan *plan, lnx_graph *graph, bool is_literal, lnx_arena *arena,
                          lnx_error *error);

/* Once the executors are chosen, shares blocks between values whose lifetimes do not overlap. */
lnx_status lnx_plan_memory(lnx_plan *plan, lnx_arena *arena, lnx_error *error);

void lnx_plan_free(lnx_plan *plan);
