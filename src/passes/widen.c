/* Computes float16 and bfloat16 in float32, between casts, since the kernels are float32's.
 *
 * A float16 result goes on unrounded to the next such node. It is still rounded for the graph's
 * outputs, for the model's own casts, and for whatever a last bit can tip over. bfloat16 has too
 * few digits for its roundings to go unnoticed, so they all stay. */
#include "passes/pass.h"

static bool is_half(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16;
}

/* What the value was before this pass rounded it, or NULL. index marks the pass's own casts. */
static lnx_value *unrounded(const lnx_value *value)
{
    return lnx_made_by(value, &lnx_op_cast) && value->index ? value->producer->in[0] : NULL;
}

static bool has_jumps(const lnx_node *node)
{
    int kind = node->attrs.kind;
    if (node->op == &lnx_op_binary)
        return kind > LNX_POW;
    return node->op == &lnx_op_unary &&
           (kind == LNX_FLOOR || kind == LNX_CEIL || kind == LNX_ROUND || kind == LNX_SIGN);
}

static bool is_arithmetic(const lnx_node *node)
{
    static const lnx_op *const ops[] = {
        &lnx_op_unary, &lnx_op_binary, &lnx_op_select,    &lnx_op_clamp,  &lnx_op_dequantize,
        &lnx_op_conv,  &lnx_op_matmul, &lnx_op_attention, &lnx_op_reduce, &lnx_op_softmax,
        &lnx_op_norm,  &lnx_op_pool,   &lnx_op_rnn,       &lnx_op_resize, &lnx_op_col2im};
    for (size_t i = 0; i < LNX_COUNT_OF(ops); i++)
        if (node->op == ops[i])
            return !has_jumps(node);
    return false;
}

/* Tables and caches are moved as they are, since widening them would only double the bytes. */
static bool moves_wide_data(const lnx_node *node)
{
    if (!lnx_only_moves(node) && node->op != &lnx_op_concat && node->op != &lnx_op_pad)
        return false;
    bool is_wide = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const lnx_value *x = node->in[i];
        if (x && is_half(x->type.dtype) && !lnx_is_constant(x) && !unrounded(x))
            return false;
        is_wide |= unrounded(x) != NULL;
    }
    return is_wide;
}

static lnx_value *widen(lnx_builder *b, lnx_node *node)
{
    if (node->op == &lnx_op_cast)
        node->out[0]->index = false;
    if (node->op == &lnx_op_shape && unrounded(node->in[0]))
        return lnx_reapply(b, node, unrounded(node->in[0]));
    lnx_dtype dtype = node->out[0]->type.dtype;
    bool suits = is_half(dtype) && (is_arithmetic(node) || moves_wide_data(node));
    lnx_value **in = suits ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        if (in[i] && in[i]->type.dtype == dtype)
            in[i] = unrounded(in[i]) ? unrounded(in[i]) : lnx_cast(b, in[i], LNX_FLOAT32);
    lnx_attrs attrs = node->attrs;
    if (attrs.dtype == dtype)
        attrs.dtype = LNX_FLOAT32;
    const lnx_node rounding = {
        .op = &lnx_op_cast, .attrs.dtype = dtype, .in = in, .input_count = 1};
    lnx_remake(b, node, &attrs, in, &rounding);
    for (size_t i = 0; b->status == LNX_OK && i < node->output_count; i++)
        node->out[i]->replacement->index = dtype == LNX_FLOAT16;
    return NULL;
}

void lnx_widen_halves(lnx_builder *b)
{
    lnx_rewrite_all(b, widen);
}
