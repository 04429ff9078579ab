/* A fault in a branch or a loop's body that may never run. Exporters write regions that only suit
 * other shapes than the model's, so such a fault is left for the run that reaches it. */
#pragma once

#include "import/rule.h"

/* Holds the builder's error while a region is built. */
typedef struct lnx_attempt {
    lnx_error error, *outer;
} lnx_attempt;

void lnx_begin_attempt(lnx_builder *b, lnx_attempt *attempt);

/* If the region has a fault that may be deferred, takes the error back and gives its message as a
 * constant. Otherwise gives NULL. A fault that any shapes would show is never deferred. */
lnx_value *lnx_end_attempt(lnx_builder *b, const lnx_attempt *attempt, bool may_defer);

/* A region that fails with the message, and whose inputs and outputs have those types. */
lnx_graph *lnx_failing_region(lnx_builder *b, lnx_value *message, const lnx_value_type *inputs,
                              size_t input_count, const lnx_value_type *outputs,
                              size_t output_count);
