/* A context's state slots. */
#include "api/context.h"
#include "base/container.h"

static lnx_status find_input(const lnx_model *model, const char *name, size_t *index,
                             lnx_error *error)
{
    const lnx_port *port = lnx_map_get_name(&model->inputs_by_name, name);
    if (!port || port >= model->inputs + model->input_count)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "there is no input \"%.200s\"", name);
    *index = (size_t)(port - model->inputs);
    return LNX_OK;
}

/* Finds a slot that has a value. */
static lnx_status find_state(const lnx_context *context, const char *name, size_t *index,
                             lnx_error *error)
{
    LNX_TRY(find_input(context->model, name, index, error));
    if (!context->states[*index] || !context->states[*index]->value.dtype)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "input \"%.200s\" is %s", name,
                        context->states[*index] ? "not set" : "not a state slot");
    return LNX_OK;
}

/* Leaves the budget that a public function has entered. */
static lnx_status finish(lnx_context *context, lnx_status status, lnx_error *error)
{
    status = lnx_budget_leave(&context->budget, status, error);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", context->model->label);
}

static lnx_status add_state(lnx_context *context, const char *name, size_t output, lnx_error *error)
{
    const lnx_model *model = context->model;
    size_t index;
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(find_input(model, name, &index, error));
    if (output >= model->output_count)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "there is no output %zu", output);
    const lnx_port *from = &model->outputs[output], *to = &model->inputs[index];
    if (context->states[index] || context->output_states[output])
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "\"%.200s\" is in a state slot already",
                        context->states[index] ? name : from->name);
    if (lnx_is_indirect(to->type.dtype) || from->type.dtype != to->type.dtype)
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "a state slot cannot hold both input \"%.200s\" (%s) and output "
                        "\"%.200s\" (%s)",
                        name, LNX_TYPE(&to->type), from->name, LNX_TYPE(&from->type));
    lnx_state *state = lnx_arena_alloc(&context->arena, 1, sizeof *state);
    if (!state)
        return lnx_no_memory(error);
    lnx_state_init(state, output);
    LNX_TRY(lnx_context_set_input(context, name, NULL, error));
    LNX_TRY(lnx_context_set_output(context, output, NULL, 0, error));
    context->states[index] = context->output_states[output] = state;
    context->has_states = true;
    context->skipped_count -= context->skipped[output];
    context->skipped[output] = 0;
    return LNX_OK;
}

lnx_status lnx_context_add_state(lnx_context *context, const char *input, size_t output,
                                 lnx_error *error)
{
    return finish(context, add_state(context, input, output, error), error);
}

lnx_status lnx_set_state(lnx_context *context, lnx_state *state, const lnx_tensor *value,
                         lnx_error *error)
{
    lnx_status status = lnx_budget_enter(&context->budget, error);
    if (status == LNX_OK && value->dtype) {
        status = lnx_state_set(state, value, error);
    } else if (status == LNX_OK) {
        lnx_state_free(state);
        state->value = state->storage = *value;
    }
    return lnx_budget_leave(&context->budget, status, error);
}

static lnx_status rewind_state(lnx_context *context, const char *name, size_t axis, size_t length,
                               lnx_error *error)
{
    size_t index;
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(find_state(context, name, &index, error));
    lnx_state *state = context->states[index];
    const lnx_tensor *value = &state->value;
    if (axis >= (size_t)value->rank || length > (size_t)value->dims[axis] ||
        lnx_dims_conflict(lnx_dim(&context->model->inputs[index].type, (int)axis), (int64_t)length))
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "input \"%.200s\" is %s, and cannot be rewound to %zu along axis %zu", name,
                        LNX_TYPE(value), length, axis);
    return lnx_state_rewind(state, (int)axis, (int64_t)length, error);
}

lnx_status lnx_context_rewind_state(lnx_context *context, const char *input, size_t axis,
                                    size_t length, lnx_error *error)
{
    return finish(context, rewind_state(context, input, axis, length, error), error);
}

static lnx_status read_state(lnx_context *context, const char *name, const lnx_tensor **out,
                             lnx_error *error)
{
    size_t index;
    LNX_TRY(lnx_budget_enter(&context->budget, error));
    LNX_TRY(find_state(context, name, &index, error));
    LNX_TRY(lnx_state_make_dense(context->states[index], error));
    *out = &context->states[index]->value;
    return LNX_OK;
}

lnx_status lnx_context_state(lnx_context *context, const char *input, const lnx_tensor **out,
                             lnx_error *error)
{
    *out = NULL;
    return finish(context, read_state(context, input, out, error), error);
}

/* ---- A run ---- */

void lnx_list_states(lnx_context *context)
{
    for (size_t i = 0; context->has_states && i < context->model->input_count; i++)
        if (context->states[i])
            lnx_frame_set_input(&context->runners[0].frame, i, &context->states[i]->value);
}

lnx_status lnx_start_states(lnx_context *context, lnx_error *error)
{
    lnx_runner *runner = context->latest;
    for (size_t i = 0; context->has_states && i < runner->model->input_count; i++) {
        const size_t index = lnx_input_index(runner, i);
        if (index < context->model->input_count && context->states[index])
            LNX_TRY(lnx_frame_set_state(&runner->frame, i, context->states[index], error));
    }
    return LNX_OK;
}

static lnx_status stage_states(lnx_context *context, lnx_error *error)
{
    const lnx_model *model = context->model;
    const lnx_frame *frame = &context->latest->frame;
    for (size_t i = 0; i < model->input_count; i++) {
        lnx_state *state = context->states[i];
        if (!state)
            continue;
        lnx_tensor *next = &frame->outputs[state->output];
        LNX_TRY(lnx_state_stage(state, next, frame->output_holders[state->output], error));
        if (lnx_types_conflict(next, &model->inputs[i].type))
            return lnx_fail(error, LNX_INVALID_INPUT,
                            "output \"%.200s\" is %s, but input \"%.200s\" must be %s",
                            model->outputs[state->output].name, LNX_TYPE(next),
                            model->inputs[i].name, LNX_TYPE(&model->inputs[i].type));
    }
    return LNX_OK;
}

lnx_status lnx_end_states(lnx_context *context, lnx_status status, lnx_error *error)
{
    if (context->has_states && status == LNX_OK)
        status = stage_states(context, error);
    for (size_t i = 0; context->has_states && i < context->model->input_count; i++) {
        lnx_state *state = context->states[i];
        if (state && status == LNX_OK)
            lnx_state_commit(state, &context->latest->frame.outputs[state->output]);
        else if (state)
            lnx_state_roll_back(state);
    }
    return status;
}

/* ---- States in the caller's memory ---- */

/* Counts the inputs that overlap the buffer, and finds the last. */
static size_t find_overlaps(const lnx_frame *frame, lnx_buffer buffer, size_t *last)
{
    size_t count = 0;
    for (size_t i = 0; i < frame->plan->graph->input_count; i++) {
        const lnx_tensor *input = &frame->slots[i];
        if ((uintptr_t)input->data - (uintptr_t)buffer.data < buffer.capacity ||
            (uintptr_t)buffer.data - (uintptr_t)input->data < lnx_tensor_bytes(input)) {
            *last = i;
            count++;
        }
    }
    return count;
}

static lnx_status borrow_state(lnx_context *context, size_t input, size_t output, lnx_error *error)
{
    lnx_frame *frame = &context->latest->frame;
    if (!context->borrowed)
        context->borrowed =
            lnx_arena_alloc(&context->arena, context->model->output_count, sizeof(lnx_state));
    if (!context->borrowed)
        return lnx_no_memory(error);
    lnx_state *state = &context->borrowed[output];
    if (!state->is_borrowed)
        lnx_state_init(state, output);
    state->is_borrowed = true;
    state->value = state->storage = frame->slots[input];
    state->holder.buffer = context->output_buffers[output].buffer;
    return lnx_frame_set_state(frame, input, state, error);
}

/* An output whose buffer overlaps an input is computed aside, unless it extends that input. */
lnx_status lnx_borrow_states(lnx_context *context, lnx_error *error)
{
    lnx_frame *frame = &context->latest->frame;
    for (size_t o = 0; o < context->model->output_count; o++) {
        const lnx_buffer buffer = context->output_buffers[o].buffer;
        if (!buffer.data || context->output_buffers[o].is_offer ||
            !lnx_runner_computes(context->latest, o))
            continue;
        size_t input = 0;
        const size_t overlaps = find_overlaps(frame, buffer, &input);
        lnx_frame_bind_output(frame, o, overlaps ? (lnx_buffer){0} : buffer);
        if (overlaps == 1 && frame->slots[input].data == buffer.data &&
            frame->holders[input] == &frame->external)
            LNX_TRY(borrow_state(context, input, o, error));
    }
    return LNX_OK;
}

void lnx_return_states(lnx_context *context, lnx_status status)
{
    lnx_frame *frame = &context->latest->frame;
    for (size_t i = 0; context->borrowed && i < frame->plan->graph->input_count; i++) {
        lnx_state *state = frame->holders[i]->state;
        if (!state || !state->is_borrowed)
            continue;
        if (status != LNX_OK)
            lnx_state_roll_back(state);
        state->undo_bytes = 0;
        frame->holders[i] = &frame->external;
    }
}
