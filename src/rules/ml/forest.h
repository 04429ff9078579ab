/* Decision trees as a model states them, and their translation to the forest operator. */
#pragma once

#include "rules/ml/estimator.h"

/* The numbers are those of TreeEnsemble's nodes_modes. */
typedef enum lnx_tree_test {
    LNX_IS_AT_MOST,
    LNX_IS_BELOW,
    LNX_IS_AT_LEAST,
    LNX_IS_ABOVE,
    LNX_IS_EQUAL,
    LNX_IS_UNEQUAL,
    LNX_IS_MEMBER,
    LNX_IS_LEAF
} lnx_tree_test;

typedef struct lnx_decision {
    lnx_tree_test test;
    bool nan_passes;
    int64_t feature;
    double threshold;
    size_t children[2]; /* The next node if the test holds, and if it fails. */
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
    const lnx_tensor *members; /* Each membership test's set in turn, ended by NaN. May be NULL. */
    int64_t target_count;
    lnx_reduce_kind aggregate;
} lnx_trees;

/* Returns input 0's scores as [rows, targets], in float32 unless the input is float64. */
lnx_value *lnx_emit_forest(lnx_node_context *n, const lnx_trees *trees);
