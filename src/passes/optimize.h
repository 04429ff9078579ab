/* Rewrites of the core IR that keep its meaning and suit the kernels. docs/passes.md has more. */
#pragma once

#include "ir/graph.h"

/* Runs every pass in order, and leaves the module swept and verified. */
lnx_status lnx_optimize(lnx_module *module, lnx_error *error);

/* For a module that has lost outputs: removes what only those needed. With fuses, which is for one
 * that has been optimized, it also makes the fusions that they blocked. */
lnx_status lnx_optimize_again(lnx_module *module, bool fuses, lnx_error *error);

/* Keeps only the last index of an output's last axis but one. It comes before lnx_optimize. */
lnx_status lnx_keep_last_row(lnx_module *module, size_t output, lnx_error *error);
