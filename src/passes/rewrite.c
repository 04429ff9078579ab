#include "passes/rewrite.h"

#include "passes/match.h"

/* The new node that computes the value, looking through those that only move it, or NULL. */
static lnx_node *fusing_node(const lnx_value *value, const lnx_node *replaced)
{
    for (lnx_node *node = value->producer; node && node->serial > replaced->serial;
         node = node->in[0]->producer) {
        if (node->out[0]->uses > (node->out[0] != value))
            break;
        if (lnx_computes(node->op))
            return node;
    }
    return NULL;
}

/* A new replacement takes over the old value's symbols, since later values are typed with those. */
static void replace(lnx_value *old, lnx_value *replacement, lnx_node *fused_into)
{
    lnx_tensor *type = &replacement->type;
    bool is_new = replacement->producer && !replacement->uses;
    if (is_new && type->rank < 0)
        lnx_set_unknown_shape(type, old->type.rank);
    for (int axis = 0; is_new && axis < type->rank && axis < old->type.rank; axis++)
        if (type->dims[axis] < 0)
            type->dims[axis] = old->type.dims[axis];
    lnx_replace(old, replacement, fused_into);
}

static void rewrite_node(lnx_builder *b, lnx_node *node, lnx_rewrite *rewrite)
{
    size_t first_new_node = b->module->node_count;
    const lnx_value *last_old_constant = b->module->large_constants;
    b->before = node;
    b->origin = node->origin;
    lnx_value *replacement = rewrite(b, node);
    if (b->status)
        return;
    if (replacement)
        replace(node->out[0], replacement, fusing_node(replacement, node));
    for (lnx_node *made = node->previous; made && made->serial >= first_new_node;
         made = made->previous)
        lnx_kill_if_unused(made);
    for (lnx_value *made = b->module->large_constants; made != last_old_constant;
         made = made->next_large) {
        made->uses++; /* Releasing frees the data, if nothing else uses it. */
        lnx_release(made);
    }
}

/* Lets regions read a captured value directly once it is a constant, so that it can be packed. */
static void pass_constants_in(lnx_builder *b, lnx_node *node)
{
    size_t first_capture = node->op == &lnx_op_loop ? 2 + (size_t)node->attrs.loop.carried : 1;
    for (size_t i = first_capture; node->region_count && i < node->input_count; i++) {
        lnx_value *constant = node->in[i];
        if (!lnx_is_constant(constant))
            continue;
        for (size_t r = 0; r < node->region_count; r++)
            lnx_replace(node->regions[r]->inputs[i - 1], constant, NULL);
        node->in[i] = lnx_scalar(b, LNX_BOOL, 0); /* A dummy keeps the operands in their places. */
        node->in[i]->uses++;
        lnx_release(constant);
    }
}

void lnx_rewrite_all(lnx_builder *b, lnx_rewrite *rewrite)
{
    lnx_graph *graph = b->graph;
    for (lnx_node *node = graph->first; node && b->status == LNX_OK; node = lnx_next_node(node)) {
        if (node->dead)
            continue;
        if (!graph->is_swept)
            lnx_resolve(node->in, node->input_count);
        pass_constants_in(b, node);
        for (size_t r = 0; r < node->region_count; r++) {
            b->graph = node->regions[r];
            lnx_rewrite_all(b, rewrite);
        }
        b->graph = graph;
        if (lnx_is_pure(node))
            rewrite_node(b, node, rewrite);
    }
    lnx_resolve(graph->outputs, graph->output_count);
}

lnx_value **lnx_copy_operands(lnx_builder *b, const lnx_node *node)
{
    lnx_value **operands = lnx_builder_alloc(b, node->input_count, sizeof(lnx_value *));
    for (size_t i = 0; operands && i < node->input_count; i++)
        operands[i] = node->in[i];
    return operands;
}

lnx_value *lnx_reapply(lnx_builder *b, const lnx_node *node, lnx_value *x)
{
    lnx_value **operands = lnx_copy_operands(b, node);
    if (!operands)
        return &b->placeholder;
    operands[0] = x;
    return lnx_emit(b, node->op, &node->attrs, operands, node->input_count);
}

lnx_value *lnx_remake(lnx_builder *b, lnx_node *node, const lnx_attrs *attrs,
                      lnx_value *const *operands, const lnx_node *outer)
{
    lnx_value **results = lnx_builder_alloc(b, node->output_count, sizeof(lnx_value *));
    if (!results)
        return NULL;
    lnx_emit_all(b, node->op, attrs, operands, node->input_count, results, node->output_count);
    if (results[0]->producer) {
        results[0]->producer->first_fused = node->first_fused;
        results[0]->producer->last_fused = node->last_fused;
    }
    for (size_t i = 0; outer && i < node->output_count; i++)
        results[i] = lnx_reapply(b, outer, results[i]);
    return lnx_replace_results(b, node, results);
}

lnx_value *lnx_replace_results(lnx_builder *b, lnx_node *node, lnx_value *const *results)
{
    for (size_t i = 0; b->status == LNX_OK && i < node->output_count; i++)
        replace(node->out[i], results[i], NULL);
    return NULL;
}

lnx_value *lnx_swap_with_producer(lnx_builder *b, lnx_node *node)
{
    const lnx_node *inner = node->in[0]->producer;
    lnx_value **operands = lnx_copy_operands(b, node);
    if (!operands)
        return NULL;
    operands[0] = inner->in[0];
    return lnx_remake(b, node, &node->attrs, operands, inner);
}
