/* Softmax and the normalizations. */
#include "rules/lowering.h"

/* Before opset 13, Softmax and LogSoftmax cover all axes from the given one on. */
static void lower_softmax(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0];
    int32_t axis = lnx_attr_int32(n, "axis");
    bool flattens = n->opset < 13 && axis != -1 && (x->type.rank < 0 || axis < x->type.rank - 1);
    lnx_attrs attrs = {.kind = n->rule->variant, .axis = flattens ? 1 : axis};
    lnx_value *y = LNX_EMIT(b, &lnx_op_softmax, &attrs, flattens ? lnx_flatten(b, x, axis) : x);
    n->out[0] = flattens ? lnx_reshape_to(b, y, lnx_shape(b, x)) : y;
}

typedef struct moments {
    lnx_value *mean, *variance;
} moments;

static moments moments_of(lnx_builder *b, lnx_value *x, lnx_value *axes)
{
    lnx_value *mean = lnx_reduce(b, LNX_REDUCE_MEAN, x, axes, LNX_KEEP_DIMS);
    lnx_value *centred = lnx_sub(b, x, mean);
    lnx_value *squares = lnx_mul(b, centred, centred);
    return (moments){mean, lnx_reduce(b, LNX_REDUCE_MEAN, squares, axes, LNX_KEEP_DIMS)};
}

static lnx_value *deviation(lnx_builder *b, lnx_node_context *n, lnx_value *variance)
{
    lnx_value *epsilon = lnx_scalar_like(b, variance, lnx_attr_float(n, "epsilon"));
    return lnx_unary(b, LNX_SQRT, lnx_add(b, variance, epsilon));
}

static void lower_layer_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis"),
                       .norm.epsilon = lnx_attr_float(n, "epsilon")};
    n->out[0] = lnx_emit(b, &lnx_op_norm, &attrs, n->in, 3);
    if (!lnx_wants(n, 1) && !lnx_wants(n, 2))
        return;
    lnx_value *x = lnx_cast(b, n->in[0], lnx_attr_dtype(n, "stash_type"));
    moments row = moments_of(b, x, lnx_axes_from(b, x, attrs.axis));
    n->out[1] = row.mean;
    n->out[2] = lnx_div(b, lnx_scalar_like(b, x, 1), deviation(b, n, row.variance));
}

static lnx_value *running_average(lnx_builder *b, lnx_node_context *n, lnx_value *old,
                                  lnx_value *current)
{
    float momentum = lnx_attr_float(n, "momentum");
    lnx_value *kept =
        lnx_mul(b, lnx_cast(b, old, current->type.dtype), lnx_scalar_like(b, current, momentum));
    lnx_value *added = lnx_mul_scalar(b, current, 1 - momentum);
    return lnx_cast(b, lnx_add(b, kept, added), old->type.dtype);
}

/* Returns the batch's own moments, for training, and sets the outputs after the first from them. */
static moments batch_moments(lnx_builder *b, lnx_node_context *n, lnx_value *x, bool is_spatial)
{
    lnx_value *axes = LNX_INTS(b, 0);
    if (is_spatial)
        axes = LNX_JOIN(b, axes, lnx_axes_from(b, x, 2));
    moments batch = moments_of(b, x, axes);
    batch.mean = lnx_reshape(b, LNX_SQUEEZE, batch.mean, axes);
    batch.variance = lnx_reshape(b, LNX_SQUEEZE, batch.variance, axes);
    n->out[1] = running_average(b, n, n->in[3], batch.mean);
    n->out[2] = running_average(b, n, n->in[4], batch.variance);
    if (n->opset < 14) {
        n->out[3] = lnx_cast(b, batch.mean, n->in[0]->type.dtype);
        n->out[4] = lnx_cast(b, batch.variance, n->in[0]->type.dtype);
    }
    return batch;
}

static lnx_value *apply_statistic(lnx_builder *b, lnx_binary_kind kind, lnx_value *x,
                                  lnx_value *statistic, bool is_spatial)
{
    bool by_channel = is_spatial || statistic->type.rank == 1;
    return lnx_binary_onto(b, kind, x,
                           by_channel ? lnx_along_channels(b, statistic, x) : statistic);
}

/* A scaled mean up to this size is folded into the shift, which saves a step and cancels at most 8
 * of a float32's 24 bits. A larger mean is subtracted first. */
#define LARGEST_SCALED_MEAN 256

static void lower_batch_normalization(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]);
    lnx_dtype dtype = x->type.dtype;
    bool is_spatial = !lnx_attr(n, "spatial") || lnx_attr_flag(n, "spatial");
    if (is_spatial)
        lnx_check_per_channel(n);
    bool trains = n->opset < 14 ? lnx_wants(n, 1) : lnx_attr_flag(n, "training_mode");
    moments given = {lnx_cast(b, n->in[3], dtype), lnx_cast(b, n->in[4], dtype)};
    moments used = trains ? batch_moments(b, n, x, is_spatial) : given;
    lnx_value *scale = lnx_div(b, lnx_cast(b, n->in[1], dtype), deviation(b, n, used.variance));
    lnx_value *shift = lnx_cast(b, n->in[2], dtype);
    lnx_value *scaled_mean = lnx_mul(b, used.mean, scale);
    if (lnx_is_within(scaled_mean, LARGEST_SCALED_MEAN))
        shift = lnx_sub(b, shift, scaled_mean);
    else
        x = apply_statistic(b, LNX_SUB, x, used.mean, is_spatial);
    x = apply_statistic(b, LNX_MUL, x, scale, is_spatial);
    x = apply_statistic(b, LNX_ADD, x, shift, is_spatial);
    lnx_cast_output(n, x);
}

#define BATCH_ATTRIBUTES "epsilon:f=1e-5 momentum:f=0.9"

const lnx_rule lnx_normalize_rules[] = {
    LNX_RULE("BatchNormalization", 1, 13, {5, 5}, {1, 5},
             BATCH_ATTRIBUTES " is_test:i=0 spatial:i=1", lower_batch_normalization),
    LNX_RULE("BatchNormalization", 14, LNX_LATEST, {5, 5}, {1, 3},
             BATCH_ATTRIBUTES " training_mode:i=0", lower_batch_normalization),
    LNX_RULE("LayerNormalization", 17, LNX_LATEST, {2, 3}, {1, 3},
             "axis:i=-1 epsilon:f=1e-5 stash_type:i=1", lower_layer_normalization),
    LNX_RULE("LogSoftmax", 1, 12, {1, 1}, {1, 1}, "axis:i=1", lower_softmax, LNX_LOG_SOFTMAX),
    LNX_RULE("LogSoftmax", 13, LNX_LATEST, {1, 1}, {1, 1}, "axis:i=-1", lower_softmax,
             LNX_LOG_SOFTMAX),
    LNX_RULE("Softmax", 1, 12, {1, 1}, {1, 1}, "axis:i=1", lower_softmax, LNX_SOFTMAX),
    LNX_RULE("Softmax", 13, LNX_LATEST, {1, 1}, {1, 1}, "axis:i=-1", lower_softmax, LNX_SOFTMAX),
    {0},
};
