/* Caffe2's Int8 operators. A quantized tensor is uint8 data with the scale and zero point of the
 * node that made it, which travel as a note. docs/dialects.md has the formulas. */
#pragma once

#include "import/expand.h"

typedef struct lnx_caffe2_note {
    lnx_note note;
    float scale;
    int64_t zero;
    /* Set if the tensor is a transpose of another, so that undoing that costs nothing. */
    lnx_term *untransposed;
    int64_t perm[LNX_MAX_RANK];
} lnx_caffe2_note;

/* NULL if the tensor has no parameters. */
const lnx_caffe2_note *lnx_caffe2_note_of(const lnx_term *term);

/* An input's parameters. Refuses an input that has none. */
lnx_caffe2_note lnx_caffe2_input(lnx_node_context *n, size_t input);

/* The parameters that the node states for its output. */
lnx_caffe2_note lnx_caffe2_stated(lnx_node_context *n);

/* Parameters that the operator fixes. Refuses a node that states others. */
lnx_caffe2_note lnx_caffe2_fixed(lnx_node_context *n, lnx_caffe2_note required);

/* Makes the bytes, with those parameters, the node's result. */
void lnx_caffe2_finish(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q);

lnx_term *lnx_caffe2_scale(lnx_node_context *n, lnx_caffe2_note q);
lnx_term *lnx_caffe2_zero(lnx_node_context *n, lnx_caffe2_note q);

/* Transposes, or gives back what x is the inverse transpose of. */
lnx_term *lnx_caffe2_transpose(lnx_node_context *n, lnx_term *x, const int64_t *perm, int rank);

/* Makes a transpose of the bytes, with those parameters, the node's result. */
void lnx_caffe2_finish_transposed(lnx_node_context *n, lnx_term *bytes, const int64_t *perm,
                                  int rank, lnx_caffe2_note q);

/* Between bytes and float32. */
lnx_term *lnx_caffe2_quantize(lnx_node_context *n, lnx_term *x, lnx_caffe2_note q);
lnx_term *lnx_caffe2_dequantize(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q);

/* Raises the bytes to the zero point. */
lnx_term *lnx_caffe2_relu(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q);

const char *lnx_caffe2_explain(const char *attribute);

/* Every operator is accepted at any opset, and may state its output's parameters. */
#define CAFFE2_RULE(op, ...) \
    LNX_RULE(op, 1, LNX_UNBOUNDED, __VA_ARGS__, .explain = lnx_caffe2_explain)
#define CAFFE2_OUTPUT "Y_scale:f=1 Y_zero_point:i=0 "
