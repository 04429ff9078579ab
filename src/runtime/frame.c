#include "runtime/frame.h"

#include "base/clock.h"
#include "base/container.h"
#include "base/fence.h"

static lnx_tensor *tensor_of(const lnx_frame *frame, lnx_value *value)
{
    if (!value)
        return NULL;
    return lnx_is_constant(value) ? &value->type : &frame->slots[value->index];
}

lnx_status lnx_frame_init(lnx_frame *frame, const lnx_plan *plan, lnx_workspace *workspace,
                          lnx_arena *arena, lnx_error *error)
{
    size_t most_results = 0;
    for (size_t s = 0; s < plan->step_count; s++)
        most_results = lnx_max(most_results, plan->steps[s].node->output_count);
    *frame = (lnx_frame){
        .workspace = workspace,
        .slots = lnx_arena_alloc(arena, plan->slot_count, sizeof(lnx_tensor)),
        .tensors = lnx_arena_alloc(arena, plan->tensor_count, sizeof(lnx_tensor *)),
        .outputs = lnx_arena_alloc(arena, plan->graph->output_count, sizeof(lnx_tensor)),
        .former = lnx_arena_alloc(arena, most_results, sizeof(lnx_tensor)),
        .blocks = lnx_arena_alloc(arena, plan->block_count, sizeof(lnx_buffer)),
        .lent = lnx_arena_alloc(arena, plan->slot_count, sizeof(lnx_buffer)),
        .records = lnx_arena_alloc(arena, plan->step_count, sizeof(lnx_record)),
        .changed = lnx_arena_alloc(arena, plan->slot_count, sizeof(bool)),
        .regions = lnx_arena_alloc(arena, plan->step_count, sizeof(lnx_frame *))};
    if (!frame->slots || !frame->tensors || !frame->outputs || !frame->former || !frame->blocks ||
        !frame->lent || !frame->records || !frame->changed || !frame->regions)
        return lnx_no_memory(error);
    frame->plan = plan;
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

void lnx_frame_free(lnx_frame *frame)
{
    if (!frame->plan)
        return;
    for (size_t i = 0; i < frame->plan->block_count; i++)
        lnx_buffer_free(&frame->blocks[i]);
    for (size_t s = 0; s < frame->plan->step_count && frame->regions[s]; s++)
        for (size_t r = 0; r < frame->plan->steps[s].node->region_count; r++)
            lnx_frame_free(&frame->regions[s][r]);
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

static const lnx_value *viewed_value(const lnx_value *value)
{
    while (value->producer && value->producer->op->traits & LNX_VIEW)
        value = value->producer->in[0];
    return value;
}

void lnx_frame_lend_output(lnx_frame *frame, size_t index, lnx_buffer buffer)
{
    const lnx_graph *graph = frame->plan->graph;
    const lnx_value *value = viewed_value(graph->outputs[index]);
    for (size_t i = 0; i < graph->output_count; i++)
        if (i != index && viewed_value(graph->outputs[i]) == value)
            return;
    if (value->producer && frame->plan->slots[value->index].is_output)
        frame->lent[value->index] = buffer;
}

/* A block that has to grow again gets room to spare, since a cache of keys grows every run.
 * Tenants are centred, so that a thread's share of each lies in lines that its core already owns.
 */
static lnx_status place(lnx_tensor *tensor, lnx_buffer *block, lnx_error *error)
{
    size_t bytes = lnx_tensor_bytes(tensor);
    if (!block->data || bytes > block->capacity)
        LNX_TRY(lnx_buffer_reserve(block, lnx_max(bytes, block->capacity / 4 * 5), error));
    tensor->data = block->data + (block->capacity - bytes) / 2 / LNX_CACHE_LINE * LNX_CACHE_LINE;
    LNX_FENCE(block->data, block->capacity);
    LNX_UNFENCE(tensor->data, bytes);
    return LNX_OK;
}

/* A number in the data that looks like a symbol would leave a size unknown. */
static lnx_status bind_results(const lnx_call *call)
{
    LNX_TRY(lnx_infer(call));
    for (size_t i = 0; i < call->output_count; i++)
        if (!lnx_shape_known(call->out[i]))
            return lnx_refuse(call, "a size, an axis or an index is out of range");
    return LNX_OK;
}

static lnx_status compute(lnx_frame *frame, const lnx_step *step, const lnx_job *job, bool binds)
{
    const lnx_call *call = &job->call;
    if (binds)
        LNX_TRY(bind_results(call));
    if (call->op->traits & LNX_VIEW) {
        call->out[0]->data = call->in[0]->data;
        return LNX_OK;
    }
    for (size_t i = 0; i < call->output_count; i++) {
        const lnx_slot *slot = &frame->plan->slots[step->node->out[i]->index];
        size_t block = slot->block + (slot->is_output ? frame->turn : 0);
        const lnx_buffer *lent = &frame->lent[step->node->out[i]->index];
        if (lent->data && lnx_tensor_bytes(call->out[i]) <= lent->capacity)
            call->out[i]->data = lent->data;
        else
            LNX_TRY(place(call->out[i], &frame->blocks[block], call->error));
    }
    return lnx_results_empty(call) ? LNX_OK : step->executor->run(job);
}

static lnx_status run_step(lnx_frame *frame, size_t index, bool binds, lnx_error *error)
{
    const lnx_step *step = &frame->plan->steps[index];
    const lnx_node *node = step->node;
    lnx_record *record = &frame->records[index];
    lnx_job job = {.call = lnx_node_call(node, frame->tensors + step->first_tensor, error),
                   .kernels = frame->workspace->kernels,
                   .threads = frame->workspace->threads,
                   .packed = step->packed.data,
                   .regions = frame->regions[index],
                   .took_reference = &record->took_reference};
    record->tensors = NULL;
    record->took_reference = false;
    job.call.scratch = &frame->workspace->scratch;
    job.call.heap = &frame->workspace->heap;
    job.call.watch = &frame->workspace->watch;
    size_t watched = binds ? node->output_count : 0;
    for (size_t i = 0; i < watched && !step->follows_shapes; i++)
        frame->former[i] = *job.call.out[i];
    if (lnx_places_results(node->op)) {
        job.results = &frame->blocks[frame->plan->slots[node->out[0]->index].block];
        LNX_TRY(step->executor->run(&job));
    } else {
        LNX_TRY(compute(frame, step, &job, binds));
    }
    for (size_t i = 0; i < watched; i++)
        if (step->follows_shapes || !lnx_shapes_equal(&frame->former[i], job.call.out[i]))
            note_change(frame, (size_t)(job.call.out[i] - frame->slots));
    record->tensors = frame->tensors + step->first_tensor;
    return LNX_OK;
}

static bool must_bind(const lnx_frame *frame, const lnx_step *step)
{
    if (!frame->is_bound || step->decides_shapes)
        return true;
    for (size_t i = 0; frame->has_changes && i < step->node->input_count; i++) {
        const lnx_value *operand = step->node->in[i];
        if (operand && !lnx_is_constant(operand) && frame->changed[operand->index])
            return true;
    }
    return false;
}

static lnx_status run_steps(lnx_frame *frame, lnx_error *error)
{
    lnx_workspace *workspace = frame->workspace;
    LNX_TRY(lnx_watch_check(&workspace->watch, error)); /* A loop's body may have no step. */
    for (size_t s = 0; s < frame->plan->step_count; s++) {
        const lnx_step *step = &frame->plan->steps[s];
        bool binds = must_bind(frame, step);
        if (step->follows_shapes && !binds)
            continue;
        lnx_status status = run_step(frame, s, binds, error);
        if (status == LNX_OK) /* Tasks that stop early have no status to say so with. */
            status = lnx_watch_check(&workspace->watch, error);
        if (status != LNX_OK) /* The model passed these checks for the shapes that it fixes. */
            return lnx_fail_within(error, status == LNX_INVALID_MODEL ? LNX_INVALID_INPUT : status,
                                   "%s", step->node->origin ? step->node->origin : step->kernel);
        if (workspace->is_profiling) {
            double started = workspace->clock;
            workspace->clock = lnx_now();
            frame->records[s].seconds += workspace->clock - started;
        }
    }
    return LNX_OK;
}

static lnx_status collect_outputs(lnx_frame *frame, lnx_error *error)
{
    const lnx_plan *plan = frame->plan;
    for (size_t i = 0; i < plan->graph->output_count; i++) {
        const lnx_tensor *made = tensor_of(frame, plan->graph->outputs[i]);
        frame->outputs[i] = *made;
        if (plan->output_copies[i] == LNX_NO_BLOCK)
            continue;
        LNX_TRY(
            place(&frame->outputs[i], &frame->blocks[plan->output_copies[i] + frame->turn], error));
        if (lnx_tensor_count(made))
            memcpy(frame->outputs[i].data, made->data, lnx_tensor_bytes(made));
    }
    return LNX_OK;
}

/* Readies the other block of each output, so that the next run with these shapes allocates
 * nothing. Its pages are not touched before then, and this run does not need it. */
static void match_pair(lnx_frame *frame, size_t first)
{
    if (first != LNX_NO_BLOCK)
        lnx_buffer_reserve(&frame->blocks[first + !frame->turn],
                           frame->blocks[first + frame->turn].capacity, NULL);
}

static void match_pairs(lnx_frame *frame)
{
    const lnx_plan *plan = frame->plan;
    for (size_t i = 0; i < plan->slot_count; i++)
        if (plan->slots[i].is_output)
            match_pair(frame, plan->slots[i].block);
    for (size_t i = 0; i < plan->graph->output_count; i++)
        match_pair(frame, plan->output_copies[i]);
}

/* Whether an input may lie in an output of the run before. Otherwise the outputs stay in their
 * blocks, and the other ones are never touched. */
static bool is_fed_back(const lnx_frame *frame)
{
    enum { MOST_PAIRS = 1024 };
    const lnx_graph *graph = frame->plan->graph;
    if (graph->input_count * graph->output_count > MOST_PAIRS)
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

static void shed(lnx_frame *frame, bool keeps_outputs)
{
    const lnx_plan *plan = frame->plan;
    frame->is_bound = false;
    for (size_t i = 0; i < plan->block_count && !keeps_outputs; i++)
        lnx_buffer_free(&frame->blocks[i]);
    for (size_t i = 0; i < plan->slot_count; i++)
        if (!plan->slots[i].is_output && plan->slots[i].block != LNX_NO_BLOCK)
            lnx_buffer_free(&frame->blocks[plan->slots[i].block]);
    for (size_t s = 0; s < plan->step_count; s++)
        for (size_t r = 0; r < plan->steps[s].node->region_count; r++)
            shed(&frame->regions[s][r],
                 keeps_outputs && plan->steps[s].executor == &lnx_if_executor);
}

void lnx_frame_shed(lnx_frame *frame)
{
    shed(frame, frame->was_fed_back);
}

lnx_status lnx_frame_run(lnx_frame *frame, lnx_error *error)
{
    bool turns = frame->was_fed_back = is_fed_back(frame);
    frame->turn ^= turns;
    lnx_status status = run_steps(frame, error);
    if (status == LNX_OK)
        status = collect_outputs(frame, error);
    if (status == LNX_OK && (!frame->is_bound || frame->has_changes))
        match_pairs(frame);
    if (frame->has_changes)
        memset(frame->changed, 0, frame->plan->slot_count * sizeof(bool));
    frame->has_changes = false;
    frame->is_bound = status == LNX_OK;
    frame->turn ^= turns && status != LNX_OK;
    return status;
}
