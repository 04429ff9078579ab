/* Checks single nodes against their operators' descriptions, and whole graphs. */
#include <stdlib.h>

#include "ir/graph.h"

static bool is_between(int32_t number, int32_t min, int32_t max)
{
    return number >= min && number <= max;
}

static bool is_window(const lnx_window *w)
{
    bool holds = is_between(w->rank, 1, LNX_MAX_SPATIAL) &&
                 is_between(w->padding, LNX_PAD_EXPLICIT, LNX_PAD_SAME_LOWER);
    for (int axis = 0; holds && axis < w->rank; axis++)
        holds = w->kernel[axis] >= 0 && w->stride[axis] > 0 && w->dilation[axis] > 0 &&
                w->pad_before[axis] >= 0 && w->pad_after[axis] >= 0;
    return holds;
}

static bool is_permutation(const lnx_permutation *p)
{
    if (!is_between(p->rank, 0, LNX_MAX_RANK))
        return false;
    uint32_t seen = 0;
    for (int axis = 0; axis < p->rank; axis++)
        if (is_between(p->perm[axis], 0, p->rank - 1))
            seen |= 1U << p->perm[axis];
    return seen == (1U << p->rank) - 1;
}

bool lnx_bounds_fit_byte(float low, float high, int32_t zero)
{
    return is_between(zero, 0, UINT8_MAX) && low >= (float)-zero && low <= high &&
           high <= (float)(UINT8_MAX - zero);
}

static bool is_qadd(const lnx_qadd *add)
{
    return is_between(add->a_zero, 0, UINT8_MAX) && is_between(add->b_zero, 0, UINT8_MAX) &&
           lnx_bounds_fit_byte(add->low, add->high, add->zero);
}

static bool is_in_range(const lnx_node *node, const lnx_attr_spec *spec)
{
    const void *field = lnx_attr_field(&node->attrs, spec);
    const int32_t *number = field;
    switch (spec->type) {
    case LNX_SPEC_FLAG:
    case LNX_SPEC_BOUNDS:
        return is_between(*number, 0, 1);
    case LNX_SPEC_INT:
    case LNX_SPEC_CHOICE:
        return is_between(*number, spec->min, spec->max);
    case LNX_SPEC_DTYPE: /* Only unstorable operators make strings and containers. */
        return node->op->storage == LNX_UNSTORABLE ||
               (lnx_dtype_valid(*number) && *number != LNX_STRING);
    case LNX_SPEC_WINDOW:
        return is_window(field);
    case LNX_SPEC_PERMUTATION:
        return is_permutation(field);
    case LNX_SPEC_QADD:
        return is_qadd(field);
    case LNX_SPEC_REAL:
        break;
    }
    return true;
}

bool lnx_is_well_formed(const lnx_node *node)
{
    const lnx_op *op = node->op;
    size_t required = op->traits & LNX_VARIADIC ? node->input_count : op->required;
    bool holds = required >= op->required &&
                 (op->traits & LNX_VARIADIC || node->input_count == required + op->optional) &&
                 (op->results == LNX_ANY_RESULTS || node->output_count == op->results) &&
                 is_between(node->attrs.kind, 0, op->kinds ? op->kind_count - 1 : 0);
    for (size_t i = 0; holds && i < required; i++)
        holds = node->in[i];
    for (const lnx_attr_spec *spec = op->attrs; holds && spec && spec->size; spec++)
        holds = is_in_range(node, spec);
    return holds && (!op->check || op->check(node));
}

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
        return (value->type.data || value->packer) && value->uses
                   ? LNX_OK
                   : broken(error, node, "a constant has been freed");
    if (value->graph != graph)
        return broken(error, node, "an operand belongs to another region");
    if (!value->scratch || (value->producer && value->producer->dead))
        return broken(error, node, "an operand is used before it is defined");
    value->scratch++;
    return LNX_OK;
}

static lnx_status check_types(const lnx_node *node, lnx_error *error)
{
    lnx_tensor *types;
    lnx_status status = lnx_infer_node(node, &types, error);
    if (status != LNX_OK)
        lnx_error_prefix(error, "%s", node->origin ? node->origin : node->op->name);
    for (size_t i = 0; status == LNX_OK && i < node->output_count; i++)
        if (lnx_types_conflict(&types[i], &node->out[i]->type))
            status = broken(error, node, "a result has the wrong type");
    free(types);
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
    if (!lnx_is_well_formed(node))
        return broken(error, node, "its operands, results or attributes do not suit the operator");
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i])
            LNX_TRY(check_use(graph, node, node->in[i], error));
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
