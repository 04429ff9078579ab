/* Common subexpression elimination. */
#include "passes/pass.h"

/* All that decides a node's results. It is zeroed first, since it is compared as bytes. */
typedef struct node_key {
    const lnx_op *op;
    size_t output_count;
    lnx_attrs attrs;
    bool by_dims; /* Whether operands holds the dimensions of a shape node's operand instead. */
    const lnx_value *operands[];
} node_key;

/* Whether the node is the only reader of a value, and will stay so. Then it has no duplicate, and
 * need not be looked up. A result's scratch says whether its node may have one. */
static bool is_sole_reader(const lnx_node *node)
{
    for (size_t i = 0; node->op != &lnx_op_shape && i < node->input_count; i++) {
        const lnx_value *operand = node->in[i];
        if (operand && operand->uses == 1 && !(operand->producer && operand->scratch))
            return true;
    }
    return false;
}

/* Merges the node with an earlier duplicate, or else records it. False when memory runs out. */
static bool merge(lnx_map *seen, lnx_node *node)
{
    const lnx_tensor *measured = node->op == &lnx_op_shape ? &node->in[0]->type : NULL;
    bool by_dims = measured && measured->rank >= 0; /* Equal symbols make equal shapes. */
    size_t size = sizeof(node_key) + (by_dims ? (size_t)measured->rank * sizeof(int64_t)
                                              : node->input_count * sizeof(lnx_value *));
    node_key *key = lnx_arena_alloc(seen->arena, 1, size);
    if (!key)
        return false;
    key->op = node->op;
    key->output_count = node->output_count;
    key->attrs = node->attrs;
    key->by_dims = by_dims;
    memcpy(key->operands, by_dims ? (const void *)measured->dims : node->in,
           size - sizeof(node_key));
    const lnx_node *earlier = lnx_map_get(seen, key, size);
    /* The earlier node is dead if only its shape was read, and that read has been merged. */
    if (!earlier || earlier->dead)
        return lnx_map_put(seen, key, size, node);
    for (size_t i = 0; i < node->output_count; i++)
        lnx_replace(node->out[i], earlier->out[i], NULL);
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
        bool may_repeat = lnx_is_pure(node) && !is_sole_reader(node);
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->scratch = may_repeat;
        if (may_repeat)
            ok &= merge(&seen, node);
    }
    lnx_resolve(graph->outputs, graph->output_count);
    lnx_arena_free(&arena);
    return ok;
}

static void merge_duplicates(lnx_builder *b)
{
    if (!merge_within(b->graph))
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
}

const lnx_pass lnx_merge_duplicates = {.run = merge_duplicates};
