/* Normalizations and pools that go by a root mean square, a variance or an Lp norm. */
#include "rules/lowering.h"
#include "rules/window.h"

/* Reshapes x to [N, groups, the rest]. No size is inferred, so x may be empty. */
static lnx_value *in_groups(lnx_builder *b, lnx_value *x, lnx_value *groups)
{
    lnx_value *rest = lnx_div(b, lnx_axis_size(b, lnx_flatten(b, x, 1), 1), groups);
    return lnx_reshape_to(b, x, LNX_JOIN(b, lnx_axis_size(b, x, 0), groups, rest));
}

static lnx_value *scale_channels(lnx_builder *b, lnx_node_context *n, lnx_value *y)
{
    for (int i = 1; i <= 2; i++) {
        lnx_value *parameter = lnx_along_channels(b, lnx_cast(b, n->in[i], y->type.dtype), y);
        y = lnx_binary_onto(b, i == 1 ? LNX_MUL : LNX_ADD, y, parameter);
    }
    return y;
}

static lnx_value *normalize_from_axis_2(lnx_builder *b, lnx_node_context *n, lnx_value *x)
{
    lnx_attrs attrs = {.axis = 2, .norm.epsilon = lnx_attr_float(n, "epsilon")};
    return LNX_EMIT(b, &lnx_op_norm, &attrs, lnx_at_least_float32(b, x));
}

static void lower_instance_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_check_per_channel(n);
    lnx_cast_output(n, scale_channels(b, n, normalize_from_axis_2(b, n, n->in[0])));
}

/* Before opset 21, the scale and the bias have one entry for each group. Exporters of that time
 * also wrote one for each channel. */
static void lower_group_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0];
    int32_t groups = lnx_attr_count(n, "num_groups");
    int64_t channels = lnx_dim(&x->type, 1);
    if (channels > 0 && channels % groups)
        lnx_invalid(b, "%" PRId64 " channels do not make %d groups", channels, groups);
    lnx_value *each = lnx_div_scalar(b, lnx_axis_size(b, x, 1), groups);
    x = lnx_require_shape(b, LNX_AN_INPUT, x,
                          LNX_JOIN(b, LNX_INTS(b, -1), lnx_mul_scalar(b, each, groups),
                                   lnx_sizes(b, x, 2, INT64_MAX)));
    lnx_value *y = normalize_from_axis_2(b, n, in_groups(b, x, LNX_INTS(b, groups)));
    bool by_group = n->opset < 21 && !lnx_dims_conflict(lnx_dim(&n->in[1]->type, 0), groups);
    if (!by_group)
        lnx_check_per_channel(n);
    y = by_group ? lnx_reshape_to(b, scale_channels(b, n, y), lnx_shape(b, x))
                 : scale_channels(b, n, lnx_reshape_to(b, y, lnx_shape(b, x)));
    n->out[0] = lnx_cast(b, y, x->type.dtype);
}

static void lower_rms_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.norm.uncentered = true,
                       .axis = lnx_attr_int32(n, "axis"),
                       .norm.epsilon = lnx_attr_float(n, "epsilon")};
    lnx_value *y = LNX_EMIT(b, &lnx_op_norm, &attrs, lnx_at_least_float32(b, n->in[0]),
                            lnx_at_least_float32(b, n->in[1]));
    n->out[0] = lnx_cast(b, y, n->in[1]->type.dtype);
}

/* Returns x^p for x >= 0. The usual powers avoid pow, which is slow. */
static lnx_value *power(lnx_builder *b, lnx_value *x, double p)
{
    if (p == 1)
        return x;
    if (p == 2)
        return lnx_mul(b, x, x);
    if (p == 0.5)
        return lnx_unary(b, LNX_SQRT, x);
    if (p == 0.75)
        return power(b, lnx_mul(b, x, power(b, x, 0.5)), 0.5);
    return lnx_binary(b, LNX_POW, x, lnx_scalar(b, LNX_FLOAT64, p));
}

/* This variant marks the rows of opset 1, in which p is a float. */
enum { REAL_P = 1 };

static double read_p(lnx_node_context *n)
{
    bool is_real = n->rule->variant == REAL_P;
    double p = is_real ? lnx_attr_float(n, "p") : (double)lnx_attr_int(n, "p");
    if (!(p > 0))
        lnx_invalid(n->b, "p must be positive");
    return p;
}

static lnx_value *magnitudes(lnx_builder *b, lnx_value *x, double p)
{
    x = lnx_at_least_float32(b, x);
    return power(b, p == 2 ? x : lnx_unary(b, LNX_ABS, x), p);
}

static lnx_value *lp_norm(lnx_builder *b, lnx_node_context *n, lnx_value *axes)
{
    double p = read_p(n);
    lnx_value *sums = lnx_reduce(b, LNX_REDUCE_SUM, magnitudes(b, n->in[0], p), axes,
                                 LNX_KEEP_DIMS | LNX_NO_AXES_NO_OP);
    return power(b, sums, 1 / p);
}

static void lower_lp_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *norm = lp_norm(b, n, LNX_INTS(b, lnx_attr_int32(n, "axis")));
    lnx_value *is_zero = lnx_equal(b, norm, lnx_scalar_like(b, norm, 0));
    norm = lnx_select(b, is_zero, lnx_scalar_like(b, norm, 1), norm);
    lnx_cast_output(n, lnx_div(b, lnx_at_least_float32(b, n->in[0]), norm));
}

static void lower_global_lp_pool(lnx_builder *b, lnx_node_context *n)
{
    lnx_cast_output(n, lp_norm(b, n, lnx_axes_from(b, n->in[0], 2)));
}

static void lower_lp_pool(lnx_builder *b, lnx_node_context *n)
{
    double p = read_p(n);
    const lnx_onnx_attribute *kernel = lnx_attr(n, "kernel_shape");
    if (!kernel) { /* The row of opset 1 does not require it. */
        lnx_invalid(b, "the attribute kernel_shape is missing");
        return;
    }
    lnx_attrs attrs = {.kind = LNX_POOL_SUM, .window = lnx_read_window(n, (int64_t)kernel->count)};
    int rank = attrs.window.rank + 2;
    lnx_value *x = magnitudes(b, lnx_to_channels_last(b, n->in[0], rank), p);
    lnx_value *y = power(b, LNX_EMIT(b, &lnx_op_pool, &attrs, x), 1 / p);
    n->out[0] = lnx_to_channels_first(b, lnx_cast(b, y, n->in[0]->type.dtype), rank);
}

static void lower_mean_variance_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_value *axes = lnx_attr(n, "axes") ? lnx_attr_value(n, "axes") : LNX_INTS(b, 0, 2, 3);
    x = lnx_sub(b, x, lnx_reduce(b, LNX_REDUCE_MEAN, x, axes, LNX_KEEP_DIMS));
    lnx_value *variance = lnx_reduce(b, LNX_REDUCE_MEAN, power(b, x, 2), axes, LNX_KEEP_DIMS);
    float epsilon = lnx_attr_float(n, "epsilon");
    lnx_cast_output(n, lnx_div(b, x, lnx_add_scalar(b, power(b, variance, 0.5), epsilon)));
}

/* Reshaped to [N, C, the rest], x is a channels-last image whose one spatial axis is C, so a pool
 * sums over neighbouring channels. */
static void lower_lrn(lnx_builder *b, lnx_node_context *n)
{
    int32_t size = lnx_attr_count(n, "size");
    lnx_attrs attrs = {.kind = LNX_POOL_SUM,
                       .window = {.rank = 1,
                                  .kernel = {size},
                                  .stride = {1},
                                  .dilation = {1},
                                  .pad_before = {(size - 1) / 2},
                                  .pad_after = {size / 2}}};
    lnx_value *x = n->in[0], *squares = in_groups(b, magnitudes(b, x, 2), lnx_axis_size(b, x, 1));
    lnx_value *y = lnx_reshape_to(b, LNX_EMIT(b, &lnx_op_pool, &attrs, squares), lnx_shape(b, x));
    y = lnx_mul_scalar(b, y, lnx_attr_float(n, "alpha") / (double)size);
    y = lnx_add_scalar(b, y, lnx_attr_float(n, "bias"));
    y = power(b, y, lnx_attr_float(n, "beta"));
    lnx_cast_output(n, lnx_div(b, lnx_at_least_float32(b, x), y));
}

const lnx_rule lnx_statistics_rules[] = {
    LNX_RULE("GlobalLpPool", 1, 1, {1, 1}, {1, 1}, "p:f=2", lower_global_lp_pool, REAL_P),
    LNX_RULE("GlobalLpPool", 2, LNX_LATEST, {1, 1}, {1, 1}, "p:i=2", lower_global_lp_pool),
    LNX_RULE("GroupNormalization", 18, LNX_LATEST, {3, 3}, {1, 1},
             "epsilon:f=1e-5 num_groups:i! stash_type:i=1", lower_group_normalization),
    LNX_RULE("InstanceNormalization", 1, LNX_LATEST, {3, 3}, {1, 1}, "epsilon:f=1e-5",
             lower_instance_normalization),
    LNX_RULE("LRN", 1, LNX_LATEST, {1, 1}, {1, 1}, "alpha:f=1e-4 beta:f=0.75 bias:f=1 size:i!",
             lower_lrn),
    LNX_RULE("LpNormalization", 1, LNX_LATEST, {1, 1}, {1, 1}, "axis:i=-1 p:i=2",
             lower_lp_normalization),
    LNX_RULE("LpPool", 1, 1, {1, 1}, {1, 1},
             "auto_pad:s=NOTSET kernel_shape:I p:f=2 pads:I strides:I", lower_lp_pool, REAL_P),
    LNX_RULE("LpPool", 2, LNX_LATEST, {1, 1}, {1, 1}, LNX_POOL_ATTRIBUTES "p:i=2", lower_lp_pool),
    LNX_RULE("MeanVarianceNormalization", 9, LNX_LATEST, {1, 1}, {1, 1}, "axes:I epsilon:f=1e-9",
             lower_mean_variance_normalization),
    LNX_RULE("RMSNormalization", 23, LNX_LATEST, {2, 2}, {1, 1},
             "axis:i=-1 epsilon:f=1e-5 stash_type:i=1", lower_rms_normalization),
    {0},
};
