/* Vendors' operators that are known and not run. Each reason ends with how to do without it. */
#include "import/rule.h"

#define WITHOUT_TORCH_NPU "; export the model on a CPU, with PyTorch's own operators in its place"
#define WITHOUT_CANN "; export the model again, without the changes that adapt it to Ascend"

const lnx_rule lnx_cann_refusals[] = {
    LNX_VENDOR_REFUSED("it keeps state between runs; make the cache an input and an output",
                       "FillWindowCache"),
    LNX_VENDOR_REFUSED("it arranges the device's memory; write Concat or Split in its place",
                       "PhonyConcat", "PhonySplit"),
    LNX_VENDOR_REFUSED("it sets a layout of the device; export the model without npu_format_cast",
                       "NPUFormatCast"),
    LNX_VENDOR_REFUSED("it communicates between devices; export the whole model from one device",
                       "NPUMmAllReduceBase"),
    LNX_VENDOR_REFUSED("it serves training or calibration; export the model in eval mode, without "
                       "its loss and its calibration",
                       "NPUAnchorResponseFlags", "NPUBoundingBoxEncode", "NPUCiou", "NPUDiou",
                       "NPUDropoutWithAddSoftmax", "NPUGiou", "NPUGridAssignPositive", "NPUIfmr",
                       "NPURotatedBoxEncode", "NPUSignBitsPack", "NPUSignBitsUnpack",
                       "NPUSoftmaxCrossEntropyWithLogits", "NPUYoloBoxesEncode"),
    LNX_VENDOR_REFUSED("the vendor's sources disagree on its formula" WITHOUT_TORCH_NPU,
                       "BoundingBoxDecode", "NPUBoundingBoxDecode", "NPUIou"),
    LNX_VENDOR_REFUSED("its exporter does not write a valid node; export the model with "
                       "scaled_dot_product_attention in its place",
                       "NPUIncreFlashAttention", "NPUPromptFlashAttention"),
    LNX_VENDOR_REFUSED("its arithmetic has not been established" WITHOUT_CANN, "AdaCast",
                       "BlendFaceBgPartTwo", "Corr", "DynSeqOuter", "LSTMP", "MovingSumWithSigmoid",
                       "RepeatWithPad", "SwinAttentionFFN", "SwinAttentionScore",
                       "SwinTransformerLnQKV", "TransArgb"),
    LNX_VENDOR_REFUSED("its arithmetic has not been established; export the detector's own "
                       "decoding, and NonMaxSuppression",
                       "Yolo", "YoloPreDetection", "YoloV3DetectionOutputV2",
                       "YoloV5DetectionOutput", "YoloxBoundingBoxDecode"),
    LNX_VENDOR_REFUSED("its arithmetic has not been established" WITHOUT_TORCH_NPU,
                       "NPUFusedAttentionScore", "NPUFusedAttentionScoreFwd", "NPUGru", "NPULstm",
                       "NPULstmCell", "NPUMultiHeadAttention"),
    LNX_VENDOR_REFUSED("it is not implemented" WITHOUT_CANN, "Bucketize", "DeformableOffsets",
                       "EmbeddingBag", "Erfinv", "PSROIPooling", "SparseToDense"),
    LNX_VENDOR_REFUSED("it is not implemented; export the model at opset 20, which has Col2Im, "
                       "GridSample, Resize and Trilu",
                       "Col2im", "GridSample3D", "GridSampleV2", "ResizeBicubic", "Triu"),
    LNX_VENDOR_REFUSED("it is not implemented" WITHOUT_TORCH_NPU, "NPUBatchNms", "NPUDeepNorm",
                       "NPUDtypeCast", "NPUIndexing", "NPUMaskedSoftmaxWithRelPosBias", "NPUNmsV4",
                       "NPUNmsWithMask", "NPUOneHot", "NPUPsRoiPooling", "NPURotatedIou",
                       "NPURotatedOverlaps", "NPUScatter", "NPUSlice"),
    LNX_VENDOR_REFUSED("CANN has no known reader for it, which would define it" WITHOUT_TORCH_NPU,
                       "NPUMaskedFillRange", "NPUMoeComputeExpertTokens", "NPUMoeFinalizeRouting",
                       "NPUMoeFinalizeRoutingV2", "NPUNormalizeBatch", "NPURotatedBoxDecode",
                       "NPUScatterNdUpdate", "NPUStrideAdd"),
    {0},
};

const lnx_rule lnx_mnn_refusals[] = {
    LNX_VENDOR_REFUSED("MNN's exporter leaves the weights and the state out of the file; export "
                       "the model with Optimum or onnxruntime-genai's builder",
                       "FakeLinear", "FusedAttention", "FusedLinearAttention", "FusedRoPE", "MoE"),
    {0},
};

const lnx_rule lnx_other_refusals[] = {
    LNX_VENDOR_REFUSED("it is a call into PyTorch; export the model without the ATen fallback, at "
                       "a newer opset or with dynamo=True",
                       "ATen"),
    LNX_VENDOR_REFUSED("it belongs to MNN's renderer; export the model without the rendering",
                       "raster_grad", "texture", "texture_mipmap"),
    LNX_VENDOR_REFUSED("it is a placeholder; export the model with modelopt's own ONNX export, "
                       "which replaces it by DequantizeLinear",
                       "TRT_FP4QDQ"),
    LNX_VENDOR_REFUSED("it is not implemented; export the layer with Brevitas' export_onnx_qcdq, "
                       "which quantizes only the weights of an LSTM",
                       "QuantLSTMCell"),
    LNX_VENDOR_REFUSED("it is not implemented; export the model from PPQ in int8, for onnxruntime",
                       "DequantizeFloating", "QuantizeFloating"),
    {0},
};

/* CANN has another operator of this name, in the default domain. */
const lnx_rule lnx_openvino_refusals[] = {
    LNX_REFUSED("DeformableConv2D", 1,
                "it is OpenVINO's own operator; export the model with DeformConv, of opset 19"),
    {0},
};
