/* An executor is one way to run some nodes. The runtime calls executors only through this
 * interface, and a back end supplies them. */
#pragma once

#include "ir/graph.h"
#include "os/threads.h"

struct lnx_chainer;
struct lnx_frame;
struct lnx_kernels; /* Belongs to the back end. The runtime only passes it on. */

/* A step's constant weights, in the layout that its executor reads. They may come from an untrusted
 * file, so data holds only numbers to compute with, and never a pointer, an offset or a count. */
typedef struct lnx_packed {
    size_t format; /* All that the weights' values decide of the layout and of the method. */
    _Alignas(LNX_CACHE_LINE) char data[];
} lnx_packed;

enum { LNX_STORAGE_OPERANDS = 3 };

/* One run of one step. */
typedef struct lnx_job {
    lnx_call call;
    const struct lnx_kernels *kernels;
    lnx_threads *threads;
    const lnx_packed *packed;  /* NULL if the executor packs nothing. */
    struct lnx_frame *frame;   /* The frame that runs the step. */
    struct lnx_frame *regions; /* A frame for each of the node's regions. */
    bool *took_reference;      /* Where lnx_run_reference records its use, for the profile. */
    /* For each operand and then each result: the elements from one row of its last axis to the
     * next, or 0 if it is dense. NULL if all are. */
    const size_t *strides;
    /* For each of the first operands: the larger dense tensor that it is the start of along one
     * axis, or NULL. A cache_update's result lies in its cache's storage too. */
    const lnx_tensor *storages[LNX_STORAGE_OPERANDS];
} lnx_job;

static inline size_t lnx_operand_stride(const lnx_job *job, size_t operand)
{
    const lnx_tensor *x = job->call.in[operand];
    size_t stride = job->strides ? job->strides[operand] : 0;
    return stride ? stride : x->rank ? (size_t)x->dims[x->rank - 1] : 1;
}

static inline size_t lnx_result_stride(const lnx_job *job, size_t result)
{
    const lnx_tensor *y = job->call.out[result];
    size_t stride = job->strides ? job->strides[job->call.input_count + result] : 0;
    return stride ? stride : y->rank ? (size_t)y->dims[y->rank - 1] : 1;
}

typedef struct lnx_executor {
    const char *name; /* Unique among the executors that can match one node. */
    const lnx_op *op; /* The operator that it runs, or NULL if matches decides that too. */
    /* Whether the executor can run the node, whose shapes may be partly unknown. NULL accepts every
     * node of op. A stored plan may name any executor, so the answer must rest neither on
     * constants' data nor on the order in which executors are tried. */
    bool (*matches)(const lnx_node *node, const struct lnx_kernels *kernels);
    /* Computes the results, which have their shapes and memory and are not all empty. An operator
     * without a shape function is the exception: see lnx_allocates_results. */
    lnx_status (*run)(const lnx_job *job);
    /* A bit for each operand that result 0 may overwrite, if their types and shapes are equal. */
    uint32_t overwrites;
    /* Whether an operand or a result, numbered as in lnx_job.strides, may have a row stride. NULL
     * allows none. A job with strides must not fall back to the reference evaluator. */
    bool (*takes_stride)(const lnx_node *node, size_t tensor);
    const struct lnx_chainer *chainer; /* NULL, or what runs chains of such steps: see chain.h. */
    /* A bit for each operand that may be a cache in a state slot: see lnx_job.storages. */
    uint32_t takes_storage;

    /* A bit for each operand that is packed while compiling, after which a run sees only its type.
     * An executor that packs nothing leaves this field and the next three empty. */
    uint32_t packs;
    /* Finds the format from the weights' values, or returns false to leave the node to a later
     * executor. Without this function the format is 0. */
    bool (*scan)(const lnx_node *node, const struct lnx_kernels *kernels, size_t *format);
    /* The size of the packed data, or 0 for a format that the node cannot have. This is also the
     * whole check of stored weights, so it must not read constants' data. */
    size_t (*packed_size)(const lnx_node *node, const struct lnx_kernels *kernels, size_t format);
    /* Fills the data, which is zeroed, in the format that is set. threads may be NULL. The data
     * must not depend on a layer's epilogue, since a plan for fewer outputs may share it. */
    void (*pack)(const lnx_node *node, const struct lnx_kernels *kernels, lnx_threads *threads,
                 lnx_packed *packed);
    /* Whether steps with this pack function share their data if they pack the same constants. It
     * suits a product whose data depends on no attribute but its kind and its weights' layout. */
    bool shares_packed;
} lnx_executor;

static inline bool lnx_executor_matches(const lnx_executor *executor, const lnx_node *node,
                                        const struct lnx_kernels *kernels)
{
    return (!executor->op || executor->op == node->op) &&
           (!executor->matches || executor->matches(node, kernels));
}

/* Runs the job on the reference evaluator. An executor that packs nothing may fall back to this,
 * for shapes or values that only a run shows and that its kernels cannot take. */
lnx_status lnx_run_reference(const lnx_job *job);

extern const lnx_executor lnx_reference_executor;
