/* Convolutions and matrix products, as blocks of output pixels times panels of weights. A matrix
 * product is a pointwise convolution whose images are its matrices. */
#pragma once

#include "cpu/gemm/band.h"
#include "cpu/gemm/input_buffer.h"
#include "cpu/gemm/operands.h"
#include "ops/nn/matmul.h"

/* A layer for given shapes, or a band of one. */
typedef struct lnx_gemm {
    const lnx_job *job;
    lnx_geometry g;
    lnx_product product; /* Which matrices of the operands meet, if is_batched. */
    lnx_panels panels;
    lnx_epilogue epilogue;
    lnx_input_buffer buffer;
    lnx_link link;
    bool is_batched, is_buffered, prefetches;
    size_t groups;
    size_t lines, width; /* Those of an image of the result, as a chain counts them. */
    /* By axis: a block's size, and an image's blocks. */
    size_t block[LNX_MAX_SPATIAL], blocks[LNX_MAX_SPATIAL];
    size_t parts; /* The tasks that share one block's panels. */
    const char *x, *matrices;
    /* For a band: the index of its first pixel where it is stored, and in the whole result. */
    size_t first_row, first_pixel;
    const size_t *offsets;
    lnx_epilogue_params *panel_params;
    char *workers;
    size_t worker_bytes;
} lnx_gemm;

static inline bool lnx_is_pointwise(const lnx_geometry *g)
{
    for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++)
        if (g->kernel[axis] != 1 || g->stride[axis] != 1 || g->in[axis] != g->out[axis])
            return false;
    return true;
}

/* Runs a node that lnx_has_gemm_kernels accepts. Packs the weights first, if the job has none. */
lnx_status lnx_run_gemm(const lnx_job *job);

/* These are for chains, as in depthwise.h. The layer has one packed matrix. If it reads a ring, it
 * is pointwise and a band's lines do not wrap around. */
size_t lnx_describe_gemm(lnx_gemm *m, const lnx_job *job, lnx_link link);
void lnx_start_gemm(const lnx_gemm *m, char *scratch, void *result);
void lnx_gemm_band(const lnx_gemm *whole, char *scratch, const lnx_band *band);
