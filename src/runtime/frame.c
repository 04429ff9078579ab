#include "runtime/frame.h"

#include "base/container.h"
#include "ops/ops.h"
#include "os/system.h"
#include "runtime/chain.h"

/* A plan for the reference evaluator shares no memory, so it frees a value after its last use,
 * unless the value is too small to matter. The limit is a round figure. */
enum { KEPT_BYTES = 4096 };

static lnx_tensor *tensor_of(const lnx_frame *frame, lnx_value *value)
{
    if (!value)
        return NULL;
    return lnx_is_constant(value) ? &value->type : &frame->slots[value->slot];
}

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
            *next++ = tensor_of(frame, node->in[i]);
        for (size_t i = 0; i < node->output_count; i++)
            *next++ = tensor_of(frame, node->out[i]);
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

static void note_change(lnx_frame *frame, size_t slot)
{
    frame->changed[slot] = frame->has_changes = true;
}

void lnx_frame_set_input(lnx_frame *frame, size_t index, const lnx_tensor *tensor)
{
    if (!lnx_shapes_equal(&frame->slots[index], tensor))
        note_change(frame, index);
    frame->slots[index] = *tensor;
}

void lnx_frame_pass(const lnx_frame *frame, lnx_value *value, lnx_frame *region, size_t index)
{
    lnx_frame_set_input(region, index, tensor_of(frame, value));
    region->holders[index] = lnx_frame_holder(frame, value);
}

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

lnx_status lnx_frame_claim(lnx_frame *frame, const lnx_value *value, lnx_allocation **out,
                           lnx_error *error)
{
    lnx_allocation **ring = &frame->allocations[frame->plan->slots[value->slot].allocation];
    LNX_TRY(lnx_ring_claim(ring, frame->arena, error));
    *out = frame->holders[value->slot] = *ring;
    return LNX_OK;
}

/* Gives the tensor the value's own memory. */
static lnx_status place(lnx_frame *frame, const lnx_value *value, lnx_tensor *tensor,
                        lnx_error *error)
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
    LNX_TRY(place(frame, value, tensor, error));
    copy_tensor(tensor, &source, holder);
    return LNX_OK;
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
        LNX_TRY(place(frame, part->whole, &whole, error));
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
        return part->whole == value ? refuse_plan(error) : place(frame, value, tensor, error);
    if (has_stride)
        frame->strides[value->slot] =
            lnx_max(frame->strides[whole], (size_t)part->whole->type.dims[axis]);
    size_t start = part->start * (size_t)lnx_dims_product(tensor, axis + 1, tensor->rank);
    tensor->data = lnx_tensor_count(tensor) ? data + lnx_dtype_bytes(tensor->dtype, start) : data;
    frame->holders[value->slot] = frame->holders[whole];
    return LNX_OK;
}

static lnx_status place_result(lnx_frame *frame, const lnx_value *value, lnx_error *error)
{
    const lnx_subtensor *part = &frame->plan->slots[value->slot].subtensor;
    return part->whole ? place_subtensor(frame, value, part, error)
                       : place(frame, value, &frame->slots[value->slot], error);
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

static const size_t *list_strides(const lnx_frame *frame, const lnx_step *step)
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

/* Data may hold a number that looks like a symbol, which would leave a size unknown. */
static lnx_status infer_results(const lnx_call *call)
{
    LNX_TRY(lnx_infer(call));
    for (size_t i = 0; i < call->output_count; i++)
        if (!lnx_shape_known(call->out[i]))
            return lnx_refuse(call, "a size, an axis or an index is out of range");
    return LNX_OK;
}

static inline lnx_job make_job(lnx_frame *frame, size_t index, lnx_error *error)
{
    const lnx_step *step = &frame->plan->steps[index];
    lnx_job job = {.call = lnx_node_call(step->node, frame->tensors + step->first_tensor, error),
                   .kernels = frame->workspace->kernels,
                   .threads = frame->workspace->threads,
                   .packed = step->packed,
                   .frame = frame,
                   .regions = frame->regions[index],
                   .took_reference = &frame->profiles[index].took_reference};
    job.call.scratch = &frame->workspace->scratch;
    job.call.heap = &frame->workspace->heap;
    job.call.cancel = &frame->workspace->cancel;
    return job;
}

/* Returns the time since the last call, while profiling. */
static double take_time(lnx_workspace *workspace)
{
    double started = workspace->clock;
    workspace->clock = lnx_now();
    return workspace->clock - started;
}

static lnx_status place_and_run(lnx_frame *frame, const lnx_step *step, lnx_job *job)
{
    const lnx_call *call = &job->call;
    for (size_t i = 0; i < call->output_count; i++)
        LNX_TRY(place_result(frame, step->node->out[i], call->error));
    if (step->has_strides)
        job->strides = list_strides(frame, step);
    return is_cut_slice(frame, step->node) || lnx_results_empty(call) ? LNX_OK
                                                                      : step->executor->run(job);
}

static lnx_status run_together(lnx_frame *frame, const lnx_step *steps, lnx_job *jobs, size_t count,
                               double *seconds)
{
    LNX_TRY(place_result(frame, steps[count - 1].node->out[0], jobs->call.error));
    for (size_t i = 0; i < count; i++)
        jobs[i].strides = steps[i].has_strides ? list_strides(frame, &steps[i]) : NULL;
    return steps->executor->chainer->run(steps, jobs, count,
                                         frame->workspace->is_profiling ? seconds : NULL);
}

/* Divides the time of steps that ran together as one thread's was divided, or else evenly. */
static void share_time(lnx_frame *frame, size_t first, const double *seconds, size_t count)
{
    double elapsed = take_time(frame->workspace), sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += seconds[i];
    for (size_t i = 0; i < count; i++)
        frame->profiles[first + i].seconds +=
            sum > 0 ? elapsed * seconds[i] / sum : elapsed / (double)count;
}

/* Runs a chain whose shapes are all inferred. */
static lnx_status run_chain(lnx_frame *frame, size_t first, lnx_error *error)
{
    const lnx_step *steps = &frame->plan->steps[first];
    const size_t length = (size_t)steps->chain_after + 1;
    lnx_job jobs[LNX_MAX_CHAIN];
    for (size_t i = 0; i < length; i++)
        jobs[i] = make_job(frame, first + i, error);
    for (size_t i = 0, count; i < length; i += count) {
        double seconds[LNX_MAX_CHAIN] = {0};
        count = steps->executor->chainer->count(&steps[i], &jobs[i], length - i);
        LNX_TRY(count > 1 ? run_together(frame, &steps[i], &jobs[i], count, seconds)
                          : place_and_run(frame, &steps[i], &jobs[i]));
        if (frame->workspace->is_profiling)
            share_time(frame, first + i, seconds, count);
    }
    return LNX_OK;
}

static lnx_status extend_state(lnx_frame *frame, const lnx_step *step, const lnx_job *job)
{
    lnx_allocation *holder = frame->holders[step->node->in[0]->slot];
    frame->holders[step->node->out[0]->slot] = holder;
    LNX_TRY(lnx_state_extend(holder->state, &job->call));
    return step->executor->run(job);
}

static lnx_status compute(lnx_frame *frame, const lnx_step *step, lnx_job *job, bool reshapes)
{
    const lnx_call *call = &job->call;
    if (reshapes)
        LNX_TRY(infer_results(call));
    if (step->is_view) {
        call->out[0]->data = call->in[0]->data;
        frame->holders[step->node->out[0]->slot] = lnx_frame_holder(frame, step->node->in[0]);
        return LNX_OK;
    }
    if (step->chain_after)
        return LNX_OK;
    if (step->chain_before)
        return run_chain(frame, (size_t)(step - frame->plan->steps) - step->chain_before,
                         call->error);
    if (step->node->op == &lnx_op_cache_update && lnx_cache_storage(job, 0) &&
        !lnx_results_empty(call))
        return extend_state(frame, step, job);
    return place_and_run(frame, step, job);
}

static lnx_status run_step(lnx_frame *frame, size_t index, bool reshapes, lnx_error *error)
{
    const lnx_step *step = &frame->plan->steps[index];
    const lnx_node *node = step->node;
    lnx_step_profile *profile = &frame->profiles[index];
    lnx_job job = make_job(frame, index, error);
    profile->tensors = NULL;
    profile->took_reference = false;
    if (step->draws)
        job.call.draw = (*step->draws)++;
    size_t compared = reshapes ? node->output_count : 0;
    for (size_t i = 0; i < compared && !step->follows_shapes; i++)
        frame->old_results[i] = *job.call.out[i];
    LNX_TRY(lnx_allocates_results(node->op) ? step->executor->run(&job)
                                            : compute(frame, step, &job, reshapes));
    for (size_t i = 0; i < compared; i++)
        if (step->follows_shapes || !lnx_shapes_equal(&frame->old_results[i], job.call.out[i]))
            note_change(frame, (size_t)(job.call.out[i] - frame->slots));
    profile->tensors = frame->tensors + step->first_tensor;
    return LNX_OK;
}

static bool must_reshape(const lnx_frame *frame, const lnx_step *step)
{
    if (!frame->has_shapes || step->decides_shapes)
        return true;
    for (size_t i = 0; frame->has_changes && i < step->node->input_count; i++) {
        const lnx_value *operand = step->node->in[i];
        if (operand && !lnx_is_constant(operand) && frame->changed[operand->slot])
            return true;
    }
    return false;
}

static void free_dead(const lnx_frame *frame, lnx_value *const *values, size_t count, size_t step)
{
    for (size_t i = 0; i < count; i++) {
        if (!values[i] || !values[i]->producer)
            continue;
        const lnx_slot *slot = &frame->plan->slots[values[i]->slot];
        if (slot->last_use == step &&
            frame->allocations[slot->allocation]->buffer.capacity > KEPT_BYTES)
            lnx_ring_free(frame->allocations[slot->allocation], true);
    }
}

static lnx_status run_steps(lnx_frame *frame, lnx_error *error)
{
    lnx_workspace *workspace = frame->workspace;
    LNX_TRY(lnx_check_cancelled(&workspace->cancel, error)); /* A loop's body may have no step. */
    for (size_t s = 0; s < frame->plan->step_count; s++) {
        const lnx_step *step = &frame->plan->steps[s];
        bool reshapes = must_reshape(frame, step);
        if (step->follows_shapes && !reshapes)
            continue;
        lnx_status status = run_step(frame, s, reshapes, error);
        if (status == LNX_OK) /* Cancelled tasks end early, and return no status. */
            status = lnx_check_cancelled(&workspace->cancel, error);
        /* The shapes that the model fixes have been checked, so an input is at fault. */
        if (status != LNX_OK)
            return lnx_fail_within(error, status == LNX_INVALID_MODEL ? LNX_INVALID_INPUT : status,
                                   "%s", step->node->origin ? step->node->origin : step->kernel);
        if (frame->plan->is_literal) {
            free_dead(frame, step->node->in, step->node->input_count, s);
            free_dead(frame, step->node->out, step->node->output_count, s);
        }
        if (workspace->is_profiling)
            frame->profiles[s].seconds += take_time(workspace);
    }
    return LNX_OK;
}

/* Only a state slot's own output may stay in its memory, which changes between runs. */
static lnx_status collect_output(lnx_frame *frame, size_t index, lnx_error *error)
{
    const lnx_plan *plan = frame->plan;
    const lnx_tensor *source = tensor_of(frame, plan->graph->outputs[index]);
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

/* After a run that reshaped, which may have grown allocations, readies the next run for the same
 * shapes: it will find no changes, and allocate nothing. */
static void settle_shapes(lnx_frame *frame, bool succeeded)
{
    for (size_t i = 0; succeeded && i < frame->plan->allocation_count; i++)
        lnx_ring_prepare(frame->allocations[i]);
    memset(frame->changed, 0, frame->plan->slot_count * sizeof(bool));
    frame->has_changes = false;
}

lnx_status lnx_frame_run(lnx_frame *frame, lnx_error *error)
{
    lnx_status status = run_steps(frame, error);
    for (size_t i = 0; status == LNX_OK && i < frame->plan->graph->output_count; i++)
        status = collect_output(frame, i, error);
    if (!frame->has_shapes || frame->has_changes)
        settle_shapes(frame, status == LNX_OK);
    frame->has_shapes = status == LNX_OK;
    return status;
}
