/* Common subexpression elimination. */
#include "passes/pass.h"

/* All that decides a node's results. Zeroed first, since it is compared as bytes. */
typedef struct identity {
    const lnx_op *op;
    size_t output_count;
    lnx_attrs attrs;
    bool by_dims;
    const lnx_value *operands[]; /* Or the dimensions of the only one. */
} identity;

/* Whether the node is the only reader of a value, and will stay so. Then it has no twin, and need
 * not be looked up. A result's scratch says whether its node may have one. */
static bool is_alone(const lnx_node *node)
{
    for (size_t i = 0; node->op != &lnx_op_shape && i < node->input_count; i++) {
        const lnx_value *operand = node->in[i];
        if (operand && operand->uses == 1 && !(operand->producer && operand->scratch))
            return true;
    }
    return false;
}

/* Merges the node with an earlier twin, or else records it. False when memory runs out. */
static bool merge(lnx_map *seen, lnx_node *node)
{
    const lnx_tensor *measured = node->op == &lnx_op_shape ? &node->in[0]->type : NULL;
    bool by_dims = measured && measured->rank >= 0; /* Equal symbols make equal shapes. */
    size_t size = sizeof(identity) + (by_dims ? (size_t)measured->rank * sizeof(int64_t)
                                              : node->input_count * sizeof(lnx_value *));
    identity *key = lnx_arena_alloc(seen->arena, 1, size);
    if (!key)
        return false;
    key->op = node->op;
    key->output_count = node->output_count;
    key->attrs = node->attrs;
    key->by_dims = by_dims;
    memcpy(key->operands, by_dims ? (const void *)measured->dims : node->in,
           size - sizeof(identity));
    const lnx_node *twin = lnx_map_get(seen, key, size);
    if (!twin || twin->dead) /* It dies if only its shape was read, and that has been merged. */
        return lnx_map_put(seen, key, size, node);
    for (size_t i = 0; i < node->output_count; i++)
        lnx_replace(node->out[i], twin->out[i], NULL);
    return true;
}

static bool merge_within(lnx_graph *graph)
{
    lnx_arena arena = {0};
    lnx_map seen = {.arena = &arena};
    bool ok = true;
    for (lnx_node *node = graph->first; node && ok; node = lnx_next_node(node)) {
        lnx_resolve(node->in, node->input_count);
        for (size_t r = 0; r < node->region_count; r++)
            ok &= merge_within(node->regions[r]);
        bool may_have_twin = lnx_is_pure(node) && !is_alone(node);
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->scratch = may_have_twin;
        if (may_have_twin)
            ok &= merge(&seen, node);
    }
    lnx_resolve(graph->outputs, graph->output_count);
    lnx_arena_free(&arena);
    return ok;
}

void lnx_merge_duplicates(lnx_builder *b)
{
    if (!merge_within(b->graph))
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
}
