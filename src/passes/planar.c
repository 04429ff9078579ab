/* Lets a conv, pool or col2im absorb the transposes that are left beside it, by reading or writing
 * a planar image. Those are mostly at a model's edges, and cost a light layer more than its work.
 */
#include "ops/nn/planar.h"

#include "passes/pass.h"

/* These are round figures. */
enum {
    MIN_PIXELS = 144,      /* A smaller plane of results costs more to set up than to compute. */
    MAX_WEIGHTS = 1 << 14, /* With more in a group, the transposes are a small part of the work. */
    MAX_POINTWISE_WEIGHTS = 1 << 17, /* One tap loads aligned vectors, as a GEMM tile does. */
    WINOGRAD_CHANNELS = 16,   /* From here on, Winograd's method saves more than they cost. */
    MIN_TILE_WIDTH = 7,       /* A mean along a shorter line leaves most lanes empty. */
    MAX_ELEMENTWISE_NODES = 4 /* How far above a transpose the layer may be. */
};

/* The planar image that a transpose made into this channels-last one, or NULL. A cast may lie
 * between them, as it does in a float16 model. */
static lnx_value *planar_source(lnx_builder *b, lnx_value *image)
{
    const lnx_node *cast = lnx_made_by(lnx_if_unshared(image), &lnx_op_cast);
    const lnx_node *transpose = lnx_made_by(cast ? cast->in[0] : image, &lnx_op_transpose);
    if (!transpose || !lnx_moves_axis(transpose, 1, -1))
        return NULL;
    return cast ? lnx_reapply(b, cast, transpose->in[0]) : transpose->in[0];
}

/* A size that only a run knows counts as large. */
static bool has_pixels(const lnx_node *node, size_t least)
{
    const lnx_tensor *y = &node->out[0]->type;
    size_t pixels = 1;
    for (int axis = 1; axis < y->rank - 1; axis++)
        pixels = lnx_times(pixels, y->dims[axis] < 0 ? least : (size_t)y->dims[axis]);
    return pixels >= least;
}

/* Whether the conv is faster planar than between two transposes. */
static bool is_light(const lnx_node *conv)
{
    const lnx_tensor *w = &conv->in[LNX_LAYER_W]->type;
    const lnx_window *window = &conv->attrs.window;
    const int64_t groups = conv->attrs.layer.group;
    if (w->dims[0] == groups) /* A plane then serves one filter, so it must be larger. */
        return has_pixels(conv, (size_t)4 * MIN_PIXELS);
    bool suits_winograd = groups == 1 && window->rank == 2 && w->dims[0] >= WINOGRAD_CHANNELS &&
                          w->dims[1] >= WINOGRAD_CHANNELS;
    for (int axis = 0; axis < window->rank; axis++)
        suits_winograd &=
            w->dims[axis + 2] == 3 && window->stride[axis] == 1 && window->dilation[axis] == 1;
    const size_t most = lnx_dims_product(w, 2, w->rank) == 1 ? MAX_POINTWISE_WEIGHTS : MAX_WEIGHTS;
    return !suits_winograd && lnx_tensor_count(w) / (size_t)groups <= most;
}

/* Emits the node again, under its own origin, and hands over the nodes that it has absorbed. */
static lnx_value *emit_like(lnx_builder *b, lnx_node *node, const lnx_attrs *attrs,
                            lnx_value *const *in)
{
    const char *origin = b->origin;
    b->origin = node->origin;
    lnx_value *y = lnx_emit(b, node->op, attrs, in, node->input_count);
    b->origin = origin;
    if (y->producer) {
        y->producer->first_fused = node->first_fused;
        y->producer->last_fused = node->last_fused;
        node->first_fused = node->last_fused = NULL;
    }
    return y;
}

static lnx_value *planar_form(lnx_builder *b, lnx_value *image, int reach);

/* Whether an elementwise operand can be transposed at no cost to speak of. */
static bool is_small_or_constant(const lnx_value *operand)
{
    return operand->type.rank == 0 || operand->type.rank == 1 || lnx_is_constant(operand);
}

/* Moves the transpose above a bias or an activation. */
static lnx_value *planar_elementwise(lnx_builder *b, lnx_node *node, int reach)
{
    const int rank = node->out[0]->type.rank;
    for (size_t i = 1; i < node->input_count; i++)
        if (node->in[i] && !is_small_or_constant(node->in[i]))
            return NULL;
    lnx_value *x = node->in[0]->type.rank == rank ? planar_form(b, node->in[0], reach) : NULL;
    lnx_value **in = x ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    in[0] = x;
    for (size_t i = 1; i < node->input_count; i++) {
        if (!in[i] || lnx_is_single(&in[i]->type))
            continue;
        const int64_t leading[] = {0, 1, 2, 3};
        size_t missing = (size_t)(rank - in[i]->type.rank);
        if (missing)
            in[i] = lnx_reshape(b, LNX_UNSQUEEZE, in[i], lnx_ints(b, leading, missing));
        in[i] = lnx_to_channels_first(b, in[i], rank);
    }
    return emit_like(b, node, &node->attrs, in);
}

/* An average over large windows that tile a planar image is a mean over some axes of its tiles. */
static lnx_value *average_tiles(lnx_builder *b, const lnx_node *pool, lnx_value *x)
{
    const lnx_window *w = &pool->attrs.window;
    if (pool->attrs.kind != LNX_POOL_AVERAGE || w->padding != LNX_PAD_EXPLICIT ||
        w->kernel[w->rank - 1] < MIN_TILE_WIDTH)
        return NULL;
    int64_t tiled[2 * LNX_MAX_SPATIAL + 2] = {0}, axes[LNX_MAX_SPATIAL];
    for (int axis = 0; axis < w->rank; axis++) {
        const int64_t size = lnx_dim(&x->type, axis + 2), tiles = pool->out[0]->type.dims[axis + 1];
        if (size <= 0 || tiles * w->kernel[axis] != size || w->dilation[axis] != 1 ||
            w->pad_before[axis] || w->pad_after[axis] ||
            (tiles > 1 && w->stride[axis] != w->kernel[axis]))
            return NULL;
        axes[axis] = 2 * axis + 3;
        tiled[axes[axis] - 1] = tiles;
        tiled[axes[axis]] = w->kernel[axis];
    }
    x = lnx_reshape(b, LNX_RESHAPE, x, lnx_ints(b, tiled, 2 * (size_t)w->rank + 2));
    return lnx_reduce(b, LNX_REDUCE_MEAN, x, lnx_ints(b, axes, (size_t)w->rank), 0);
}

/* Whether a node should write a planar result, given whether its input can be planar too. */
static bool should_write_planar(lnx_builder *b, const lnx_node *node, bool reads_planar)
{
    if (node->op == &lnx_op_pool)
        return reads_planar &&
               (has_pixels(node, MIN_PIXELS) || lnx_has_few_channels(&node->in[0]->type));
    if (node->op == &lnx_op_col2im)
        return true;
    lnx_value *residual = node->in[LNX_LAYER_RESIDUAL];
    return has_pixels(node, MIN_PIXELS) && (!residual || planar_source(b, residual)) &&
           (lnx_is_narrow(node) || (reads_planar && is_light(node)));
}

/* Emits what computes the image with its channels first. NULL if that would be no faster than a
 * transpose. */
static lnx_value *planar_form(lnx_builder *b, lnx_value *image, int reach)
{
    lnx_node *node = lnx_if_unshared(image) ? image->producer : NULL;
    if (!node || node->output_count != 1 || node->input_count == 0)
        return NULL;
    if (node->op->traits & LNX_ELEMENTWISE && node->op->layout != LNX_LAYOUT_FIXED &&
        lnx_is_pure(node))
        return reach ? planar_elementwise(b, node, reach - 1) : NULL;
    if (node->in[0]->type.dtype != LNX_FLOAT32 ||
        !(node->op == &lnx_op_pool || node->op == &lnx_op_col2im || lnx_can_be_planar(node)))
        return NULL;
    lnx_attrs attrs = node->attrs;
    lnx_value *x = attrs.window.planar_input ? node->in[0] : planar_source(b, node->in[0]);
    if (!x && node->op == &lnx_op_col2im)
        x = planar_form(b, node->in[0], 0);
    lnx_value *mean = x && node->op == &lnx_op_pool ? average_tiles(b, node, x) : NULL;
    if (mean)
        return mean;
    lnx_value **in = should_write_planar(b, node, x) ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    in[0] = x ? x : in[0];
    if (node->op == &lnx_op_conv && in[LNX_LAYER_RESIDUAL])
        in[LNX_LAYER_RESIDUAL] = planar_source(b, in[LNX_LAYER_RESIDUAL]);
    attrs.window.planar_input = x != NULL;
    attrs.window.planar_result = true;
    return emit_like(b, node, &attrs, in);
}

static lnx_value *absorb_result(lnx_builder *b, lnx_node *node)
{
    if (!lnx_moves_axis(node, -1, 1) || node->attrs.transpose.rank > LNX_MAX_SPATIAL + 2)
        return NULL;
    return planar_form(b, node->in[0], MAX_ELEMENTWISE_NODES);
}

/* A narrow conv copies its input to planes anyway, and its sums are planes. */
static lnx_value *planar_operand(lnx_builder *b, lnx_node *node)
{
    lnx_value *x = planar_source(b, node->in[0]);
    if (node->op == &lnx_op_col2im)
        return x ? x : planar_form(b, node->in[0], 0);
    return lnx_is_narrow(node) && has_pixels(node, MIN_PIXELS) ? x : NULL;
}

static lnx_value *absorb_input(lnx_builder *b, lnx_node *node)
{
    bool is_col2im = node->op == &lnx_op_col2im && node->in[0]->type.dtype == LNX_FLOAT32;
    if (!(is_col2im || lnx_can_be_planar(node)) || node->attrs.window.planar_input)
        return NULL;
    lnx_value *x = planar_operand(b, node);
    lnx_value **in = x ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    in[0] = x;
    lnx_attrs attrs = node->attrs;
    attrs.window.planar_input = true;
    return lnx_remake(b, node, &attrs, in, NULL);
}

/* Bytes have no kernels that run along the width, so a max pool of few channels takes floats. Any
 * other of int8 takes uint8. */
static lnx_value *retype_pool(lnx_builder *b, lnx_node *node)
{
    if (!lnx_is_plain_max_pool(node) || !lnx_dtype_is_byte(node->in[0]->type.dtype))
        return NULL;
    lnx_value *x = node->in[0];
    if (lnx_has_few_channels(&x->type) && has_pixels(node, MIN_PIXELS))
        return lnx_cast(b, lnx_reapply(b, node, lnx_cast(b, x, LNX_FLOAT32)), x->type.dtype);
    if (x->type.dtype == LNX_UINT8)
        return NULL;
    return lnx_unary(b, LNX_FLIP_SIGN, lnx_reapply(b, node, lnx_unary(b, LNX_FLIP_SIGN, x)));
}

const lnx_pass lnx_retype_byte_pools = {.rewrite = retype_pool};
const lnx_pass lnx_write_planar = {.rewrite = absorb_result};
const lnx_pass lnx_read_planar = {.rewrite = absorb_input};
