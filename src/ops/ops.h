/* The table of the core operators, with their kinds and the operands that have names.
 *
 * An operator's contract stands here if its operands have names, and else at its definition.
 * Operands in [brackets] are optional. A negative axis counts from the end, elementwise operators
 * broadcast as NumPy does, and images are channels-last: [N, spatial..., C]. */
#pragma once

#include "ir/op.h"

/* Every core operator, by the folder that defines it. X(name) declares and numbers lnx_op_name. */
/* clang-format off */
#define LNX_CORE_OPS(X)                                                                            \
    /* . */      X(if) X(loop) X(fail) X(require_shape) X(require_range)                           \
    /* tensor */ X(shape) X(range) X(random) X(unary) X(binary) X(compare) X(select) X(clamp)      \
                 X(cast) X(bitcast) X(reshape) X(transpose) X(broadcast) X(slice) X(split)         \
                 X(concat) X(gather) X(pad) X(take) X(scatter) X(topk) X(nonzero) X(unique) X(dft) \
                 X(det) X(inverse) X(cumulate) X(reduce) X(container)                              \
    /* nn */     X(conv) X(qconv) X(matmul) X(qmatmul) X(col2im) X(pool) X(softmax) X(norm)        \
                 X(attention) X(rope) X(cache_update) X(linear_attention) X(rnn) X(resize)         \
                 X(sample) X(roi_pool) X(nms) X(activate) X(affine) X(grouped_matmul) X(joint_nms) \
    /* quant */  X(quantize) X(dequantize) X(choose_qparams) X(qadd) X(lut) X(lowbit_matmul)       \
                 X(pack) X(unpack) X(unpack_gguf) X(qmul) X(qmean) X(lowbit_gather)                \
    /* ml */     X(lookup) X(forest) X(pairwise_coupling)                                          \
    /* text */   X(text)
/* clang-format on */

#define LNX_OP_DECLARATION(name) extern const lnx_op lnx_op_##name;
#define LNX_OP_NUMBER(name) LNX_NUMBER_OF_##name,
LNX_CORE_OPS(LNX_OP_DECLARATION)
enum { LNX_CORE_OPS(LNX_OP_NUMBER) LNX_CORE_OP_COUNT };
extern const lnx_op *const lnx_core_ops[LNX_CORE_OP_COUNT];

/* The initializer of lnx_op_<id>, with the other fields of lnx_op last. It does not compile if the
 * table above lacks the operator, or if one of the five policies is left out. */
#define LNX_OP(id, half_policy, layout_policy, hazards_fn, fusion_policy, storage_policy, ...) \
    {                                                                                          \
        .name = #id, .number = LNX_NUMBER_OF_##id, .half = (half_policy),                      \
        .layout = (layout_policy), .hazards = (hazards_fn), .fusion = (fusion_policy),         \
        .storage = (storage_policy), __VA_ARGS__                                               \
    }
#define LNX_ATTRS(...) .attrs = ((const lnx_attr_spec[]){__VA_ARGS__, {0}})
#define LNX_KINDS(list)                      \
    .kinds = LNX_NAMES(list(LNX_KIND_NAME)), \
    .kind_count = LNX_COUNT_OF(LNX_NAMES(list(LNX_KIND_NAME)))

/* A mask with up to four bits set, given their positions. */
#define LNX_BITS(...) LNX_FOUR_BITS(__VA_ARGS__, 32, 32, 32, 32)
#define LNX_FOUR_BITS(a, b, c, d, ...) \
    ((uint32_t)(1ULL << (a) | 1ULL << (b) | 1ULL << (c) | 1ULL << (d)))

/* A list of kinds gives both an enum and the names that the text form shows. */
#define LNX_ENUMERATOR(constant, name) LNX_##constant,
#define LNX_KIND_NAME(constant, name) name,

/* ---- Elementwise operators ---- */

#define LNX_UNARY_KINDS(X)    \
    X(ABS, "abs")             \
    X(NEG, "neg")             \
    X(SIGN, "sign")           \
    X(NOT, "not")             \
    X(FLIP_SIGN, "flip_sign") \
    X(FLOOR, "floor")         \
    X(CEIL, "ceil")           \
    X(ROUND, "round")         \
    X(SQRT, "sqrt")           \
    X(EXP, "exp")             \
    X(LOG, "log")             \
    X(ERF, "erf")             \
    X(TANH, "tanh")           \
    X(SIN, "sin")             \
    X(COS, "cos")             \
    X(TAN, "tan")             \
    X(ASIN, "asin")           \
    X(ACOS, "acos")           \
    X(ATAN, "atan")           \
    X(SINH, "sinh")           \
    X(COSH, "cosh")           \
    X(ASINH, "asinh")         \
    X(ACOSH, "acosh")         \
    X(ATANH, "atanh")         \
    X(SOFTPLUS, "softplus")   \
    X(SIGMOID, "sigmoid")     \
    X(GELU, "gelu")           \
    X(EXPM1, "expm1")         \
    X(LOG1P, "log1p")
typedef enum lnx_unary_kind { LNX_UNARY_KINDS(LNX_ENUMERATOR) LNX_UNARY_COUNT } lnx_unary_kind;

#define LNX_BINARY_KINDS(X)       \
    X(ADD, "add")                 \
    X(SUB, "sub")                 \
    X(MUL, "mul")                 \
    X(DIV, "div")                 \
    X(MIN, "min")                 \
    X(MAX, "max")                 \
    X(POW, "pow")                 \
    X(MOD, "mod")                 \
    X(FMOD, "fmod")               \
    X(SHIFT_LEFT, "shift_left")   \
    X(SHIFT_RIGHT, "shift_right") \
    X(AND, "and")                 \
    X(OR, "or")                   \
    X(XOR, "xor")
typedef enum lnx_binary_kind { LNX_BINARY_KINDS(LNX_ENUMERATOR) } lnx_binary_kind;

#define LNX_COMPARE_KINDS(X) \
    X(EQUAL, "equal")        \
    X(LESS, "less")          \
    X(LESS_EQUAL, "less_equal")
typedef enum lnx_compare_kind { LNX_COMPARE_KINDS(LNX_ENUMERATOR) } lnx_compare_kind;

enum { LNX_CAST_UP, LNX_CAST_DOWN, LNX_CAST_NEAREST }; /* cast.rounding */

/* Computes one element of a binary. Gives false if an integer is divided by zero. */
bool lnx_combine_elements(int kind, const lnx_tensor *y, size_t to, const lnx_tensor *a,
                          size_t left, const lnx_tensor *b, size_t right);

/* The rule of choose_qparams, for the least and the greatest of x's elements and 0. */
void lnx_choose_qparams(float least, float greatest, float *scale, uint8_t *zero);

/* ---- Making, moving and sampling data ---- */

#define LNX_RANDOM_KINDS(X) \
    X(UNIFORM, "uniform")   \
    X(NORMAL, "normal")
typedef enum lnx_random_kind { LNX_RANDOM_KINDS(LNX_ENUMERATOR) } lnx_random_kind;

#define LNX_RESHAPE_KINDS(X)  \
    X(RESHAPE, "to")          \
    X(RESHAPE_EXACT, "exact") \
    X(SQUEEZE, "squeeze")     \
    X(UNSQUEEZE, "unsqueeze") \
    X(FLATTEN, "flatten")
typedef enum lnx_reshape_kind { LNX_RESHAPE_KINDS(LNX_ENUMERATOR) } lnx_reshape_kind;

#define LNX_FILL_KINDS(X)        \
    X(FILL_CONSTANT, "constant") \
    X(FILL_REFLECT, "reflect")   \
    X(FILL_EDGE, "edge")         \
    X(FILL_WRAP, "wrap")
typedef enum lnx_fill_kind { LNX_FILL_KINDS(LNX_ENUMERATOR) } lnx_fill_kind;

#define LNX_INDEX_KINDS(X)    \
    X(BY_ELEMENT, "elements") \
    X(BY_TUPLE, "tuples")
typedef enum lnx_index_kind { LNX_INDEX_KINDS(LNX_ENUMERATOR) } lnx_index_kind;

#define LNX_ROI_KINDS(X)            \
    X(ROI_AVERAGE, "average")       \
    X(ROI_MAX, "max")               \
    X(ROI_MAX_SAMPLE, "max_sample") \
    X(ROI_MAX_PIXEL, "max_pixel")
typedef enum lnx_roi_kind { LNX_ROI_KINDS(LNX_ENUMERATOR) } lnx_roi_kind;

#define LNX_RESIZE_KINDS(X)      \
    X(RESIZE_NEAREST, "nearest") \
    X(RESIZE_LINEAR, "linear")   \
    X(RESIZE_CUBIC, "cubic")
typedef enum lnx_resize_kind { LNX_RESIZE_KINDS(LNX_ENUMERATOR) } lnx_resize_kind;

/* The values of resize.coordinates, resize.rounding, resize.aspect and sample.padding. */
enum {
    LNX_HALF_PIXEL,
    LNX_HALF_PIXEL_SYMMETRIC,
    LNX_PYTORCH_HALF_PIXEL,
    LNX_ALIGN_CORNERS,
    LNX_ASYMMETRIC,
    LNX_HALF_PIXEL_FOR_NN,
    LNX_CROP
};
enum { LNX_TIES_DOWN, LNX_TIES_UP, LNX_ALWAYS_DOWN, LNX_ALWAYS_UP, LNX_UP_IF_SHRINKING };
enum { LNX_STRETCH, LNX_NOT_LARGER, LNX_NOT_SMALLER };
enum { LNX_OUTSIDE_ZEROS, LNX_OUTSIDE_BORDER, LNX_OUTSIDE_REFLECTION };

/* ---- Reductions ---- */

#define LNX_REDUCE_KINDS(X) \
    X(REDUCE_SUM, "sum")    \
    X(REDUCE_MEAN, "mean")  \
    X(REDUCE_MAX, "max")    \
    X(REDUCE_MIN, "min")    \
    X(REDUCE_PRODUCT, "product")
typedef enum lnx_reduce_kind { LNX_REDUCE_KINDS(LNX_ENUMERATOR) } lnx_reduce_kind;

#define LNX_SOFTMAX_KINDS(X) \
    X(SOFTMAX, "plain")      \
    X(LOG_SOFTMAX, "log")
typedef enum lnx_softmax_kind { LNX_SOFTMAX_KINDS(LNX_ENUMERATOR) } lnx_softmax_kind;

#define LNX_POOL_KINDS(X)      \
    X(POOL_MAX, "max")         \
    X(POOL_AVERAGE, "average") \
    X(POOL_SUM, "sum")         \
    X(POOL_ARGMAX, "argmax")
typedef enum lnx_pool_kind { LNX_POOL_KINDS(LNX_ENUMERATOR) } lnx_pool_kind;

/* The axes that a reduce call covers, as bits. For a call that the shape function accepted, with
 * a known rank and known axes. */
uint32_t lnx_reduced_axes(const lnx_call *call);

/* ---- Layers ----
 *
 * Five operators share their operands and an epilogue, which passes fill in. SUM_BIAS, SCALE,
 * BIAS, SLOPES and GAIN have one element, or one for each channel: the result's last axis.
 *
 *     sum = products of (X - X_ZERO) and (W - W_ZERO) + SUM_BIAS        padding is X_ZERO
 *     y   = sum * SCALE + BIAS                                          in float32 for integers
 *
 * attrs.dtype is the result's type:
 *     X's own (conv, matmul), or int32 (qconv, qmatmul) with no SCALE or BIAS: sum
 *     float32:  clamp(activation(y + RESIDUAL)), or clamp(activation(y) + RESIDUAL) with
 *               residual_last. SLOPES are the activation's.
 *     uint8:    rint(clamp(y)) + zero, its qadd with RESIDUAL, and TABLE, in the same two orders.
 *               With an activation, y is first activation(y) * GAIN, and there is no TABLE.
 * A part is skipped if its operand or attribute is missing.
 *
 * Convolution weights are [M, C / group, kernel...]. matmul follows NumPy, and with transposed_w
 * the last two axes of W are swapped. A zero point has one element, or broadcasts to its operand; a
 * convolution's W_ZERO may have one for each of M. */
enum {
    LNX_LAYER_X,
    LNX_LAYER_W,
    LNX_LAYER_X_ZERO,
    LNX_LAYER_W_ZERO,
    LNX_LAYER_SUM_BIAS,
    LNX_LAYER_SCALE,
    LNX_LAYER_BIAS,
    LNX_LAYER_RESIDUAL,
    LNX_LAYER_W_SCALE,
    LNX_LAYER_SLOPES,
    LNX_LAYER_TABLE,
    LNX_LAYER_GAIN,
    LNX_LAYER_OPERANDS
};

/* lowbit_matmul multiplies float32 X by a constant matrix, (W - W_ZERO) * W_SCALE, where W has
 * integers of up to 8 bits. Each of the other two has one element, or one for each column and block
 * of 8n rows, where block 0 means all rows. W_ZERO may be a float. The last padding_rows rows are
 * unused. With transposed_w all three are transposed.
 *
 *     int8       X is first quantized as base/block_scale.h says, in blocks of 32, or of 16 if the
 *                weights' block is an odd multiple of 16. W_ZERO is no float. The result may be
 *                multiplied by X's product with FACTOR_W, a second matrix of W's type and shape.
 *     fp4, nf4   W is uint4, and indexes that codebook of bitsandbytes. There is no W_ZERO.
 *     e2m1       The same, for the codes of float4e2m1. */
#define LNX_LOWBIT_KINDS(X)  \
    X(LOWBIT_FLOAT, "float") \
    X(LOWBIT_INT8, "int8")   \
    X(LOWBIT_FP4, "fp4")     \
    X(LOWBIT_NF4, "nf4")     \
    X(LOWBIT_E2M1, "e2m1")
typedef enum lnx_lowbit_kind { LNX_LOWBIT_KINDS(LNX_ENUMERATOR) } lnx_lowbit_kind;
enum { LNX_FACTOR_W = LNX_LAYER_OPERANDS, LNX_FACTOR_ZERO, LNX_FACTOR_SCALE, LNX_LOWBIT_OPERANDS };

static inline bool lnx_is_integer_layer(const lnx_op *op)
{
    return op == &lnx_op_qconv || op == &lnx_op_qmatmul;
}

static inline bool lnx_is_convolution(const lnx_op *op)
{
    return op == &lnx_op_conv || op == &lnx_op_qconv;
}

static inline bool lnx_is_layer(const lnx_op *op)
{
    return lnx_is_convolution(op) || op == &lnx_op_matmul || op == &lnx_op_qmatmul ||
           op == &lnx_op_lowbit_matmul;
}

/* The geometry of a convolution or pool call that the shape function accepted. */
lnx_geometry lnx_call_geometry(const lnx_call *call);

/* The taps of a window that lie in the image or its padding, but not in ceil_mode's overhang. */
double lnx_padded_taps(const lnx_geometry *g, const size_t out[LNX_MAX_SPATIAL]);

/* ---- Attention ----
 *
 * (Q, K, V, [MASK], [KEPT], [FIRST], [END], [SINKS]), for each batch and head:
 *
 *     scores = scale * Q K', or 0 where the boolean KEPT is false
 *     scores = softcap * tanh(scores / softcap), if softcap is positive
 *     result = softmax(scores + MASK) V
 *
 *     Q [B, Sq, H, D]    K [B, Sk, Hkv, D]    V [B, Sk, Hkv, Dv]    result [B, Sq, H, Dv]
 *
 * With heads_first_kv, K and V are [B, Hkv, Sk, ...], as in a cache. H is a multiple of Hkv,
 * and head h uses head h / (H / Hkv) of K and V. MASK and KEPT broadcast to [B, H, Sq, Sk]. In any
 * operand, B, Sq or Sk may be 1 and is then broadcast. ops/nn/attention.h turns that into strides.
 * Beside a float32 Q, K and V may be float16 or int8.
 *
 * FIRST and END are int64 and broadcast to [B, 1, Sq, 1]. A query sees the keys from FIRST up to
 * END, which is how lengths, causality and windows are stated. Rows of K and V before or after all
 * the ranges of their batch entry are not read. SINKS [H] is one more logit, with no value.
 *
 *     scales_first     The scale applies to Q or K, so that the sums do not overflow.
 *     range_is_added   An unseen logit has -inf added, and so keeps a NaN.
 *     mask_ends_keys   Keys beyond the last column of MASK are not read.
 *     zero_for_nan     Weights that are NaN become 0.
 *     zero_if_masked   A query's weights are 0 if MASK is -inf at every key that it sees. */
enum {
    LNX_ATTENTION_Q,
    LNX_ATTENTION_K,
    LNX_ATTENTION_V,
    LNX_ATTENTION_MASK,
    LNX_ATTENTION_KEPT,
    LNX_ATTENTION_FIRST,
    LNX_ATTENTION_END,
    LNX_ATTENTION_SINKS
};

/* ---- Recurrence ----
 *
 * One direction of ONNX's RNN, GRU or LSTM, with G gates of H units. X [T, B, G * H] holds the
 * inputs' products and the biases, and R is [G * H, H]. The results are Y [T, B, H], the last H
 * [B, H], and for an LSTM the last C. The gates' inputs are clamped to within clip of 0.
 *
 * A linear GRU resets after its product, to which it adds R_BIAS [H]. A coupled LSTM forgets what
 * it does not take in. ACTIVATIONS is as in ops/nn/rnn.h.
 *
 * A float32 LSTM may have an R of bytes, with R_SCALE and R_ZERO [G * H]. Each sequence's state is
 * then rounded to uint8 for its product, by the rule of choose_qparams. */
#define LNX_RNN_KINDS(X)        \
    X(RNN_PLAIN, "plain")       \
    X(GRU, "gru")               \
    X(GRU_LINEAR, "linear_gru") \
    X(LSTM, "lstm")             \
    X(LSTM_COUPLED, "coupled_lstm")
typedef enum lnx_rnn_kind { LNX_RNN_KINDS(LNX_ENUMERATOR) } lnx_rnn_kind;
enum {
    LNX_RNN_X,
    LNX_RNN_R,
    LNX_RNN_ACTIVATIONS,
    LNX_RNN_R_BIAS,
    LNX_RNN_LENGTHS,
    LNX_RNN_H,
    LNX_RNN_C,
    LNX_RNN_PEEPHOLES,
    LNX_RNN_R_SCALE,
    LNX_RNN_R_ZERO,
    LNX_RNN_OPERANDS
};

/* ---- Requirements, containers, strings and classical models ---- */

/* What require_shape and require_range call the operand that they refuse. */
#define LNX_SUBJECTS(X)                              \
    X(THE_RESULT, "the broadcast result")            \
    X(AN_INPUT, "an input")                          \
    X(THE_BIAS, "the bias")                          \
    X(THE_WEIGHT, "the weight")                      \
    X(THE_TARGET, "the target")                      \
    X(THE_OFFSET, "the offset")                      \
    X(THE_MASK, "the mask")                          \
    X(THE_LENGTHS, "the list of lengths")            \
    X(A_LENGTH, "a sequence's length")               \
    X(LAST_TOKEN, "seqlens_k")                       \
    X(AN_INDEX, "an index")                          \
    X(A_SIZE, "a size")                              \
    X(THE_ROOM, "the padded size less the kernel's") \
    X(THE_STEP, "the step")                          \
    X(THE_RATIO, "the ratio")                        \
    X(A_FREQUENCY, "a frequency")
typedef enum lnx_subject { LNX_SUBJECTS(LNX_ENUMERATOR) } lnx_subject;

#define LNX_CONTAINER_KINDS(X) \
    X(MAKE, "make")            \
    X(ITEM, "item")            \
    X(INSERT, "insert")        \
    X(ERASE, "erase")          \
    X(TAKE_APART, "split")     \
    X(JOIN_ITEMS, "join")      \
    X(ZIP, "zip")
typedef enum lnx_container_kind { LNX_CONTAINER_KINDS(LNX_ENUMERATOR) } lnx_container_kind;

#define LNX_TEXT_KINDS(X)    \
    X(APPEND_TEXT, "append") \
    X(SPLIT_TEXT, "split")   \
    X(LOWER_CASE, "lower")   \
    X(UPPER_CASE, "upper")   \
    X(KEEP_TEXT, "keep")     \
    X(MATCH_TEXT, "match")   \
    X(CAST_TEXT, "cast")     \
    X(FIND_TOKENS, "find")   \
    X(CUT_TOKENS, "cut")     \
    X(HASH_TEXT, "hash")
typedef enum lnx_text_kind { LNX_TEXT_KINDS(LNX_ENUMERATOR) } lnx_text_kind;

#define LNX_LOOKUP_KINDS(X)    \
    X(FIND, "find")            \
    X(FIND_ONE_HOT, "one_hot") \
    X(FIND_SCATTER, "scatter") \
    X(FIND_NGRAMS, "ngrams")
typedef enum lnx_lookup_kind { LNX_LOOKUP_KINDS(LNX_ENUMERATOR) } lnx_lookup_kind;
