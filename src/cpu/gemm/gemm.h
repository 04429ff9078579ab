/* Convolutions and matrix products, as blocks of output pixels times panels of weights. A matrix
 * product is a pointwise convolution whose images are its matrices. */
#pragma once

#include "runtime/executor.h"

/* Runs a node that lnx_has_gemm_kernels accepts. Packs the weights first, if the job has none. */
lnx_status lnx_run_gemm(const lnx_job *job);
