#include "compile/compile.h"

#include "cpu/executors.h"
#include "passes/optimize.h"

/* Returns the first executor of the table that takes the step, and sets the format of its weights.
 * A step that only runs when shapes change is not worth a kernel. */
static const lnx_executor *choose_executor(const lnx_step *step, const struct lnx_kernels *kernels,
                                           size_t *format)
{
    const lnx_node *node = step->node;
    if (step->follows_shapes || (!kernels && !lnx_allocates_results(node->op)))
        return &lnx_reference_executor;
    const lnx_executor *const *row = lnx_cpu_executors;
    while (!lnx_executor_matches(*row, node, kernels) ||
           ((*row)->scan && !(*row)->scan(node, kernels, format)))
        row++;
    return *row;
}

/* The step of another plan that has packed the node's weights, or NULL. */
static const lnx_step *find_packer(const lnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i] && node->in[i]->packer)
            return node->in[i]->packer;
    return NULL;
}

static lnx_status borrow_packed(lnx_step *step, const lnx_step *packer,
                                const struct lnx_kernels *kernels, lnx_error *error)
{
    const lnx_executor *executor = packer->executor;
    const size_t format = packer->packed->format;
    if (step->node->op != packer->node->op ||
        !lnx_executor_matches(executor, step->node, kernels) ||
        executor->packed_size(step->node, kernels, format) !=
            executor->packed_size(packer->node, kernels, format))
        return lnx_fail(error, LNX_UNSUPPORTED, "the packed weights do not suit the step");
    step->packed = packer->packed;
    step->packed_bytes = packer->packed_bytes;
    return LNX_OK;
}

static lnx_status prepare_steps(lnx_plan *plan, const struct lnx_kernels *kernels,
                                lnx_threads *threads, lnx_arena *arena, lnx_error *error)
{
    for (lnx_step *step = plan->steps; step < plan->steps + plan->step_count; step++) {
        const lnx_node *node = step->node;
        size_t format = 0;
        const lnx_step *packer = find_packer(node);
        const lnx_executor *executor =
            packer ? packer->executor : choose_executor(step, kernels, &format);
        if (packer) {
            LNX_TRY(borrow_packed(step, packer, kernels, error));
        } else if (executor->packs) {
            size_t bytes = sizeof(lnx_packed) + executor->packed_size(node, kernels, format);
            lnx_status status = lnx_buffer_zeroed(&step->packed_memory, bytes, error);
            if (status != LNX_OK)
                return lnx_fail_within(error, status, "%s",
                                       node->origin ? node->origin : node->op->name);
            lnx_packed *packed = (lnx_packed *)step->packed_memory.data;
            packed->format = format;
            executor->pack(node, kernels, threads, packed);
            step->packed = packed;
            step->packed_bytes = step->packed_memory.capacity;
        }
        LNX_TRY(lnx_set_executor(step, executor, arena, error));
        for (size_t r = 0; r < node->region_count; r++)
            LNX_TRY(prepare_steps(&step->regions[r], kernels, threads, arena, error));
    }
    return LNX_OK;
}

lnx_status lnx_compile_as_is(lnx_module *module, const struct lnx_kernels *kernels,
                             lnx_threads *threads, lnx_plan *plan, lnx_error *error)
{
    lnx_sweep(module);
    LNX_TRY(lnx_verify(module, error));
    LNX_TRY(lnx_plan_steps(plan, &module->graph, !kernels, &module->arena, error));
    LNX_TRY(prepare_steps(plan, kernels, threads, &module->arena, error));
    LNX_TRY(lnx_plan_memory(plan, &module->arena, error));
    return lnx_own_constants(module, error);
}

lnx_status lnx_compile(lnx_module *module, const struct lnx_kernels *kernels, lnx_threads *threads,
                       lnx_plan *plan, lnx_error *error)
{
    if (kernels)
        LNX_TRY(lnx_optimize(module, error));
    return lnx_compile_as_is(module, kernels, threads, plan, error);
}
