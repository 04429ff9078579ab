/* Dead code removal within branches and loops, for the results that nothing reads. A constant
 * stands in for each, so that operands and results keep their places. */
#include "passes/pass.h"

static void drop_operand(lnx_builder *b, lnx_value **operand)
{
    lnx_value *dropped = *operand;
    *operand = lnx_scalar(b, LNX_BOOL, 0);
    (*operand)->uses++;
    lnx_release(dropped);
}

static void drop_within(lnx_builder *b, lnx_graph *graph);

/* A loop keeps all that it carries, since any of that may feed a later trip. */
static void drop_results(lnx_builder *b, lnx_node *node)
{
    const bool is_loop = node->op == &lnx_op_loop;
    const size_t carried = is_loop ? (size_t)node->attrs.loop.carried : 0;
    for (size_t i = carried; i < node->output_count; i++) {
        if (node->out[i]->uses)
            continue;
        node->out[i]->type =
            (lnx_tensor){.dtype = LNX_BOOL, .rank = is_loop, .dims = {LNX_UNKNOWN}};
        for (size_t r = 0; r < node->region_count; r++)
            drop_operand(b, &node->regions[r]->outputs[i + is_loop]);
    }
    for (size_t r = 0; r < node->region_count; r++)
        drop_within(b, node->regions[r]);
    for (size_t i = 1 + is_loop + carried; i < node->input_count; i++) {
        size_t uses = 0;
        for (size_t r = 0; r < node->region_count; r++)
            uses += node->regions[r]->inputs[i - 1]->uses;
        if (!uses)
            drop_operand(b, &node->in[i]);
    }
}

static void drop_within(lnx_builder *b, lnx_graph *graph)
{
    for (lnx_node *node = graph->last; node && !b->status; node = node->previous)
        if (node->region_count && !node->dead)
            drop_results(b, node);
}

static void drop_unused_results(lnx_builder *b)
{
    if (b->graph->has_regions)
        drop_within(b, b->graph);
}

const lnx_pass lnx_drop_unused_results = {.run = drop_unused_results};
