/* Lists every table of built-in rules, with its domain. */
#include "import/registry.h"

#define TABLES(X)                                     \
    X("", lnx_activation_rules)                       \
    X("", lnx_attention_rules)                        \
    X("", lnx_if_rules)                               \
    X("", lnx_conv_rules)                             \
    X("", lnx_einsum_rules)                           \
    X("", lnx_elementwise_rules)                      \
    X("", lnx_generate_rules)                         \
    X("", lnx_grouped_matmul_rules)                   \
    X("", lnx_indexing_rules)                         \
    X("", lnx_loop_rules)                             \
    X("", lnx_loss_rules)                             \
    X("", lnx_matmul_rules)                           \
    X("", lnx_movement_rules)                         \
    X("", lnx_normalize_rules)                        \
    X("", lnx_packed_rules)                           \
    X("", lnx_pool_rules)                             \
    X("", lnx_quantize_rules)                         \
    X("", lnx_random_rules)                           \
    X("", lnx_rearrange_rules)                        \
    X("", lnx_recurrent_rules)                        \
    X("", lnx_reduce_rules)                           \
    X("", lnx_refused_rules)                          \
    X("", lnx_resize_rules)                           \
    X("", lnx_search_rules)                           \
    X("", lnx_sequence_rules)                         \
    X("", lnx_signal_rules)                           \
    X("", lnx_stateful_rules)                         \
    X("", lnx_statistics_rules)                       \
    X("", lnx_vision_rules)                           \
    X("ai.onnx.preview", lnx_flex_attention_rules)    \
    X("ai.onnx.preview.training", lnx_training_rules) \
    X("", lnx_text_rules)                             \
    X("ai.onnx.ml", lnx_feature_rules)                \
    X("ai.onnx.ml", lnx_linear_rules)                 \
    X("ai.onnx.ml", lnx_tree_rules)                   \
    X("com.microsoft", lnx_lowbit_rules)              \
    X("com.microsoft", lnx_causal_conv_rules)         \
    X("com.microsoft", lnx_expert_rules)              \
    X("com.microsoft", lnx_gated_rules)               \
    X("com.microsoft", lnx_microsoft_refusals)        \
    X("com.microsoft", lnx_linear_attention_rules)    \
    X("com.microsoft", lnx_multimodal_rotary_rules)   \
    X("com.microsoft", lnx_fused_rules)               \
    X("com.microsoft", lnx_group_query_rules)         \
    X("com.microsoft", lnx_rotary_rules)              \
    X("com.microsoft", lnx_dynamic_quantize_rules)    \
    X("com.microsoft", lnx_microsoft_attention_rules) \
    X("com.microsoft", lnx_microsoft_norm_rules)      \
    X("com.microsoft", lnx_microsoft_image_rules)     \
    X("com.microsoft", lnx_microsoft_text_rules)      \
    X("com.microsoft", lnx_microsoft_algebra_rules)   \
    X("com.microsoft", lnx_twin_rules)                \
    X("com.microsoft.nchwc", lnx_nchwc_rules)         \
    X("com.microsoft", lnx_qoperator_rules)

/* A dialect's operators are not in ONNX's current specification, but may use the default domain. */
#define CAFFE2(X, domain)                  \
    X(domain, lnx_caffe2_arithmetic_rules) \
    X(domain, lnx_caffe2_movement_rules)
#define DIALECTS(X)                                 \
    X("", lnx_ascend_rules)                         \
    X("", lnx_experimental_rules)                   \
    X("org.openvinotoolkit", lnx_openvino_refusals) \
    X("", lnx_unlisted_norm_rules)                  \
    CAFFE2(X, "org.pytorch._caffe2") CAFFE2(X, "_caffe2") CAFFE2(X, "")

/* Tables of LNX_VENDOR_RULE, with the domain that they are listed in, and the other domains that
 * they hold in beside the default one. Of two rows with one name, the earlier has the default. */
#define QONNX_DOMAINS "qonnx.custom_op.general onnx.brevitas finn.custom_op.general"
#define VENDORS(X)                                               \
    X("com.amd.quark", lnx_quark_rules, "com.vai.quantize")      \
    X("npu", lnx_cann_fused_rules, "")                           \
    X("npu", lnx_cann_matmul_rules, "")                          \
    X("npu", lnx_cann_quantize_rules, "")                        \
    X("org.openvinotoolkit", lnx_openvino_rules, "")             \
    X("qonnx.custom_op.general", lnx_qonnx_rules, QONNX_DOMAINS) \
    X("trt", lnx_tensorrt_fp8_rules, "")                         \
    X("", lnx_mnn_rules, "")                                     \
    X("", lnx_mqbench_rules, "")                                 \
    X("TRT", lnx_tensorrt_detection_rules, "trt mmdeploy mmcv")  \
    X("mmdeploy", lnx_mmdeploy_sampling_rules, "mmcv TRT")       \
    X("mmdeploy", lnx_mmdeploy_selection_rules, "mmcv TRT")      \
    X("", lnx_adaptive_pool_rules, "mmdeploy npu")               \
    X("", lnx_cann_vision_rules, "mmdeploy npu")                 \
    X("npu", lnx_cann_refusals, "mmdeploy")                      \
    X("LlmExporter", lnx_mnn_refusals, "")                       \
    X("", lnx_other_refusals, "org.pytorch.aten ppq trt " QONNX_DOMAINS)

#define DECLARE(domain, rules) extern const lnx_rule rules[];
#define DECLARE_VENDOR(domain, rules, others) DECLARE(domain, rules)
#define LIST_VENDOR(domain, rules, others) {domain, rules, true, others},
#define LIST(domain, rules) {domain, rules, false, ""},
#define LIST_DIALECT(domain, rules) {domain, rules, true, ""},

TABLES(DECLARE)
DIALECTS(DECLARE) /* NOLINT(readability-redundant-declaration) */
VENDORS(DECLARE_VENDOR)
#define ALL_TABLES TABLES(LIST) DIALECTS(LIST_DIALECT) VENDORS(LIST_VENDOR)
const lnx_rule_table lnx_builtin_tables[] = {ALL_TABLES{0}};
