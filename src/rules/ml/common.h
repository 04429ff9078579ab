/* What the rules of ai.onnx.ml share. */
#pragma once

#include "import/expand.h"
#include "rules/lowering.h"

enum { LNX_LATEST_ML = 5 };

/* Numbered as in TreeEnsemble. */
typedef enum lnx_transform {
    LNX_AS_IS,
    LNX_BY_SOFTMAX,
    LNX_BY_LOGISTIC,
    LNX_BY_SOFTMAX_ZERO,
    LNX_BY_PROBIT
} lnx_transform;

lnx_transform lnx_read_transform(const lnx_node_context *n);
lnx_value *lnx_transformed(lnx_builder *b, lnx_value *scores, lnx_transform transform);

/* The entries of a list, which is 0 if the node does not have it. */
size_t lnx_attr_length(const lnx_node_context *n, const char *name);

/* The first of the attributes that the node has and that is not empty, or NULL. */
lnx_value *lnx_first_attr(const lnx_node_context *n, const char *const *names);
#define LNX_FIRST_ATTR(n, ...) lnx_first_attr(n, (const char *const[]){__VA_ARGS__, NULL})

/* Refuses a node that has none. */
lnx_value *lnx_class_labels(const lnx_node_context *n);

/* Input 0 as a float32 matrix. A vector is one row. */
lnx_value *lnx_feature_rows(const lnx_node_context *n);

/* The label of each row's highest score, or of the first of them. */
lnx_value *lnx_best_label(lnx_builder *b, lnx_value *scores, lnx_value *labels);

/* Two columns from a binary classifier's one: total - score, and score. */
lnx_value *lnx_both_classes(lnx_builder *b, lnx_value *score, double total);
