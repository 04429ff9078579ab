/* Reads each symbolic size from the first value that has it and will survive fusion. Exporters
 * read sizes from the latest value instead, and that second use keeps it from being fused away. */
#include "passes/pass.h"

/* Whether no fusion would take in the value, or pass a transpose through it. */
static bool survives_fusion(const lnx_value *value)
{
    return !value->producer || value->producer->op->fusion == LNX_LASTING;
}

static bool is_alive(const lnx_value *value)
{
    return value && !value->replacement && !(value->producer && value->producer->dead);
}

/* holders maps each symbol to the first live value that has it among its dimensions. */
static void note_holders(lnx_builder *b, lnx_map *holders, lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        for (int axis = 0; axis < values[i]->type.rank; axis++) {
            const int64_t *size = &values[i]->type.dims[axis];
            if (lnx_is_symbol(*size) && survives_fusion(values[i]) &&
                !is_alive(lnx_map_get(holders, size, sizeof *size)) &&
                !lnx_map_put(holders, size, sizeof *size, values[i]))
                lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
        }
    }
}

/* The size as a scalar or a list. NULL if no value before this point has it. */
static lnx_value *read_size(lnx_builder *b, const lnx_map *holders, int64_t size, bool as_list)
{
    lnx_value *holder = lnx_map_get(holders, &size, sizeof size);
    if (!is_alive(holder))
        return NULL;
    int64_t axis = 0;
    while (holder->type.dims[axis] != size)
        axis++;
    lnx_value *index = as_list ? LNX_INTS(b, axis) : lnx_scalar(b, LNX_INT64, (double)axis);
    return LNX_EMIT(b, &lnx_op_gather, NULL, lnx_shape(b, holder), index);
}

static lnx_value *read_shape(lnx_builder *b, const lnx_map *holders, const lnx_value *x)
{
    lnx_value *sizes[LNX_MAX_RANK];
    for (int axis = 0; axis < x->type.rank; axis++) {
        int64_t size = x->type.dims[axis];
        sizes[axis] = size >= 0 ? LNX_INTS(b, size) : read_size(b, holders, size, true);
        if (!sizes[axis] || lnx_map_get(holders, &size, sizeof size) == x)
            return NULL;
    }
    return x->type.rank > 0 ? lnx_emit(b, &lnx_op_concat, NULL, sizes, (size_t)x->type.rank) : NULL;
}

static lnx_value *redirect(lnx_builder *b, const lnx_map *holders, const lnx_node *node)
{
    if (node->op == &lnx_op_shape)
        return read_shape(b, holders, node->in[0]);
    const lnx_tensor *picked = node->op->traits & LNX_MOVES ? &node->out[0]->type : NULL;
    if (!picked || node->output_count != 1 || !picked->data || !lnx_is_single(picked))
        return NULL;
    return read_size(b, holders, lnx_get_int(picked, 0), picked->rank);
}

static void redirect_within(lnx_builder *b, lnx_graph *graph)
{
    lnx_arena arena = {0};
    lnx_map holders = {.arena = &arena};
    note_holders(b, &holders, graph->inputs, graph->input_count);
    for (lnx_node *node = graph->first; node && b->status == LNX_OK; node = lnx_next_node(node)) {
        lnx_resolve(node->in, node->input_count);
        for (size_t r = 0; r < node->region_count; r++)
            redirect_within(b, node->regions[r]);
        b->graph = graph;
        b->before = node;
        b->origin = node->origin;
        lnx_value *size = node->dead ? NULL : redirect(b, &holders, node);
        if (size && b->status == LNX_OK)
            lnx_replace(node->out[0], size, NULL);
        note_holders(b, &holders, node->out, node->output_count);
    }
    lnx_resolve(graph->outputs, graph->output_count);
    lnx_arena_free(&arena);
}

static void read_sizes_early(lnx_builder *b)
{
    redirect_within(b, b->graph);
}

const lnx_pass lnx_read_sizes_early = {.run = read_sizes_early};
