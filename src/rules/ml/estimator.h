/* The steps that ai.onnx.ml's estimators share: reading features, and making scores and labels. */
#pragma once

#include "import/expand.h"
#include "rules/lowering.h"

enum { LNX_LATEST_ML = 5 };

/* The numbers are those of TreeEnsemble's post_transform. */
typedef enum lnx_post_transform {
    LNX_AS_IS,
    LNX_BY_SOFTMAX,
    LNX_BY_LOGISTIC,
    LNX_BY_SOFTMAX_ZERO,
    LNX_BY_PROBIT
} lnx_post_transform;

lnx_post_transform lnx_read_transform(const lnx_node_context *n);
lnx_value *lnx_transform_scores(lnx_builder *b, lnx_value *scores, lnx_post_transform transform);

/* Returns the number of entries in a list or a tensor, or 0 if the node does not have it. */
size_t lnx_attr_length(const lnx_node_context *n, const char *name);

/* Returns the first of the attributes that the node has and that is not empty, or NULL. */
lnx_value *lnx_first_attr(const lnx_node_context *n, const char *const *names);
#define LNX_FIRST_ATTR(n, ...) lnx_first_attr(n, (const char *const[]){__VA_ARGS__, NULL})

/* Returns the class labels, and refuses a node that has none. */
lnx_value *lnx_class_labels(const lnx_node_context *n);

/* Returns input 0 as a float32 matrix. A vector is one row. */
lnx_value *lnx_feature_rows(const lnx_node_context *n);

/* Returns the label of each row's highest score. The first wins a tie. */
lnx_value *lnx_best_label(lnx_builder *b, lnx_value *scores, lnx_value *labels);

/* Makes two columns from a binary classifier's one: total - score, and score. */
lnx_value *lnx_both_classes(lnx_builder *b, lnx_value *score, double total);
