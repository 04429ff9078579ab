#include "rules/standard/deferred_error.h"

void lnx_begin_attempt(lnx_builder *b, lnx_attempt *attempt)
{
    attempt->error.message[0] = '\0';
    attempt->outer = b->error;
    if (b->status == LNX_OK)
        b->error = &attempt->error;
}

lnx_value *lnx_end_attempt(lnx_builder *b, const lnx_attempt *attempt, bool may_defer)
{
    b->error = attempt->outer;
    if (!*attempt->error.message || b->status == LNX_OK)
        return NULL;
    if (b->error)
        *b->error = attempt->error;
    if (b->status != LNX_INVALID_MODEL || b->is_malformed || !may_defer)
        return NULL;
    b->status = LNX_OK;
    lnx_string message = {attempt->error.message, strlen(attempt->error.message)};
    return lnx_constant(b, &(lnx_tensor){.dtype = LNX_STRING, .data = &message});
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
