#include "passes/match.h"

#include "ops/nn/attention.h"

double lnx_number(const lnx_value *value)
{
    bool is_number = lnx_is_constant(value) && lnx_is_single(&value->type) &&
                     lnx_dtype_in(value->type.dtype, LNX_NUMBERS);
    return is_number ? lnx_get_real(&value->type, 0) : NAN;
}

double lnx_number_beside(const lnx_value *value, const lnx_value *other)
{
    return value->type.rank == 0 || value->type.rank <= other->type.rank ? lnx_number(value) : NAN;
}

lnx_value *lnx_beside_number(const lnx_node *binary, double *number)
{
    if (!binary)
        return NULL;
    int kind = binary->attrs.kind;
    bool commutes = kind == LNX_ADD || kind == LNX_MUL || kind == LNX_MIN || kind == LNX_MAX;
    for (int side = 0; side <= commutes; side++) {
        *number = lnx_number_beside(binary->in[!side], binary->in[side]);
        if (!isnan(*number))
            return binary->in[side];
    }
    return NULL;
}

static bool traces_to_shapes(const lnx_value *value, int *visits_left)
{
    if (!value || lnx_is_constant(value))
        return true;
    const lnx_node *node = value->producer;
    if (!node || node->op->traits & LNX_RANDOM || --*visits_left < 0)
        return false;
    for (size_t i = 0; i < node->input_count && !(node->op->traits & LNX_READS_SHAPE); i++)
        if (--*visits_left < 0 || !traces_to_shapes(node->in[i], visits_left))
            return false;
    return true;
}

bool lnx_comes_from_shapes(const lnx_value *value)
{
    enum { MAX_VISITS = 256 }; /* A round figure, which keeps the passes linear. */
    return traces_to_shapes(value, &(int){MAX_VISITS});
}

bool lnx_only_moves(const lnx_node *node)
{
    return (node->op->traits & (LNX_MOVES | LNX_VARIADIC)) == LNX_MOVES ||
           node->op == &lnx_op_split ||
           (lnx_node_is(node, &lnx_op_resize, LNX_RESIZE_NEAREST) &&
            node->attrs.resize.coordinates != LNX_CROP);
}

bool lnx_moves_axis(const lnx_node *node, int from, int to)
{
    int rank = node->attrs.transpose.rank;
    if (node->op != &lnx_op_transpose || rank < 3)
        return false;
    from = from < 0 ? from + rank : from;
    to = to < 0 ? to + rank : to;
    for (int axis = 0, next = 0; axis < rank; axis++) {
        next += next == from;
        if (node->attrs.transpose.perm[axis] != (axis == to ? from : next++))
            return false;
    }
    return true;
}

lnx_value *lnx_narrow_operand(lnx_value *value)
{
    const lnx_node *cast = lnx_made_by(value, &lnx_op_cast);
    return cast && value->type.dtype == LNX_FLOAT32 && lnx_is_narrow_cache(cast->in[0]->type.dtype)
               ? cast->in[0]
               : value;
}

bool lnx_is_plain_max_pool(const lnx_node *node)
{
    if (!lnx_node_is(node, &lnx_op_pool, LNX_POOL_MAX))
        return false;
    const lnx_window *w = &node->attrs.window;
    for (int axis = 0; axis < w->rank; axis++) {
        int32_t reach = w->dilation[axis] == 1 ? w->kernel[axis] : 1;
        if (w->pad_before[axis] >= reach || w->pad_after[axis] >= reach ||
            (w->dilation[axis] != 1 && w->padding != LNX_PAD_EXPLICIT))
            return false;
    }
    return true;
}

bool lnx_is_bare_layer(const lnx_node *layer)
{
    for (size_t i = LNX_LAYER_X_ZERO; i < LNX_LAYER_OPERANDS; i++)
        if (layer->in[i])
            return false;
    const lnx_layer_attrs *attrs = &layer->attrs.layer;
    return !attrs->activation.kind && !attrs->clamp.applies && !attrs->transposed_w;
}

uint32_t lnx_axes_reduced_by(const lnx_node *reduce)
{
    lnx_value *x = reduce->in[0], *axes = reduce->in[1];
    if (x->type.rank < 0 || (axes && !lnx_is_constant(axes)))
        return 0;
    lnx_tensor *tensors[] = {&x->type, axes ? &axes->type : NULL, &reduce->out[0]->type};
    lnx_call call = lnx_node_call(reduce, tensors, NULL);
    return lnx_reduced_axes(&call);
}

bool lnx_read_bounds(const lnx_node *clamp, float *low, float *high)
{
    *low = clamp->in[1] ? (float)lnx_number(clamp->in[1]) : -INFINITY;
    *high = clamp->in[2] ? (float)lnx_number(clamp->in[2]) : INFINITY;
    if (*low > *high)
        *low = *high;
    return *low <= *high;
}

static void add_factors(lnx_factors *factors, lnx_value *value, int depth)
{
    enum { MAX_DEPTH = 4 }; /* A round figure, which keeps the passes linear. */
    bool may_expand = (value->type.dtype == LNX_FLOAT32 || value->type.dtype == LNX_FLOAT16) &&
                      depth < MAX_DEPTH && (depth == 0 || value->uses == 1);
    const lnx_node *node = may_expand ? lnx_made_by(value, &lnx_op_binary) : NULL;
    bool is_mul = node && node->attrs.kind == LNX_MUL;
    double number = 1;
    lnx_value *rest = lnx_beside_number(node, &number);
    if (rest && (is_mul || lnx_node_is(node, &lnx_op_binary, LNX_DIV))) {
        factors->coefficient *= is_mul ? number : 1 / number;
        add_factors(factors, rest, depth + 1);
    } else if (is_mul) {
        add_factors(factors, node->in[0], depth + 1);
        add_factors(factors, node->in[1], depth + 1);
    } else if (factors->count++ < LNX_MAX_FACTORS) {
        factors->values[factors->count - 1] = value;
    }
}

lnx_factors lnx_factorize(lnx_value *product)
{
    lnx_factors factors = {.coefficient = 1};
    add_factors(&factors, product, 0);
    return factors;
}

bool lnx_read_qparams(const lnx_node *node, lnx_qparams *out)
{
    if (!node || (node->op != &lnx_op_quantize && node->op != &lnx_op_dequantize))
        return false;
    bool quantizes = node->op == &lnx_op_quantize;
    const lnx_value *real = quantizes ? node->in[0] : node->out[0];
    const lnx_value *bytes = quantizes ? node->out[0] : node->in[0];
    double zero = node->in[2] ? lnx_number(node->in[2]) : 0;
    if (real->type.dtype != LNX_FLOAT32 || bytes->type.dtype != LNX_UINT8 || isnan(zero) ||
        node->attrs.quant.multiplies || (quantizes && node->attrs.quant.precision != LNX_FLOAT32))
        return false;
    *out = (lnx_qparams){.scale = (float)lnx_number(node->in[1]), .zero = (int32_t)zero};
    return isnormal(out->scale) && out->scale > 0;
}
