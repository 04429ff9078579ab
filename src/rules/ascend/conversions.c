/* The Ascend operators, which convert between floats, quantized values and a layer's sums. */
#include <math.h>

#include "base/element.h"
#include "rules/ascend/ascend.h"

enum { ROUND, FLOOR, CEIL, TRUNC };

bool lnx_ascend_is_zero_point(float offset, lnx_dtype dtype)
{
    return lnx_dtype_is_byte(dtype) && offset == floorf(offset) &&
           offset >= (float)lnx_dtype_lowest(dtype) && offset <= (float)lnx_dtype_highest(dtype);
}

lnx_term *lnx_ascend_dequantize(lnx_node_context *n, lnx_term *q, float offset, float scale)
{
    lnx_dtype dtype = lnx_term_dtype(q);
    if (lnx_ascend_is_zero_point(offset, dtype))
        return APPLY("DequantizeLinear", q, FLOAT(scale), lnx_term_scalar(n, dtype, offset));
    lnx_term *steps = APPLY("Sub", lnx_apply_cast(n, q, LNX_FLOAT32), FLOAT(offset));
    return scale == 1 ? steps : APPLY("Mul", steps, FLOAT(scale));
}

static float read_scale(lnx_node_context *n)
{
    float scale = lnx_attr_float(n, "scale");
    return lnx_attr_int(n, "sqrt_mode") ? scale * scale : scale;
}

/* The attribute dtype has the numbering of Ascend's graph engine, not ONNX's. */
static lnx_term *to_result_type(lnx_node_context *n, lnx_term *y)
{
    int64_t dtype = lnx_attr_int(n, "dtype");
    if (dtype != 0 && dtype != 1)
        lnx_unsupported(n->b, "dtype is %" PRId64 ", but must be 0 for float32 or 1 for float16",
                        dtype);
    return lnx_apply_cast(n, y, dtype ? LNX_FLOAT16 : LNX_FLOAT32);
}

static void require_input(lnx_node_context *n, size_t input, unsigned families, const char *what)
{
    if (!lnx_dtype_in(n->in[input]->type.dtype, families))
        lnx_invalid(n->b, "input %zu is %s, but must be %s", input, LNX_TYPE(&n->in[input]->type),
                    what);
}

/* Rounds and saturates the result to a signed type. int4 is held in int8. "Round" adds the offset
 * after rounding, as AMCT does, and the other modes before, as the device does. */
static void set_rounded(lnx_node_context *n, lnx_term *steps, float offset, int mode,
                        lnx_dtype range)
{
    lnx_dtype dtype = range == LNX_INT4 ? LNX_INT8 : range;
    double low = (double)lnx_dtype_lowest(range), high = (double)lnx_dtype_highest(range);
    lnx_term *y = steps;
    if (mode == ROUND && lnx_ascend_is_zero_point(offset, dtype)) {
        y = APPLY("QuantizeLinear", y, FLOAT(1), lnx_term_scalar(n, dtype, offset));
        if (range != dtype)
            y = APPLY("Clip", y, lnx_term_scalar(n, dtype, low), lnx_term_scalar(n, dtype, high));
    } else {
        y = mode == ROUND ? APPLY("Round", y) : y;
        y = APPLY("Add", y, FLOAT(offset));
        if (mode == FLOOR || mode == CEIL)
            y = APPLY(mode == FLOOR ? "Floor" : "Ceil", y);
        y = lnx_apply_cast(n, APPLY("Clip", y, FLOAT(low), FLOAT(high)), dtype);
    }
    lnx_ascend_set_quantized(n, y, offset);
}

/* The scale multiplies. Dividing by its reciprocal would move values that are near ties. */
static void expand_quant(lnx_node_context *n)
{
    static const lnx_dtype ranges[] = {LNX_INT8, LNX_INT16, LNX_INT4};
    lnx_dtype range = ranges[lnx_attr_choice(n, "dst_type", "INT8 INT16 INT4")];
    int mode = lnx_attr_choice(n, "round_mode", "Round Floor Ceil Trunc");
    float offset = lnx_attr_float(n, "offset");
    if (!isfinite(offset) || offset != floorf(offset))
        lnx_invalid(n->b, "offset is %g, but must be a whole number", offset);
    require_input(n, 0, LNX_FLOATS, "float32 or float16");
    lnx_term *x = lnx_apply_cast(n, n->arguments[0], LNX_FLOAT32);
    set_rounded(n, APPLY("Mul", x, FLOAT(read_scale(n))), offset, mode, range);
}

static void expand_anti_quant(lnx_node_context *n)
{
    require_input(n, 0, LNX_SIGNED, "int8");
    n->results[0] = to_result_type(
        n, lnx_ascend_dequantize(n, n->arguments[0], lnx_attr_float(n, "offset"), read_scale(n)));
}

/* Input 1 is a packed word for each channel, or one for all. numbers is room to decode them. */
typedef struct scale_table {
    const lnx_tensor *words;
    size_t count;
    float *numbers;
} scale_table;

static scale_table read_table(lnx_node_context *n)
{
    const lnx_tensor *words = &n->in[1]->type, *sums = &n->in[0]->type;
    if (!lnx_is_constant(n->in[1]) || words->dtype != LNX_UINT64 || !lnx_tensor_count(words)) {
        lnx_unsupported(n->b, "the scale must be a constant of uint64 words, but is %s",
                        LNX_TYPE(words));
        return (scale_table){0};
    }
    size_t count = lnx_tensor_count(words);
    int axis = lnx_ascend_is_matmul(n->arguments[0]) || sums->rank == 1 ? sums->rank - 1 : 1;
    if (count > 1 && sums->rank > 0 && lnx_dims_conflict((int64_t)count, sums->dims[axis]))
        lnx_invalid(n->b, "%zu scales do not suit axis %d of %s", count, axis, LNX_TYPE(sums));
    float *numbers = lnx_rule_alloc(n, count, sizeof *numbers);
    return (scale_table){words, numbers ? count : 0, numbers};
}

/* Shapes a vector to broadcast along the channels of input 0. */
static lnx_term *per_channel(lnx_node_context *n, lnx_term *vector)
{
    if (lnx_is_single(lnx_term_type(vector)) || lnx_ascend_is_matmul(n->arguments[0]))
        return vector;
    return lnx_term_along_channels(n, vector, n->arguments[0]);
}

static lnx_term *table_term(lnx_node_context *n, const scale_table *t)
{
    lnx_tensor vector = {LNX_FLOAT32, t->count != 1, {(int64_t)t->count}, t->numbers};
    return per_channel(n, lnx_term_constant(n, &vector));
}

static float float_from_bits(uint64_t word)
{
    float value;
    memcpy(&value, &(uint32_t){(uint32_t)word}, sizeof value);
    return value;
}

/* Returns clamp_int16(floor(sums / 2^shift)), computed in float64, which holds every int32. */
static lnx_term *shift_right(lnx_node_context *n, const scale_table *t)
{
    for (size_t i = 0; i < t->count; i++) /* From 2^31 on, every shift leaves only the sign. */
        t->numbers[i] = ldexpf(1, -(int)lnx_min(lnx_get_bits(t->words, i) >> 32, 31));
    lnx_term *x = lnx_apply_cast(n, n->arguments[0], LNX_FLOAT64);
    x = APPLY("Mul", x, lnx_apply_cast(n, table_term(n, t), LNX_FLOAT64));
    x = lnx_apply_cast(n, APPLY("Floor", x), LNX_FLOAT32);
    return APPLY("Clip", x, FLOAT(INT16_MIN), FLOAT(INT16_MAX));
}

/* A word has a float32 scale in bits 31..0, and a shift in bits 39..32. */
static lnx_term *scale_by_words(lnx_node_context *n)
{
    scale_table t = read_table(n);
    uint64_t all = 0;
    for (size_t i = 0; i < t.count; i++)
        all |= lnx_get_bits(t.words, i);
    if (all >> 40)
        lnx_unsupported(n->b, "a deq_scale word has a bit above 39 set, where a weight offset "
                              "would be: only symmetric weights are supported");
    lnx_term *x = all >> 32 ? shift_right(n, &t) : lnx_apply_cast(n, n->arguments[0], LNX_FLOAT32);
    for (size_t i = 0; i < t.count; i++) {
        uint64_t word = lnx_get_bits(t.words, i);
        t.numbers[i] = ldexpf(float_from_bits(word), (int)(word >> 32 & 0xFF));
    }
    return APPLY("Mul", x, table_term(n, &t));
}

static lnx_term *scale_by_float16(lnx_node_context *n)
{
    lnx_term *scale = lnx_apply_cast(n, n->arguments[1], LNX_FLOAT32);
    if (lnx_attr_int(n, "sqrt_mode"))
        scale = APPLY("Mul", scale, scale);
    lnx_term *x = lnx_apply_cast(n, n->arguments[0], LNX_FLOAT32);
    return APPLY("Mul", x, per_channel(n, scale));
}

static lnx_term *relu_if_flagged(lnx_node_context *n, lnx_term *y)
{
    return lnx_attr_int(n, "relu_flag") ? APPLY("Relu", y) : y;
}

static void expand_dequant(lnx_node_context *n)
{
    lnx_term *y = n->in[1]->type.dtype == LNX_FLOAT16 ? scale_by_float16(n) : scale_by_words(n);
    n->results[0] = to_result_type(n, relu_if_flagged(n, y));
}

float lnx_ascend_word_scale(uint64_t word)
{
    return float_from_bits(word >> 13 << 13);
}

float lnx_ascend_word_offset(uint64_t word)
{
    return (float)((int)(word >> 37 & 0xFF) - (int)(word >> 37 & 0x100));
}

/* Bit 46 of a word is set for a signed result. */
static void expand_requant(lnx_node_context *n)
{
    scale_table t = read_table(n);
    float offset = t.count ? lnx_ascend_word_offset(lnx_get_bits(t.words, 0)) : 0;
    for (size_t i = 0; i < t.count; i++) {
        uint64_t word = lnx_get_bits(t.words, i);
        t.numbers[i] = lnx_ascend_word_scale(word);
        if (lnx_ascend_word_offset(word) != offset || !(word >> 46 & 1))
            lnx_unsupported(n->b, "every req_scale word must have the same offset, and bit 46 set");
    }
    lnx_term *x = lnx_apply_cast(n, n->arguments[0], LNX_FLOAT32);
    lnx_term *steps = relu_if_flagged(n, APPLY("Mul", x, table_term(n, &t)));
    lnx_warn(n,
             "the layout of its words is inferred, and has not been checked against a real file");
    set_rounded(n, steps, offset, ROUND, LNX_INT8);
}

typedef struct extremes {
    int64_t min, max;
} extremes;

static extremes extremes_of(const lnx_tensor *tensor)
{
    extremes found = {0, 0};
    for (size_t i = 0, count = lnx_tensor_count(tensor); i < count; i++) {
        int64_t value = lnx_get_int(tensor, i);
        found.min = value < found.min ? value : found.min;
        found.max = value > found.max ? value : found.max;
    }
    return found;
}

static void expand_weight_quant(lnx_node_context *n)
{
    lnx_attr_choice(n, "dst_type", "INT8 INT4");
    for (size_t i = 0; i < 2; i++)
        if (!lnx_is_constant(n->in[i]) || n->in[i]->type.dtype != LNX_INT8)
            lnx_unsupported(n->b, "the weights and their offset must be int8 constants");
    if (n->b->status)
        return;
    extremes w = extremes_of(&n->in[0]->type), offset = extremes_of(&n->in[1]->type);
    if (w.min - offset.max < INT8_MIN || w.max - offset.min > INT8_MAX)
        lnx_unsupported(n->b, "the weights less their offset may not fit int8");
    n->results[0] = n->arguments[0];
    if (offset.min || offset.max) {
        lnx_term *wide = lnx_apply_cast(n, n->arguments[0], LNX_INT32);
        wide = APPLY("Sub", wide, lnx_apply_cast(n, n->arguments[1], LNX_INT32));
        n->results[0] = lnx_apply_cast(n, wide, LNX_INT8);
    }
}

const lnx_rule lnx_ascend_rules[] = {
    ASCEND_RULE("AscendAntiQuant", {1, 1}, {1, 1},
                "dst_type:s dtype:i=0 offset:f=0 scale:f! sqrt_mode:i=0",
                .expand = expand_anti_quant),
    ASCEND_RULE("AscendDequant", {2, 2}, {1, 1}, "dtype:i=0 relu_flag:i=0 sqrt_mode:i=0",
                .expand = expand_dequant),
    ASCEND_RULE("AscendQuant", {1, 1}, {1, 1},
                "dst_type:s=INT8 offset:f! round_mode:s=Round scale:f! sqrt_mode:i=0",
                .expand = expand_quant),
    ASCEND_RULE("AscendRequant", {2, 2}, {1, 1}, "relu_flag:i=0", .expand = expand_requant),
    ASCEND_RULE("AscendWeightQuant", {2, 2}, {1, 1}, "dst_type:s=INT8",
                .expand = expand_weight_quant),
    LNX_REFUSED("AscendDequantS16", 1, "its arithmetic is not published"),
    LNX_REFUSED("AscendRequantS16", 1, "its arithmetic is not published"),
    LNX_REFUSED("BasicGRUInplaceFillWindowCache", 1,
                "the arithmetic of AMCT's RNNs is not published"),
    LNX_REFUSED("BasicLSTMInplaceFillWindowCache", 1,
                "the arithmetic of AMCT's RNNs is not published"),
    {0},
};
