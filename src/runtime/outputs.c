#include "runtime/outputs.h"

#include "base/container.h"
#include "runtime/placement.h"

/* Whether an input may lie in an output. The answer is yes if comparing them would take long. */
static bool is_fed_back(const lnx_frame *frame)
{
    enum { MAX_PAIRS = 1024 }; /* A round figure, for about a microsecond. */
    const lnx_graph *graph = frame->plan->graph;
    if (graph->input_count * graph->output_count > MAX_PAIRS)
        return true;
    for (size_t o = 0; o < graph->output_count; o++) {
        const lnx_tensor *output = &frame->outputs[o];
        size_t bytes = output->data ? lnx_tensor_bytes(output) : 0;
        for (size_t i = 0; i < graph->input_count; i++)
            if ((uintptr_t)frame->slots[i].data - (uintptr_t)output->data < bytes ||
                lnx_is_container(frame->slots[i].dtype))
                return true;
    }
    return false;
}

void lnx_frame_pin_fed_back(lnx_frame *frame)
{
    bool pins = is_fed_back(frame);
    for (size_t i = 0; i < frame->plan->graph->output_count; i++) {
        lnx_unpin(frame->pinned[i]);
        frame->pinned[i] = pins ? frame->output_holders[i] : NULL;
        lnx_pin(frame->pinned[i]);
    }
}

void lnx_frame_bind_output(lnx_frame *frame, size_t index, lnx_buffer buffer)
{
    const lnx_value *value = lnx_viewed_value(frame->plan->graph->outputs[index]);
    const lnx_slot *slot = value->producer ? &frame->plan->slots[value->slot] : NULL;
    if (slot && slot->is_output && slot->outputs == 1)
        frame->bound_outputs[value->slot] = buffer;
}

/* Whether the value lies in the buffer that is bound to it. */
static bool is_bound(const lnx_frame *frame, const lnx_value *value)
{
    const void *data = value->producer ? frame->bound_outputs[value->slot].data : NULL;
    return data && frame->slots[value->slot].data == data;
}

/* Whether this frame's steps may write over the tensor. A container's list is in no allocation. */
static bool is_unsafe(const lnx_frame *frame, const lnx_tensor *tensor,
                      const lnx_allocation *holder)
{
    return (frame->plan->is_literal || (holder && holder->reuser == frame)) &&
           !lnx_is_container(tensor->dtype);
}

static void copy_tensor(const lnx_tensor *to, const lnx_tensor *from, const lnx_allocation *holder)
{
    if (holder && holder->state)
        lnx_state_read(holder->state, from, to);
    else if (lnx_tensor_count(from))
        memcpy(to->data, from->data, lnx_tensor_bytes(from));
}

lnx_status lnx_frame_preserve(lnx_frame *frame, const lnx_value *value, lnx_error *error)
{
    lnx_tensor *tensor = &frame->slots[value->slot];
    const lnx_allocation *holder = frame->holders[value->slot];
    if (!is_unsafe(frame, tensor, holder) || is_bound(frame, value))
        return LNX_OK;
    const lnx_tensor source = *tensor;
    LNX_TRY(lnx_place(frame, value, tensor, error));
    copy_tensor(tensor, &source, holder);
    return LNX_OK;
}

/* Only a state slot's own output may stay in its memory, which changes between runs. */
lnx_status lnx_collect_output(lnx_frame *frame, size_t index, lnx_error *error)
{
    const lnx_plan *plan = frame->plan;
    const lnx_tensor *source = lnx_frame_tensor(frame, plan->graph->outputs[index]);
    lnx_allocation *holder = lnx_frame_holder(frame, plan->graph->outputs[index]);
    frame->outputs[index] = *source;
    frame->output_holders[index] = holder;
    const bool is_in_other_state =
        frame->has_states && holder && holder->state && holder->state->output != index;
    const bool stays = holder == &frame->external
                           ? is_bound(frame, lnx_viewed_value(plan->graph->outputs[index]))
                           : plan->outputs_stay[index];
    if (!is_in_other_state && (stays || !is_unsafe(frame, source, holder)))
        return LNX_OK;
    lnx_allocation **ring = &frame->allocations[plan->output_copies[index]];
    LNX_TRY(lnx_ring_claim(ring, frame->arena, error));
    frame->output_holders[index] = *ring;
    LNX_TRY(lnx_allocation_place(*ring, &frame->outputs[index], error));
    copy_tensor(&frame->outputs[index], source, holder);
    return LNX_OK;
}
