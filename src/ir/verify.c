#include <stdlib.h>

#include "ir/graph.h"

/* value->scratch is 0 until the value is defined, and then 1 more than the uses seen so far. */

static lnx_status broken(lnx_error *error, const lnx_node *node, const char *fault)
{
    return lnx_fail(error, LNX_INTERNAL_ERROR, "%s: the IR is broken at %s: %s",
                    node && node->origin ? node->origin : "the graph",
                    node ? node->op->name : "its inputs or outputs", fault);
}

static void mark(lnx_value *const *values, size_t count, uint32_t state)
{
    for (size_t i = 0; i < count; i++)
        values[i]->scratch = state;
}

static lnx_status check_use(const lnx_graph *graph, const lnx_node *node, lnx_value *value,
                            lnx_error *error)
{
    if (value->replacement)
        return broken(error, node, "an operand has been replaced");
    if (lnx_is_constant(value))
        return value->type.data && value->uses ? LNX_OK
                                               : broken(error, node, "a constant has been freed");
    if (value->graph != graph)
        return broken(error, node, "an operand belongs to another region");
    if (!value->scratch || (value->producer && value->producer->dead))
        return broken(error, node, "an operand is used before it is defined");
    value->scratch++;
    return LNX_OK;
}

static bool types_conflict(const lnx_tensor *a, const lnx_tensor *b)
{
    if (a->dtype != b->dtype || lnx_dims_conflict(a->rank, b->rank))
        return true;
    for (int axis = 0; axis < a->rank && axis < b->rank; axis++)
        if (lnx_dims_conflict(a->dims[axis], b->dims[axis]))
            return true;
    return false;
}

static lnx_status check_types(const lnx_node *node, lnx_error *error)
{
    lnx_tensor *types = calloc(node->output_count, sizeof *types);
    lnx_tensor **tensors = calloc(node->input_count + node->output_count, sizeof(lnx_tensor *));
    lnx_status status = types && tensors ? LNX_OK : lnx_no_memory(error);
    if (status == LNX_OK) {
        for (size_t i = 0; i < node->input_count; i++)
            tensors[i] = node->in[i] ? &node->in[i]->type : NULL;
        for (size_t i = 0; i < node->output_count; i++)
            tensors[node->input_count + i] = &types[i];
        lnx_call call = lnx_node_call(node, tensors, error);
        status = lnx_infer(&call);
        if (status != LNX_OK)
            lnx_error_prefix(error, "%s", node->origin ? node->origin : node->op->name);
    }
    for (size_t i = 0; status == LNX_OK && i < node->output_count; i++)
        if (types_conflict(&types[i], &node->out[i]->type))
            status = broken(error, node, "a result has the wrong type");
    free(types);
    free(tensors);
    return status;
}

static lnx_status check_counts(const lnx_node *node, lnx_value *const *values, size_t count,
                               lnx_error *error)
{
    for (size_t i = 0; i < count; i++)
        if (values[i]->uses != values[i]->scratch - 1 || values[i]->producer != node)
            return broken(error, node, "a value has the wrong use count or producer");
    return LNX_OK;
}

static lnx_status verify_graph(const lnx_graph *graph, lnx_error *error);

static lnx_status verify_node(const lnx_graph *graph, const lnx_node *node, lnx_error *error)
{
    if (node->input_count < node->op->required)
        return broken(error, node, "it has too few operands");
    for (size_t i = 0; i < node->input_count; i++) {
        if (node->in[i])
            LNX_TRY(check_use(graph, node, node->in[i], error));
        else if (i < node->op->required)
            return broken(error, node, "a required operand is missing");
    }
    for (size_t r = 0; r < node->region_count; r++)
        LNX_TRY(verify_graph(node->regions[r], error));
    mark(node->out, node->output_count, 1);
    return node->op->infer ? check_types(node, error) : LNX_OK;
}

static lnx_status verify_graph(const lnx_graph *graph, lnx_error *error)
{
    mark(graph->inputs, graph->input_count, 1);
    LNX_FOR_EACH_NODE (node, graph)
        mark(node->out, node->output_count, 0);
    LNX_FOR_EACH_NODE (node, graph)
        LNX_TRY(verify_node(graph, node, error));
    for (size_t i = 0; i < graph->output_count; i++)
        LNX_TRY(check_use(graph, NULL, graph->outputs[i], error));
    LNX_FOR_EACH_NODE (node, graph)
        LNX_TRY(check_counts(node, node->out, node->output_count, error));
    return check_counts(NULL, graph->inputs, graph->input_count, error);
}

lnx_status lnx_verify(lnx_module *module, lnx_error *error)
{
    return verify_graph(&module->graph, error);
}
