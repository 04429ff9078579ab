/* Cuts two forms of a model into layers that correspond. */
#pragma once

#include "api/model.h"

/* A layer is a run of nodes, known by the tensor that it ends in. It starts where others end. */
typedef struct lnx_matched_layer {
    const char *names[2];           /* That tensor's names in the first model and in the second. */
    const lnx_onnx_node *node;      /* The layer's main node in the second model. */
    const lnx_tensor *scale, *zero; /* NULL unless the second model quantizes the tensor. */
    bool is_output;
} lnx_matched_layer;

typedef struct lnx_matching {
    lnx_matched_layer *layers; /* In the second model's order. */
    size_t count;
} lnx_matching;

/* Matches tensors by their names, and by the names that quantizers derive from those. If both are
 * the same graph, compiled is its optimized model, and no layer ends inside a fused step. Otherwise
 * compiled is NULL. */
lnx_status lnx_match_layers(const lnx_onnx_graph *first, const lnx_onnx_graph *second,
                            const lnx_model *compiled, lnx_arena *arena, lnx_matching *out,
                            lnx_error *error);
