/* Pooling. The core's images are channels-last, so each rule with a window transposes. */
#include "rules/window.h"

static lnx_value *pool(lnx_builder *b, lnx_node_context *n, lnx_pool_kind kind, int flags)
{
    lnx_window window = lnx_read_window(n, (int64_t)lnx_attr(n, "kernel_shape")->count);
    lnx_attrs attrs = {.kind = kind, .flags = flags, .window = window};
    lnx_value *x = lnx_to_channels_last(b, n->in[0], window.rank + 2);
    return lnx_to_channels_first(b, LNX_EMIT(b, &lnx_op_pool, &attrs, x), window.rank + 2);
}

static void lower_max_pool(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = pool(b, n, LNX_POOL_MAX, 0);
    if (lnx_wants(n, 1))
        n->out[1] =
            pool(b, n, LNX_POOL_ARGMAX, lnx_attr_flag(n, "storage_order") ? LNX_COLUMN_MAJOR : 0);
}

static void lower_average_pool(lnx_builder *b, lnx_node_context *n)
{
    int flags = lnx_attr_flag(n, "count_include_pad") ? LNX_COUNT_PADDING : 0;
    /* ONNX leaves open how a window larger than the input counts. This follows onnxruntime. */
    if (flags && n->opset < 19 && !lnx_attr_flag(n, "ceil_mode"))
        flags |= LNX_COUNT_OVERHANG;
    n->out[0] = pool(b, n, LNX_POOL_AVERAGE, flags);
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
