/* The two executors whose steps form chains. */
#include "cpu/gemm/chain.h"
#include "cpu/gemm/depthwise.h"
#include "cpu/gemm/gemm.h"
#include "cpu/gemm/gemm_weights.h"

static bool matches_depthwise(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    lnx_matrices m = lnx_constant_matrices(node);
    return lnx_is_convolution(node->op) && m.count > 1 && m.columns == 1 && m.first.channels == 1;
}

const lnx_executor lnx_depthwise_executor = {.name = "depthwise",
                                             .matches = matches_depthwise,
                                             .run = lnx_run_depthwise,
                                             .overwrites = 1U << LNX_LAYER_RESIDUAL,
                                             .takes_stride = lnx_layer_takes_stride,
                                             .chainer = &lnx_layer_chainer,
                                             .packs = 1U << LNX_LAYER_W,
                                             .scan = lnx_depthwise_scan,
                                             .packed_size = lnx_depthwise_packed_size,
                                             .pack = lnx_depthwise_pack};

static bool matches_gemm(const lnx_node *node, const lnx_kernels *kernels)
{
    (void)kernels;
    return lnx_constant_matrices(node).count > 0;
}

const lnx_executor lnx_gemm_executor = {.name = "gemm",
                                        .matches = matches_gemm,
                                        .run = lnx_run_gemm,
                                        .overwrites = 1U << LNX_LAYER_RESIDUAL,
                                        .takes_stride = lnx_layer_takes_stride,
                                        .chainer = &lnx_layer_chainer,
                                        .packs = 1U << LNX_LAYER_W,
                                        .scan = lnx_gemm_scan,
                                        .packed_size = lnx_gemm_packed_size,
                                        .pack = lnx_gemm_pack,
                                        .shares_packed = true};
