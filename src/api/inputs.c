/* A context's inputs. */
#include <stdlib.h>

#include "api/context.h"
#include "base/container.h"

static lnx_status check_input(const lnx_tensor *tensor, const lnx_port *port, lnx_error *error)
{
    if (lnx_types_conflict(tensor, &port->type))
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

static lnx_status check_named(const lnx_tensor *tensor, const lnx_port *port, lnx_error *error)
{
    lnx_error cause;
    const lnx_status status = check_input(tensor, port, &cause);
    return status == LNX_OK
               ? LNX_OK
               : lnx_fail(error, status, "input \"%.200s\" %s", port->name, cause.message);
}

static lnx_status refuse_name(const lnx_model *model, const char *name, lnx_error *error)
{
    lnx_error_set(error, "there is no input \"%.200s\"; the inputs are:", name);
    for (size_t i = 0; i < model->input_count; i++)
        lnx_error_append(error, "%s \"%.200s\"", i ? "," : "", model->inputs[i].name);
    return LNX_INVALID_INPUT;
}

static void set_key(lnx_context *context, size_t index, uint8_t entry)
{
    context->varied_count -= context->key[index] != 0;
    context->varied_count += entry != 0;
    context->key[index] = entry;
}

/* A tensor of one element may stand for a scalar. It is kept as one, and its axes go in the key. */
static lnx_status set_input(lnx_context *context, const char *name, const lnx_tensor *given,
                            lnx_error *error)
{
    const lnx_model *model = context->model;
    const lnx_port *port = lnx_map_get_name(&model->inputs_by_name, name);
    if (!port)
        return refuse_name(model, name, error);
    const size_t index = (size_t)(port - model->inputs);
    lnx_tensor tensor = given ? *given : (lnx_tensor){0};
    int axes = 0;
    if (port->type.rank == 0 && tensor.dtype == port->type.dtype &&
        lnx_tensor_count(&tensor) == 1) {
        axes = tensor.rank;
        tensor.rank = 0;
    }
    if (given)
        LNX_TRY(check_named(&tensor, port, error));
    if (index < model->input_count && context->states[index])
        return lnx_set_state(context, context->states[index], &tensor, error);
    if (index < model->input_count) {
        lnx_frame_set_input(&context->runners[0].frame, index, &tensor);
        set_key(context, index, axes && model->origin ? (uint8_t)(LNX_VARIED + axes) : 0);
        return LNX_OK;
    }
    if (!given) {
        set_key(context, index, 0);
        return LNX_OK;
    }
    if (!context->overrides)
        context->overrides = calloc(model->overridable_count, sizeof(lnx_tensor));
    if (!context->overrides)
        return lnx_no_memory(error);
    context->overrides[index - model->input_count] = tensor;
    set_key(context, index, (uint8_t)(LNX_VARIED + axes));
    return LNX_OK;
}

lnx_status lnx_context_set_input(lnx_context *context, const char *name, const lnx_tensor *tensor,
                                 lnx_error *error)
{
    const lnx_status status = set_input(context, name, tensor, error);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", context->model->label);
}

lnx_status lnx_check_inputs_set(const lnx_context *context, lnx_error *error)
{
    lnx_status status = LNX_OK;
    for (size_t i = 0; i < context->model->input_count; i++) {
        if (context->runners[0].frame.slots[i].dtype)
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

/* The inputs are checked again, since a compiled file's plan and its model may disagree. */
lnx_status lnx_pass_inputs(const lnx_context *context, lnx_runner *runner, lnx_error *error)
{
    const size_t count = context->model->input_count;
    for (size_t i = 0; i < runner->model->input_count; i++) {
        const size_t index = lnx_input_index(runner, i);
        const lnx_port *port = &runner->model->inputs[i];
        lnx_tensor tensor = index < count ? context->runners[0].frame.slots[index]
                                          : context->overrides[index - count];
        if (context->key[index] > LNX_VARIED && port->type.rank)
            lnx_give_axes(&tensor, context->key[index]);
        LNX_TRY(check_named(&tensor, port, error));
        lnx_frame_set_input(&runner->frame, i, &tensor);
    }
    return LNX_OK;
}
