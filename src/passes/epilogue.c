/* Lets a layer take in the nodes after it, one at a time. ops.h gives the order of the epilogue's
 * parts. Weights never change: that would copy them, and round quantized ones again. */
#include "passes/pass.h"

/* A copy of the layer's node. The absorb functions change it, and say whether it now does more. */
typedef struct layer {
    const lnx_op *op;
    const lnx_tensor *result;
    lnx_attrs attrs;
    lnx_value *in[LNX_LAYER_OPERANDS];
} layer;

static bool is_activated(const layer *l)
{
    return l->attrs.flags & (LNX_APPLIES_GELU | LNX_APPLIES_CLAMP);
}

static bool is_per_channel(const layer *l, const lnx_value *value)
{
    const lnx_tensor *v = &value->type, *y = l->result;
    if (!lnx_shape_known(v) || v->rank > y->rank)
        return false;
    return lnx_is_single(v) || (v->dims[v->rank - 1] == y->dims[y->rank - 1] &&
                                lnx_dims_product(v, 0, v->rank - 1) == 1);
}

static lnx_value *as_vector(lnx_builder *b, lnx_value *value)
{
    return lnx_is_constant(value) ? lnx_ravel(b, value) : value;
}

/* Merges a value into an operand that is there already. Only finite constants regroup safely. */
static bool merge(lnx_builder *b, lnx_value **operand, lnx_binary_kind kind, lnx_value *value)
{
    if (!lnx_is_constant(*operand) || !lnx_is_finite(value))
        return false;
    *operand = lnx_binary(b, kind, as_vector(b, *operand), as_vector(b, value));
    return lnx_is_finite(*operand);
}

static bool absorb_term(lnx_builder *b, lnx_value **operand, lnx_value *term)
{
    if (*operand)
        return merge(b, operand, LNX_ADD, term);
    *operand = as_vector(b, term);
    return true;
}

/* Multiplies or divides SCALE and BIAS. */
static bool rescale(lnx_builder *b, layer *l, lnx_binary_kind kind, lnx_value *factor)
{
    lnx_value **scale = &l->in[LNX_LAYER_SCALE], **bias = &l->in[LNX_LAYER_BIAS];
    if (kind == LNX_MUL && !*scale && !*bias) {
        *scale = as_vector(b, factor);
        return true;
    }
    *scale = *scale ? *scale : lnx_scalar(b, LNX_FLOAT32, 1);
    return merge(b, scale, kind, factor) && (!*bias || merge(b, bias, kind, factor));
}

static bool absorb_factor(lnx_builder *b, layer *l, lnx_binary_kind kind, lnx_value *factor)
{
    if (l->in[LNX_LAYER_RESIDUAL] || l->attrs.flags & LNX_APPLIES_GELU)
        return false;
    if (l->attrs.flags & LNX_APPLIES_CLAMP) {
        float number = (float)lnx_number(factor);
        if (!isnormal(number) || number < 0)
            return false;
        l->attrs.low = kind == LNX_MUL ? l->attrs.low * number : l->attrs.low / number;
        l->attrs.high = kind == LNX_MUL ? l->attrs.high * number : l->attrs.high / number;
    }
    return rescale(b, l, kind, factor);
}

static bool absorb_residual(layer *l, lnx_value *residual)
{
    if (l->in[LNX_LAYER_RESIDUAL] || !lnx_shapes_equal(&residual->type, l->result))
        return false;
    l->in[LNX_LAYER_RESIDUAL] = residual;
    return true;
}

/* side is the layer's place among the operands. */
static bool absorb_binary(lnx_builder *b, layer *l, const lnx_node *node, size_t side)
{
    lnx_value *other = node->in[!side];
    int kind = node->attrs.kind;
    bool per_channel = is_per_channel(l, other);
    if (l->attrs.dtype == LNX_INT32)
        return kind == LNX_ADD && per_channel && absorb_term(b, &l->in[LNX_LAYER_SUM_BIAS], other);
    if (l->attrs.dtype != LNX_FLOAT32)
        return false;
    if (kind == LNX_MUL || (kind == LNX_DIV && side == 0))
        return per_channel && absorb_factor(b, l, kind, other);
    if (kind == LNX_SUB && side == 0 && per_channel && lnx_is_constant(other))
        other = lnx_unary(b, LNX_NEG, other);
    else if (kind != LNX_ADD)
        return false;
    if (is_activated(l))
        return false;
    lnx_value *bias = l->in[LNX_LAYER_BIAS];
    if (per_channel && absorb_term(b, &bias, other)) {
        l->in[LNX_LAYER_BIAS] = bias;
        return true;
    }
    return absorb_residual(l, other);
}

/* One clamp after another is a clamp. */
static void narrow(float *low, float *high, float next_low, float next_high)
{
    *low = fminf(fmaxf(*low, next_low), next_high);
    *high = fminf(fmaxf(*high, next_low), next_high);
}

static void start_clamping(lnx_attrs *attrs)
{
    if (!(attrs->flags & LNX_APPLIES_CLAMP)) {
        attrs->low = -INFINITY;
        attrs->high = INFINITY;
    }
    attrs->flags |= LNX_APPLIES_CLAMP;
}

static bool absorb_bounds(layer *l, float low, float high)
{
    lnx_attrs *a = &l->attrs;
    if (a->dtype == LNX_FLOAT32) {
        start_clamping(a);
        narrow(&a->low, &a->high, low, high);
    } else if (l->in[LNX_LAYER_RESIDUAL]) {
        narrow(&a->add.low, &a->add.high, low - (float)a->add.zero, high - (float)a->add.zero);
    } else {
        narrow(&a->low, &a->high, low - (float)a->zero, high - (float)a->zero);
    }
    return a->dtype != LNX_INT32;
}

/* A Relu between two equal Q/DQ pairs has become a table that only clamps. */
static bool absorb_table(layer *l, const lnx_value *table)
{
    const uint8_t *entries = table->type.data;
    if (!lnx_is_constant(table))
        return false;
    for (int i = 0; i < 256; i++)
        if (entries[i] != lnx_clamp(i, entries[0], entries[255]))
            return false;
    return absorb_bounds(l, entries[0], entries[255]);
}

static bool absorb_quantize(lnx_builder *b, layer *l, const lnx_node *node)
{
    lnx_qparams q;
    if (!lnx_is_integer_layer(l->op) || !lnx_read_qparams(node, &q) || l->in[LNX_LAYER_RESIDUAL] ||
        l->attrs.flags & LNX_APPLIES_GELU)
        return false;
    start_clamping(&l->attrs);
    l->attrs.low = lnx_quantize_bound(l->attrs.low, q);
    l->attrs.high = lnx_quantize_bound(l->attrs.high, q);
    l->attrs.zero = q.zero;
    l->attrs.dtype = LNX_UINT8;
    return q.scale == 1 || rescale(b, l, LNX_DIV, lnx_scalar(b, LNX_FLOAT32, q.scale));
}

static bool absorb_qadd(layer *l, const lnx_node *node, size_t side)
{
    const lnx_qadd *add = &node->attrs.add;
    l->attrs.add = *add;
    if (side) {
        l->attrs.add.a_scale = add->b_scale;
        l->attrs.add.a_zero = add->b_zero;
        l->attrs.add.b_scale = add->a_scale;
        l->attrs.add.b_zero = add->a_zero;
    }
    return absorb_residual(l, node->in[!side]);
}

/* A cast, or a dequantize with one scale and no zero point, of integer sums. */
static bool absorb_conversion(layer *l, const lnx_node *node)
{
    lnx_value *scale = node->op == &lnx_op_dequantize ? node->in[1] : NULL;
    if (l->attrs.dtype != LNX_INT32 || node->attrs.dtype != LNX_FLOAT32)
        return false;
    l->attrs.dtype = LNX_FLOAT32;
    l->in[LNX_LAYER_SCALE] = scale;
    return !scale || (lnx_is_single(&scale->type) && scale->type.dtype == LNX_FLOAT32 &&
                      (!node->in[2] || lnx_number(node->in[2]) == 0));
}

/* Gemm needs matrices, so exporters flatten its input and restore its result. matmul does not. */
static bool absorb_reshape(layer *l, const lnx_tensor *restored)
{
    const lnx_node *flatten = lnx_made_by(l->in[LNX_LAYER_X], &lnx_op_reshape);
    if (!flatten || lnx_is_convolution(l->op) || l->in[LNX_LAYER_W]->type.rank != 2 ||
        l->in[LNX_LAYER_RESIDUAL] || l->in[LNX_LAYER_X_ZERO] || l->result->rank != 2 ||
        restored->rank < 3 || restored->dims[restored->rank - 1] != l->result->dims[1])
        return false;
    lnx_tensor unflattened = *restored;
    unflattened.dims[restored->rank - 1] = flatten->out[0]->type.dims[1];
    l->in[LNX_LAYER_X] = flatten->in[0];
    return lnx_shapes_equal(&flatten->in[0]->type, &unflattened);
}

static bool absorb(lnx_builder *b, layer *l, const lnx_node *node, size_t side)
{
    float low, high;
    if (node->op == &lnx_op_binary)
        return absorb_binary(b, l, node, side);
    if (node->op == &lnx_op_qadd)
        return absorb_qadd(l, node, side);
    if (side)
        return false;
    if (node->op == &lnx_op_cast || node->op == &lnx_op_dequantize)
        return absorb_conversion(l, node);
    if (node->op == &lnx_op_reshape)
        return absorb_reshape(l, &node->out[0]->type);
    if (node->op == &lnx_op_quantize)
        return absorb_quantize(b, l, node);
    if (node->op == &lnx_op_clamp)
        return lnx_read_bounds(node, &low, &high) && absorb_bounds(l, low, high);
    if (node->op == &lnx_op_lut)
        return absorb_table(l, node->in[1]);
    if (!lnx_node_is(node, &lnx_op_unary, LNX_GELU) || is_activated(l))
        return false;
    l->attrs.flags |= LNX_APPLIES_GELU;
    return true;
}

/* The layer that makes the value for one consumer, if it has channels and can have an epilogue. */
static const lnx_node *open_layer(lnx_value *value)
{
    const lnx_node *node = lnx_if_unshared(value) ? value->producer : NULL;
    bool is_open = node && lnx_is_layer(node->op) && lnx_has_channels(node) &&
                   (lnx_is_integer_layer(node->op) || value->type.dtype == LNX_FLOAT32);
    return is_open ? node : NULL;
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    for (size_t side = 0; side < lnx_min(node->input_count, 2); side++) {
        const lnx_node *source = open_layer(node->in[side]);
        if (!source)
            continue;
        layer l = {.op = source->op, .result = &source->out[0]->type, .attrs = source->attrs};
        memcpy(l.in, source->in, sizeof l.in);
        if (absorb(b, &l, node, side)) {
            b->origin = source->origin;
            return lnx_emit(b, l.op, &l.attrs, l.in, LNX_LAYER_OPERANDS);
        }
    }
    return NULL;
}

void lnx_fuse_epilogues(lnx_builder *b)
{
    lnx_rewrite_all(b, fuse);
}
