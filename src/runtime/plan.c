/* The steps of a plan, and which of them depend on shapes alone. */
#include "runtime/plan.h"

/* Results up to this size may be kept from run to run. It is a round figure that holds any shape.
 */
enum { SHORT_BYTES = 256 };

/* fixed says, by slot, which values change only when some shape does. */
static bool is_fixed(const lnx_value *value, const bool *fixed)
{
    return !value || lnx_is_constant(value) || fixed[value->slot];
}

static bool follows_shapes(const lnx_node *node, const bool *fixed)
{
    if (lnx_allocates_results(node->op) || node->op->traits & LNX_RANDOM)
        return false;
    if (node->op->traits & LNX_READS_SHAPE)
        return true;
    for (size_t i = 0; i < node->input_count; i++)
        if (!is_fixed(node->in[i], fixed))
            return false;
    for (size_t i = 0; i < node->output_count; i++) {
        const lnx_tensor *type = &node->out[i]->type;
        if (!lnx_shape_known(type) || lnx_tensor_bytes(type) > SHORT_BYTES)
            return false;
    }
    return true;
}

static bool decides_shapes(const lnx_node *node, const bool *fixed)
{
    for (size_t i = 0; i < lnx_min(node->input_count, 32); i++)
        if (node->op->shape_operands >> i & 1 && !is_fixed(node->in[i], fixed))
            return true;
    return lnx_allocates_results(node->op);
}

static void number_values(lnx_plan *plan, lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i]->slot = plan->slot_count++;
}

lnx_status lnx_plan_steps(lnx_plan *plan, lnx_graph *graph, bool is_literal, lnx_arena *arena,
                          lnx_error *error)
{
    *plan = (lnx_plan){.graph = graph, .is_literal = is_literal};
    size_t nodes = 0;
    number_values(plan, graph->inputs, graph->input_count);
    LNX_FOR_EACH_NODE (node, graph) {
        number_values(plan, node->out, node->output_count);
        nodes++;
    }
    plan->steps = lnx_arena_alloc(arena, nodes, sizeof *plan->steps);
    bool *fixed = lnx_arena_alloc(arena, plan->slot_count, sizeof *fixed);
    if (!plan->steps || !fixed)
        return lnx_no_memory(error);
    LNX_FOR_EACH_NODE (node, graph) {
        lnx_plan *regions = lnx_arena_alloc(arena, node->region_count, sizeof *regions);
        if (!regions)
            return lnx_no_memory(error);
        lnx_step *step = &plan->steps[plan->step_count++];
        *step = (lnx_step){.node = node,
                           .regions = regions,
                           .first_tensor = plan->tensor_count,
                           .is_view = !is_literal && node->op->traits & LNX_VIEW,
                           .follows_shapes = !is_literal && follows_shapes(node, fixed),
                           .decides_shapes = is_literal || decides_shapes(node, fixed)};
        if (node->op->traits & LNX_RANDOM &&
            !(step->draws = lnx_arena_alloc(arena, 1, sizeof *step->draws)))
            return lnx_no_memory(error);
        plan->tensor_count += node->input_count + node->output_count;
        for (size_t i = 0; i < node->output_count; i++)
            fixed[node->out[i]->slot] = step->follows_shapes;
        for (size_t r = 0; r < node->region_count; r++)
            LNX_TRY(lnx_plan_steps(&regions[r], node->regions[r], is_literal, arena, error));
    }
    return LNX_OK;
}

static const char *operator_name(const lnx_node *node)
{
    bool kind_is_a_name = node->op->kinds && node->op->traits & LNX_ELEMENTWISE;
    return kind_is_a_name ? node->op->kinds[node->attrs.kind] : node->op->name;
}

lnx_status lnx_set_executor(lnx_step *step, const lnx_executor *executor, lnx_arena *arena,
                            lnx_error *error)
{
    step->executor = executor;
    for (size_t i = 0; executor->packs >> i; i++)
        if (executor->packs >> i & 1)
            lnx_release(step->node->in[i]);
    const char *how = step->is_view ? "view" : step->follows_shapes ? "on_reshape" : executor->name;
    step->kernel = lnx_arena_format(arena, "%s.%s", operator_name(step->node), how);
    return step->kernel ? LNX_OK : lnx_no_memory(error);
}

void lnx_plan_free(lnx_plan *plan)
{
    for (size_t i = 0; i < plan->step_count; i++) {
        lnx_step *step = &plan->steps[i];
        lnx_buffer_free(&step->packed_memory);
        for (size_t r = 0; r < step->node->region_count; r++)
            lnx_plan_free(&step->regions[r]);
    }
}
