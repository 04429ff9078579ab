#include "rules/attention.h"

#include <math.h>

#include "rules/lowering.h"

lnx_value *lnx_swap_heads(lnx_builder *b, lnx_value *x)
{
    return lnx_transpose(b, x, (int32_t[]){0, 2, 1, 3}, 4);
}

lnx_value *lnx_split_heads(lnx_builder *b, lnx_value *x, int32_t heads)
{
    int64_t width = lnx_dim(&x->type, 2);
    if (lnx_dims_conflict(x->type.rank, 3) || (width > 0 && width % heads))
        lnx_invalid(b, "%s cannot be split into %d heads", LNX_TYPE(&x->type), heads);
    lnx_value *depth = lnx_div(b, lnx_axis_size(b, x, 2), LNX_INTS(b, heads));
    return lnx_reshape(b, LNX_RESHAPE, x, LNX_JOIN(b, LNX_INTS(b, 0, 0, heads), depth));
}

lnx_value *lnx_join_heads(lnx_builder *b, lnx_value *x)
{
    lnx_value *width = lnx_mul(b, lnx_axis_size(b, x, 2), lnx_axis_size(b, x, 3));
    return lnx_reshape(b, LNX_RESHAPE, x, LNX_JOIN(b, LNX_INTS(b, 0, 0), width));
}

float lnx_attention_scale(lnx_builder *b, bool is_given, lnx_node_context *n, lnx_value **q)
{
    int64_t depth = lnx_dim(&(*q)->type, 3);
    if (is_given || depth > 0)
        return is_given ? lnx_attr_float(n, "scale") : (float)(1 / sqrt((double)depth));
    lnx_value *size = lnx_cast(b, lnx_axis_size(b, *q, 3), (*q)->type.dtype);
    *q = lnx_div(b, *q, lnx_unary(b, LNX_SQRT, size));
    return 1;
}

lnx_value *lnx_attend(lnx_builder *b, const lnx_attention_args *a)
{
    lnx_attrs attrs = {.attention = a->attrs};
    attrs.attention.scales_first = fabsf(a->attrs.scale) < 1;
    lnx_value *k = lnx_swap_heads(b, a->k), *v = lnx_swap_heads(b, a->v);
    if (!lnx_made_by(a->k, &lnx_op_transpose) || !lnx_made_by(a->v, &lnx_op_transpose)) {
        attrs.attention.heads_first_kv = true;
        k = a->k;
        v = a->v;
    }
    return LNX_EMIT(b, &lnx_op_attention, &attrs, a->q, k, v, a->mask, NULL, a->first, a->end,
                    a->sinks);
}
