/* Defers an error in a branch or a loop's body to the run that reaches it. Exporters write regions
 * that suit only other shapes than the model's, and such a region may never run. */
#pragma once

#include "import/rule.h"

/* An attempt captures the builder's error while a region is built. */
typedef struct lnx_attempt {
    lnx_error *error, *outer; /* On the stack, nested regions' errors would fill a small one. */
} lnx_attempt;

void lnx_begin_attempt(lnx_builder *b, lnx_attempt *attempt);

/* If the region has an error that may be deferred, clears it and returns its message as a constant.
 * Otherwise returns NULL. An error that would occur with any shapes is never deferred. */
lnx_value *lnx_end_attempt(lnx_builder *b, const lnx_attempt *attempt, bool may_defer);

/* Returns a region with those inputs and outputs that fails with the message when it runs. */
lnx_graph *lnx_failing_region(lnx_builder *b, lnx_value *message, const lnx_value_type *inputs,
                              size_t input_count, const lnx_value_type *outputs,
                              size_t output_count);
