/* Decision trees as a model states them, and their translation to the forest operator. */
#pragma once

#include "rules/ml/common.h"

/* Numbered as in TreeEnsemble. */
typedef enum lnx_test {
    LNX_IS_AT_MOST,
    LNX_IS_BELOW,
    LNX_IS_AT_LEAST,
    LNX_IS_ABOVE,
    LNX_IS_EQUAL,
    LNX_IS_UNEQUAL,
    LNX_IS_MEMBER,
    LNX_IS_LEAF
} lnx_test;

typedef struct lnx_decision {
    lnx_test test;
    bool nan_passes;
    int64_t feature;
    double threshold;
    size_t children[2]; /* For a test that holds, and for one that fails. */
} lnx_decision;

typedef struct lnx_leaf_weight {
    size_t node;
    int64_t target;
    double weight;
} lnx_leaf_weight;

/* The positions of nodes must be in range. lnx_emit_forest checks all else. */
typedef struct lnx_trees {
    lnx_decision *nodes;
    lnx_leaf_weight *weights;
    size_t *roots;
    size_t node_count, weight_count, root_count;
    const lnx_tensor *members; /* For each test of membership in turn, ended by a NaN. Or NULL. */
    int64_t target_count;
    lnx_reduce_kind aggregate;
} lnx_trees;

/* The scores for input 0, as [rows, targets]: float64 for an input of that type, or else float32.
 */
lnx_value *lnx_emit_forest(lnx_node_context *n, const lnx_trees *trees);
