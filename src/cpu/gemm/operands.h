/* What the executors of conv, qconv, matmul and qmatmul share. */
#pragma once

#include "cpu/choose.h"
#include "cpu/gemm/panels.h"

/* The epilogue of a call, for the whole result. */
lnx_epilogue lnx_call_epilogue(const lnx_call *call);

/* A layer's weights as matrices: one for each group of a convolution, or each matrix of a batch. */
typedef struct lnx_matrices {
    lnx_weights first;
    size_t count;
    size_t stride, zero_stride; /* The elements from one matrix to the next. */
    size_t columns, taps;
    size_t taps_per_run;
} lnx_matrices;

/* For weights and a zero point whose shapes are known. False if the kernels cannot take them. */
bool lnx_find_matrices(const lnx_op *op, const lnx_attrs *attrs, const lnx_tensor *w,
                       const lnx_tensor *w_zero, lnx_matrices *out);

lnx_weights lnx_matrix_weights(const lnx_matrices *matrices, size_t index);

/* batched packs its weights in each run. The others need them packed beforehand. */
extern const lnx_executor lnx_gemm_executor, lnx_batched_executor, lnx_depthwise_executor;
lnx_status lnx_pack_matrices(const lnx_kernels *kernels, const lnx_matrices *matrices,
                             lnx_step *step, lnx_error *error);
lnx_status lnx_pack_depthwise(const lnx_kernels *kernels, const lnx_matrices *matrices,
                              size_t window_width, lnx_step *step, lnx_error *error);

lnx_chooser lnx_choose_lowbit;
