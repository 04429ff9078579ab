/* Executors: they cut a step's work into tasks, and run vector kernels on them. */
#pragma once

#include "cpu/kernels/kernels.h"
#include "ops/ops.h"
#include "runtime/plan.h"

/* Gives the step the best executor for its node, or leaves it the reference one. An executor that
 * packs a constant releases it. Shapes may not be known yet, so an executor that keeps its operands
 * may still turn to the reference evaluator in a run. */
typedef lnx_status lnx_chooser(lnx_step *step, const lnx_kernels *kernels, lnx_error *error);
lnx_chooser lnx_choose_executor, lnx_choose_layer, lnx_choose_rnn;

static inline bool lnx_was_packed_for(const lnx_step *step, const lnx_executor *executor)
{
    return step->stored_executor && strcmp(step->stored_executor, executor->name) == 0;
}

/* A step with stored bytes has no weights to pack. Its executor takes from the stored header only
 * what the weights' values decide, works out the rest and the size again, and calls this. */
lnx_status lnx_adopt_packed(lnx_step *step, bool header_fits, size_t bytes, lnx_error *error);

/* For operators that need nothing prepared: the executor for the node, or NULL. */
typedef const lnx_executor *lnx_matcher(const lnx_node *node, const lnx_kernels *kernels);
lnx_matcher lnx_match_elementwise, lnx_match_quantize, lnx_match_rows, lnx_match_reduce,
    lnx_match_pool, lnx_match_copy, lnx_match_typed, lnx_match_indexed, lnx_match_parts,
    lnx_match_classical, lnx_match_attention, lnx_match_rope, lnx_match_cache_update,
    lnx_match_col2im;

static inline lnx_status lnx_fall_back(const lnx_job *job)
{
    return lnx_reference_executor.run(job);
}
