#include "runtime/placement.h"

#include "ops/ops.h"

lnx_status lnx_frame_claim(lnx_frame *frame, const lnx_value *value, lnx_allocation **out,
                           lnx_error *error)
{
    lnx_allocation **ring = &frame->allocations[frame->plan->slots[value->slot].allocation];
    LNX_TRY(lnx_ring_claim(ring, frame->arena, error));
    *out = frame->holders[value->slot] = *ring;
    return LNX_OK;
}

lnx_status lnx_place(lnx_frame *frame, const lnx_value *value, lnx_tensor *tensor, lnx_error *error)
{
    const lnx_buffer *bound = &frame->bound_outputs[value->slot];
    if (bound->data && lnx_tensor_bytes(tensor) <= bound->capacity) {
        tensor->data = bound->data;
        frame->holders[value->slot] = &frame->external;
        return LNX_OK;
    }
    lnx_allocation *allocation;
    LNX_TRY(lnx_frame_claim(frame, value, &allocation, error));
    return lnx_allocation_place(allocation, tensor, error);
}

/* Whether a tensor is as the plan took it to be. A stored plan may declare types that are false. */
static bool is_as_planned(const lnx_tensor *tensor, const lnx_value *value, int axis)
{
    return tensor->dtype == value->type.dtype && tensor->rank == value->type.rank &&
           tensor->dims[axis] == value->type.dims[axis];
}

static lnx_status refuse_plan(lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_MODEL, "a shape differs from the one that was compiled");
}

/* Finds the memory of a joined part's whole, or NULL if the part's shape does not fit that. */
static lnx_status find_whole(lnx_frame *frame, const lnx_tensor *tensor, const lnx_subtensor *part,
                             char **data, lnx_error *error)
{
    lnx_buffer *memory = &frame->wholes[part->whole->slot];
    lnx_tensor whole = *tensor;
    whole.dims[part->axis] = part->whole->type.dims[part->axis];
    LNX_TRY(lnx_tensor_check_size(&whole, error));
    if (part->is_first) {
        LNX_TRY(lnx_place(frame, part->whole, &whole, error));
        *memory = (lnx_buffer){whole.data, lnx_tensor_bytes(&whole)};
    }
    *data = lnx_tensor_bytes(&whole) == memory->capacity ? memory->data : NULL;
    return LNX_OK;
}

static lnx_status place_subtensor(lnx_frame *frame, const lnx_value *value,
                                  const lnx_subtensor *part, lnx_error *error)
{
    lnx_tensor *tensor = &frame->slots[value->slot];
    const size_t whole = part->whole->slot;
    const int axis = part->axis;
    if (!is_as_planned(tensor, value, axis) ||
        (part->is_cut && !is_as_planned(&frame->slots[whole], part->whole, axis)))
        return refuse_plan(error);
    bool has_stride = part->whole != value && lnx_dims_product(tensor, 0, axis) > 1;
    char *data = frame->slots[whole].data;
    if (!part->is_cut)
        LNX_TRY(find_whole(frame, tensor, part, &data, error));
    frame->strides[value->slot] = 0;
    if (!data || (has_stride && !part->has_stride))
        return part->whole == value ? refuse_plan(error) : lnx_place(frame, value, tensor, error);
    if (has_stride)
        frame->strides[value->slot] =
            lnx_max(frame->strides[whole], (size_t)part->whole->type.dims[axis]);
    size_t start = part->start * (size_t)lnx_dims_product(tensor, axis + 1, tensor->rank);
    tensor->data = lnx_tensor_count(tensor) ? data + lnx_dtype_bytes(tensor->dtype, start) : data;
    frame->holders[value->slot] = frame->holders[whole];
    return LNX_OK;
}

lnx_status lnx_place_result(lnx_frame *frame, const lnx_value *value, lnx_error *error)
{
    const lnx_subtensor *part = &frame->plan->slots[value->slot].subtensor;
    return part->whole ? place_subtensor(frame, value, part, error)
                       : lnx_place(frame, value, &frame->slots[value->slot], error);
}

/* The executors of concat and split find the parts that are in place themselves. */
static bool is_cut_slice(const lnx_frame *frame, const lnx_node *node)
{
    if (node->op != &lnx_op_slice)
        return false;
    const size_t slot = node->out[0]->slot;
    const lnx_subtensor *part = &frame->plan->slots[slot].subtensor;
    return part->is_cut &&
           (part->has_stride || lnx_dims_product(&frame->slots[slot], 0, part->axis) == 1);
}

const size_t *lnx_list_strides(const lnx_frame *frame, const lnx_step *step)
{
    const lnx_node *node = step->node;
    size_t *strides = frame->tensor_strides + step->first_tensor, any = 0;
    for (size_t i = 0; i < node->input_count + node->output_count; i++) {
        const lnx_value *value =
            i < node->input_count ? node->in[i] : node->out[i - node->input_count];
        any |= strides[i] = value && !lnx_is_constant(value) ? frame->strides[value->slot] : 0;
    }
    return any ? strides : NULL;
}

static const lnx_tensor *find_storage(const lnx_frame *frame, const lnx_value *value)
{
    const lnx_allocation *holder = lnx_frame_holder(frame, value);
    return holder && holder->state && holder->state->is_cache ? &holder->state->storage : NULL;
}

static lnx_status extend_state(lnx_frame *frame, const lnx_step *step, const lnx_job *job)
{
    lnx_allocation *holder = frame->holders[step->node->in[0]->slot];
    frame->holders[step->node->out[0]->slot] = holder;
    LNX_TRY(lnx_state_extend(holder->state, &job->call));
    return step->executor->run(job);
}

lnx_status lnx_place_and_run(lnx_frame *frame, const lnx_step *step, lnx_job *job)
{
    const lnx_call *call = &job->call;
    for (size_t i = 0; step->executor->takes_storage >> i; i++)
        job->storages[i] = find_storage(frame, step->node->in[i]);
    if (job->storages[0] && call->op == &lnx_op_cache_update && !lnx_results_empty(call)) {
        const lnx_state *state = frame->holders[step->node->in[0]->slot]->state;
        if (!state->is_borrowed || lnx_shapes_equal(call->out[0], &state->storage))
            return extend_state(frame, step, job);
        job->storages[0] = NULL;
    }
    for (size_t i = 0; i < call->output_count; i++)
        LNX_TRY(lnx_place_result(frame, step->node->out[i], call->error));
    if (step->has_strides)
        job->strides = lnx_list_strides(frame, step);
    return is_cut_slice(frame, step->node) || lnx_results_empty(call) ? LNX_OK
                                                                      : step->executor->run(job);
}
