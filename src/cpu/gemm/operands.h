/* What the executors of conv, qconv, matmul and qmatmul share. */
#pragma once

#include "cpu/gemm/panels.h"
#include "ir/graph.h"
#include "ops/ops.h"
#include "runtime/executor.h"

/* Returns the epilogue of a call, for the whole result. */
lnx_epilogue lnx_call_epilogue(const lnx_call *call);

/* Sets the row strides of the result and the residual, which have that many columns. */
void lnx_set_strides(lnx_epilogue *epilogue, const lnx_job *job, size_t columns);

/* For lnx_executor.takes_stride: the result and the residual may have one, or the input too. */
bool lnx_epilogue_takes_stride(const lnx_node *node, size_t tensor);
bool lnx_layer_takes_stride(const lnx_node *node, size_t tensor);

/* A layer's weights as matrices: one for each group of a convolution, or each matrix of a batch. */
typedef struct lnx_matrices {
    lnx_weights first;
    size_t count;
    size_t stride, zero_stride; /* The elements from one matrix to the next. */
    size_t columns, taps;
    size_t taps_per_row; /* The taps that lie next to each other, as one kernel row. */
} lnx_matrices;

/* Describes weights whose shape is known. Returns false if the kernels cannot take them or their
 * zero point. */
bool lnx_find_matrices(const lnx_op *op, const lnx_attrs *attrs, const lnx_tensor *w,
                       const lnx_tensor *w_zero, lnx_matrices *out);

lnx_weights lnx_matrix_weights(const lnx_matrices *matrices, size_t index);

/* Whether the node is a conv, qconv, matmul or qmatmul whose types the kernels take. */
bool lnx_has_gemm_kernels(const lnx_node *node);

/* Whether a layer's weights and their zero point are known while compiling. */
bool lnx_has_constant_weights(const lnx_node *node);

/* The matrices of a node whose weights can be packed while compiling. For any other node, their
 * count is 0. */
lnx_matrices lnx_constant_matrices(const lnx_node *node);

/* Packs all panels of a plain float32 matrix, whose strides are in elements. */
void lnx_pack_float_matrix(const lnx_panels *panels, const void *data, size_t column_stride,
                           size_t channel_stride, char *to);
