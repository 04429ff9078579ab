/* Caffe2's Int8 operators. A quantized tensor is uint8 data. Its parameters are the scale and zero
 * point of the node that made it, and travel as a note. docs/dialects.md has the formulas. */
#pragma once

#include "rules/expansion.h"

typedef struct lnx_caffe2_note {
    lnx_note note;
    float scale;
    int64_t zero;
    /* What the tensor is a transpose of by perm, or NULL. Undoing that transpose costs nothing. */
    lnx_term *untransposed;
    int64_t perm[LNX_MAX_RANK];
} lnx_caffe2_note;

/* Returns NULL if the tensor has no parameters. */
const lnx_caffe2_note *lnx_caffe2_note_of(const lnx_term *term);

/* Returns an input's parameters, and refuses an input that has none. */
lnx_caffe2_note lnx_caffe2_input(lnx_node_context *n, size_t input);

/* Returns the parameters that the node states for its output. */
lnx_caffe2_note lnx_caffe2_stated(lnx_node_context *n);

/* Returns the parameters that the operator requires, and refuses a node that states others. */
lnx_caffe2_note lnx_caffe2_fixed(lnx_node_context *n, lnx_caffe2_note required);

/* Returns the first input's parameters, for an operator that cannot rescale. */
lnx_caffe2_note lnx_caffe2_kept(lnx_node_context *n);

/* Makes the bytes, with those parameters, the node's result. */
void lnx_caffe2_set_result(lnx_node_context *n, lnx_term *bytes, lnx_caffe2_note q);

/* Transposes x. If that undoes the transpose which made x, it returns that one's source. */
lnx_term *lnx_caffe2_transpose(lnx_node_context *n, lnx_term *x, const int64_t *perm, int rank);

/* Makes a transpose of the bytes, with those parameters, the node's result. */
void lnx_caffe2_set_transposed(lnx_node_context *n, lnx_term *bytes, const int64_t *perm, int rank,
                               lnx_caffe2_note q);

const char *lnx_caffe2_explain(const char *attribute);

/* Every operator is accepted at any opset, and may state its output's parameters. */
#define CAFFE2_RULE(op, ...) \
    LNX_RULE(op, 1, LNX_UNBOUNDED, __VA_ARGS__, .explain = lnx_caffe2_explain)
#define CAFFE2_OUTPUT "Y_scale:f=1 Y_zero_point:i=0 "
