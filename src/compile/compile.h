/* From imported IR to a plan. */
#pragma once

#include "runtime/plan.h"

/* Optimizes the module, chooses each step's executor and packs its weights. Without kernels the
 * module runs as it is written, on the reference evaluator. Afterwards no constant borrows from a
 * file. threads may be NULL. The plan needs lnx_plan_free, also after a failure. */
lnx_status lnx_compile(lnx_module *module, const struct lnx_kernels *kernels, lnx_threads *threads,
                       lnx_plan *plan, lnx_error *error);

/* Does all that lnx_compile does except optimizing. */
lnx_status lnx_compile_as_is(lnx_module *module, const struct lnx_kernels *kernels,
                             lnx_threads *threads, lnx_plan *plan, lnx_error *error);

#define LNX_NO_OUTPUT SIZE_MAX

/* Some of the outputs of a compiled module. */
typedef struct lnx_subset {
    const lnx_module *module;
    const lnx_plan *plan;
    const struct lnx_kernels *kernels;
    /* Indices of its outputs, or LNX_NO_OUTPUT for a constant in its place. */
    const size_t *outputs;
    size_t output_count;
} lnx_subset;

/* Fills an empty module and plan with only what the subset needs, and with all the inputs. They
 * borrow constants and packed weights from the whole, and need freeing after a failure too. */
lnx_status lnx_compile_subset(const lnx_subset *subset, lnx_module *module, lnx_plan *plan,
                              lnx_error *error);
