#include "rules/standard/deferred_error.h"

#include <stdlib.h>

void lnx_begin_attempt(lnx_builder *b, lnx_attempt *attempt)
{
    *attempt = (lnx_attempt){.outer = b->error};
    if (b->status != LNX_OK)
        return;
    attempt->error = calloc(1, sizeof *attempt->error);
    if (attempt->error)
        b->error = attempt->error;
    else
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
}

static lnx_value *pass_on_or_defer(lnx_builder *b, const lnx_error *error, bool may_defer)
{
    if (!error || !*error->message || b->status == LNX_OK)
        return NULL;
    if (b->error)
        *b->error = *error;
    if (b->status != LNX_INVALID_MODEL || b->is_malformed || !may_defer)
        return NULL;
    b->status = LNX_OK;
    lnx_string message = {error->message, strlen(error->message)};
    return lnx_constant(b, &(lnx_tensor){.dtype = LNX_STRING, .data = &message});
}

lnx_value *lnx_end_attempt(lnx_builder *b, const lnx_attempt *attempt, bool may_defer)
{
    b->error = attempt->outer;
    lnx_value *deferred = pass_on_or_defer(b, attempt->error, may_defer);
    free(attempt->error);
    return deferred;
}

lnx_graph *lnx_failing_region(lnx_builder *b, lnx_value *message, const lnx_value_type *inputs,
                              size_t input_count, const lnx_value_type *outputs,
                              size_t output_count)
{
    lnx_graph *outer = lnx_open_region(b, inputs, input_count, output_count), *region = b->graph;
    if (!b->status)
        lnx_append_typed(b, &lnx_op_fail, NULL, &message, 1, outputs, region->outputs,
                         output_count);
    lnx_close_region(b, outer);
    return b->status ? NULL : region;
}
