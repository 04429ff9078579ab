/* The core operators. Operands in [brackets] are optional, and attributes follow a semicolon.
 * A negative axis counts from the end. Images are channels-last: [N, spatial..., C]. */
#pragma once

#include "ir/op.h"

/* Values of attrs.flags. */
enum {
    LNX_KEEP_DIMS = 1,         /* reduce */
    LNX_NO_AXES_NO_OP = 2,     /* reduce: no axes means none, rather than all */
    LNX_NO_SATURATE = 4,       /* cast and quantize, to float8 */
    LNX_COUNT_PADDING = 8,     /* average pool */
    LNX_COLUMN_MAJOR = 16,     /* argmax pool */
    LNX_APPLIES_GELU = 32,     /* layers */
    LNX_APPLIES_CLAMP = 64,    /* layers */
    LNX_HEADS_FIRST_KV = 128,  /* attention */
    LNX_TRANSPOSED_W = 256,    /* matmul, lowbit_matmul: the last two axes of W are swapped */
    LNX_ZERO_FOR_NAN = 512,    /* attention: weights that are NaN become 0 */
    LNX_MASK_ENDS_KEYS = 1024, /* attention: keys beyond the last column of the mask are not read */
    LNX_MULTIPLIES = 2048,     /* quantize: by the scale, rather than dividing */
    LNX_KEEPS_SUBNORMALS = 4096, /* softmax, sigmoid, softplus: the kernel may not give 0 for one */
};

#define LNX_ENUMERATOR(constant, name) LNX_##constant,
#define LNX_KIND_NAME(constant, name) name,

/* ---- Making values ---- */

extern const lnx_op lnx_op_shape; /* (x): its dimensions, as int64 */
extern const lnx_op lnx_op_range; /* (start, limit, delta) */

/* (shape, [seed]; kind, dtype, low, high): uniform between low and high, or normal with the mean
 * low and the deviation high. With a seed, the numbers follow from it and the call's draw. */
#define LNX_RANDOM_KINDS(X) \
    X(UNIFORM, "uniform")   \
    X(NORMAL, "normal")
typedef enum lnx_random_kind { LNX_RANDOM_KINDS(LNX_ENUMERATOR) } lnx_random_kind;
extern const lnx_op lnx_op_random;

/* ---- Elementwise, with NumPy's broadcasting ---- */

/* flip_sign maps between int8 and uint8 by adding or subtracting 128. */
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
extern const lnx_op lnx_op_unary; /* (x; kind) */

/* Integers wrap around, and their division cuts toward zero. pow's exponent may be of any type.
 * mod has the divisor's sign, and fmod the dividend's. */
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
typedef enum lnx_binary_kind { LNX_BINARY_KINDS(LNX_ENUMERATOR) LNX_BINARY_COUNT } lnx_binary_kind;
extern const lnx_op lnx_op_binary; /* (a, b; kind) */

/* One element of a binary. False if an integer is divided by zero. */
bool lnx_combine_elements(int kind, const lnx_tensor *y, size_t to, const lnx_tensor *a,
                          size_t left, const lnx_tensor *b, size_t right);

#define LNX_COMPARE_KINDS(X) \
    X(EQUAL, "equal")        \
    X(LESS, "less")          \
    X(LESS_EQUAL, "less_equal")
typedef enum lnx_compare_kind { LNX_COMPARE_KINDS(LNX_ENUMERATOR) } lnx_compare_kind;
extern const lnx_op lnx_op_compare; /* (a, b; kind) */

extern const lnx_op lnx_op_select; /* (condition, a, b) */
extern const lnx_op lnx_op_clamp;  /* (x, [low], [high]): bounds of one element; high wins */

/* The kind matters for float8_e8m0 alone. LNX_FOR_PRECISION marks a cast to or from the type that
 * an operator is computed in, which the model does not ask for, so a pass may leave it out. */
enum { LNX_FOR_PRECISION = 1 };
typedef enum lnx_cast_kind { LNX_CAST_UP, LNX_CAST_DOWN, LNX_CAST_NEAREST } lnx_cast_kind;
extern const lnx_op lnx_op_cast;    /* (x; dtype, kind, flags) */
extern const lnx_op lnx_op_bitcast; /* (x; dtype): the same bits, in a type of the same width */

/* ---- Quantization ---- */

/* A scale of one element covers the tensor. A longer one runs along the axis, or, with a block
 * size, has x's shape but for one entry per block along the axis. zero has the scale's size. */
extern const lnx_op lnx_op_quantize; /* (x, scale, [zero]; dtype, precision, axis, block, flags) */
extern const lnx_op lnx_op_dequantize;     /* (x, scale, [zero]; dtype, axis, block) */
extern const lnx_op lnx_op_choose_qparams; /* (x): the scale and zero that fit x and 0 in uint8 */
extern const lnx_op lnx_op_qadd;           /* (a, b; add) */
extern const lnx_op lnx_op_lut;            /* (x, table): table[x], for uint8 and 256 entries */

/* With this flag, dequantize's third operand is no zero point but a float32 to add last. */
enum { LNX_ADDS_OFFSET = 1 };

/* (bytes; kind): vectors of the codes, scales and offsets in blocks of a format of
 * ops/quant/gguf.h. A format has no offsets, or else no scale of 0. */
extern const lnx_op lnx_op_unpack_gguf;

/* ONNX's Pack and Unpack, with the radix as block. */
extern const lnx_op lnx_op_pack;   /* (codes; dtype, axis, block, group) */
extern const lnx_op lnx_op_unpack; /* (words, count; axis, block, group) */

/* The rule of choose_qparams, for the least and the greatest of x's elements and 0. */
void lnx_choose_qparams(float least, float greatest, float *scale, uint8_t *zero);

/* ---- Moving data ---- */

/* The second operand is: the shape, where -1 is inferred and 0 copies (or is 0, for exact); the
 * axes to remove, or all of size 1 without it; the axes to insert; nothing, as attrs.axis divides
 * rows from columns. */
#define LNX_RESHAPE_KINDS(X)  \
    X(RESHAPE, "to")          \
    X(RESHAPE_EXACT, "exact") \
    X(SQUEEZE, "squeeze")     \
    X(UNSQUEEZE, "unsqueeze") \
    X(FLATTEN, "flatten")
typedef enum lnx_reshape_kind { LNX_RESHAPE_KINDS(LNX_ENUMERATOR) } lnx_reshape_kind;
extern const lnx_op lnx_op_reshape; /* (x, [list]; kind, axis) */

extern const lnx_op lnx_op_transpose; /* (x; perm, and the rank as axis): rank 0 reverses any */
extern const lnx_op lnx_op_broadcast; /* (x, shape): both stretch, as in ONNX's Expand */
extern const lnx_op lnx_op_slice;     /* (x, starts, ends, [axes], [steps]) */
extern const lnx_op lnx_op_split;  /* (x, [sizes]; axis): equal parts, but the last, by default */
extern const lnx_op lnx_op_concat; /* (x...; axis) */
extern const lnx_op lnx_op_gather; /* (x, indices; axis) */

/* (x, pads, [value], [axes]; kind): pads has all amounts before, then all after. Negative ones
 * crop, which comes first. */
#define LNX_FILL_KINDS(X)        \
    X(FILL_CONSTANT, "constant") \
    X(FILL_REFLECT, "reflect")   \
    X(FILL_EDGE, "edge")         \
    X(FILL_WRAP, "wrap")
typedef enum lnx_fill_kind { LNX_FILL_KINDS(LNX_ENUMERATOR) } lnx_fill_kind;
extern const lnx_op lnx_op_pad;

/* (x, [roi], [scales], [sizes], [constant axes]; kind, resampling): as ONNX's Resize. */
#define LNX_RESIZE_KINDS(X)      \
    X(RESIZE_NEAREST, "nearest") \
    X(RESIZE_LINEAR, "linear")   \
    X(RESIZE_CUBIC, "cubic")
typedef enum lnx_resize_kind { LNX_RESIZE_KINDS(LNX_ENUMERATOR) } lnx_resize_kind;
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
extern const lnx_op lnx_op_resize;

/* (columns, image sizes, kernel sizes, offsets; window's rank, stride and dilation). columns is
 * [N, blocks..., C * taps]. Each tap is added to the pixel at
 * block * stride + tap * dilation - offset, if there is one. */
extern const lnx_op lnx_op_col2im;

/* Of the convolution that a col2im call is the transpose of: its input is the image. */
lnx_geometry lnx_col2im_geometry(const lnx_call *call);

/* ---- Indexing and searching ---- */

/* Indices as in ONNX's GatherElements, or as in its GatherND, whose batch_dims is attrs.axis. */
#define LNX_INDEX_KINDS(X)    \
    X(BY_ELEMENT, "elements") \
    X(BY_TUPLE, "tuples")
typedef enum lnx_index_kind { LNX_INDEX_KINDS(LNX_ENUMERATOR) } lnx_index_kind;
extern const lnx_op lnx_op_take; /* (x, indices; kind, axis) */

/* (x, indices, updates; kind, axis, flags, group): each update in turn replaces its element, or
 * with LNX_COMBINES joins it by the kind of binary in group. */
enum { LNX_COMBINES = 1 };
extern const lnx_op lnx_op_scatter;

/* (x, k; axis, flags): values and their indices, best first. NaN is the largest number. */
enum { LNX_SMALLEST = 1, LNX_LAST_OF_EQUALS = 2 };
extern const lnx_op lnx_op_topk;

extern const lnx_op lnx_op_nonzero; /* (x): coordinates, as [rank, count] */

/* (x; axis, flags): the distinct slices, where each first stands, which one each slice of x is, and
 * how often each occurs. They are in order of appearance, unless sorted. */
enum { LNX_SORTED = 1 };
extern const lnx_op lnx_op_unique;

/* ---- Transforms ---- */

/* (x, axis, [length]; flags): as ONNX's DFT. The last axis holds a real and an imaginary part. */
enum { LNX_INVERSE = 1, LNX_ONE_SIDED = 2 };
extern const lnx_op lnx_op_dft;

extern const lnx_op lnx_op_det; /* (x): of the matrices in the last two axes */

/* ---- Reductions ---- */

/* (x, axis; kind, flags): running sums or products, by that kind of reduce. LNX_OF_LOGARITHMS says
 * that the terms of a sum, and the sum, are given as their logarithms. */
enum { LNX_EXCLUSIVE = 1, LNX_REVERSED = 2, LNX_OF_LOGARITHMS = 4 };
extern const lnx_op lnx_op_cumulate;

#define LNX_REDUCE_KINDS(X) \
    X(REDUCE_SUM, "sum")    \
    X(REDUCE_MEAN, "mean")  \
    X(REDUCE_MAX, "max")    \
    X(REDUCE_MIN, "min")    \
    X(REDUCE_PRODUCT, "product")
typedef enum lnx_reduce_kind { LNX_REDUCE_KINDS(LNX_ENUMERATOR) } lnx_reduce_kind;
extern const lnx_op lnx_op_reduce; /* (x, [axes]; kind, flags) */

/* The axes that a reduce call covers, as bits. For a call that the shape function accepted, with
 * a known rank and known axes. */
uint32_t lnx_reduced_axes(const lnx_call *call);

#define LNX_SOFTMAX_KINDS(X) \
    X(SOFTMAX, "plain")      \
    X(LOG_SOFTMAX, "log")
typedef enum lnx_softmax_kind { LNX_SOFTMAX_KINDS(LNX_ENUMERATOR) } lnx_softmax_kind;
extern const lnx_op lnx_op_softmax; /* (x; kind, axis) */

/* (x, [scale], [bias]; axis, epsilon, flags): layer normalization over the axes from axis on.
 * LNX_UNCENTERED takes the mean as 0, which is RMS normalization. */
enum { LNX_UNCENTERED = 1 };
extern const lnx_op lnx_op_norm;

/* argmax gives positions in the input as it would lie channels-first. With
 * LNX_COUNT_OVERHANG, the taps of a window that reach beyond the padding count as padding. */
enum { LNX_COUNT_OVERHANG = 1 };
#define LNX_POOL_KINDS(X)      \
    X(POOL_MAX, "max")         \
    X(POOL_AVERAGE, "average") \
    X(POOL_SUM, "sum")         \
    X(POOL_ARGMAX, "argmax")
typedef enum lnx_pool_kind { LNX_POOL_KINDS(LNX_ENUMERATOR) } lnx_pool_kind;
extern const lnx_op lnx_op_pool; /* (x; kind, window, flags) */

/* ---- Layers ----
 *
 * Five operators share their operands and an epilogue, which passes fill in. SUM_BIAS, SCALE and
 * BIAS have one element, or one for each channel of the result, which is its last axis.
 *
 *     sum = products of (X - X_ZERO) and (W - W_ZERO) + SUM_BIAS        padding is X_ZERO
 *     y   = sum * SCALE + BIAS                                          in float32 for integers
 *
 * attrs.dtype is the result's type:
 *     X's own (conv, matmul), or int32 (qconv, qmatmul) with no SCALE or BIAS: sum
 *     float32:  clamp(gelu(y + RESIDUAL), low, high), each part if it is there or flagged
 *     uint8:    rint(clamp(y, low, high)) + zero, then attrs.add of that and RESIDUAL, if any
 *
 * Convolution weights are [M, C / group, kernel...]. matmul follows NumPy. A zero point has one
 * element, or broadcasts to its operand; a convolution's W_ZERO may have one for each of M. */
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
    LNX_LAYER_OPERANDS
};
extern const lnx_op lnx_op_conv, lnx_op_qconv; /* (...; window, group) */
extern const lnx_op lnx_op_matmul, lnx_op_qmatmul;

/* (...; block, axis, flags): float32 X times a constant matrix of integers, (W - W_ZERO) * W_SCALE.
 * Those two have one element, or one for each column and block of 8n rows, where block 0 means all
 * rows. W_ZERO may be a float. The last attrs.axis rows are padding. With LNX_TRANSPOSED_W all
 * three are transposed. */
extern const lnx_op lnx_op_lowbit_matmul;

typedef struct lnx_blocks {
    size_t columns, depth, block, count;
    size_t w_column, w_row, scale_column, scale_block; /* Strides. */
} lnx_blocks;

lnx_blocks lnx_find_blocks(const lnx_attrs *attrs, const lnx_tensor *w, const lnx_tensor *scale);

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
 * (Q, K, V, [MASK], [KEPT], [FIRST], [END], [SINKS]; scale, high, flags), for each batch and head:
 *
 *     scores = scale * Q K', or 0 where the boolean KEPT is false
 *     scores = high * tanh(scores / high), if high is positive
 *     result = softmax(scores + MASK) V
 *
 *     Q [B, Sq, H, D]    K [B, Sk, Hkv, D]    V [B, Sk, Hkv, Dv]    result [B, Sq, H, Dv]
 *
 * With LNX_HEADS_FIRST_KV, K and V are [B, Hkv, Sk, ...], as in a cache. H is a multiple of Hkv,
 * and head h uses head h / (H / Hkv) of K and V. MASK and KEPT broadcast to [B, H, Sq, Sk]. In any
 * operand, B, Sq or Sk may be 1 and is then stretched. ops/nn/attention.h turns that into strides.
 *
 * FIRST and END are int64 and broadcast to [B, 1, Sq, 1]. A query sees the keys from FIRST up to
 * END, which is how lengths, causality and windows are stated. Rows of K and V before or after all
 * the ranges of their batch entry are not read. SINKS [H] is one more logit, with no value. */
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
enum {
    LNX_SCALES_FIRST = 1,   /* The scale applies to Q or K, so that the sums do not overflow. */
    LNX_RANGE_IS_ADDED = 2, /* An unseen logit has -inf added, and so keeps a NaN. */
    LNX_ZERO_IF_MASKED = 4  /* A query's weights are 0 if MASK is -inf at every key that it sees. */
};
extern const lnx_op lnx_op_attention;

/* (x, cos, sin, [positions]; axis, block, flags): rotates pairs among the first block elements of
 * each head, or among all if block is 0. x is [B, S, H, D] if axis is 1, and [B, H, S, D] if it is
 * 2. cos and sin are [B, S, pairs], or tables whose rows positions [B, S] picks, where B or S may
 * be 1. A pair is two neighbours with LNX_INTERLEAVED, and else lies in the two halves. */
enum { LNX_INTERLEAVED = 1 };
extern const lnx_op lnx_op_rope;

/* (cache, rows, [starts], [growth]; axis, flags): the cache, longer along the axis by that many
 * zeros, with the rows written from the start that each index of axis 0 has, or from 0. */
enum { LNX_CIRCULAR = 1 };
extern const lnx_op lnx_op_cache_update;

/* (Q, K, V, [STATE], [DECAY], [BETA]; flags): the result and the last state of ONNX's
 * LinearAttention, with no scale, in float32. Q, K and V are [B, S, heads, depth]. The result has
 * Q's heads or V's Hv, whichever are more, and fewer heads are shared between neighbours. STATE is
 * [B, Hv, D, Dv], DECAY is a factor [B, S, Hv, D or 1], and BETA is [B, S, Hv or 1].
 * LNX_EVERY_STATE gives the first state and that after each token, as [B, S + 1, Hv, D, Dv]. */
enum { LNX_EVERY_STATE = 1 };
extern const lnx_op lnx_op_linear_attention;

/* ---- Vision ---- */

/* (image, grid; kind, group, flags): the pixels at the grid's points, as [N, points..., C]. The
 * grid is [N, points..., spatial rank]. Its coordinates are ONNX's GridSample's, unless
 * LNX_IN_PIXELS makes them pixel indices in the order of the axes. group says what lies outside. */
enum { LNX_OUTSIDE_ZEROS, LNX_OUTSIDE_BORDER, LNX_OUTSIDE_REFLECTION };
enum { LNX_CORNERS_ALIGNED = 1, LNX_IN_PIXELS = 2 };
extern const lnx_op lnx_op_sample; /* Its kind is an lnx_resize_kind. */

/* (image, boxes [R, 4], image indices [R]; kind, scale, window.kernel, block, flags): pools each
 * box to [R, kernel..., C]. The first two kinds are ONNX's RoiAlign, with block as the sampling
 * ratio, and the last is MaxRoiPool. */
#define LNX_ROI_KINDS(X)      \
    X(ROI_AVERAGE, "average") \
    X(ROI_MAX, "max")         \
    X(ROI_MAX_PIXEL, "max_pixel")
typedef enum lnx_roi_kind { LNX_ROI_KINDS(LNX_ENUMERATOR) } lnx_roi_kind;
enum { LNX_PIXELS_CENTERED = 1 };
extern const lnx_op lnx_op_roi_pool;

/* (boxes, scores, most for each class, [overlap], [least score]; flags): ONNX's
 * NonMaxSuppression. Gives as many rows as could be selected, and how many of them are, as [1]. */
enum { LNX_BOXES_CENTERED = 1 };
extern const lnx_op lnx_op_nms;

/* ---- Recurrence ----
 *
 * One direction of ONNX's RNN, GRU or LSTM, with G gates of H units. X [T, B, G * H] holds the
 * inputs' products and the biases, and R is [G * H, H]. The results are Y [T, B, H], the last H
 * [B, H], and for an LSTM the last C. attrs.high clips the gates' inputs.
 *
 * A linear GRU resets after its product, to which it adds R_BIAS [H]. A coupled LSTM forgets what
 * it does not take in. ACTIVATIONS is as in ops/nn/rnn.h. */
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
    LNX_RNN_PEEPHOLES
};
enum { LNX_BACKWARD = 1 };
extern const lnx_op lnx_op_rnn; /* (...; kind, high, flags) */

/* ---- Requirements. Each gives x, or refuses it by the name of its kind. ---- */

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
extern const lnx_op lnx_op_require_shape; /* (x, shape; kind): a negative size admits any */
extern const lnx_op lnx_op_require_range; /* (x, [end]; kind, low): low <= x < end */

/* ---- Control ---- */

/* (condition, captures...): runs region 0 if the condition holds, else region 1. */
extern const lnx_op lnx_op_if;

/* (most trips, condition, carried..., captures...; the number carried, as group). The region takes
 * (trip, carried..., captures...) and gives (condition, carried..., rows...). The results are the
 * last carried values, and a stack of each row. */
extern const lnx_op lnx_op_loop;

extern const lnx_op lnx_op_fail; /* (constant message): refuses the run */

/* ---- Containers ---- */

/* Without a position, these work at the end. LNX_KEEP_DIMS says that the items have the axis.
 *
 *     make(items...; dtype)               item(container, [position])
 *     insert(sequence, item, [position])  erase(sequence, [position])
 *     split(x, [sizes]; axis, flags)      join(sequence; axis, flags)
 *     zip(constant keys, values): a map for each row of values */
#define LNX_CONTAINER_KINDS(X) \
    X(MAKE, "make")            \
    X(ITEM, "item")            \
    X(INSERT, "insert")        \
    X(ERASE, "erase")          \
    X(TAKE_APART, "split")     \
    X(JOIN_ITEMS, "join")      \
    X(ZIP, "zip")
typedef enum lnx_container_kind { LNX_CONTAINER_KINDS(LNX_ENUMERATOR) } lnx_container_kind;
extern const lnx_op lnx_op_container;

/* ---- Strings and classical models ---- */

/*     append(x, y)          split(x, delimiter; the most cuts, as block): pieces and their counts
 *     lower(x), upper(x)    keep(x, wanted): those of one row, or else one empty string
 *     match(x, pattern)     cast(x; dtype): to or from strings */
#define LNX_TEXT_KINDS(X)    \
    X(APPEND_TEXT, "append") \
    X(SPLIT_TEXT, "split")   \
    X(LOWER_CASE, "lower")   \
    X(UPPER_CASE, "upper")   \
    X(KEEP_TEXT, "keep")     \
    X(MATCH_TEXT, "match")   \
    X(CAST_TEXT, "cast")
typedef enum lnx_text_kind { LNX_TEXT_KINDS(LNX_ENUMERATOR) } lnx_text_kind;
extern const lnx_op lnx_op_text;

/* (x, keys, table, [values]; kind, flags), with the constants of ops/ml/lookup.h. The result is:
 *     find      each element's position among the keys, or else their count
 *     one_hot   the same, as a 1 along a new axis
 *     places    a row with each of the values at its element's position
 *     ngrams    each row's counts, in block columns. values has a column for each key, and up to
 *               group tokens may be skipped at a time. */
#define LNX_LOOKUP_KINDS(X)    \
    X(FIND, "find")            \
    X(FIND_ONE_HOT, "one_hot") \
    X(FIND_PLACES, "places")   \
    X(FIND_NGRAMS, "ngrams")
typedef enum lnx_lookup_kind { LNX_LOOKUP_KINDS(LNX_ENUMERATOR) } lnx_lookup_kind;
enum { LNX_MUST_FIND = 1 };
extern const lnx_op lnx_op_lookup;

/* (rows, the constants of ops/ml/forest.h...; a kind of reduce, and the counts of features, trees
 * and targets as axis, group and block) */
extern const lnx_op lnx_op_forest;

/* (wins; the classes, as group): each row's probabilities, from those that i beats j for i < j. */
extern const lnx_op lnx_op_pairwise_coupling;
