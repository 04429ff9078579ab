/* A conv or matmul of two dequantized operands becomes qconv or qmatmul, with a float32 result. */
#include "passes/pass.h"

/* The dequantize from bytes to float32 that makes the value, or NULL. */
static const lnx_node *byte_dequantize(const lnx_value *value)
{
    const lnx_node *node = lnx_made_by(value, &lnx_op_dequantize);
    bool fits = node && lnx_dtype_is_byte(node->in[0]->type.dtype) &&
                !node->attrs.quant.adds_offset && value->type.dtype == LNX_FLOAT32 &&
                node->in[1]->type.dtype == LNX_FLOAT32 && lnx_shape_known(&node->in[1]->type);
    return fits ? node : NULL;
}

/* Whether each sum of products has a single weight scale. */
static bool scales_channels(const lnx_node *layer, const lnx_node *dequantize)
{
    const lnx_value *w = dequantize->in[0], *zero = dequantize->in[2];
    if (lnx_is_single(&dequantize->in[1]->type))
        return true;
    int channels = lnx_is_convolution(layer->op) ? 0 : w->type.rank - 1;
    return !dequantize->attrs.quant.block && w->type.rank >= 2 && (!zero || zero->type.rank == 1) &&
           lnx_axis_of(w, dequantize->attrs.axis) == channels;
}

/* How far an element can be from its zero point. */
static double max_distance(const lnx_value *bytes, const lnx_value *zero)
{
    if (zero && !lnx_is_constant(zero))
        return 255;
    double lowest = (double)lnx_dtype_lowest(bytes->type.dtype), distance = 0;
    for (size_t i = 0, count = zero ? lnx_tensor_count(&zero->type) : 1; i < count; i++) {
        double from_lowest = (zero ? lnx_get_real(&zero->type, i) : 0) - lowest;
        distance = fmax(distance, fmax(from_lowest, 255 - from_lowest));
    }
    return distance;
}

/* A bound on the size of an integer layer's sums of products. Infinite if none is known. */
static double max_sum(const lnx_op *op, lnx_value *const *in)
{
    const lnx_tensor *w = &in[LNX_LAYER_W]->type;
    if (w->rank < 1)
        return INFINITY;
    int64_t depth = lnx_is_convolution(op) ? lnx_dims_product(w, 1, w->rank)
                                           : w->dims[w->rank > 1 ? w->rank - 2 : 0];
    return depth < 0 ? INFINITY
                     : (double)depth * max_distance(in[LNX_LAYER_X], in[LNX_LAYER_X_ZERO]) *
                           max_distance(in[LNX_LAYER_W], in[LNX_LAYER_W_ZERO]);
}

/* Whether one scale after the sums can stand for the two before them. */
static bool scales_join(const lnx_node *layer, const lnx_value *x_scale, const lnx_value *w_scale)
{
    if ((lnx_is_constant(x_scale) && !lnx_is_within(x_scale, LNX_MAX_SCALE)) ||
        (lnx_is_constant(w_scale) && !lnx_is_within(w_scale, LNX_MAX_SCALE)))
        return false;
    if (!lnx_is_sensitive(layer) || !lnx_is_constant(x_scale) || !lnx_is_constant(w_scale))
        return true;
    for (size_t i = 0; i < lnx_tensor_count(&w_scale->type); i++) {
        double product = lnx_number(x_scale) * lnx_get_real(&w_scale->type, i);
        if (product != (float)product)
            return false;
    }
    return true;
}

static lnx_value *make_integer(lnx_builder *b, const lnx_node *layer)
{
    const lnx_node *x = byte_dequantize(layer->in[LNX_LAYER_X]),
                   *w = byte_dequantize(layer->in[LNX_LAYER_W]);
    if (!x || !w || !lnx_is_bare_layer(layer) || !lnx_is_single(&x->in[1]->type) ||
        !scales_channels(layer, w) || !scales_join(layer, x->in[1], w->in[1]))
        return NULL;
    lnx_value *scale = lnx_binary(b, LNX_MUL, x->in[1], w->in[1]);
    lnx_value *in[LNX_LAYER_OPERANDS] = {[LNX_LAYER_X] = x->in[0],
                                         [LNX_LAYER_W] = w->in[0],
                                         [LNX_LAYER_X_ZERO] = x->in[2],
                                         [LNX_LAYER_W_ZERO] = w->in[2],
                                         [LNX_LAYER_SCALE] = scale};
    const lnx_op *op = lnx_is_convolution(layer->op) ? &lnx_op_qconv : &lnx_op_qmatmul;
    if (max_sum(op, in) > INT32_MAX)
        return NULL;
    return lnx_emit(b, op, &layer->attrs, in, LNX_LAYER_OPERANDS);
}

/* Whether the dequantized int32 bias has the layer's own scale, and the sums have room for it. */
static bool is_sum_bias(const lnx_node *layer, const lnx_node *dequantize)
{
    const lnx_value *bias = dequantize->in[0], *step = dequantize->in[1], *zero = dequantize->in[2];
    const lnx_value *scale = layer->in[LNX_LAYER_SCALE];
    const lnx_tensor *y = &layer->out[0]->type;
    if (!lnx_is_constant(bias) || !lnx_is_constant(step) || !lnx_is_constant(scale) ||
        (zero && !lnx_is_constant(zero)) || bias->type.dtype != LNX_INT32 || bias->type.rank != 1 ||
        dequantize->attrs.quant.block || !lnx_has_channels(layer) ||
        bias->type.dims[0] != y->dims[y->rank - 1])
        return false;
    double room = INT32_MAX - max_sum(layer->op, layer->in);
    for (size_t i = 0; i < lnx_tensor_count(&bias->type); i++) {
        size_t at = i % lnx_tensor_count(&step->type);
        double wanted = lnx_get_real(&scale->type, i % lnx_tensor_count(&scale->type));
        /* Quantizers multiply the two scales in either precision, so the last bit may differ. */
        bool is_same_step = fabs(lnx_get_real(&step->type, at) - wanted) <= fabs(wanted) * 0x1p-23;
        if (!is_same_step || (zero && lnx_get_int(&zero->type, at)) ||
            fabs(lnx_get_real(&bias->type, i)) > room)
            return false;
    }
    return true;
}

static lnx_value *add_sum_bias(lnx_builder *b, lnx_value *sum, const lnx_value *bias)
{
    const lnx_node *layer = lnx_if_unshared(sum) ? sum->producer : NULL;
    const lnx_node *dequantize = lnx_made_by(bias, &lnx_op_dequantize);
    if (!layer || !dequantize || !lnx_is_integer_layer(layer->op) ||
        layer->in[LNX_LAYER_SUM_BIAS] || !is_sum_bias(layer, dequantize))
        return NULL;
    lnx_value **in = lnx_copy_operands(b, layer);
    if (!in)
        return NULL;
    in[LNX_LAYER_SUM_BIAS] = dequantize->in[0];
    b->origin = layer->origin;
    return lnx_emit(b, layer->op, &layer->attrs, in, LNX_LAYER_OPERANDS);
}

static lnx_value *rewrite(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_conv || node->op == &lnx_op_matmul)
        return make_integer(b, node);
    if (!lnx_node_is(node, &lnx_op_binary, LNX_ADD) || lnx_is_sensitive(node))
        return NULL;
    lnx_value *biased = add_sum_bias(b, node->in[0], node->in[1]);
    return biased ? biased : add_sum_bias(b, node->in[1], node->in[0]);
}

const lnx_pass lnx_make_integer_layers = {.rewrite = rewrite, .hazards = LNX_DISCONTINUITIES};
