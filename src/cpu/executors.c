#include "cpu/executors.h"

/* A plan for the reference evaluator has no kernels, so the first three must need none. */
#define EXECUTORS(X)                  \
    X(lnx_if_executor)                \
    X(lnx_loop_executor)              \
    X(lnx_direct_executor)            \
    X(lnx_grouped_executor)           \
    X(lnx_lowbit_executor)            \
    X(lnx_lowbit_gather_executor)     \
    X(lnx_planar_conv_executor)       \
    X(lnx_planar_product_executor)    \
    X(lnx_shallow_executor)           \
    X(lnx_depthwise_executor)         \
    X(lnx_dilated_executor)           \
    X(lnx_winograd_executor)          \
    X(lnx_gemm_executor)              \
    X(lnx_batched_executor)           \
    X(lnx_double_product_executor)    \
    X(lnx_packed_rnn_executor)        \
    X(lnx_rnn_executor)               \
    X(lnx_attention_executor)         \
    X(lnx_linear_attention_executor)  \
    X(lnx_rope_executor)              \
    X(lnx_cache_update_executor)      \
    X(lnx_unary_executor)             \
    X(lnx_binary_executor)            \
    X(lnx_typed_elementwise_executor) \
    X(lnx_affine_executor)            \
    X(lnx_activate_executor)          \
    X(lnx_qmul_executor)              \
    X(lnx_qmean_executor)             \
    X(lnx_dequantize_blocks_executor) \
    X(lnx_quantize_executor)          \
    X(lnx_choose_qparams_executor)    \
    X(lnx_softmax_executor)           \
    X(lnx_double_rows_executor)       \
    X(lnx_norm_executor)              \
    X(lnx_reduce_executor)            \
    X(lnx_cumulate_executor)          \
    X(lnx_planar_pool_executor)       \
    X(lnx_pool_executor)              \
    X(lnx_planar_col2im_executor)     \
    X(lnx_col2im_executor)            \
    X(lnx_copy_executor)              \
    X(lnx_pad_executor)               \
    X(lnx_nearest_executor)           \
    X(lnx_resample_executor)          \
    X(lnx_sample_executor)            \
    X(lnx_roi_align_executor)         \
    X(lnx_concat_split_executor)      \
    X(lnx_gather_executor)            \
    X(lnx_scatter_executor)           \
    X(lnx_topk_executor)              \
    X(lnx_random_executor)            \
    X(lnx_integer_product_executor)   \
    X(lnx_forest_executor)            \
    X(lnx_reference_executor)

#define DECLARE(executor) extern const lnx_executor executor;
#define ADDRESS(executor) &(executor),

EXECUTORS(DECLARE)
const lnx_executor *const lnx_cpu_executors[] = {EXECUTORS(ADDRESS) NULL};
