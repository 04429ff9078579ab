#include <stdlib.h>

#include "api/handles.h"
#include "base/clock.h"
#include "base/container.h"

static lnx_status fill_context(lnx_context *context, lnx_error *error)
{
    const lnx_model *model = context->model;
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(
        lnx_frame_init(&context->frame, &model->plan, &context->workspace, &context->arena, error));
    LNX_TRY(lnx_list_records(context, error));
    context->targets = lnx_arena_alloc(&context->arena, model->output_count, sizeof(lnx_target));
    return context->targets ? LNX_OK : lnx_no_memory(error);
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
                                         .watch.seconds = model->limits.values[LNX_LIMIT_TIME]};
    lnx_status status = lnx_budget_leave(&context->budget, fill_context(context, error), error);
    if (status == LNX_OK)
        return LNX_OK;
    lnx_context_destroy(context);
    *out = NULL;
    return lnx_fail_within(error, status, "%s", model->label);
}

void lnx_context_destroy(lnx_context *context)
{
    if (!context)
        return;
    lnx_frame_free(&context->frame);
    lnx_buffer_free(&context->workspace.scratch);
    lnx_arena_free(&context->workspace.heap);
    lnx_arena_free(&context->kept[0]);
    lnx_arena_free(&context->kept[1]);
    lnx_arena_free(&context->arena);
    free(context);
}

bool lnx_suits(const lnx_tensor *tensor, const lnx_tensor *wanted)
{
    if (tensor->dtype != wanted->dtype || lnx_dims_conflict(tensor->rank, wanted->rank))
        return false;
    for (int axis = 0; axis < wanted->rank; axis++)
        if (lnx_dims_conflict(tensor->dims[axis], wanted->dims[axis]))
            return false;
    return true;
}

static lnx_status check_input(const lnx_tensor *tensor, const lnx_port *port, lnx_error *error)
{
    if (!lnx_suits(tensor, &port->type))
        return lnx_fail(error, LNX_INVALID_INPUT, "must be %s, but is %s", LNX_TYPE(&port->type),
                        LNX_TYPE(tensor));
    size_t count = port->items ? lnx_tensor_count(tensor) : 0;
    const lnx_tensor **items = lnx_items(tensor);
    bool is_map = tensor->dtype == LNX_MAP;
    for (size_t i = 0; i < count; i++) {
        lnx_status status = items[i] ? check_input(items[i], &port->items[is_map ? i : 0], error)
                                     : lnx_fail(error, LNX_INVALID_ARGUMENT, "is NULL");
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "at item %zu", i);
    }
    if (tensor->dtype == LNX_OPTIONAL && count > 1)
        return lnx_fail(error, LNX_INVALID_INPUT, "must have no item or one, but has %zu", count);
    if (is_map && !lnx_shapes_equal(items[0], items[1]))
        return lnx_fail(error, LNX_INVALID_INPUT, "must have a value for each key");
    return LNX_OK;
}

lnx_status lnx_context_set_input(lnx_context *context, const char *name, const lnx_tensor *tensor,
                                 lnx_error *error)
{
    const lnx_model *model = context->model;
    const lnx_port *port = lnx_map_get_name(&model->inputs_by_name, name);
    if (!port) {
        lnx_error_set(error, "%s: there is no input \"%.200s\"; the inputs are:", model->label,
                      name);
        for (size_t i = 0; i < model->input_count; i++)
            lnx_error_append(error, "%s \"%.200s\"", i ? "," : "", model->inputs[i].name);
        return LNX_INVALID_INPUT;
    }
    lnx_error cause;
    lnx_status status = check_input(tensor, port, &cause);
    if (status != LNX_OK)
        return lnx_fail(error, status, "%s: input \"%.200s\" %s", model->label, name,
                        cause.message);
    lnx_frame_set_input(&context->frame, (size_t)(port - model->inputs), tensor);
    return LNX_OK;
}

lnx_status lnx_context_set_output(lnx_context *context, size_t index, void *buffer, size_t bytes,
                                  lnx_error *error)
{
    const lnx_model *model = context->model;
    if (index >= model->output_count)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "%s: there is no output %zu", model->label,
                        index);
    const lnx_port *port = &model->outputs[index];
    if (buffer && lnx_is_indirect(port->type.dtype))
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "%s: output \"%.200s\" is %s, which cannot be put in a buffer",
                        model->label, port->name, LNX_TYPE(&port->type));
    context->targets[index] = (lnx_target){.buffer = {buffer, bytes}};
    lnx_frame_lend_output(&context->frame, index, context->targets[index].buffer);
    return LNX_OK;
}

void lnx_context_offer_output(lnx_context *context, size_t index, void *buffer, size_t bytes)
{
    if (lnx_context_set_output(context, index, buffer, bytes, NULL) == LNX_OK)
        context->targets[index].is_offer = true;
}

void lnx_context_set_cancelled(lnx_context *context, int cancelled)
{
    context->workspace.watch.is_cancelled = cancelled;
}

static lnx_status check_inputs_set(const lnx_context *context, lnx_error *error)
{
    lnx_status status = LNX_OK;
    for (size_t i = 0; i < context->model->input_count; i++) {
        if (context->frame.slots[i].dtype)
            continue;
        if (status == LNX_OK)
            lnx_error_set(error, "missing input");
        const lnx_port *port = &context->model->inputs[i];
        lnx_error_append(error, "%s \"%.200s\" (%s)", status ? "," : "", port->name,
                         LNX_TYPE(&port->type));
        status = LNX_INVALID_INPUT;
    }
    return status;
}

/* Most outputs have been made in the caller's buffer already. */
static lnx_status deliver(lnx_tensor *output, lnx_buffer target, const char *name, lnx_error *error)
{
    size_t bytes = lnx_tensor_bytes(output);
    if (bytes > target.capacity)
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "output \"%.200s\" is %s and needs %zu bytes, but its buffer has %zu", name,
                        LNX_TYPE(output), bytes, target.capacity);
    if (bytes && output->data != target.data)
        memcpy(target.data, output->data, bytes);
    output->data = target.data;
    return LNX_OK;
}

/* Strings and items may still lie in the run's heap or in the caller's inputs. */
static lnx_status keep_outputs(lnx_context *context, lnx_error *error)
{
    lnx_arena *kept = &context->kept[!context->kept_turn];
    lnx_arena_clear(kept);
    for (size_t i = 0; i < context->model->output_count; i++) {
        lnx_tensor *output = &context->frame.outputs[i];
        if (lnx_is_indirect(output->dtype) && !lnx_copy_deeply(kept, output)) {
            lnx_arena_free(kept);
            return lnx_fail(error, LNX_OUT_OF_MEMORY, "output \"%.200s\": out of memory",
                            context->model->outputs[i].name);
        }
        lnx_target target = context->targets[i];
        if (target.buffer.data &&
            !(target.is_offer && lnx_tensor_bytes(output) > target.buffer.capacity))
            LNX_TRY(deliver(output, target.buffer, context->model->outputs[i].name, error));
    }
    context->kept_turn ^= 1;
    return LNX_OK;
}

static lnx_status run(lnx_context *context, lnx_error *error)
{
    if (context->has_outputs)
        lnx_frame_pin_fed_back(&context->frame);
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(check_inputs_set(context, error));
    if (context->workspace.is_profiling)
        context->workspace.clock = lnx_now();
    lnx_watch_start(&context->workspace.watch);
    LNX_TRY(lnx_frame_run(&context->frame, error));
    return keep_outputs(context, error);
}

lnx_status lnx_context_run(lnx_context *context, lnx_error *error)
{
    lnx_status status = run(context, error);
    if (status == LNX_OUT_OF_MEMORY || status == LNX_CANCELLED) {
        /* What a runaway has taken would count against the runs after it. */
        lnx_frame_shed(&context->frame);
        lnx_buffer_free(&context->workspace.scratch);
        lnx_arena_free(&context->workspace.heap);
    }
    lnx_arena_clear(&context->workspace.heap);
    status = lnx_budget_leave(&context->budget, status, error);
    context->has_outputs = status == LNX_OK;
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", context->model->label);
}

const lnx_tensor *lnx_context_output(const lnx_context *context, size_t index)
{
    bool exists = context->has_outputs && index < context->model->output_count;
    return exists ? &context->frame.outputs[index] : NULL;
}
