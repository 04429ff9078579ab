#include "api/context.h"

#include <stdlib.h>

#include "base/container.h"
#include "os/system.h"

static lnx_step_profile **list_profiles(lnx_step_profile **next, const lnx_frame *frame)
{
    for (size_t s = 0; s < frame->plan->step_count; s++) {
        *next++ = &frame->profiles[s];
        for (size_t r = 0; r < frame->plan->steps[s].node->region_count; r++)
            next = list_profiles(next, &frame->regions[s][r]);
    }
    return next;
}

/* The runner needs clearing after a failure too. */
static lnx_status fill_runner(lnx_context *context, lnx_runner *runner, const lnx_model *model,
                              lnx_error *error)
{
    runner->model = model;
    LNX_TRY(
        lnx_frame_init(&runner->frame, &model->plan, &context->workspace, &runner->arena, error));
    runner->profiles =
        lnx_arena_alloc(&runner->arena, model->step_count, sizeof(lnx_step_profile *));
    runner->emptied =
        lnx_arena_alloc(&runner->arena, model->output_count, sizeof(lnx_allocation *));
    if (!runner->profiles || !runner->emptied)
        return lnx_no_memory(error);
    list_profiles(runner->profiles, &runner->frame);
    return LNX_OK;
}

/* Keeps the runner's variants, which must be released outside the context's budget. */
static void clear_runner(lnx_runner *runner)
{
    lnx_frame_free(&runner->frame);
    lnx_arena_free(&runner->arena);
    *runner = (lnx_runner){.variant = runner->variant, .subset = runner->subset};
}

static void release_variants(lnx_runner *runner)
{
    lnx_variant_release(runner->subset);
    lnx_variant_release(runner->variant);
    runner->variant = runner->subset = NULL;
}

static lnx_status fill_context(lnx_context *context, lnx_error *error)
{
    const lnx_model *model = context->model;
    context->latest = &context->runners[0];
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(fill_runner(context, context->latest, model, error));
    context->output_buffers =
        lnx_arena_alloc(&context->arena, model->output_count, sizeof(lnx_output_buffer));
    context->key = lnx_arena_alloc(&context->arena, lnx_key_size(model), 1);
    context->skipped = lnx_arena_alloc(&context->arena, model->output_count, 1);
    context->states = lnx_arena_alloc(&context->arena, model->input_count, sizeof(lnx_state *));
    context->output_states =
        lnx_arena_alloc(&context->arena, model->output_count, sizeof(lnx_state *));
    context->recyclers =
        lnx_arena_alloc(&context->arena, model->output_count, sizeof(lnx_recycler *));
    const bool has_memory = context->output_buffers && context->recyclers && context->key &&
                            context->skipped && context->states && context->output_states;
    return has_memory ? LNX_OK : lnx_no_memory(error);
}

lnx_status lnx_context_create(const lnx_model *model, lnx_context **out, lnx_error *error)
{
    lnx_context *context = *out = calloc(1, sizeof *context);
    if (!context)
        return lnx_fail(error, LNX_OUT_OF_MEMORY, "%s: out of memory", model->label);
    context->model = model;
    context->budget.limits = model->limits;
    context->workspace = (lnx_workspace){.kernels = model->kernels,
                                         .threads = model->threads,
                                         .cancel.seconds = model->limits.values[LNX_LIMIT_TIME]};
    lnx_status status = lnx_budget_leave(&context->budget, fill_context(context, error), error);
    if (status == LNX_OK)
        return LNX_OK;
    lnx_context_destroy(context);
    *out = NULL;
    return lnx_fail_within(error, status, "%s", model->label);
}

static void free_working_memory(lnx_context *context)
{
    for (size_t i = 0; i < LNX_COUNT_OF(context->runners); i++) {
        lnx_frame_free(&context->runners[i].frame);
        context->runners[i].has_outputs = false;
    }
    context->has_outputs = false;
    lnx_buffer_free(&context->workspace.scratch);
    lnx_arena_free(&context->workspace.heap);
    lnx_arena_free(&context->output_heaps[0]);
    lnx_arena_free(&context->output_heaps[1]);
}

/* A recycler's memory is charged to no budget, so none may be entered. */
static void release_recyclers(lnx_context *context)
{
    for (size_t i = 0; context->recyclers && i < context->model->output_count; i++) {
        lnx_buffer spare = lnx_recycler_take(context->recyclers[i]);
        lnx_buffer_free(&spare);
        lnx_recycler_release(context->recyclers[i]);
        context->recyclers[i] = NULL;
    }
}

void lnx_context_shrink(lnx_context *context)
{
    if (lnx_budget_enter(&context->budget, NULL) == LNX_OK)
        free_working_memory(context);
    lnx_budget_leave(&context->budget, LNX_OK, NULL);
    release_recyclers(context);
}

void lnx_context_destroy(lnx_context *context)
{
    if (!context)
        return;
    free_working_memory(context);
    release_recyclers(context);
    for (size_t i = 0; i < LNX_COUNT_OF(context->runners); i++) {
        clear_runner(&context->runners[i]);
        release_variants(&context->runners[i]);
    }
    for (size_t i = 0; context->has_states && i < context->model->input_count; i++)
        if (context->states[i])
            lnx_state_free(context->states[i]);
    for (size_t i = 0; context->borrowed && i < context->model->output_count; i++)
        lnx_buffer_free(&context->borrowed[i].undo);
    free(context->overrides);
    lnx_arena_free(&context->arena);
    free(context);
}

static lnx_status check_output(const lnx_model *model, size_t index, lnx_error *error)
{
    if (index >= model->output_count)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "%s: there is no output %zu", model->label,
                        index);
    return LNX_OK;
}

lnx_status lnx_context_select_outputs(lnx_context *context, const size_t *indices, size_t count,
                                      lnx_error *error)
{
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check_output(context->model, indices[i], error));
    context->skipped_count = 0;
    for (size_t i = 0; i < context->model->output_count; i++)
        context->skipped_count += context->skipped[i] = count && !context->output_states[i];
    for (size_t i = 0; i < count; i++) {
        context->skipped_count -= context->skipped[indices[i]];
        context->skipped[indices[i]] = 0;
    }
    return LNX_OK;
}

lnx_status lnx_context_set_output(lnx_context *context, size_t index, void *buffer, size_t bytes,
                                  lnx_error *error)
{
    const lnx_model *model = context->model;
    LNX_TRY(check_output(model, index, error));
    const lnx_port *port = &model->outputs[index];
    if (context->output_states[index])
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "%s: output \"%.200s\" is in a state slot",
                        model->label, port->name);
    if (buffer && lnx_is_indirect(port->type.dtype))
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "%s: output \"%.200s\" is %s, which cannot be put in a buffer",
                        model->label, port->name, LNX_TYPE(&port->type));
    context->output_buffers[index] = (lnx_output_buffer){.buffer = {buffer, bytes}};
    lnx_frame_bind_output(&context->runners[0].frame, index, context->output_buffers[index].buffer);
    return LNX_OK;
}

void lnx_context_offer_output(lnx_context *context, size_t index, void *buffer, size_t bytes)
{
    if (lnx_context_set_output(context, index, buffer, bytes, NULL) == LNX_OK)
        context->output_buffers[index].is_offer = true;
}

void lnx_context_set_cancelled(lnx_context *context, int cancelled)
{
    context->workspace.cancel.is_cancelled = cancelled;
}

/* Puts an output in the caller's buffer, unless the run has made it there, as it mostly has. */
static lnx_status copy_to_caller(lnx_tensor *output, lnx_buffer target, const char *name,
                                 lnx_error *error)
{
    size_t bytes = lnx_tensor_bytes(output);
    if (bytes > target.capacity)
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "output \"%.200s\" is %s and needs %zu bytes, but its buffer has %zu", name,
                        LNX_TYPE(output), bytes, target.capacity);
    if (bytes && output->data != target.data)
        memmove(target.data, output->data, bytes);
    output->data = target.data;
    return LNX_OK;
}

/* Finishes a run's outputs. Strings and items are copied, since they may lie in the run's heap or
 * in the caller's inputs. */
static lnx_status keep_outputs(lnx_context *context, lnx_error *error)
{
    lnx_arena *heap = &context->output_heaps[!context->latest_heap];
    lnx_arena_clear(heap);
    for (size_t i = 0; i < context->model->output_count; i++) {
        if (!lnx_runner_computes(context->latest, i))
            continue;
        lnx_tensor *output = &context->latest->frame.outputs[i];
        if (lnx_is_indirect(output->dtype) && !lnx_copy_deeply(heap, output)) {
            lnx_arena_free(heap);
            return lnx_fail(error, LNX_OUT_OF_MEMORY, "output \"%.200s\": out of memory",
                            context->model->outputs[i].name);
        }
        lnx_output_buffer target = context->output_buffers[i];
        if (target.buffer.data &&
            !(target.is_offer && lnx_tensor_bytes(output) > target.buffer.capacity))
            LNX_TRY(copy_to_caller(output, target.buffer, context->model->outputs[i].name, error));
    }
    context->latest_heap ^= 1;
    return LNX_OK;
}

/* Clears the runner within the context's budget, and fills it for the model unless that is NULL. */
static lnx_status reset_runner(lnx_context *context, lnx_runner *runner, const lnx_model *model,
                               lnx_error *error)
{
    lnx_status status = lnx_budget_enter(&context->budget, error);
    clear_runner(runner);
    if (status == LNX_OK && model)
        status = fill_runner(context, runner, model, error);
    if (status != LNX_OK)
        clear_runner(runner);
    return lnx_budget_leave(&context->budget, status, error);
}

/* Fills an empty runner for the context's keys. Its model stays NULL if the context's serves. */
static lnx_status prepare_runner(lnx_context *context, lnx_runner *runner, lnx_error *error)
{
    const lnx_model *model = context->model;
    if (context->varied_count) {
        LNX_TRY(lnx_variant_acquire(model, context->key, &runner->variant, error));
        model = runner->variant->model ? runner->variant->model : model;
    }
    if (context->skipped_count) {
        LNX_TRY(lnx_subset_acquire(model, context->skipped, &runner->subset, error));
        model = runner->subset->model;
    }
    return model == context->model ? LNX_OK : reset_runner(context, runner, model, error);
}

static lnx_status replace_runner(lnx_context *context, lnx_runner *runner, lnx_error *error)
{
    lnx_status status = reset_runner(context, runner, NULL, error);
    release_variants(runner);
    if (status == LNX_OK)
        status = prepare_runner(context, runner, error);
    if (status != LNX_OK)
        release_variants(runner);
    return status;
}

/* Whether the variant, which may be NULL, is the one for a key with that many bytes set. */
static bool has_key(const lnx_variant *variant, const uint8_t *key, size_t size, size_t set_count)
{
    return variant ? memcmp(variant->key, key, size) == 0 : !set_count;
}

/* The runner for the context's keys. A new one never replaces the runner of the last run. */
static lnx_status find_runner(lnx_context *context, lnx_runner **out, lnx_error *error)
{
    const lnx_model *model = context->model;
    lnx_runner *runners = context->runners;
    for (*out = &runners[1]; *out <= &runners[2]; (*out)++)
        if (has_key((*out)->variant, context->key, lnx_key_size(model), context->varied_count) &&
            has_key((*out)->subset, context->skipped, model->output_count, context->skipped_count))
            return LNX_OK;
    const bool keeps_first =
        context->latest == &runners[1] ||
        (context->latest == runners && (runners[1].variant || runners[1].subset));
    *out = &runners[keeps_first ? 2 : 1];
    return replace_runner(context, *out, error);
}

/* Makes the runner for the inputs and the selected outputs the latest, and gives it the inputs and
 * output buffers. */
static lnx_status choose_runner(lnx_context *context, lnx_error *error)
{
    lnx_list_states(context);
    LNX_TRY(lnx_check_inputs_set(context, error));
    lnx_runner *runner = NULL;
    if (context->varied_count || context->skipped_count)
        LNX_TRY(find_runner(context, &runner, error));
    if (!runner || !runner->model) {
        context->latest = &context->runners[0];
        return LNX_OK;
    }
    context->latest = runner;
    for (size_t i = 0; i < context->model->output_count; i++)
        if (lnx_runner_computes(runner, i))
            lnx_frame_bind_output(&runner->frame, i, context->output_buffers[i].buffer);
    return lnx_pass_inputs(context, runner, error);
}

static lnx_status run(lnx_context *context, lnx_error *error)
{
    lnx_frame *frame = &context->latest->frame;
    if (context->latest->has_outputs)
        lnx_frame_pin_fed_back(frame);
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(lnx_start_states(context, error));
    LNX_TRY(lnx_borrow_states(context, error));
    lnx_recycle_outputs(context);
    if (context->workspace.is_profiling)
        context->workspace.clock = lnx_now();
    lnx_cancel_reset(&context->workspace.cancel);
    LNX_TRY(lnx_frame_run(frame, error));
    return keep_outputs(context, error);
}

static lnx_status run_and_clean_up(lnx_context *context, lnx_error *error)
{
    lnx_status status = lnx_end_states(context, run(context, error), error);
    lnx_return_states(context, status);
    if (status == LNX_OUT_OF_MEMORY || status == LNX_CANCELLED) {
        /* The memory of a run that was stopped would count against the runs after it. */
        lnx_frame_trim(&context->latest->frame);
        lnx_buffer_free(&context->workspace.scratch);
        lnx_arena_free(&context->workspace.heap);
    }
    lnx_arena_clear(&context->workspace.heap);
    status = lnx_budget_leave(&context->budget, status, error);
    context->latest->has_outputs = status == LNX_OK;
    return status;
}

lnx_status lnx_context_run(lnx_context *context, lnx_error *error)
{
    lnx_status status = choose_runner(context, error);
    if (status == LNX_OK)
        status = run_and_clean_up(context, error);
    context->has_outputs = status == LNX_OK;
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", context->model->label);
}

const lnx_tensor *lnx_context_output(const lnx_context *context, size_t index)
{
    bool exists = context->has_outputs && index < context->model->output_count &&
                  lnx_runner_computes(context->latest, index) && !context->output_states[index] &&
                  context->latest->frame.outputs[index].dtype;
    return exists ? &context->latest->frame.outputs[index] : NULL;
}
