/* Rewrites of the core IR that keep its meaning and suit the kernels. docs/passes.md has more. */
#pragma once

#include "ir/graph.h"

/* Runs every pass in order, and leaves the module swept and verified. */
lnx_status lnx_optimize(lnx_module *module, lnx_error *error);
