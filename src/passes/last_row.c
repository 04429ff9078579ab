/* Narrows an output to its last row. The slice moves up through the nodes that treat rows alike, as
 * far as the product that makes them, so a language model computes one position's logits. */
#include "passes/optimize.h"
#include "passes/pass.h"

enum { MAX_DEPTH = 16 }; /* Far more nodes than follow a model's last product. */

static void narrow(lnx_builder *b, lnx_value **output, int depth);

/* Whether a row of the product's result depends on that row of X, and on no other row. */
static bool multiplies_rows(const lnx_node *node)
{
    if (!lnx_is_layer(node->op) || lnx_is_convolution(node->op) ||
        node->in[LNX_LAYER_W]->type.rank < 2 || node->in[LNX_LAYER_X]->type.rank < 2)
        return false;
    const lnx_value *zero = node->in[LNX_LAYER_X_ZERO];
    return !node->in[LNX_LAYER_RESIDUAL] && (!zero || lnx_is_single(&zero->type));
}

static bool has_known_ranks(const lnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->type.rank < 0)
            return false;
    return true;
}

static lnx_value *slice(lnx_builder *b, lnx_value *x)
{
    return LNX_EMIT(b, &lnx_op_slice, NULL, x, LNX_INTS(b, -1), LNX_INTS(b, INT64_MAX),
                    LNX_INTS(b, -2));
}

static void narrow_branches(lnx_builder *b, lnx_value *result, int depth)
{
    const lnx_node *node = result->producer;
    lnx_graph *outer = b->graph;
    size_t index = 0;
    while (node->out[index] != result)
        index++;
    for (size_t r = 0; r < node->region_count; r++) {
        b->graph = node->regions[r];
        narrow(b, &b->graph->outputs[index], depth);
    }
    b->graph = outer;
    if (result->type.rank >= 2) {
        result->type.dims[result->type.rank - 2] = LNX_UNKNOWN;
        result->type = lnx_new_value(b, &result->type)->type;
    }
}

/* An operand that is broadcast has one row or none, so the same slice suits it. */
static lnx_value *last_row(lnx_builder *b, lnx_value *x, int depth)
{
    const lnx_node *node = x->uses == 1 && depth < MAX_DEPTH ? x->producer : NULL;
    if (node && node->op == &lnx_op_if)
        narrow_branches(b, x, depth + 1);
    if (!node || !lnx_is_pure(node) || !has_known_ranks(node) || x->type.rank < 2)
        return slice(b, x);
    if (multiplies_rows(node))
        return lnx_reapply(b, node, slice(b, node->in[LNX_LAYER_X]));
    lnx_value **in = node->op->traits & LNX_ELEMENTWISE ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return slice(b, x);
    for (size_t i = 0; i < node->input_count; i++)
        if (in[i] && in[i]->type.rank >= 2)
            in[i] = last_row(b, in[i], depth + 1);
    return lnx_emit(b, node->op, &node->attrs, in, node->input_count);
}

static void narrow(lnx_builder *b, lnx_value **output, int depth)
{
    lnx_value *whole = *output, *row = last_row(b, whole, depth);
    if (b->status)
        return;
    (*output = row)->uses++;
    lnx_release(whole);
}

lnx_status lnx_keep_last_row(lnx_module *module, size_t output, lnx_error *error)
{
    lnx_builder b;
    lnx_builder_init(&b, module, error);
    b.origin = "the last row";
    narrow(&b, &module->graph.outputs[output], 0);
    if (b.status == LNX_OK)
        lnx_sweep(module);
    return b.status;
}
