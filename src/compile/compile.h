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
