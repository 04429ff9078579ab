/* The operators of com.microsoft that its tools write, but that lonnx refuses. */
#include "import/rule.h"

#define REFUSED(reason, name, ...)                                                \
    LNX_RULE(name, 1, LNX_UNBOUNDED, {0, LNX_UNBOUNDED}, {0, LNX_UNBOUNDED}, "*", \
             .refusal = (reason), LNX_ALSO(__VA_ARGS__))

const lnx_rule lnx_microsoft_refusals[] = {
    REFUSED("export the encoder and the decoder without the search, and generate in a loop of runs",
            "BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch", "BifurcationDetector",
            "NGramRepeatBlock"),
    REFUSED("it holds code for another device: use the model that it was compiled from",
            "EPContext", "Snpe"),
    REFUSED("onnxruntime's optimizer writes it for a GPU: use the model as it was exported",
            "DecoderAttention", "DecoderMaskedMultiHeadAttention", "DecoderMaskedSelfAttention",
            "GatedRelativePositionBias", "GemmaRotaryEmbedding", "LongformerAttention",
            "MatMulNBitsMlp", "MatMulNBitsQkv", "PackedAttention", "PackedMultiHeadAttention",
            "PagedAttention", "QOrderedAttention", "QOrderedGelu", "QOrderedLayerNormalization",
            "QOrderedMatMul", "RelativePositionBias", "RemovePadding", "RestorePadding"),
    {0},
};
