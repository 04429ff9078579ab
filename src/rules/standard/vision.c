/* Sampling images, and the parts of detectors. The core's images are channels-last. */
#include "rules/standard/vision.h"

#include "rules/lowering.h"
#include "rules/standard/conv.h"

static void lower_grid_sample(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {
        .kind = lnx_attr_choice(n, "mode", "nearest linear cubic nearest bilinear bicubic") % 3,
        .sample.padding = lnx_attr_choice(n, "padding_mode", "zeros border reflection"),
        .sample.corners_aligned = lnx_attr_flag(n, "align_corners")};
    int rank = n->opset < 20 ? 4 : lnx_rank(b, n->in[n->in[0]->type.rank < 0]);
    lnx_value *x = lnx_to_channels_last(b, n->in[0], rank);
    n->out[0] = lnx_to_channels_first(b, LNX_EMIT(b, &lnx_op_sample, &attrs, x, n->in[1]), rank);
}

static lnx_value *element(lnx_builder *b, lnx_value *list, int64_t index)
{
    return lnx_sublist(b, list, index, index + 1);
}

static lnx_value *append_axes(lnx_builder *b, lnx_value *vector, int axes)
{
    for (int axis = 1; axis <= axes; axis++)
        vector = lnx_unsqueeze(b, vector, axis);
    return vector;
}

/* Returns the coordinates of the centres of count pixels, between -1 and 1. */
static lnx_value *pixel_centres(lnx_builder *b, lnx_value *count, bool corners_aligned)
{
    lnx_value *size = lnx_cast(b, count, LNX_FLOAT64), *last = lnx_sub_scalar(b, size, 1);
    lnx_value *twice = lnx_mul_scalar(b, lnx_iota(b, size), 2);
    if (corners_aligned)
        size = last = lnx_binary_scalar(b, LNX_MAX, last, 1);
    return lnx_div(b, lnx_sub(b, twice, last), size);
}

/* The grid is the sum of theta's columns, each but the last times one axis's coordinates. */
static void lower_affine_grid(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *theta = lnx_cast(b, n->in[0], LNX_FLOAT64), *size = n->in[1], *columns[4];
    int64_t rank = lnx_dim(&size->type, 0) >= 0 ? size->type.dims[0] - 2 : lnx_dim(&theta->type, 1);
    if ((rank != 2 && rank != 3) || lnx_dims_conflict(lnx_dim(&theta->type, 1), rank) ||
        lnx_dims_conflict(lnx_dim(&theta->type, 2), rank + 1)) {
        lnx_invalid(b, "theta %s and size %s must show a grid of 2 or 3 dimensions",
                    LNX_TYPE(&n->in[0]->type), LNX_TYPE(&size->type));
        return;
    }
    theta = lnx_require_shape(b, LNX_AN_INPUT, theta,
                              LNX_JOIN(b, element(b, size, 0), LNX_INTS(b, rank, rank + 1)));
    size = lnx_require_shape(b, LNX_AN_INPUT, size, LNX_INTS(b, rank + 2));
    size = lnx_require_range(b, LNX_A_SIZE, size, 0, NULL);
    lnx_value *shape = rank == 2 ? LNX_INTS(b, 0, 1, 1, 2) : LNX_INTS(b, 0, 1, 1, 1, 3);
    lnx_emit_all(b, &lnx_op_split, &(lnx_attrs){.axis = 2}, &theta, 1, columns, (size_t)rank + 1);
    lnx_value *grid = lnx_reshape(b, LNX_RESHAPE, columns[rank], shape);
    for (int i = 0; i < rank; i++) {
        lnx_value *line =
            pixel_centres(b, element(b, size, rank + 1 - i), lnx_attr_flag(n, "align_corners"));
        lnx_value *column = lnx_reshape(b, LNX_RESHAPE, columns[i], shape);
        grid = lnx_add(b, grid, lnx_mul(b, append_axes(b, line, i + 1), column));
    }
    lnx_cast_output(n, grid);
}

/* Returns the coordinates of the pixel under each tap, as [windows..., taps..., rank]. */
static lnx_value *tap_pixels(lnx_builder *b, const lnx_window *window, lnx_value *windows,
                             lnx_value *taps)
{
    int rank = window->rank;
    int64_t origin[LNX_MAX_SPATIAL];
    for (int axis = 0; axis < rank; axis++)
        origin[axis] = -window->pad_before[axis];
    lnx_value *pixels = lnx_ints(b, origin, (size_t)rank);
    for (int i = 2 * rank - 1; i >= 0; i--) {
        int axis = i % rank;
        int64_t step[LNX_MAX_SPATIAL] = {0};
        step[axis] = i < rank ? window->stride[axis] : window->dilation[axis];
        lnx_value *line = lnx_iota(b, element(b, i < rank ? windows : taps, axis));
        line = lnx_mul(b, append_axes(b, line, 2 * rank - i), lnx_ints(b, step, (size_t)rank));
        pixels = lnx_add(b, pixels, line);
    }
    return pixels;
}

/* Turns [N, groups * C, spatial...] into [N * groups, spatial..., C]. A shape that is not NULL then
 * replaces the axes after the first. */
static lnx_value *by_window(lnx_builder *b, lnx_value *x, lnx_value *groups, int rank,
                            lnx_value *shape)
{
    lnx_value *channels = lnx_div(b, lnx_axis_size(b, x, 1), groups);
    lnx_value *images = lnx_mul(b, lnx_axis_size(b, x, 0), groups);
    x = lnx_reshape_to(b, lnx_at_least_float32(b, x),
                       LNX_JOIN(b, images, channels, lnx_sizes(b, x, 2, INT64_MAX)));
    x = lnx_to_channels_last(b, x, rank + 2);
    return shape ? lnx_reshape_to(b, x, LNX_JOIN(b, images, shape)) : x;
}

static int64_t least_common_multiple(int64_t a, int64_t b)
{
    int64_t divisor = a;
    for (int64_t rest = b, next; rest; divisor = rest, rest = next)
        next = divisor % rest;
    return a / divisor * b;
}

/* Sampling every tap of every window leaves a convolution with a kernel of size 1. The channels are
 * cut into parts that lie within one group of each kind, and a window's samples are ordered by
 * part, tap and channel. With one part, that is the order that they are sampled in. */
static void lower_deform_conv(lnx_builder *b, lnx_node_context *n)
{
    enum { X, W, OFFSET, BIAS, MASK };
    const int32_t offset_group = lnx_attr_count(n, "offset_group"),
                  group = lnx_attr_count(n, "group");
    const int64_t parts = least_common_multiple(offset_group, group);
    lnx_value **in = n->in, *groups = LNX_INTS(b, offset_group);
    lnx_window window = lnx_read_window(n, lnx_rank(b, in[in[W]->type.rank < 0 ? X : W]) - 2);
    int rank = window.rank;
    in[W] = lnx_require_kernel(b, &window, in[W]);
    lnx_value *taps = lnx_sizes(b, in[W], 2, INT64_MAX), *batch = lnx_axis_size(b, in[X], 0);
    lnx_value *windows = lnx_count_windows(b, &window, lnx_sizes(b, in[X], 2, INT64_MAX), taps);
    lnx_value *per_window = LNX_JOIN(b, batch, LNX_INTS(b, -1), windows);
    in[OFFSET] = lnx_require_shape(b, LNX_THE_OFFSET, in[OFFSET], per_window);
    in[MASK] = in[MASK] ? lnx_require_shape(b, LNX_THE_MASK, in[MASK], per_window) : NULL;
    lnx_value *grid =
        by_window(b, in[OFFSET], groups, rank, LNX_JOIN(b, windows, taps, LNX_INTS(b, rank)));
    grid = lnx_add(b, grid, lnx_cast(b, tap_pixels(b, &window, windows, taps), grid->type.dtype));
    lnx_attrs sampling = {.kind = LNX_RESIZE_LINEAR, .sample.in_pixels = true};
    lnx_value *mask = NULL;
    if (in[MASK]) {
        grid = lnx_unsqueeze(b, grid, -2);
        mask = by_window(b, in[MASK], groups, rank, LNX_JOIN(b, windows, taps, LNX_INTS(b, 1)));
    }
    lnx_value *x =
        LNX_EMIT(b, &lnx_op_sample, &sampling, by_window(b, in[X], groups, rank, NULL), grid, mask);

    lnx_value *window_count = lnx_axis_size(b, lnx_flatten(b, in[OFFSET], 2), 1);
    lnx_value *tap_count = lnx_axis_size(b, lnx_flatten(b, in[W], 2), 1);
    lnx_value *depth = lnx_mul(b, lnx_axis_size(b, in[X], 1), tap_count);
    lnx_value *part = lnx_div(b, lnx_axis_size(b, in[X], 1), LNX_INTS(b, parts));
    if (parts > 1) {
        x = lnx_reshape_to(b, x,
                           LNX_JOIN(b, batch, groups, window_count, tap_count,
                                    LNX_INTS(b, parts / offset_group), part));
        x = lnx_transpose(b, x, (int32_t[]){0, 2, 1, 4, 3, 5}, 6);
    }
    x = lnx_reshape_to(b, x, LNX_JOIN(b, batch, window_count, depth));
    lnx_value *w = lnx_reshape_to(
        b, lnx_at_least_float32(b, in[W]),
        LNX_JOIN(b, lnx_axis_size(b, in[W], 0), LNX_INTS(b, parts / group), part, tap_count));
    w = lnx_unsqueeze(b, lnx_flatten(b, lnx_transpose(b, w, (int32_t[]){0, 1, 3, 2}, 4), 1), 2);
    lnx_attrs pointwise = {.layer.group = group,
                           .dtype = x->type.dtype,
                           .window = {.rank = 1, .stride = {1}, .dilation = {1}}};
    lnx_value *y = LNX_EMIT(b, &lnx_op_conv, &pointwise, x, w);
    if (in[BIAS])
        y = lnx_binary_onto(b, LNX_ADD, y, lnx_at_least_float32(b, in[BIAS]));
    y = lnx_reshape_to(b, y, LNX_JOIN(b, batch, windows, lnx_axis_size(b, w, 0)));
    n->out[0] = lnx_to_channels_first(b, lnx_cast(b, y, in[X]->type.dtype), rank + 2);
}

static void pool_boxes(lnx_builder *b, lnx_node_context *n, lnx_attrs *attrs, lnx_value *boxes,
                       lnx_value *images)
{
    attrs->roi_pool.scale = lnx_attr_float(n, "spatial_scale");
    lnx_value *x = lnx_to_channels_last(b, n->in[0], 4);
    n->out[0] = lnx_to_channels_first(b, LNX_EMIT(b, &lnx_op_roi_pool, attrs, x, boxes, images), 4);
}

static void lower_roi_align(lnx_builder *b, lnx_node_context *n)
{
    enum { MAX_SAMPLES = 256 }; /* A bin costs the square of this. Models use up to 4. */
    if (lnx_attr_int(n, "sampling_ratio") > MAX_SAMPLES)
        lnx_unsupported(b, "sampling_ratio is above the limit of %d", MAX_SAMPLES);
    bool centered = n->opset >= 16 && lnx_attr_choice(n, "coordinate_transformation_mode",
                                                      "output_half_pixel half_pixel");
    lnx_attrs attrs = {
        .kind = lnx_attr_choice(n, "mode", "avg max"),
        .roi_pool.pixels_centered = centered,
        .roi_pool.samples = (int32_t)lnx_clamp(lnx_attr_int32(n, "sampling_ratio"), 0, INT32_MAX),
        .roi_pool.bins = {lnx_attr_count(n, "output_height"), lnx_attr_count(n, "output_width")}};
    pool_boxes(b, n, &attrs, n->in[1], n->in[2]);
}

static void lower_max_roi_pool(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = LNX_ROI_MAX_PIXEL};
    lnx_attr_sizes(n, "pooled_shape", 2, 1, 1, attrs.roi_pool.bins);
    lnx_value *parts[2];
    lnx_emit_all(b, &lnx_op_split, &(lnx_attrs){.axis = 1},
                 (lnx_value *[]){n->in[1], LNX_INTS(b, 1, 4)}, 2, parts, 2);
    pool_boxes(b, n, &attrs, parts[1], lnx_cast(b, lnx_ravel(b, parts[0]), LNX_INT64));
}

/* The indices point into the flat result. Without output_shape, the window implies its shape. */
static void lower_max_unpool(lnx_builder *b, lnx_node_context *n)
{
    size_t rank = lnx_attr(n, "kernel_shape")->count + 2;
    if (rank < 3 || rank > LNX_MAX_RANK) {
        lnx_invalid(b, "it needs 1 to %d spatial axes, but has %zu", LNX_MAX_RANK - 2, rank - 2);
        return;
    }
    int spatial = (int)rank - 2;
    int32_t kernel[LNX_MAX_RANK], strides[LNX_MAX_RANK], pads[2 * LNX_MAX_RANK];
    lnx_attr_sizes(n, "kernel_shape", spatial, 1, 0, kernel);
    lnx_attr_sizes(n, "strides", spatial, 1, 1, strides);
    lnx_attr_sizes(n, "pads", 2 * spatial, 0, 0, pads);
    int64_t factors[LNX_MAX_RANK] = {1, 1}, extras[LNX_MAX_RANK] = {0};
    for (int axis = 0; axis < spatial; axis++) {
        factors[axis + 2] = strides[axis];
        extras[axis + 2] =
            (int64_t)kernel[axis] - strides[axis] - pads[axis] - pads[spatial + axis];
    }
    lnx_value *x = lnx_require_shape(b, LNX_AN_INPUT, n->in[0], lnx_any_sizes(b, (int)rank));
    lnx_value *shape = n->in[2];
    if (shape) {
        shape = lnx_require_shape(b, LNX_AN_INPUT, shape, LNX_INTS(b, (int64_t)rank));
    } else {
        shape = lnx_mul(b, lnx_shape(b, x), lnx_ints(b, factors, rank));
        shape = lnx_add(b, shape, lnx_ints(b, extras, rank));
    }
    lnx_value *y = lnx_broadcast_to(b, lnx_zero_like(b, x), shape);
    lnx_value *indices = lnx_require_range(b, LNX_AN_INDEX, n->in[1], 0, NULL);
    y = LNX_EMIT(b, &lnx_op_scatter, &(lnx_attrs){.kind = LNX_BY_ELEMENT}, lnx_ravel(b, y),
                 lnx_ravel(b, indices), lnx_ravel(b, x));
    n->out[0] = lnx_reshape_to(b, y, shape);
}

lnx_value *lnx_select_boxes(lnx_builder *b, const lnx_attrs *attrs, lnx_value *const in[5])
{
    lnx_value *results[2];
    lnx_emit_all(b, &lnx_op_nms, attrs, in, 5, results, 2);
    return LNX_EMIT(b, &lnx_op_slice, NULL, results[0], LNX_INTS(b, 0), results[1], LNX_INTS(b, 0));
}

static void lower_non_max_suppression(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.nms.boxes_centered = lnx_attr_flag(n, "center_point_box")};
    lnx_value *in[] = {n->in[0], n->in[1], n->in[2] ? n->in[2] : LNX_INTS(b, 0), n->in[3],
                       n->in[4]};
    n->out[0] = lnx_select_boxes(b, &attrs, in);
}

#define SAMPLE_ATTRIBUTES "align_corners:i=0 padding_mode:s=zeros "
#define ROI_ATTRIBUTES \
    "mode:s=avg output_height:i=1 output_width:i=1 sampling_ratio:i=0 spatial_scale:f=1"

const lnx_rule lnx_vision_rules[] = {
    LNX_RULE("AffineGrid", 20, LNX_LATEST, {2, 2}, {1, 1}, "align_corners:i=0", lower_affine_grid),
    LNX_RULE("DeformConv", 19, LNX_LATEST, {3, 5}, {1, 1},
             "dilations:I group:i=1 kernel_shape:I offset_group:i=1 pads:I strides:I",
             lower_deform_conv),
    LNX_RULE("GridSample", 16, 19, {2, 2}, {1, 1}, SAMPLE_ATTRIBUTES "mode:s=bilinear",
             lower_grid_sample),
    LNX_RULE("GridSample", 20, LNX_LATEST, {2, 2}, {1, 1}, SAMPLE_ATTRIBUTES "mode:s=linear",
             lower_grid_sample),
    LNX_RULE("MaxRoiPool", 1, LNX_LATEST, {2, 2}, {1, 1}, "pooled_shape:I! spatial_scale:f=1",
             lower_max_roi_pool),
    LNX_RULE("MaxUnpool", 9, LNX_LATEST, {2, 3}, {1, 1}, "kernel_shape:I! pads:I strides:I",
             lower_max_unpool),
    LNX_RULE("NonMaxSuppression", 10, LNX_LATEST, {2, 5}, {1, 1}, "center_point_box:i=0",
             lower_non_max_suppression),
    LNX_RULE("RoiAlign", 10, 15, {3, 3}, {1, 1}, ROI_ATTRIBUTES, lower_roi_align),
    LNX_RULE("RoiAlign", 16, LNX_LATEST, {3, 3}, {1, 1},
             ROI_ATTRIBUTES " coordinate_transformation_mode:s=half_pixel", lower_roi_align),
    {0},
};
