/* Finds the values whose last bits matter. Floor(41 * (1 / 41)) is 0, so a pass may round a value
 * otherwise than the model does only if no later operator can tell. */
#pragma once

#include "ir/graph.h"

typedef enum lnx_breaks {
    LNX_JUMPS = 1, /* Of Floor, a comparison, a cast to an integer and their like. */
    LNX_EDGES = 2, /* Where a root, a logarithm or a quotient stops being finite. */
    LNX_JUMPS_AND_EDGES = LNX_JUMPS | LNX_EDGES
} lnx_breaks;

/* The lowest bit of a value's index. The others start as 0, and are the pass's own. */
enum { LNX_TIPS = 1 };

/* Marks each result that reaches such a break, within or across regions, in linear time. */
void lnx_mark_tipping(lnx_graph *graph, lnx_breaks breaks);

/* For a node that was there at the marking. */
static inline bool lnx_may_tip(const lnx_node *node)
{
    return node->out[0]->index & LNX_TIPS;
}
