/* Pooling. The core's images are channels-last, so each rule with a window transposes. */
#include "rules/window.h"

static lnx_value *pool(lnx_builder *b, lnx_node_context *n, lnx_attrs attrs)
{
    attrs.window = lnx_read_window(n, (int64_t)lnx_attr(n, "kernel_shape")->count);
    int rank = attrs.window.rank + 2;
    lnx_value *x = lnx_to_channels_last(b, n->in[0], rank);
    return lnx_to_channels_first(b, LNX_EMIT(b, &lnx_op_pool, &attrs, x), rank);
}

static void lower_max_pool(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = pool(b, n, (lnx_attrs){.kind = LNX_POOL_MAX});
    if (lnx_wants(n, 1))
        n->out[1] = pool(
            b, n,
            (lnx_attrs){LNX_POOL_ARGMAX, .pool.column_major = lnx_attr_flag(n, "storage_order")});
}

static void lower_average_pool(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = LNX_POOL_AVERAGE};
    attrs.pool.count_padding = lnx_attr_flag(n, "count_include_pad");
    /* ONNX leaves open how a window larger than the input counts. This follows onnxruntime. */
    attrs.pool.count_overhang =
        attrs.pool.count_padding && n->opset < 19 && !lnx_attr_flag(n, "ceil_mode");
    n->out[0] = pool(b, n, attrs);
}

/* Reduces every axis after N and C, each kept with size 1. */
static void lower_global_pool(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0];
    if (x->type.rank >= 0 && x->type.rank < 3)
        lnx_invalid(b, "X needs rank 3 or more, but has rank %d", x->type.rank);
    n->out[0] = lnx_reduce(b, n->rule->variant, x, lnx_axes_from(b, x, 2),
                           LNX_KEEP_DIMS | LNX_NO_AXES_NO_OP);
}

const lnx_rule lnx_pool_rules[] = {
    LNX_RULE("AveragePool", 1, LNX_LATEST, {1, 1}, {1, 1},
             LNX_POOL_ATTRIBUTES "count_include_pad:i=0", lower_average_pool),
    LNX_RULE("GlobalAveragePool", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_global_pool,
             LNX_REDUCE_MEAN),
    LNX_RULE("GlobalMaxPool", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_global_pool, LNX_REDUCE_MAX),
    LNX_RULE("MaxPool", 1, LNX_LATEST, {1, 1}, {1, 2}, LNX_POOL_ATTRIBUTES "storage_order:i=0",
             lower_max_pool),
    {0},
};
