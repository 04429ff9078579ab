/* Chooses the format of a layer's weights, and packs them for the gemm executor. */
#pragma once

#include "cpu/gemm/operands.h"
#include "runtime/executor.h"

/* The layout of each matrix. packed is NULL for weights that arrive in the run. */
lnx_panels lnx_lay_out_gemm(const lnx_kernels *kernels, const lnx_matrices *m,
                            const lnx_packed *packed);

/* Packs weights that arrive in the run, one matrix after another. */
void lnx_pack_in_run(const lnx_job *job, const lnx_matrices *m, const lnx_panels *panels, char *to);

/* These are the scan, packed_size and pack of the executor. */
bool lnx_gemm_scan(const lnx_node *node, const lnx_kernels *kernels, size_t *format);
size_t lnx_gemm_packed_size(const lnx_node *node, const lnx_kernels *kernels, size_t format);
void lnx_gemm_pack(const lnx_node *node, const lnx_kernels *kernels, lnx_threads *threads,
                   lnx_packed *packed);
