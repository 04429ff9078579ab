/* A model that is being quantized: an editor whose values have types, and the list of its layers.
 *
 * Its functions are inlined and its nodes are sorted. Each value that follows from initializers
 * alone has its data, whatever nodes compute it, unless a DequantizeLinear is among them. */
#pragma once

#include "api/options.h"
#include "export/export.h"
#include "onnx/edit.h"

typedef enum lnx_layer_kind {
    LNX_KIND_CONV,           /* w is [filters, channels / group, kernel...]. */
    LNX_KIND_CONV_TRANSPOSE, /* w is [channels, filters / group, kernel...]. */
    LNX_KIND_DENSE,          /* MatMul or Gemm with a constant matrix as input 1. */
    LNX_KIND_PRODUCT,        /* Any other MatMul, or Gemm. Either operand may be constant. */
    LNX_KIND_TABLE           /* Gather of a constant matrix's rows. x is the indices. */
} lnx_layer_kind;

/* A layer of float32, float16 or bfloat16 that is not quantized yet. */
typedef struct lnx_draft_layer {
    lnx_layer_kind kind;
    lnx_edit_node *node;
    const char *name;      /* The node's, or else its output's. */
    lnx_edit_value *x, *w; /* As they were when the draft was opened. */
    bool is_transposed;    /* Whether a dense layer's w is [columns, depth]. */
} lnx_draft_layer;

/* It borrows from its source, and must not move. A zeroed draft can be closed. */
typedef struct lnx_draft {
    lnx_editor editor;
    lnx_draft_layer *layers; /* In the graph's order, and the same for any opset. */
    size_t layer_count;
    int opset;
    const lnx_onnx_model *source;
    lnx_exported exported;
    lnx_onnx_model model; /* What lnx_draft_finish has made. */
} lnx_draft;

/* Raises the model's opset to min_opset if it is lower. The draft needs closing after a failure
 * too. Errors leave out the file's name. */
lnx_status lnx_draft_open(lnx_draft *draft, const lnx_onnx_model *source,
                          const lnx_options *options, int min_opset, lnx_error *error);
void lnx_draft_close(lnx_draft *draft);

/* Sets draft->model to the graph as it is now, with the domains that it uses. The model can be
 * compiled, written, or opened as another draft. Editing may go on. */
lnx_status lnx_draft_finish(lnx_draft *draft, lnx_error *error);

/* Frees the constants that were computed only to be looked at, such as a tied table's transpose.
 * After that, nothing but draft->model may be used. */
lnx_status lnx_draft_trim(lnx_draft *draft, lnx_error *error);
