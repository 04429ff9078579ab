/* Compiles a plan for some of another plan's outputs. It starts from that plan's optimized graph,
 * so it needs no file, and it copies no weights. */
#include "compile/compile.h"

#include "ops/emit.h"
#include "passes/optimize.h"

/* A constant that points to the original's data. packer may be NULL. */
static lnx_value *borrow_constant(lnx_builder *b, const lnx_value *original, const lnx_step *packer)
{
    lnx_value *constant = lnx_builder_alloc(b, 1, sizeof *constant);
    if (!constant)
        return &b->placeholder;
    *constant = (lnx_value){.type = original->type, .packer = packer};
    return constant;
}

/* copies holds the copy of each of the original graph's values, by slot. */
static lnx_value *copy_operand(lnx_builder *b, lnx_value *const *copies, const lnx_value *operand,
                               const lnx_step *packer)
{
    if (!operand)
        return NULL;
    return lnx_is_constant(operand) ? borrow_constant(b, operand, packer) : copies[operand->slot];
}

static void copy_graph(lnx_builder *b, const lnx_plan *plan, lnx_graph *graph, lnx_arena *scratch);

static void copy_step(lnx_builder *b, const lnx_step *step, lnx_value **copies, lnx_arena *scratch)
{
    const lnx_node *original = step->node;
    lnx_value **in = lnx_arena_alloc(scratch, original->input_count, sizeof(lnx_value *));
    lnx_tensor *types = lnx_arena_alloc(scratch, original->output_count, sizeof *types);
    if (!in || !types) {
        lnx_builder_accept(b, lnx_no_memory(b->error));
        return;
    }
    for (size_t i = 0; i < original->input_count; i++) {
        const bool is_packed = i < 32 && step->executor->packs >> i & 1;
        in[i] = copy_operand(b, copies, original->in[i], is_packed ? step : NULL);
    }
    for (size_t i = 0; i < original->output_count; i++)
        types[i] = original->out[i]->type;
    b->origin = original->origin;
    lnx_node *node = lnx_append(b, original->op, &original->attrs, in, original->input_count, types,
                                original->output_count);
    if (!node)
        return;
    node->sources = original->sources;
    for (size_t i = 0; i < node->output_count; i++)
        copies[original->out[i]->slot] = node->out[i];
    node->regions = lnx_builder_alloc(b, original->region_count, sizeof(lnx_graph *));
    while (!b->status && node->region_count < original->region_count) {
        const size_t r = node->region_count++;
        if ((node->regions[r] = lnx_builder_alloc(b, 1, sizeof(lnx_graph))))
            copy_graph(b, &step->regions[r], node->regions[r], scratch);
    }
}

static void copy_graph(lnx_builder *b, const lnx_plan *plan, lnx_graph *graph, lnx_arena *scratch)
{
    const lnx_graph *original = plan->graph;
    lnx_value **copies = lnx_arena_alloc(scratch, plan->slot_count, sizeof(lnx_value *));
    graph->inputs = lnx_builder_alloc(b, original->input_count, sizeof(lnx_value *));
    graph->outputs = lnx_builder_alloc(b, original->output_count, sizeof(lnx_value *));
    if (!copies)
        lnx_builder_accept(b, lnx_no_memory(b->error));
    if (b->status || !copies)
        return;
    lnx_graph *outer = b->graph;
    b->graph = graph;
    for (size_t i = 0; i < original->input_count; i++)
        graph->inputs[graph->input_count++] = copies[original->inputs[i]->slot] =
            lnx_new_value(b, &original->inputs[i]->type);
    for (size_t s = 0; s < plan->step_count && !b->status; s++)
        copy_step(b, &plan->steps[s], copies, scratch);
    for (size_t i = 0; i < original->output_count && !b->status; i++) {
        graph->outputs[graph->output_count++] = copy_operand(b, copies, original->outputs[i], NULL);
        graph->outputs[i]->uses++;
    }
    b->graph = outer;
}

static void choose_outputs(lnx_builder *b, const lnx_subset *subset)
{
    lnx_graph *graph = b->graph;
    lnx_value **chosen = lnx_builder_alloc(b, subset->output_count, sizeof(lnx_value *));
    if (!chosen)
        return;
    for (size_t i = 0; i < subset->output_count; i++) {
        const size_t index = subset->outputs[i];
        chosen[i] = index == LNX_NO_OUTPUT ? lnx_scalar(b, LNX_BOOL, 0) : graph->outputs[index];
        chosen[i]->uses++;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        lnx_release(graph->outputs[i]);
    graph->outputs = chosen;
    graph->output_count = subset->output_count;
}

static lnx_status compile_copy(const lnx_subset *subset, bool fuses, lnx_module *module,
                               lnx_plan *plan, lnx_error *error)
{
    lnx_builder b;
    lnx_arena scratch = {0};
    module->symbol_count = subset->module->symbol_count;
    lnx_builder_init(&b, module, error);
    copy_graph(&b, subset->plan, &module->graph, &scratch);
    lnx_arena_free(&scratch);
    choose_outputs(&b, subset);
    LNX_TRY(b.status);
    LNX_TRY(lnx_optimize_again(module, fuses, error));
    return lnx_compile_as_is(module, subset->kernels, NULL, plan, error);
}

/* Packed weights cannot be unpacked, so if a new fusion does not suit them, none is made. */
lnx_status lnx_compile_subset(const lnx_subset *subset, lnx_module *module, lnx_plan *plan,
                              lnx_error *error)
{
    const lnx_status status = compile_copy(subset, subset->kernels, module, plan, error);
    if (status != LNX_UNSUPPORTED)
        return status;
    lnx_plan_free(plan);
    lnx_module_free(module);
    *plan = (lnx_plan){0};
    return compile_copy(subset, false, module, plan, error);
}
