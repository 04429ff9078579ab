/* Operators that repeat or regroup elements, composed from reshapes and copies. */
#include "base/element.h"
#include "rules/lowering.h"

/* Repeats x along one axis. times is a vector of one element. */
static lnx_value *tile_axis(lnx_builder *b, lnx_value *x, int64_t axis, lnx_value *times)
{
    if (lnx_is_constant(times) && lnx_get_int(&times->type, 0) == 1)
        return x;
    lnx_value *shape = lnx_shape(b, x), *size = lnx_axis_size(b, x, axis);
    lnx_value *before = lnx_sublist(b, shape, 0, axis),
              *after = lnx_sublist(b, shape, axis + 1, INT64_MAX);
    lnx_value *copies =
        lnx_broadcast_to(b, lnx_unsqueeze(b, x, axis), LNX_JOIN(b, before, times, size, after));
    bool was_one = lnx_is_constant(size) && lnx_get_int(&size->type, 0) == 1;
    return lnx_reshape_to(b, copies,
                          LNX_JOIN(b, before, was_one ? times : lnx_mul(b, size, times), after));
}

/* Repeats x along every axis at once, through a tensor of twice its rank. */
static lnx_value *tile_any_rank(lnx_builder *b, lnx_value *x, lnx_value *repeats)
{
    lnx_value *shape = lnx_shape(b, x);
    lnx_value *pairs = lnx_concat(b, lnx_unsqueeze(b, repeats, 1), lnx_unsqueeze(b, shape, 1), 1);
    lnx_value *spread =
        lnx_reshape(b, LNX_UNSQUEEZE, x, lnx_mul_scalar(b, lnx_axes_from(b, x, 0), 2));
    lnx_value *copies = lnx_broadcast_to(b, spread, lnx_ravel(b, pairs));
    return lnx_reshape_to(b, copies, lnx_mul(b, shape, repeats));
}

static void lower_tile(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *repeats = lnx_cast(b, n->in[1], LNX_INT64);
    if (x->type.rank < 0) {
        n->out[0] = tile_any_rank(b, x, repeats);
        return;
    }
    if (repeats->type.rank == 1 && lnx_dims_conflict(repeats->type.dims[0], x->type.rank))
        lnx_invalid(b, "it has %" PRId64 " repeats for rank %d", repeats->type.dims[0],
                    x->type.rank);
    repeats = lnx_reshape_to(b, repeats, LNX_INTS(b, x->type.rank));
    for (int axis = x->type.rank - 1; axis >= 0; axis--)
        x = tile_axis(b, x, axis, lnx_sublist(b, repeats, axis, axis + 1));
    n->out[0] = x;
}

/* Before opset 6, Tile's inputs are a count and the one axis to repeat. */
static void lower_tile_along(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *one = LNX_INTS(b, 1);
    lnx_value *times = lnx_reshape_to(b, lnx_cast(b, n->in[1], LNX_INT64), one);
    lnx_value *axis = lnx_reshape_to(b, lnx_cast(b, n->in[2], LNX_INT64), one);
    lnx_value *ones = lnx_broadcast_to(b, one, lnx_shape(b, lnx_shape(b, x)));
    n->out[0] = tile_any_rank(b, x, LNX_EMIT(b, &lnx_op_scatter, NULL, ones, axis, times));
}

typedef struct image {
    lnx_value *batch, *channels, *height, *width, *block, *area;
} image;

static image measure_image(lnx_builder *b, lnx_node_context *n, bool divides_channels)
{
    lnx_value *x = n->in[0];
    int64_t block = lnx_attr_count(n, "blocksize");
    if (lnx_dims_conflict(x->type.rank, 4))
        lnx_invalid(b, "the input is %s, but needs rank 4", LNX_TYPE(&x->type));
    for (int axis = divides_channels ? 1 : 2; axis < (divides_channels ? 2 : 4); axis++) {
        int64_t size = lnx_dim(&x->type, axis);
        if (size > 0 && size % (divides_channels ? block * block : block))
            lnx_invalid(b, "blocksize %" PRId64 " does not suit axis %d of %s", block, axis,
                        LNX_TYPE(&x->type));
    }
    return (image){lnx_axis_size(b, x, 0), lnx_axis_size(b, x, 1), lnx_axis_size(b, x, 2),
                   lnx_axis_size(b, x, 3), LNX_INTS(b, block),     LNX_INTS(b, block * block)};
}

static void lower_depth_to_space(lnx_builder *b, lnx_node_context *n)
{
    image in = measure_image(b, n, true);
    bool blocks_last = lnx_attr_choice(n, "mode", "DCR CRD");
    lnx_value *depth = lnx_div(b, in.channels, in.area);
    lnx_value *parts = blocks_last ? LNX_JOIN(b, depth, in.block, in.block)
                                   : LNX_JOIN(b, in.block, in.block, depth);
    lnx_value *x = lnx_reshape_to(b, n->in[0], LNX_JOIN(b, in.batch, parts, in.height, in.width));
    x = lnx_transpose(
        b, x, blocks_last ? (int32_t[]){0, 1, 4, 2, 5, 3} : (int32_t[]){0, 3, 4, 1, 5, 2}, 6);
    n->out[0] = lnx_reshape_to(b, x,
                               LNX_JOIN(b, in.batch, depth, lnx_mul(b, in.height, in.block),
                                        lnx_mul(b, in.width, in.block)));
}

static void lower_space_to_depth(lnx_builder *b, lnx_node_context *n)
{
    image in = measure_image(b, n, false);
    lnx_value *rows = lnx_div(b, in.height, in.block);
    lnx_value *columns = lnx_div(b, in.width, in.block);
    lnx_value *x = lnx_reshape_to(
        b, n->in[0], LNX_JOIN(b, in.batch, in.channels, rows, in.block, columns, in.block));
    bool blocks_last = lnx_attr_choice(n, "mode", "DCR CRD");
    x = lnx_transpose(
        b, x, blocks_last ? (int32_t[]){0, 1, 3, 5, 2, 4} : (int32_t[]){0, 3, 5, 1, 2, 4}, 6);
    n->out[0] = lnx_reshape_to(
        b, x, LNX_JOIN(b, in.batch, lnx_mul(b, in.channels, in.area), rows, columns));
}

/* A negative pad crops. An odd difference leaves its larger half at the end. */
static void lower_center_crop_pad(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0],
              *axes = lnx_attr(n, "axes") ? lnx_attr_value(n, "axes") : lnx_axes_from(b, x, 0);
    lnx_value *sizes = lnx_gather(b, lnx_shape(b, x), axes);
    lnx_value *wanted = lnx_require_like(b, LNX_AN_INPUT, lnx_cast(b, n->in[1], LNX_INT64), sizes);
    wanted = lnx_require_range(b, LNX_A_SIZE, wanted, 0, NULL);
    lnx_value *growth = lnx_sub(b, wanted, sizes);
    lnx_value *before = lnx_div_scalar(b, growth, 2);
    n->out[0] = LNX_EMIT(b, &lnx_op_pad, NULL, x, LNX_JOIN(b, before, lnx_sub(b, growth, before)),
                         NULL, axes);
}

const lnx_rule lnx_rearrange_rules[] = {
    LNX_RULE("CenterCropPad", 18, LNX_LATEST, {2, 2}, {1, 1}, "axes:I", lower_center_crop_pad),
    LNX_RULE("DepthToSpace", 1, LNX_LATEST, {1, 1}, {1, 1}, "blocksize:i! mode:s=DCR",
             lower_depth_to_space),
    LNX_RULE("SpaceToDepth", 1, LNX_LATEST, {1, 1}, {1, 1}, "blocksize:i! mode:s=DCR",
             lower_space_to_depth),
    LNX_RULE("Tile", 1, 5, {3, 3}, {1, 1}, "", lower_tile_along),
    LNX_RULE("Tile", 6, LNX_LATEST, {2, 2}, {1, 1}, "", lower_tile),
    {0},
};
