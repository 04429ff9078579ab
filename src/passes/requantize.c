/* Replaces float arithmetic between a dequantize and a quantize by work on the bytes. */
#include "ops/quant/gate.h"
#include "passes/pass.h"

/* How far a search goes up the graph. These are round figures, which keep the pass linear. */
enum { MAX_TABULATED = 48, MAX_HOIST_DEPTH = 8 };

/* Whether an optional operand is the same for all elements, and on every run. */
static bool is_fixed(const lnx_value *value)
{
    return !value || (lnx_is_constant(value) && lnx_is_single(&value->type));
}

/* Whether each element of the value depends only on the same element of its node's operands. */
static bool is_pointwise(const lnx_value *value)
{
    const lnx_node *node = value->producer;
    if (!node)
        return false;
    bool is_real = lnx_dtype_in(value->type.dtype, LNX_FLOATS | LNX_BOOLS);
    if (node->op == &lnx_op_dequantize || node->op == &lnx_op_clamp)
        return is_fixed(node->in[1]) && is_fixed(node->in[2]) && is_real;
    if (node->op == &lnx_op_lut)
        return value->uses == 1;
    return node->op->traits & LNX_ELEMENTWISE && lnx_is_pure(node) && is_real;
}

/* Whether the value is a pointwise function of single constants and of one tensor, *source. */
static bool find_source(lnx_value *value, lnx_value **source, int *budget)
{
    if (!value || lnx_is_constant(value))
        return is_fixed(value);
    if (!is_pointwise(value)) {
        *source = *source ? *source : value;
        return *source == value && value->type.dtype == LNX_UINT8;
    }
    const lnx_node *node = value->producer;
    for (size_t i = 0; i < (node->op == &lnx_op_lut ? 1 : node->input_count); i++)
        if (--*budget < 0 || !find_source(node->in[i], source, budget))
            return false;
    return true;
}

/* Evaluates the pointwise function that makes the value, with these bytes as its source. */
static lnx_value *tabulate(lnx_builder *b, lnx_value *value, lnx_value *bytes)
{
    if (!value || lnx_is_constant(value))
        return value;
    if (!is_pointwise(value))
        return bytes;
    const lnx_node *node = value->producer;
    lnx_value **in = lnx_copy_operands(b, node);
    for (size_t i = 0; in && i < node->input_count; i++)
        in[i] = tabulate(b, in[i], bytes);
    return lnx_emit(b, node->op, &node->attrs, in, node->input_count);
}

/* The reference evaluator fills the table, so every rounding on the way is kept. */
static lnx_value *as_lookup(lnx_builder *b, const lnx_node *quantize, lnx_value *x)
{
    lnx_value *source = NULL;
    int budget = MAX_TABULATED;
    if (!find_source(x, &source, &budget) || !source || x->type.rank < 0 ||
        x->type.rank != source->type.rank)
        return NULL;
    uint8_t all[256];
    for (size_t i = 0; i < sizeof all; i++)
        all[i] = (uint8_t)i;
    lnx_value *bytes = lnx_constant(b, &(lnx_tensor){LNX_UINT8, 1, {sizeof all}, all});
    b->unfolded = NULL;
    lnx_value *table = lnx_ravel(b, lnx_reapply(b, quantize, tabulate(b, x, bytes)));
    b->unfolded = &lnx_op_dequantize;
    if (!lnx_is_constant(table))
        return NULL;
    bool is_identity = memcmp(table->type.data, all, sizeof all) == 0;
    return is_identity ? source : LNX_EMIT(b, &lnx_op_lut, NULL, source, table);
}

/* The uint8 tensor that an operand of a sum or a product is dequantized from, or NULL. */
static lnx_value *read_term(lnx_builder *b, const lnx_value *term, lnx_qparams *q)
{
    const lnx_node *node = lnx_made_by(term, &lnx_op_dequantize);
    if (node && lnx_is_constant(node->in[0]) && node->in[0]->type.dtype == LNX_INT8 &&
        lnx_is_single(&node->in[1]->type)) {
        lnx_value *zero = node->in[2] ? node->in[2] : lnx_scalar(b, LNX_INT8, 0);
        node = LNX_EMIT(b, node->op, &node->attrs, lnx_unary(b, LNX_FLIP_SIGN, node->in[0]),
                        node->in[1], lnx_unary(b, LNX_FLIP_SIGN, zero))
                   ->producer;
    }
    return node && lnx_read_qparams(node, q) ? node->in[0] : NULL;
}

static lnx_value *as_sum(lnx_builder *b, const lnx_node *quantize, lnx_value *x)
{
    float low = -INFINITY, high = INFINITY;
    const lnx_node *clamp = lnx_made_by(lnx_if_unshared(x), &lnx_op_clamp);
    if (clamp && !lnx_read_bounds(clamp, &low, &high))
        return NULL;
    const lnx_node *sum = lnx_made_by(lnx_if_unshared(clamp ? clamp->in[0] : x), &lnx_op_binary);
    lnx_qparams q, left, right;
    if (!sum || (sum->attrs.kind != LNX_ADD && sum->attrs.kind != LNX_SUB) ||
        !lnx_read_qparams(quantize, &q))
        return NULL;
    lnx_value *in[] = {read_term(b, sum->in[0], &left), read_term(b, sum->in[1], &right)};
    /* Beyond this ratio, float32's rounding of the terms would amount to whole steps. */
    if (!in[0] || !in[1] || fmaxf(left.scale, right.scale) / q.scale > 0x1p12F)
        return NULL;
    lnx_qadd add = {.a_scale = left.scale / q.scale,
                    .b_scale = (sum->attrs.kind == LNX_SUB ? -right.scale : right.scale) / q.scale,
                    .low = lnx_quantize_bound(low, q),
                    .high = lnx_quantize_bound(high, q),
                    .a_zero = left.zero,
                    .b_zero = right.zero,
                    .zero = q.zero};
    b->origin = sum->origin;
    return lnx_emit(b, &lnx_op_qadd, &(lnx_attrs){.qadd = add}, in, LNX_COUNT_OF(in));
}

static lnx_value *as_product(lnx_builder *b, const lnx_node *quantize, lnx_value *x)
{
    const lnx_node *mul = lnx_made_by_kind(lnx_if_unshared(x), &lnx_op_binary, LNX_MUL);
    lnx_qparams q, left, right;
    if (!mul || !lnx_read_qparams(quantize, &q))
        return NULL;
    lnx_value *in[] = {read_term(b, mul->in[0], &left), read_term(b, mul->in[1], &right)};
    if (!in[0] || !in[1])
        return NULL;
    lnx_qmul product = {left.scale, right.scale, q.scale, left.zero, right.zero, q.zero};
    if (!lnx_has_moderate_scales(&product))
        return NULL;
    b->origin = mul->origin;
    return lnx_emit(b, &lnx_op_qmul, &(lnx_attrs){.qmul = product}, in, LNX_COUNT_OF(in));
}

/* Computes quantize(x * factor) as a table lookup, a qadd or a qmul, or before x is moved. NULL if
 * none fits. A factor, such as attention's scale, only goes along with the quantize. */
static lnx_value *requantize(lnx_builder *b, const lnx_node *quantize, lnx_value *x, double factor,
                             int depth)
{
    lnx_value *y = NULL;
    if (factor == 1) {
        y = as_lookup(b, quantize, x);
        y = y ? y : as_sum(b, quantize, x);
        y = y ? y : as_product(b, quantize, x);
        const lnx_node *mul = lnx_made_by_kind(lnx_if_unshared(x), &lnx_op_binary, LNX_MUL);
        lnx_value *scaled = lnx_beside_number(mul, &factor);
        factor = scaled ? factor : 1;
        x = scaled ? scaled : x;
    }
    const lnx_node *mover = lnx_if_unshared(x) ? x->producer : NULL;
    if (y || !mover || depth == MAX_HOIST_DEPTH ||
        (mover->op != &lnx_op_concat && mover->op != &lnx_op_reshape &&
         mover->op != &lnx_op_transpose))
        return y;
    /* Quantize first and move after: each part may then meet its dequantize or its layer. */
    lnx_value **in = lnx_copy_operands(b, mover);
    for (size_t i = 0; in && i < (mover->op == &lnx_op_concat ? mover->input_count : 1); i++) {
        y = requantize(b, quantize, in[i], factor, depth + 1);
        if (!y && factor != 1)
            in[i] = lnx_binary(b, LNX_MUL, in[i], lnx_scalar(b, x->type.dtype, factor));
        in[i] = y ? y : lnx_reapply(b, quantize, in[i]);
    }
    b->origin = mover->origin;
    return lnx_emit(b, mover->op, &mover->attrs, in, mover->input_count);
}

static lnx_value *rewrite(lnx_builder *b, lnx_node *node)
{
    bool fits = node->op == &lnx_op_quantize && node->attrs.dtype == LNX_UINT8 &&
                is_fixed(node->in[1]) && is_fixed(node->in[2]);
    return fits ? requantize(b, node, node->in[0], 1, 0) : NULL;
}

const lnx_pass lnx_requantize = {.rewrite = rewrite};

/* A global average pool of a dequantized image sums its bytes, once the channels are last. */
static lnx_value *average_bytes(lnx_builder *b, lnx_node *node)
{
    if (!lnx_node_is(node, &lnx_op_reduce, LNX_REDUCE_MEAN) || lnx_is_sensitive(node))
        return NULL;
    const lnx_node *dequantize = lnx_made_by(node->in[0], &lnx_op_dequantize);
    int rank = node->in[0]->type.rank;
    lnx_qparams q;
    if (rank < 3 || lnx_axes_reduced_by(node) != (1U << (rank - 1)) - 2 ||
        !lnx_read_qparams(dequantize, &q) || q.scale > LNX_MAX_SCALE)
        return NULL;
    lnx_attrs attrs = {.qmean = {q.scale, q.zero, node->attrs.reduce.keep_dims}};
    return LNX_EMIT(b, &lnx_op_qmean, &attrs, dequantize->in[0]);
}

const lnx_pass lnx_average_bytes = {.rewrite = average_bytes, .hazards = LNX_ALL_HAZARDS};

/* A quantizer that multiplies by its scale is written as a mul and a quantize by 1. Joining them
 * comes late, since no earlier pass knows the flag that it sets. */
static lnx_value *absorb_multiplier(lnx_builder *b, lnx_node *node)
{
    lnx_value *product = node->op == &lnx_op_quantize ? lnx_if_unshared(node->in[0]) : NULL;
    double factor;
    lnx_value *x = lnx_beside_number(lnx_made_by_kind(product, &lnx_op_binary, LNX_MUL), &factor);
    if (!x || x->type.dtype != LNX_FLOAT32 || node->attrs.quant.precision != LNX_FLOAT32 ||
        lnx_number(node->in[1]) != 1)
        return NULL;
    lnx_attrs attrs = node->attrs;
    attrs.quant.multiplies = true;
    return LNX_EMIT(b, node->op, &attrs, x, lnx_scalar(b, LNX_FLOAT32, factor), node->in[2]);
}

const lnx_pass lnx_absorb_multipliers = {.rewrite = absorb_multiplier};
