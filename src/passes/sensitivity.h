/* Finds the rounding-sensitive values: those whose last bits a later operator can magnify.
 * Floor(41 * (1 / 41)) is 0, so a pass may change how a value is rounded only if it is not one. */
#pragma once

#include "ir/graph.h"

/* Sets each value's is_sensitive to whether it reaches one of the hazards, within or across
 * regions. Takes linear time, and overwrites the values' scratch. */
void lnx_mark_sensitive(lnx_graph *graph, lnx_hazards hazards);

/* Whether the node's first result is marked. A node made since the marking never is. */
static inline bool lnx_is_sensitive(const lnx_node *node)
{
    return node->out[0]->is_sensitive;
}
