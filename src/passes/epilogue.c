/* Epilogue fusion: a layer absorbs the nodes after it, one at a time. ops.h gives the order of the
 * epilogue's parts. Weights never change: that would copy them, and round quantized ones again.
 *
 * A node that fits that order gives the same bits as before. Any other is reassociated with the
 * layer's constants, if that changes only the last bits of a value that is not sensitive. */
#include <float.h>

#include "passes/pass.h"

/* The largest constant term that is reassociated: the sum may cancel it, and leave its error. */
#define MAX_ROUNDED_TERM 64.0F     /* In float32, it errs by a few millionths. */
#define MAX_QUANTIZED_TERM 0x1p20F /* In a quantizer's steps, it errs by a part of one. */
#define MAX_EXACT_TERM 0x1p64F     /* Scaled exactly, it only must not overflow a sum. */

/* Two factors are not joined if one may take a number out of range and the other bring it back by
 * more than this round figure. */
#define MAX_OPPOSED_FACTOR 0x1p16

/* A draft of the fused layer. An absorb function edits it, and returns false to discard it. */
typedef struct layer {
    const lnx_op *op;
    const lnx_tensor *result;
    bool is_sensitive; /* Whether the last bits of the absorbed node's result matter. */
    lnx_attrs attrs;
    lnx_value *in[LNX_LAYER_OPERANDS];
} layer;

static bool is_activated(const layer *l)
{
    return l->attrs.layer.activation.kind || l->attrs.layer.clamp.applies;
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

static lnx_value *combine(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, lnx_value *y)
{
    return lnx_binary(b, kind, as_vector(b, x), as_vector(b, y));
}

/* Integers wrap around, so they reassociate exactly. */
static bool absorb_integer_term(lnx_builder *b, layer *l, lnx_value *term)
{
    lnx_value **bias = &l->in[LNX_LAYER_SUM_BIAS];
    if (*bias && !(lnx_is_constant(*bias) && lnx_is_constant(term)))
        return false;
    *bias = *bias ? combine(b, LNX_ADD, *bias, term) : as_vector(b, term);
    return true;
}

static bool absorb_term(lnx_builder *b, layer *l, lnx_value *term)
{
    lnx_value **bias = &l->in[LNX_LAYER_BIAS];
    if ((*bias || l->in[LNX_LAYER_RESIDUAL]) &&
        (l->is_sensitive || !lnx_is_within(term, MAX_ROUNDED_TERM)))
        return false;
    if (*bias && !lnx_is_within(*bias, MAX_ROUNDED_TERM))
        return false;
    *bias = *bias ? combine(b, LNX_ADD, *bias, term) : as_vector(b, term);
    return true;
}

static double entry(const lnx_value *vector, size_t channel)
{
    return lnx_get_real(&vector->type, channel % lnx_tensor_count(&vector->type));
}

static bool has_only_powers_of_two(const lnx_value *constant)
{
    int exponent;
    for (size_t i = 0; i < lnx_tensor_count(&constant->type); i++)
        if (fabs(frexp(entry(constant, i), &exponent)) != 0.5)
            return false;
    return true;
}

/* Whether the joined scale, which may be a reciprocal, overflows and vanishes where its two parts
 * do. The exception is BatchNorm's scale with a smaller one after it, as Caffe's models have: near
 * float32's limit, those act as if the product between them were wider. */
static bool keeps_range(const layer *l, lnx_binary_kind kind, const lnx_value *factor,
                        const lnx_value *joined)
{
    const lnx_value *scale = l->in[LNX_LAYER_SCALE];
    if (!scale && kind == LNX_MUL)
        return true;
    double largest = lnx_is_integer_layer(l->op)             ? LNX_MAX_SCALE
                     : scale && !lnx_is_single(&scale->type) ? MAX_OPPOSED_FACTOR
                                                             : 1;
    for (size_t i = 0; i < lnx_tensor_count(&joined->type); i++) {
        double first = scale ? fabs(entry(scale, i)) : 1, second = fabs(entry(factor, i));
        second = kind == LNX_MUL ? second : 1 / second;
        bool is_zero = (first == 0 || second == 0) && entry(joined, i) == 0;
        bool may_vanish = first < 1 && !lnx_is_integer_layer(l->op);
        if (!(is_zero || isnormal((float)entry(joined, i))) || (first > largest && second < 1) ||
            (may_vanish && second > MAX_OPPOSED_FACTOR))
            return false;
    }
    return true;
}

/* Multiplies or divides the layer's scale and bias by the factor. */
static bool rescale(lnx_builder *b, layer *l, lnx_binary_kind kind, lnx_value *factor)
{
    lnx_value *scale = l->in[LNX_LAYER_SCALE], *bias = l->in[LNX_LAYER_BIAS];
    if (kind == LNX_MUL && !scale && !bias) {
        l->in[LNX_LAYER_SCALE] = as_vector(b, factor);
        return true;
    }
    if (!lnx_is_constant(factor) || (scale && !lnx_is_constant(scale)))
        return false;
    bool is_exact = has_only_powers_of_two(factor), quantizes = l->attrs.dtype == LNX_UINT8;
    float max_bias = is_exact ? MAX_EXACT_TERM : quantizes ? MAX_QUANTIZED_TERM : MAX_ROUNDED_TERM;
    /* A float layer's quotients are often whole, so it never takes a rounded reciprocal. */
    bool may_round = !l->is_sensitive && (kind == LNX_MUL || lnx_is_integer_layer(l->op));
    if (!(is_exact || may_round) || (bias && !lnx_is_within(bias, max_bias)))
        return false;
    scale = combine(b, kind, scale ? scale : lnx_scalar(b, LNX_FLOAT32, 1), factor);
    bias = bias ? combine(b, kind, bias, factor) : NULL;
    bool is_safe = lnx_is_constant(scale) && keeps_range(l, kind, factor, scale) &&
                   (!bias || lnx_is_within(bias, max_bias));
    l->in[LNX_LAYER_SCALE] = scale;
    l->in[LNX_LAYER_BIAS] = bias;
    return is_safe;
}

static bool absorb_factor(lnx_builder *b, layer *l, lnx_binary_kind kind, lnx_value *factor)
{
    if (l->in[LNX_LAYER_RESIDUAL] || l->attrs.layer.activation.kind)
        return false;
    if (l->attrs.layer.clamp.applies) {
        float number = (float)lnx_number(factor);
        if (!isnormal(number) || number < 0)
            return false;
        lnx_bounds *clamp = &l->attrs.layer.clamp;
        clamp->low = kind == LNX_MUL ? clamp->low * number : clamp->low / number;
        clamp->high = kind == LNX_MUL ? clamp->high * number : clamp->high / number;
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

/* The clamp comes last, so one that a residual follows takes the activation's place. */
static bool clamp_as_activation(lnx_layer_attrs *a)
{
    if (a->activation.kind)
        return false;
    a->activation =
        (lnx_fused_activation){LNX_FUSED_CLAMP, .beta = a->clamp.low, .high = a->clamp.high};
    a->clamp = (lnx_bounds){0};
    return true;
}

/* side is the layer's place among the operands. */
static bool absorb_binary(lnx_builder *b, layer *l, const lnx_node *node, size_t side)
{
    lnx_value *other = node->in[!side];
    int kind = node->attrs.kind;
    bool per_channel = is_per_channel(l, other);
    if (l->attrs.dtype == LNX_INT32)
        return kind == LNX_ADD && per_channel && absorb_integer_term(b, l, other);
    if (l->attrs.dtype != LNX_FLOAT32)
        return false;
    if (kind == LNX_MUL || (kind == LNX_DIV && side == 0))
        return per_channel && absorb_factor(b, l, kind, other);
    if (kind == LNX_SUB && side == 0 && per_channel && lnx_is_constant(other))
        other = lnx_unary(b, LNX_NEG, other);
    else if (kind != LNX_ADD)
        return false;
    if (l->attrs.layer.clamp.applies && !clamp_as_activation(&l->attrs.layer))
        return false;
    l->attrs.layer.residual_last = is_activated(l);
    return (per_channel && !is_activated(l) && absorb_term(b, l, other)) ||
           absorb_residual(l, other);
}

/* fminf and fmaxf would choose between 0 and -0 differently on x86 and on Arm. */
static float clamped(float x, float low, float high)
{
    x = x < low ? low : x;
    return x > high ? high : x;
}

static void compose_clamps(float *low, float *high, float next_low, float next_high)
{
    *low = clamped(*low, next_low, next_high);
    *high = clamped(*high, next_low, next_high);
}

static void enable_clamp(lnx_bounds *clamp)
{
    if (!clamp->applies)
        *clamp = (lnx_bounds){true, -INFINITY, INFINITY};
}

static bool absorb_bounds(layer *l, float low, float high)
{
    lnx_layer_attrs *a = &l->attrs.layer;
    if (l->attrs.dtype == LNX_FLOAT32) {
        enable_clamp(&a->clamp);
        compose_clamps(&a->clamp.low, &a->clamp.high, low, high);
    } else if (l->in[LNX_LAYER_TABLE] && !a->residual_last) {
        return false;
    } else if (l->in[LNX_LAYER_RESIDUAL]) {
        compose_clamps(&a->add.low, &a->add.high, low - (float)a->add.zero,
                       high - (float)a->add.zero);
    } else {
        compose_clamps(&a->clamp.low, &a->clamp.high, low - (float)a->zero, high - (float)a->zero);
    }
    return l->attrs.dtype != LNX_INT32;
}

static bool only_clamps(const uint8_t *entries)
{
    for (int i = 0; i < 256; i++)
        if (entries[i] != lnx_clamp(i, entries[0], entries[255]))
            return false;
    return true;
}

/* A Relu between two equal Q/DQ pairs has become a table that only clamps, which costs nothing. */
static bool absorb_table(layer *l, lnx_value *table)
{
    const uint8_t *entries = table->type.data;
    if (!lnx_is_constant(table))
        return false;
    if (only_clamps(entries))
        return absorb_bounds(l, entries[0], entries[255]);
    if (l->in[LNX_LAYER_TABLE] || l->attrs.layer.activation.kind)
        return false;
    l->in[LNX_LAYER_TABLE] = table;
    return true;
}

static bool absorb_activation(lnx_builder *b, layer *l, lnx_fused_activation activation,
                              lnx_value *slopes)
{
    if (!activation.kind || is_activated(l) || l->attrs.dtype != LNX_FLOAT32 ||
        (slopes && !is_per_channel(l, slopes)))
        return false;
    l->attrs.layer.activation = activation;
    l->in[LNX_LAYER_SLOPES] = slopes ? as_vector(b, slopes) : NULL;
    return true;
}

/* The activation that a unary is, or the identity if it is none. A sensitive sigmoid or softplus
 * may have to keep its subnormal results, which only unary can. */
static lnx_fused_activation unary_activation(const layer *l, int kind)
{
    if ((kind == LNX_SIGMOID || kind == LNX_SOFTPLUS) && !l->is_sensitive)
        return (lnx_fused_activation){.kind = kind == LNX_SIGMOID ? LNX_FUSED_SIGMOID
                                                                  : LNX_FUSED_SOFTPLUS};
    return (lnx_fused_activation){.kind = kind == LNX_GELU   ? LNX_FUSED_GELU
                                          : kind == LNX_TANH ? LNX_FUSED_TANH
                                                             : LNX_FUSED_IDENTITY};
}

/* After an activation, the quantizer's reciprocal joins the gain, which may be NULL. */
static bool set_gain(lnx_builder *b, layer *l, lnx_value *gain, float step)
{
    gain = gain ? gain : lnx_scalar(b, LNX_FLOAT32, 1);
    gain = l->in[LNX_LAYER_GAIN] = combine(b, LNX_DIV, gain, lnx_scalar(b, LNX_FLOAT32, step));
    return lnx_is_within(gain, FLT_MAX);
}

/* gain is NULL, or multiplies the layer's result before the quantize. */
static bool absorb_quantize(lnx_builder *b, layer *l, const lnx_node *node, lnx_value *gain)
{
    lnx_layer_attrs *a = &l->attrs.layer;
    lnx_qparams q;
    if (!lnx_is_integer_layer(l->op) || !lnx_read_qparams(node, &q) || l->in[LNX_LAYER_RESIDUAL])
        return false;
    if (gain && (!is_activated(l) || !is_per_channel(l, gain) ||
                 (a->clamp.applies && !clamp_as_activation(a))))
        return false;
    enable_clamp(&a->clamp);
    a->clamp.low = lnx_quantize_bound(a->clamp.low, q);
    a->clamp.high = lnx_quantize_bound(a->clamp.high, q);
    a->zero = q.zero;
    l->attrs.dtype = LNX_UINT8;
    if (a->activation.kind)
        return set_gain(b, l, gain, q.scale);
    return q.scale == 1 || rescale(b, l, LNX_DIV, lnx_scalar(b, LNX_FLOAT32, q.scale));
}

static bool absorb_qadd(layer *l, const lnx_node *node, size_t side)
{
    const lnx_qadd *add = &node->attrs.qadd;
    l->attrs.layer.add = *add;
    l->attrs.layer.residual_last = l->in[LNX_LAYER_TABLE] != NULL;
    if (side) {
        l->attrs.layer.add.a_scale = add->b_scale;
        l->attrs.layer.add.a_zero = add->b_zero;
        l->attrs.layer.add.b_scale = add->a_scale;
        l->attrs.layer.add.b_zero = add->a_zero;
    }
    return absorb_residual(l, node->in[!side]);
}

/* Absorbs a cast of integer sums, or a dequantize with one scale and no zero point. */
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

/* Gemm needs matrices, so exporters flatten and restore around it. matmul takes any rank. */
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
    if (node->op == &lnx_op_clamp)
        return lnx_read_bounds(node, &low, &high) && absorb_bounds(l, low, high);
    if (node->op == &lnx_op_lut)
        return absorb_table(l, node->in[1]);
    if (node->op == &lnx_op_activate)
        return absorb_activation(b, l, node->attrs.activate, node->in[1]);
    return node->op == &lnx_op_unary &&
           absorb_activation(b, l, unary_activation(l, node->attrs.kind), NULL);
}

/* The layer that makes the value for one consumer, if it has channels and can have an epilogue. */
static const lnx_node *fusable_layer(lnx_value *value)
{
    const lnx_node *node = lnx_if_unshared(value) ? value->producer : NULL;
    bool is_fusable = node && lnx_is_layer(node->op) && lnx_has_channels(node) &&
                      !node->attrs.window.planar_input && !node->attrs.window.planar_result &&
                      (lnx_is_integer_layer(node->op) || value->type.dtype == LNX_FLOAT32);
    bool has_factor = node && node->op == &lnx_op_lowbit_matmul && node->in[LNX_FACTOR_W];
    return is_fusable && !has_factor ? node : NULL;
}

/* Gives the layer that makes the value with the node absorbed, or NULL. */
static lnx_value *fuse_into(lnx_builder *b, const lnx_node *node, lnx_value *value, size_t side,
                            lnx_value *gain)
{
    const lnx_node *source = fusable_layer(value);
    if (!source)
        return NULL;
    layer l = {.op = source->op, .result = &source->out[0]->type, .attrs = source->attrs};
    l.is_sensitive = lnx_is_sensitive(node);
    memcpy(l.in, source->in, sizeof l.in);
    if (node->op == &lnx_op_quantize ? side || !absorb_quantize(b, &l, node, gain)
                                     : !absorb(b, &l, node, side))
        return NULL;
    b->origin = source->origin;
    return lnx_emit(b, l.op, &l.attrs, l.in, LNX_LAYER_OPERANDS);
}

/* A factor after an activation is absorbed only together with a quantize. */
static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    const lnx_node *mul =
        node->op == &lnx_op_quantize
            ? lnx_made_by_kind(lnx_if_unshared(node->in[0]), &lnx_op_binary, LNX_MUL)
            : NULL;
    lnx_value *fused = NULL;
    for (size_t side = 0; !fused && side < lnx_min(node->input_count, 2); side++)
        fused = mul && lnx_is_constant(mul->in[!side])
                    ? fuse_into(b, node, mul->in[side], 0, mul->in[!side])
                    : fuse_into(b, node, node->in[side], side, NULL);
    return fused;
}

const lnx_pass lnx_fuse_epilogues = {.rewrite = fuse, .hazards = LNX_ALL_HAZARDS};
