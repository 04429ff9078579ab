/* Cuts two forms of a model into layers that correspond. */
#pragma once

#include "api/handles.h"

/* A layer is known by the tensor that it ends in. It starts at the ends of other layers. */
typedef struct lnx_matched_layer {
    const char *names[2];           /* Of that tensor, in the first model and in the second. */
    const lnx_onnx_node *node;      /* The main one in the second model. */
    const lnx_tensor *scale, *zero; /* If the second model quantizes it. zero may be NULL. */
    bool is_output;
} lnx_matched_layer;

typedef struct lnx_matching {
    lnx_matched_layer *layers; /* In the second model's order. */
    size_t count;
} lnx_matching;

/* Matches tensors by their names, and by what quantizers make of those. If the graphs are one and
 * the same, compiled is its optimized model, and no layer ends where that would undo a fusion. */
lnx_status lnx_match_layers(const lnx_onnx_graph *first, const lnx_onnx_graph *second,
                            const lnx_model *compiled, lnx_arena *arena, lnx_matching *out,
                            lnx_error *error);
