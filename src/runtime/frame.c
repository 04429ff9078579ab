#include "runtime/frame.h"

static bool create_ring(lnx_frame *frame, size_t allocation, bool is_output)
{
    if (allocation == LNX_NO_ALLOCATION || frame->allocations[allocation])
        return true;
    frame->allocations[allocation] = lnx_ring_create(frame->arena, is_output ? NULL : frame);
    return frame->allocations[allocation];
}

static bool create_rings(lnx_frame *frame)
{
    const lnx_plan *plan = frame->plan;
    bool created = true;
    for (size_t i = 0; created && i < plan->slot_count; i++) {
        frame->holders[i] = &frame->external;
        created = create_ring(frame, plan->slots[i].allocation, plan->slots[i].is_output);
    }
    for (size_t i = 0; created && i < plan->graph->output_count; i++)
        created = create_ring(frame, plan->output_copies[i], true);
    return created;
}

/* Returns false when memory runs out. */
static bool create_lists(lnx_frame *f, const lnx_plan *plan)
{
    size_t max_results = 0, slots = plan->slot_count, outputs = plan->graph->output_count;
    for (size_t s = 0; s < plan->step_count; s++)
        max_results = lnx_max(max_results, plan->steps[s].node->output_count);
#define CREATE(list, count) \
    (f->list = lnx_arena_alloc(f->arena, count, sizeof(__typeof__(*f->list))))
    return CREATE(slots, slots) && CREATE(holders, slots) && CREATE(bound_outputs, slots) &&
           CREATE(changed, slots) && CREATE(outputs, outputs) && CREATE(output_holders, outputs) &&
           CREATE(pinned, outputs) && CREATE(profiles, plan->step_count) &&
           CREATE(regions, plan->step_count) && CREATE(tensors, plan->tensor_count) &&
           CREATE(allocations, plan->allocation_count) && CREATE(old_results, max_results) &&
           CREATE(strides, slots) && CREATE(tensor_strides, plan->tensor_count) &&
           CREATE(wholes, slots);
#undef CREATE
}

lnx_status lnx_frame_init(lnx_frame *frame, const lnx_plan *plan, lnx_workspace *workspace,
                          lnx_arena *arena, lnx_error *error)
{
    *frame = (lnx_frame){.workspace = workspace, .external.reuser = frame, .arena = arena};
    if (!create_lists(frame, plan))
        return lnx_no_memory(error);
    frame->plan = plan;
    if (!create_rings(frame))
        return lnx_no_memory(error);
    lnx_tensor **next = frame->tensors;
    for (size_t s = 0; s < plan->step_count; s++) {
        const lnx_node *node = plan->steps[s].node;
        for (size_t i = 0; i < node->input_count; i++)
            *next++ = lnx_frame_tensor(frame, node->in[i]);
        for (size_t i = 0; i < node->output_count; i++)
            *next++ = lnx_frame_tensor(frame, node->out[i]);
        frame->regions[s] = lnx_arena_alloc(arena, node->region_count, sizeof(lnx_frame));
        if (!frame->regions[s])
            return lnx_no_memory(error);
        for (size_t r = 0; r < node->region_count; r++)
            LNX_TRY(lnx_frame_init(&frame->regions[s][r], &plan->steps[s].regions[r], workspace,
                                   arena, error));
    }
    return LNX_OK;
}

static void free_allocations(lnx_frame *frame, bool spares_pinned)
{
    if (!frame->plan)
        return;
    frame->has_shapes = false;
    for (size_t i = 0; i < frame->plan->allocation_count; i++)
        lnx_ring_free(frame->allocations[i], spares_pinned);
    for (size_t s = 0; s < frame->plan->step_count && frame->regions[s]; s++)
        for (size_t r = 0; r < frame->plan->steps[s].node->region_count; r++)
            free_allocations(&frame->regions[s][r], spares_pinned);
}

void lnx_frame_free(lnx_frame *frame)
{
    free_allocations(frame, false);
}

void lnx_frame_trim(lnx_frame *frame)
{
    free_allocations(frame, true);
}

void lnx_frame_set_input(lnx_frame *frame, size_t index, const lnx_tensor *tensor)
{
    if (!lnx_shapes_equal(&frame->slots[index], tensor))
        lnx_note_change(frame, index);
    frame->slots[index] = *tensor;
}

void lnx_frame_pass(const lnx_frame *frame, lnx_value *value, lnx_frame *region, size_t index)
{
    lnx_frame_set_input(region, index, lnx_frame_tensor(frame, value));
    region->holders[index] = lnx_frame_holder(frame, value);
}

lnx_status lnx_frame_set_state(lnx_frame *frame, size_t index, lnx_state *state, lnx_error *error)
{
    state->is_cache = frame->plan->slots[index].is_cache;
    if (!state->is_cache)
        LNX_TRY(lnx_state_make_dense(state, error));
    lnx_frame_set_input(frame, index, &state->value);
    frame->holders[index] = &state->holder;
    frame->has_states = true;
    lnx_frame_bind_output(frame, state->output, state->spare);
    return LNX_OK;
}
