#include "rules/standard/common.h"

#include <math.h>

lnx_window lnx_read_window(const lnx_node_context *n, int64_t rank)
{
    if (rank < 1 || rank > LNX_MAX_SPATIAL) {
        lnx_reject(n->b, rank < 1 ? LNX_INVALID_MODEL : LNX_UNSUPPORTED,
                   "it needs 1 to %d spatial axes, but has %" PRId64, LNX_MAX_SPATIAL,
                   lnx_clamp(rank, 0, INT64_MAX));
        rank = 1;
    }
    lnx_window window = {.rank = (int32_t)rank, .ceil_mode = lnx_attr_flag(n, "ceil_mode")};
    int32_t pads[2 * LNX_MAX_SPATIAL];
    lnx_attr_sizes(n, "kernel_shape", window.rank, 1, 0, window.kernel);
    lnx_attr_sizes(n, "strides", window.rank, 1, 1, window.stride);
    lnx_attr_sizes(n, "dilations", window.rank, 1, 1, window.dilation);
    lnx_attr_sizes(n, "pads", 2 * window.rank, 0, 0, pads);
    int padding = lnx_attr_string(n, "auto_pad").size
                      ? lnx_attr_choice(n, "auto_pad", "NOTSET SAME_UPPER SAME_LOWER VALID")
                      : LNX_PAD_EXPLICIT;
    if (padding == LNX_PAD_EXPLICIT) {
        memcpy(window.pad_before, pads, (size_t)rank * sizeof *pads);
        memcpy(window.pad_after, pads + rank, (size_t)rank * sizeof *pads);
    } else if (padding == LNX_PAD_SAME_UPPER || padding == LNX_PAD_SAME_LOWER) {
        window.padding = padding;
    }
    return window;
}

size_t lnx_legacy_broadcast_axes(const lnx_node_context *n, int64_t axes[LNX_MAX_RANK])
{
    if (!lnx_attr_int(n, "broadcast") || !lnx_attr(n, "axis"))
        return 0;
    int rank = lnx_rank(n->b, n->in[0]), covered = lnx_rank(n->b, n->in[1]);
    int64_t axis = lnx_attr_int32(n, "axis"), count = (axis < 0 ? -axis : rank - axis) - covered;
    if (count < 0 || count + covered > rank) {
        lnx_invalid(n->b, "axis %" PRId64 " does not fit the inputs' ranks", axis);
        return 0;
    }
    for (int i = 0; i < count; i++)
        axes[i] = covered + i;
    return (size_t)count;
}

lnx_value *lnx_clip_bound(const lnx_node_context *n, const char *name)
{
    lnx_dtype dtype = n->in[0]->type.dtype;
    double bound = lnx_attr_float(n, name);
    if (lnx_dtype_in(dtype, LNX_INTEGERS))
        bound = fmin(fmax(bound, (double)lnx_dtype_lowest(dtype)),
                     dtype == LNX_UINT64 ? 0x1p64 : (double)lnx_dtype_highest(dtype));
    return lnx_scalar(n->b, dtype, bound);
}

lnx_value *lnx_upsample_scales(const lnx_node_context *n)
{
    float sides[] = {1, 1, lnx_attr_float(n, "height_scale"), lnx_attr_float(n, "width_scale")};
    return n->opset < 7 ? lnx_constant(n->b, &(lnx_tensor){LNX_FLOAT32, 1, {4}, sides})
                        : lnx_attr_or_input(n, "scales", 1);
}

lnx_value *lnx_at_least_float32(lnx_builder *b, lnx_value *x)
{
    bool is_narrow = lnx_dtype_in(x->type.dtype, LNX_FLOATS) && lnx_dtype_bits(x->type.dtype) < 32;
    return is_narrow ? lnx_cast(b, x, LNX_FLOAT32) : x;
}

lnx_value *lnx_along_channels(lnx_builder *b, lnx_value *vector, lnx_value *x)
{
    lnx_value *ones = lnx_binary(b, LNX_SUB, lnx_axes_from(b, x, 2), LNX_INTS(b, 1));
    return lnx_reshape(b, LNX_UNSQUEEZE, lnx_ravel(b, vector), ones);
}

void lnx_check_per_channel(const lnx_node_context *n)
{
    const lnx_tensor *x = &n->in[0]->type;
    for (size_t i = 1; i < n->input_count; i++) {
        const lnx_tensor *given = &n->in[i]->type;
        if (lnx_shape_known(given) &&
            lnx_dims_conflict((int64_t)lnx_tensor_count(given), lnx_dim(x, 1)))
            lnx_invalid(n->b, "input %zu is %s, but needs one entry for each channel of %s", i,
                        LNX_TYPE(given), LNX_TYPE(x));
    }
}

lnx_value *lnx_quantize_sums(lnx_builder *b, lnx_value *sums, lnx_value *x_scale,
                             lnx_value *w_scale, lnx_value *y_scale, lnx_value *y_zero)
{
    lnx_value *step = lnx_binary(b, LNX_MUL, lnx_cast(b, x_scale, LNX_FLOAT32),
                                 lnx_cast(b, w_scale, LNX_FLOAT32));
    lnx_value *scale = lnx_binary(b, LNX_DIV, step, lnx_cast(b, y_scale, LNX_FLOAT32));
    lnx_value *steps = lnx_binary_onto(b, LNX_MUL, lnx_cast(b, sums, LNX_FLOAT32), scale);
    return lnx_quantize(b, steps, lnx_scalar(b, LNX_FLOAT32, 1), y_zero);
}
