/* Moves work out of the col2im of a transposed convolution, and into it. */
#include "ops/nn/col2im.h"

#include "ops/infer.h"
#include "ops/nn/planar.h"
#include "passes/pass.h"

/* These are round figures. */
enum {
    COLUMN_COST = 32, /* Storing a column and adding it takes as long as so many multiply-adds. */
    USUAL_SIZE = 64   /* What a size counts as, if only a run knows it. */
};

/* Along an axis whose stride divides the kernel, tap u * stride + r of block b falls where tap r of
 * block b + u does. The conv can then sum those, over a window of its own. */
typedef struct regrouping {
    lnx_attrs conv;
    size_t summed[LNX_MAX_SPATIAL], kept[LNX_MAX_SPATIAL]; /* The conv's and the col2im's taps. */
    int64_t kernel[LNX_MAX_SPATIAL], offset[LNX_MAX_SPATIAL];
    double growth; /* The conv's pixels, over what they were. */
} regrouping;

static void regroup_axis(regrouping *r, const lnx_node *col2im, int axis)
{
    const lnx_window *window = &col2im->attrs.window;
    const int64_t kernel = lnx_get_int(&col2im->in[LNX_COL2IM_KERNEL]->type, (size_t)axis);
    const int64_t offset = lnx_get_int(&col2im->in[LNX_COL2IM_OFFSET]->type, (size_t)axis);
    const int64_t stride = window->stride[axis], size = col2im->out[0]->type.dims[axis + 1];
    const int64_t blocks = col2im->in[LNX_COL2IM_COLUMNS]->type.dims[axis + 1];
    const int64_t summed =
        window->dilation[axis] == 1 && kernel % stride == 0 ? kernel / stride : 1;
    /* Blocks that fall wholly outside the image are not computed. */
    const int64_t before = summed - 1 - lnx_clamp(offset / stride, 0, summed - 1);
    r->offset[axis] = offset - (summed - 1 - before) * stride;
    int64_t after = summed - 1;
    if (blocks > 0 && size > 0)
        after =
            lnx_clamp((size + r->offset[axis] - 1) / stride + summed - blocks - before, 0, after);
    r->kernel[axis] = kernel / summed;
    r->summed[axis] = (size_t)summed;
    r->kept[axis] = (size_t)r->kernel[axis];
    r->conv.window.kernel[axis] = (int32_t)summed;
    r->conv.window.pad_before[axis] = (int32_t)before;
    r->conv.window.pad_after[axis] = (int32_t)after;
    r->growth *=
        1 + (double)(before + after - summed + 1) / (double)(blocks > 0 ? blocks : USUAL_SIZE);
}

/* Moves the summed taps from the filters into their windows, in reverse. Returns whether all
 * weights are finite, since any other would make NaN of the window's padding. */
static bool regroup_weights(const regrouping *r, const lnx_tensor *w, size_t bundle, float *to)
{
    const size_t kernel[] = {r->summed[0] * r->kept[0], r->summed[1] * r->kept[1],
                             r->summed[2] * r->kept[2]};
    const size_t taps = lnx_volume(kernel), summed = lnx_volume(r->summed);
    const size_t depth = (size_t)w->dims[1];
    bool is_finite = true;
    for (size_t filter = 0; filter < (size_t)w->dims[0]; filter++) {
        size_t at[LNX_MAX_SPATIAL], kept = filter / bundle / taps, tap = 0;
        lnx_unravel(filter / bundle, kernel, at);
        for (int axis = 0; axis < LNX_MAX_SPATIAL; axis++) {
            kept = kept * r->kept[axis] + at[axis] % r->kept[axis];
            tap = (tap + 1) * r->summed[axis] - 1 - at[axis] / r->kept[axis];
        }
        float *window = to + (kept * bundle + filter % bundle) * depth * summed + tap;
        for (size_t c = 0; c < depth; c++) {
            window[c * summed] = lnx_get_float32(w, filter * depth + c);
            is_finite &= isfinite(window[c * summed]);
        }
    }
    return is_finite;
}

static lnx_value *make_weights(lnx_builder *b, const regrouping *r, const lnx_tensor *w,
                               size_t bundle)
{
    lnx_tensor type = {LNX_FLOAT32, w->rank,
                       .dims = {w->dims[0] / (int64_t)lnx_volume(r->summed), w->dims[1]}};
    for (int axis = 2; axis < w->rank; axis++)
        type.dims[axis] = (int64_t)r->summed[axis - 2];
    lnx_buffer buffer = {0};
    lnx_value *weights = NULL;
    if (lnx_builder_accept(b, lnx_buffer_reserve(&buffer, lnx_tensor_bytes(w), b->error)) &&
        regroup_weights(r, w, bundle, (float *)buffer.data)) {
        type.data = buffer.data;
        weights = lnx_adopted_constant(b, &type, &buffer);
    }
    lnx_buffer_free(&buffer);
    return weights;
}

static bool multiplies_pixels(const lnx_node *conv)
{
    if (!conv || !lnx_can_be_planar(conv) || !lnx_is_bare_layer(conv) ||
        !lnx_is_constant(conv->in[LNX_LAYER_W]))
        return false;
    const lnx_window *window = &conv->attrs.window;
    bool is_pointwise = window->padding == LNX_PAD_EXPLICIT;
    for (int axis = 0; axis < window->rank; axis++)
        is_pointwise &= conv->in[LNX_LAYER_W]->type.dims[axis + 2] == 1 &&
                        window->stride[axis] == 1 && window->dilation[axis] == 1 &&
                        !window->pad_before[axis] && !window->pad_after[axis];
    return is_pointwise;
}

/* The conv sums the taps that overlap, and col2im only interleaves. This is the subpixel form. */
static lnx_value *sum_overlaps(lnx_builder *b, lnx_node *node)
{
    if (!lnx_is_constant(node->in[LNX_COL2IM_KERNEL]) ||
        !lnx_is_constant(node->in[LNX_COL2IM_OFFSET]))
        return NULL;
    lnx_node *conv = lnx_made_by(lnx_if_unshared(node->in[LNX_COL2IM_COLUMNS]), &lnx_op_conv);
    if (!multiplies_pixels(conv))
        return NULL;
    regrouping r = {conv->attrs, {1, 1, 1}, {1, 1, 1}, .growth = 1};
    const int rank = node->attrs.window.rank;
    bool only_copies = true;
    for (int axis = 0; axis < rank; axis++) {
        regroup_axis(&r, node, axis);
        only_copies &=
            node->attrs.window.stride[axis] == 1 && r.kernel[axis] == 1 && !r.offset[axis];
    }
    const lnx_tensor *w = &conv->in[LNX_LAYER_W]->type;
    const size_t summed = lnx_volume(r.summed), bundle = (size_t)node->attrs.col2im.bundle;
    const double depth = (double)w->dims[1];
    if (summed == 1 || r.growth * (depth + COLUMN_COST / (double)summed) > depth + COLUMN_COST ||
        (size_t)(w->dims[0] / conv->attrs.layer.group) % (summed * lnx_volume(r.kept) * bundle))
        return NULL;
    lnx_value *weights = make_weights(b, &r, w, bundle);
    if (!weights)
        return NULL;
    lnx_value *columns = LNX_EMIT(b, &lnx_op_conv, &r.conv, conv->in[LNX_LAYER_X], weights);
    if (only_copies && lnx_shape_known(&columns->type) &&
        lnx_shapes_equal(&columns->type, &node->out[0]->type))
        return columns;
    return LNX_EMIT(b, node->op, &node->attrs, columns, node->in[LNX_COL2IM_IMAGE],
                    lnx_ints(b, r.kernel, (size_t)rank), lnx_ints(b, r.offset, (size_t)rank),
                    node->in[LNX_COL2IM_BIAS]);
}

/* The sums start from the bias. */
static lnx_value *absorb_bias(lnx_builder *b, lnx_node *node)
{
    if (!lnx_node_is(node, &lnx_op_binary, LNX_ADD))
        return NULL;
    const lnx_node *col2im = lnx_made_by(lnx_if_unshared(node->in[0]), &lnx_op_col2im);
    const lnx_tensor *y = &node->in[0]->type, *bias = &node->in[1]->type;
    if (!col2im || col2im->in[LNX_COL2IM_BIAS] || y->dtype != LNX_FLOAT32 || bias->rank != 1 ||
        bias->dims[0] < 0 || bias->dims[0] != y->dims[y->rank - 1])
        return NULL;
    lnx_value **in = lnx_copy_operands(b, col2im);
    if (!in)
        return NULL;
    in[LNX_COL2IM_BIAS] = node->in[1];
    return lnx_emit(b, col2im->op, &col2im->attrs, in, col2im->input_count);
}

static lnx_value *simplify_col2im(lnx_builder *b, lnx_node *node)
{
    return node->op == &lnx_op_col2im ? sum_overlaps(b, node) : absorb_bias(b, node);
}

const lnx_pass lnx_simplify_col2im = {.rewrite = simplify_col2im};
