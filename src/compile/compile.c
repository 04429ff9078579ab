#include "compile/compile.h"

#include "cpu/choose.h"
#include "ops/ops.h"
#include "passes/optimize.h"

static const char *operator_name(const lnx_node *node)
{
    bool kind_is_a_name = node->op->kinds && node->op->traits & LNX_ELEMENTWISE;
    return kind_is_a_name ? node->op->kinds[node->attrs.kind] : node->op->name;
}

static const char *executor_name(const lnx_step *step)
{
    if (step->is_view)
        return "view";
    return step->follows_shapes ? "on_bind" : step->executor->name;
}

lnx_status lnx_choose_executors(lnx_plan *plan, const struct lnx_kernels *kernels,
                                lnx_threads *threads, lnx_arena *arena, lnx_error *error)
{
    for (size_t s = 0; s < plan->step_count; s++) {
        lnx_step *step = &plan->steps[s];
        const lnx_node *node = step->node;
        lnx_status status = LNX_OK;
        step->packers = threads;
        if (node->op == &lnx_op_if)
            step->executor = &lnx_if_executor;
        else if (node->op == &lnx_op_loop)
            step->executor = &lnx_loop_executor;
        else if (lnx_places_results(node->op))
            step->executor = &lnx_direct_executor;
        else if (kernels && !step->follows_shapes)
            status = lnx_choose_executor(step, kernels, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "%s",
                                   node->origin ? node->origin : node->op->name);
        step->kernel = lnx_arena_format(arena, "%s.%s", operator_name(node), executor_name(step));
        if (!step->kernel)
            return lnx_no_memory(error);
        for (size_t r = 0; r < node->region_count; r++)
            LNX_TRY(lnx_choose_executors(&step->regions[r], kernels, threads, arena, error));
    }
    return LNX_OK;
}

lnx_status lnx_compile_as_is(lnx_module *module, const struct lnx_kernels *kernels,
                             lnx_threads *threads, lnx_plan *plan, lnx_error *error)
{
    lnx_sweep(module);
    LNX_TRY(lnx_verify(module, error));
    LNX_TRY(lnx_plan_steps(plan, &module->graph, !kernels, &module->arena, error));
    LNX_TRY(lnx_choose_executors(plan, kernels, threads, &module->arena, error));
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
