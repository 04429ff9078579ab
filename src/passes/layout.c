/* Transpose sinking. Each convolution and pool is imported between a transpose to channels-last
 * and one back. The second moves down the graph, until it cancels with the next layer's first. */
#include "passes/pass.h"

static const lnx_node *made_channels_first(const lnx_value *value)
{
    return value && value->producer && lnx_moves_axis(value->producer, -1, 1) ? value->producer
                                                                              : NULL;
}

/* How many leading operands a transpose can pass through together. 0 if it cannot pass. */
static size_t image_operands(const lnx_node *node)
{
    const lnx_op *op = node->op;
    if (op->layout == LNX_LAYOUT_FIXED)
        return 0;
    if (op->layout == LNX_LAYOUT_PER_TENSOR)
        return lnx_is_single(&node->in[1]->type);
    if (op == &lnx_op_reduce)
        return lnx_axes_reduced_by(node) != 0;
    if (op->layout == LNX_LAYOUT_AXES) { /* No axes means all, except to slice. */
        const lnx_value *axes = node->in[op->axes_operand];
        return axes ? lnx_is_constant(axes) : op != &lnx_op_slice;
    }
    return op->traits & (LNX_ELEMENTWISE | LNX_VARIADIC) ? node->input_count : 1;
}

/* A channel shuffle splits the channels in two axes, swaps those and joins them again. */
typedef struct shuffle {
    lnx_value *image; /* NULL if the node does not end a shuffle. */
    int64_t groups, group_size;
} shuffle;

static shuffle match_shuffle(const lnx_node *join)
{
    const lnx_node *swap =
        join->op == &lnx_op_reshape ? lnx_made_by(join->in[0], &lnx_op_transpose) : NULL;
    const lnx_node *split =
        swap && lnx_moves_axis(swap, 1, 2) ? lnx_made_by(swap->in[0], &lnx_op_reshape) : NULL;
    if (!split)
        return (shuffle){0};
    const lnx_tensor *x = &split->in[0]->type, *parts = &split->out[0]->type;
    bool fits = lnx_shapes_equal(x, &join->out[0]->type) && parts->rank == x->rank + 1 &&
                parts->dims[1] > 0 && parts->dims[2] > 0 &&
                parts->dims[1] * parts->dims[2] == x->dims[1];
    for (int axis = 0; fits && axis < x->rank; axis++)
        fits = axis == 1 || parts->dims[axis ? axis + 1 : 0] == x->dims[axis];
    return (shuffle){fits ? split->in[0] : NULL, parts->dims[1], parts->dims[2]};
}

static lnx_value *sink_below_shuffle(lnx_builder *b, shuffle s)
{
    int rank = s.image->type.rank;
    int64_t target[LNX_MAX_RANK] = {0};
    int32_t perm[LNX_MAX_RANK];
    for (int axis = 0; axis <= rank; axis++)
        perm[axis] = axis < rank - 1 ? axis : 2 * rank - 1 - axis;
    target[rank - 1] = s.groups;
    target[rank] = s.group_size;
    lnx_value *y = lnx_to_channels_last(b, s.image, rank);
    y = lnx_reshape(b, LNX_RESHAPE, y, lnx_ints(b, target, (size_t)rank + 1));
    y = lnx_transpose(b, y, perm, rank + 1);
    target[rank - 1] = s.groups * s.group_size;
    y = lnx_reshape(b, LNX_RESHAPE, y, lnx_ints(b, target, (size_t)rank));
    return lnx_to_channels_first(b, y, rank);
}

/* Sets each result's scratch to whether it leads to a transpose to channels-last. */
static void mark_layer_inputs(const lnx_graph *graph)
{
    LNX_FOR_EACH_NODE (node, graph)
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->scratch = false;
    for (const lnx_node *node = graph->last; node; node = node->previous) {
        bool feeds_layer = false;
        for (size_t i = 0; i < node->output_count; i++)
            feeds_layer |= node->out[i]->scratch;
        size_t count = lnx_moves_axis(node, 1, -1) ? 1 : feeds_layer ? image_operands(node) : 0;
        for (size_t i = 0; i < count; i++)
            if (node->in[i])
                node->in[i]->scratch = true;
        lnx_value *shuffled = match_shuffle(node).image;
        if (shuffled)
            shuffled->scratch |= feeds_layer;
        for (size_t r = 0; r < node->region_count; r++)
            mark_layer_inputs(node->regions[r]);
    }
}

static bool is_free_to_transpose(const lnx_value *value)
{
    if (made_channels_first(value) || lnx_is_constant(value))
        return true;
    int long_axes = 0;
    for (int axis = 1; axis < value->type.rank; axis++)
        long_axes += value->type.dims[axis] != 1;
    return long_axes <= 1;
}

/* The transpose to move below the node, or NULL. Transposing its other operands pays only if
 * a layer follows: otherwise one convolution would transpose all a transformer's residuals. */
static const lnx_node *transpose_to_sink(const lnx_node *node, size_t count)
{
    const lnx_node *transpose = NULL;
    int rank = node->op == &lnx_op_reduce ? node->in[0]->type.rank : node->out[0]->type.rank;
    for (size_t i = 0; i < count; i++) {
        const lnx_value *x = node->in[i];
        if (!x)
            continue;
        if (x->type.rank < 0 || x->type.rank > rank ||
            !(node->out[0]->scratch || is_free_to_transpose(x)))
            return NULL;
        if (x->type.rank == rank && made_channels_first(x))
            transpose = x->producer;
    }
    return transpose;
}

static lnx_value *to_channels_last(lnx_builder *b, lnx_value *x, int rank)
{
    if (!x || (x->type.rank < rank && lnx_is_single(&x->type)))
        return x;
    int64_t leading[LNX_MAX_RANK];
    size_t missing = (size_t)(rank - x->type.rank);
    for (size_t axis = 0; axis < missing; axis++)
        leading[axis] = (int64_t)axis;
    if (missing)
        x = lnx_reshape(b, LNX_UNSQUEEZE, x, lnx_ints(b, leading, missing));
    return lnx_to_channels_last(b, x, rank);
}

/* Where the axes, or all of them if axes is NULL, lie in the transpose's operand. */
static lnx_value *permute_axes(lnx_builder *b, const lnx_value *axes, const lnx_node *transpose)
{
    int64_t items[LNX_MAX_RANK];
    size_t count = axes ? lnx_tensor_count(&axes->type) : (size_t)transpose->attrs.transpose.rank;
    for (size_t i = 0; i < count; i++)
        items[i] = transpose->attrs.transpose.perm[lnx_axis_of(
            transpose->out[0], axes ? lnx_get_int(&axes->type, i) : (int64_t)i)];
    return lnx_ints(b, items, count);
}

/* Reduces first, and then transposes the axes that are left. */
static lnx_value *sink_below_reduce(lnx_builder *b, const lnx_node *node, const lnx_node *transpose)
{
    const int32_t *perm = transpose->attrs.transpose.perm;
    uint32_t reduced = lnx_axes_reduced_by(node), dropped = 0;
    bool keeps = node->attrs.reduce.keep_dims;
    int64_t axes[LNX_MAX_RANK];
    int32_t rest[LNX_MAX_RANK];
    int count = 0, rank = 0;
    for (int axis = 0; axis < transpose->attrs.transpose.rank; axis++) {
        if (reduced & 1U << axis) {
            axes[count++] = perm[axis];
            dropped |= keeps ? 0 : 1U << perm[axis];
        }
    }
    for (int axis = 0; axis < transpose->attrs.transpose.rank; axis++)
        if (!(dropped & 1U << perm[axis]))
            rest[rank++] = perm[axis] - __builtin_popcount(dropped & ((1U << perm[axis]) - 1));
    lnx_value *y =
        LNX_EMIT(b, node->op, &node->attrs, transpose->in[0], lnx_ints(b, axes, (size_t)count));
    return lnx_transpose(b, y, rest, rank);
}

/* Reading a shape must not keep a transpose alive. */
static lnx_value *permute_shape(lnx_builder *b, const lnx_node *transpose)
{
    return LNX_EMIT(b, &lnx_op_gather, NULL, lnx_shape(b, transpose->in[0]),
                    permute_axes(b, NULL, transpose));
}

static lnx_value *sink(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_transpose && lnx_made_by(node->in[0], &lnx_op_transpose))
        return lnx_transpose(b, node->in[0], node->attrs.transpose.perm,
                             node->attrs.transpose.rank);
    if (node->op == &lnx_op_shape && made_channels_first(node->in[0]))
        return permute_shape(b, node->in[0]->producer);
    shuffle s = match_shuffle(node);
    if (made_channels_first(s.image))
        return sink_below_shuffle(b, s);
    size_t count = image_operands(node);
    const lnx_node *transpose = transpose_to_sink(node, count);
    if (transpose && node->op == &lnx_op_reduce)
        return sink_below_reduce(b, node, transpose);
    lnx_value **in = transpose ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    for (size_t i = 0; i < count; i++)
        in[i] = to_channels_last(b, in[i], transpose->attrs.transpose.rank);
    size_t axes = node->op->axes_operand;
    if (node->op->layout == LNX_LAYOUT_AXES)
        in[axes] = permute_axes(b, in[axes], transpose);
    lnx_attrs attrs = node->attrs;
    if (node->op->layout == LNX_LAYOUT_AXIS)
        attrs.axis = transpose->attrs.transpose.perm[lnx_axis_of(transpose->out[0], attrs.axis)];
    return lnx_remake(b, node, &attrs, in, transpose);
}

static void sink_transposes(lnx_builder *b)
{
    mark_layer_inputs(b->graph);
    lnx_rewrite_all(b, sink);
}

const lnx_pass lnx_sink_transposes = {.run = sink_transposes};
