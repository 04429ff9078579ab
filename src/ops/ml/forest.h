/* The constants of the forest operator, which are bytes that hold these structures.
 *
 * Every comparison is "at most". A row's features are first copied to columns of doubles, where a
 * NaN becomes -infinity for the nodes that send it left. So a step down a tree does not branch, and
 * several are taken side by side. */
#pragma once

#include "ops/ops.h"

enum { LNX_FOREST_X, LNX_FOREST_NODES, LNX_FOREST_VOTES, LNX_FOREST_COLUMNS, LNX_FOREST_SETS };

/* The roots come first. A leaf is its own left child: it reads column 0, which is always -infinity,
 * and its threshold is the position of its first vote. With a negative column, the test is whether
 * column ~column is in the set at position threshold. A set is 1 if it holds NaN or else 0, then
 * its members, then a NaN. */
typedef struct lnx_tree_node {
    double threshold;
    int32_t column;
    uint32_t left; /* Taken if the test holds. The other child comes right after it. */
} lnx_tree_node;

/* The target after the last one takes the vote of a leaf that has none. */
typedef struct lnx_vote {
    double weight;
    uint32_t target, is_last;
} lnx_vote;

/* How a column is filled. Column 0 has no entry. */
typedef struct lnx_column {
    uint32_t feature, nan_is_least;
} lnx_column;

/* Computes the rows from first up to end of a call that the shape function accepted. */
void lnx_forest_rows(const lnx_call *call, size_t first, size_t end, void *scratch);
size_t lnx_forest_scratch_bytes(const lnx_call *call);
