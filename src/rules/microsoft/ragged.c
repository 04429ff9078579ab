#include "rules/microsoft/ragged.h"

lnx_ragged lnx_read_ragged(lnx_node_context *n, lnx_term *bounds, lnx_term *x)
{
    bounds =
        lnx_term_with_shape(n, LNX_THE_LENGTHS, lnx_apply_cast(n, bounds, LNX_INT64), INTS(-1));
    lnx_term *ends = lnx_apply_slice(n, bounds, 0, 1, INT64_MAX);
    lnx_term *lengths = APPLY("Sub", ends, lnx_apply_slice(n, bounds, 0, 0, -1));
    lengths = lnx_term_in_range(n, LNX_A_LENGTH, lengths, 0, NULL);
    lnx_term *total = APPLY_ALONG("Concat", 0, INTS(0), lnx_term_sizes(n, x, 0, 1));
    lnx_term *excess = APPLY("Sub", APPLY("Gather", bounds, INTS(0, -1)), total);
    excess = lnx_term_in_range(n, LNX_THE_OFFSET, excess, 0, INTS(1));
    ends = APPLY("Add", ends, APPLY("ReduceSum", excess)); /* Adding 0 keeps the check alive. */
    return (lnx_ragged){APPLY("Sub", ends, lengths), ends};
}

lnx_term *lnx_find_sequences(lnx_node_context *n, lnx_term *positions, lnx_term *ends)
{
    lnx_term *is_past = APPLY("GreaterOrEqual", APPLY("Unsqueeze", positions, INTS(1)), ends);
    return LNX_APPLY(n, "ReduceSum", LNX_WITH(LNX_INT("keepdims", 0)),
                     lnx_apply_cast(n, is_past, LNX_INT64), INTS(1));
}
