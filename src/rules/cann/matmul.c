/* CANN's products with int8 weights. */
#include "base/element.h"
#include "rules/ascend/ascend.h"
#include "rules/cann/operands.h"
#include "rules/rounding.h"

enum { X, W, SCALE, OFFSET };

/* ---- Float inputs, on the low-bit kernels ---- */

/* The matrix (codes + offset) * scale. A parameter of rank 2 has a row for each group of the
 * matrix's rows, and any other broadcasts to all of them. offset may be NULL. */
typedef struct weights {
    lnx_term *codes, *scale, *offset;
    int32_t group;
} weights;

/* The device is fastest on transposed weights, so a file may hold them under a Transpose. */
static lnx_term *fold_transpose(lnx_node_context *n, lnx_term *x)
{
    const lnx_node *node = lnx_made_by(x->value, &lnx_op_transpose);
    if (!node || !lnx_is_constant(node->in[0]) || lnx_is_export(n))
        return x;
    return lnx_term_of(n, lnx_emit(n->b, node->op, &node->attrs, node->in, node->input_count));
}

static lnx_term *read_parameter(lnx_node_context *n, size_t input, int32_t group)
{
    lnx_term *p = FLOAT32(fold_transpose(n, n->arguments[input]));
    const lnx_tensor *type = lnx_term_type(p);
    return group && type->rank == 2 && type->dims[0] != 1 ? p : APPLY("Reshape", p, INTS(-1));
}

/* The scale and the offset get one shape. */
static weights read_weights(lnx_node_context *n)
{
    weights w = {.group = lnx_attr_int32(n, "antiquant_group_size")};
    if (w.group < 0)
        lnx_invalid(n->b, "antiquant_group_size is negative");
    lnx_cann_require_int8(n, W);
    n->b->folds_large = true;
    w.codes = fold_transpose(n, n->arguments[W]);
    w.scale = read_parameter(n, SCALE, w.group);
    if (lnx_cann_optional(n, OFFSET)) {
        w.offset = read_parameter(n, OFFSET, w.group);
        w.scale = APPLY("Expand", w.scale, APPLY("Shape", w.offset));
        w.offset = APPLY("Expand", w.offset, APPLY("Shape", w.scale));
    }
    n->b->folds_large = false;
    w.group = lnx_term_type(w.scale)->rank == 2 ? w.group : 0;
    return w;
}

/* Returns NULL if lowbit_matmul cannot take the weights. */
static lnx_term *multiply_lowbit(lnx_node_context *n, lnx_term *x, weights w)
{
    if (lnx_is_export(n) || w.group % 8 || !lnx_is_constant(w.codes->value) ||
        lnx_term_type(w.codes)->rank != 2 || !lnx_is_constant(w.scale->value))
        return NULL;
    n->b->folds_large = true;
    lnx_value *zero = w.offset ? APPLY("Neg", w.offset)->value : NULL;
    n->b->folds_large = false;
    if (zero && !lnx_is_constant(zero))
        return NULL;
    lnx_value *in[LNX_LAYER_OPERANDS] = {
        x->value, w.codes->value, [LNX_LAYER_W_SCALE] = w.scale->value, [LNX_LAYER_W_ZERO] = zero};
    lnx_attrs attrs = {.dtype = LNX_FLOAT32, .layer.block = w.group};
    return lnx_term_of(n, lnx_emit(n->b, &lnx_op_lowbit_matmul, &attrs, in, LNX_LAYER_OPERANDS));
}

/* DequantizeLinear is never folded, so an export keeps the bytes. */
static lnx_term *dequantize(lnx_node_context *n, weights w)
{
    lnx_term *whole = APPLY("DequantizeLinear", w.codes, FLOAT(1)), *y = whole;
    if (w.group) {
        y = lnx_split_blocks(n, whole, 0, w.group);
        w.scale = APPLY("Unsqueeze", w.scale, INTS(1));
        w.offset = w.offset ? APPLY("Unsqueeze", w.offset, INTS(1)) : NULL;
    }
    y = APPLY("Mul", lnx_apply_offset(n, y, w.offset), w.scale);
    return w.group ? lnx_join_blocks(n, y, whole, 0) : y;
}

static void expand_weight_quant_matmul(lnx_node_context *n)
{
    enum { OUT_SCALE = OFFSET + 1, OUT_OFFSET, BIAS };
    weights w = read_weights(n);
    lnx_term *x = lnx_apply_widening(n, n->arguments[X]), *y = multiply_lowbit(n, x, w);
    y = y ? y : APPLY("MatMul", x, dequantize(n, w));
    y = lnx_apply_sum(n, y, lnx_cann_floats(n, BIAS));
    if (!lnx_cann_optional(n, OUT_SCALE)) {
        lnx_set_float_result(n, 0, y);
        return;
    }
    if (!lnx_dtype_in(n->in[OUT_SCALE]->type.dtype, LNX_FLOATS))
        lnx_unsupported(n->b, "the result's scale is %s, but must hold floats",
                        LNX_TYPE(&n->in[OUT_SCALE]->type));
    y = APPLY("Mul", y, lnx_cann_floats(n, OUT_SCALE));
    y = lnx_apply_offset(n, y, lnx_cann_floats(n, OUT_OFFSET));
    n->results[0] = lnx_apply_saturation(n, y, LNX_INT8);
}

/* ---- int8 inputs, on the integer kernels ---- */

/* Returns one field of each 64-bit word that the scale holds. */
static lnx_term *decode_words(lnx_node_context *n, float (*field)(uint64_t word))
{
    const lnx_tensor *words = &n->in[SCALE]->type;
    if (!lnx_is_constant(n->in[SCALE]) || lnx_dtype_bits(words->dtype) != 64) {
        lnx_unsupported(n->b, "the scale is %s, but must hold floats, or constant 64-bit words",
                        LNX_TYPE(words));
        return FLOAT(0);
    }
    size_t count = lnx_tensor_count(words);
    float *numbers = lnx_rule_alloc(n, count, sizeof *numbers);
    for (size_t i = 0; numbers && i < count; i++)
        numbers[i] = field(lnx_get_bits(words, i));
    return lnx_term_constant(n, &(lnx_tensor){LNX_FLOAT32, 1, {(int64_t)count}, numbers});
}

static lnx_term *read_matrices(lnx_node_context *n, size_t input, const char *flag)
{
    lnx_cann_require_int8(n, input);
    return lnx_attr_int(n, flag) ? lnx_move_axis(n, n->arguments[input], -1, -2)
                                 : n->arguments[input];
}

/* The device rounds to 9 bits before it adds the offset. */
static lnx_term *requantize(lnx_node_context *n, lnx_term *y, lnx_term *offset)
{
    if (offset && !lnx_term_is_zero(offset)) {
        y = APPLY("Clip", APPLY("Round", y), FLOAT(-256), FLOAT(255));
        y = APPLY("Add", y, APPLY("Round", offset));
    }
    return lnx_apply_saturation(n, y, LNX_INT8);
}

static void expand_quant_matmul(lnx_node_context *n)
{
    enum { BIAS = OFFSET + 1, TOKEN_SCALE };
    lnx_dtype dtype = lnx_cann_type(n, "dtype", "float16 bfloat16 float32 int8");
    lnx_term *bias = lnx_cann_optional(n, BIAS), *tokens = lnx_cann_floats(n, TOKEN_SCALE);
    const bool has_words = !lnx_dtype_in(n->in[SCALE]->type.dtype, LNX_FLOATS);
    const bool has_sum_bias = bias && lnx_term_dtype(bias) == LNX_INT32;
    lnx_term *a = read_matrices(n, X, "transpose_x1"), *b = read_matrices(n, W, "transpose_x2");
    lnx_term *y = lnx_apply_sum(n, APPLY("MatMulInteger", a, b), has_sum_bias ? bias : NULL);
    y = APPLY("Mul", FLOAT32(y),
              has_words ? decode_words(n, lnx_ascend_word_scale) : FLOAT32(n->arguments[SCALE]));
    if (tokens)
        y = APPLY("Mul", y, APPLY("Unsqueeze", tokens, INTS(-1)));
    if (bias && !has_sum_bias)
        y = APPLY("Add", y, FLOAT32(bias));
    if (dtype != LNX_INT8) {
        n->results[0] = lnx_apply_precision(n, y, dtype);
        return;
    }
    lnx_term *offset = lnx_cann_floats(n, OFFSET);
    n->results[0] =
        requantize(n, y, !offset && has_words ? decode_words(n, lnx_ascend_word_offset) : offset);
}

const lnx_rule lnx_cann_matmul_rules[] = {
    LNX_VENDOR_RULE("NPUWeightQuantBatchMatmulV2", {3, 7}, {1, 1}, "antiquant_group_size:i=0",
                    .expand = expand_weight_quant_matmul, LNX_ALSO("WeightQuantBatchMatmulV2")),
    LNX_VENDOR_RULE("QuantBatchMatMul", {3, 6}, {1, 1},
                    "dtype:i=1 transpose_x1:i=0 transpose_x2:i=0", .expand = expand_quant_matmul),
    {0},
};
