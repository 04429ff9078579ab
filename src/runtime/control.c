/* Runs the operators that have regions. */
#include "base/container.h"
#include "base/element.h"
#include "ops/ops.h"
#include "runtime/frame.h"

/* How much the heap may grow in a loop, beyond twice what is alive, before it is compacted. It is a
 * round figure, which spares short loops the copy. */
#define GARBAGE_BYTES ((size_t)16 << 20)

static lnx_status read_single(const lnx_call *call, const lnx_tensor *tensor, const char *what,
                              int64_t *out)
{
    if (!lnx_is_single(tensor))
        return lnx_refuse(call, "the %s must have one element, but is %s", what, LNX_TYPE(tensor));
    *out = lnx_get_int(tensor, 0);
    return LNX_OK;
}

/* Makes a region's output the step's result, without copying it. */
static void take_output(const lnx_job *job, size_t result, const lnx_frame *region, size_t output)
{
    *job->call.out[result] = region->outputs[output];
    lnx_allocation *holder = region->output_holders[output];
    job->frame->holders[job->call.node->out[result]->slot] =
        holder == &region->external ? &job->frame->external : holder;
}

static lnx_status preserve_results(const lnx_job *job, size_t count)
{
    for (size_t i = 0; i < count; i++)
        LNX_TRY(lnx_frame_preserve(job->frame, job->call.node->out[i], job->call.error));
    return LNX_OK;
}

static lnx_status run_if(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    int64_t holds = 0;
    LNX_TRY(read_single(call, call->in[0], "condition", &holds));
    lnx_frame *branch = &job->regions[holds ? 0 : 1];
    for (size_t i = 1; i < call->input_count; i++)
        lnx_frame_pass(job->frame, call->node->in[i], branch, i - 1);
    for (size_t i = 0; i < call->output_count; i++)
        lnx_frame_bind_output(branch, i, job->frame->bound_outputs[call->node->out[i]->slot]);
    LNX_TRY(lnx_frame_run(branch, call->error));
    for (size_t i = 0; i < call->output_count; i++)
        take_output(job, i, branch, i);
    return preserve_results(job, call->output_count);
}

const lnx_executor lnx_if_executor = {.name = "branch", .op = &lnx_op_if, .run = run_if};

/* Gives a scan output the shape of no rows. A size that only an iteration would tell is 0. */
static lnx_status start_stack(const lnx_call *call, lnx_tensor *stack, const lnx_tensor *row)
{
    if (row->rank == LNX_MAX_RANK)
        return lnx_refuse(call, "rank %d is above the limit of %d", row->rank + 1, LNX_MAX_RANK);
    *stack = (lnx_tensor){.dtype = row->dtype, .rank = row->rank < 0 ? 1 : row->rank + 1};
    for (int axis = 0; axis < row->rank; axis++)
        stack->dims[axis + 1] = row->dims[axis] < 0 ? 0 : row->dims[axis];
    return LNX_OK;
}

static lnx_status push_row(const lnx_call *call, lnx_tensor *stack, lnx_buffer *buffer,
                           const lnx_tensor *row)
{
    if (stack->dims[0] == 0)
        LNX_TRY(start_stack(call, stack, row));
    if (stack->rank != row->rank + 1 ||
        memcmp(stack->dims + 1, row->dims, (size_t)row->rank * sizeof *row->dims) != 0)
        return lnx_refuse(call, "a scan output is %s so far, which %s cannot be added to",
                          LNX_TYPE(stack), LNX_TYPE(row));
    size_t count = lnx_tensor_count(stack), kept = lnx_tensor_bytes(stack);
    stack->dims[0]++;
    LNX_TRY(lnx_tensor_check_size(stack, call->error));
    if (lnx_tensor_bytes(stack) > buffer->capacity) {
        lnx_buffer larger = {0};
        LNX_TRY(lnx_buffer_reserve(&larger, kept + lnx_tensor_bytes(stack), call->error));
        memcpy(larger.data, buffer->data, kept);
        lnx_buffer_free(buffer);
        *buffer = larger;
    }
    stack->data = buffer->data;
    lnx_copy_elements(stack, count, row, 0, lnx_tensor_count(row));
    return LNX_OK;
}

/* Of all that the loop has put in the heap, keeps only what its results so far point to. */
static lnx_status compact(const lnx_call *call, const lnx_arena *before_loop)
{
    lnx_arena alive = {0};
    bool copied = true;
    for (size_t i = 0; copied && i < call->output_count; i++) {
        lnx_tensor *result = call->out[i];
        if (i < (size_t)call->attrs->loop.carried)
            copied = !lnx_is_indirect(result->dtype) || lnx_copy_deeply(&alive, result);
        else if (result->dtype == LNX_STRING)
            copied = lnx_copy_string_bytes(&alive, result->data, lnx_tensor_count(result));
    }
    lnx_arena_replace(call->heap, before_loop, &alive);
    return copied ? LNX_OK : lnx_no_memory(call->error);
}

static lnx_allocation **holder_of_result(const lnx_job *job, size_t result)
{
    return &job->frame->holders[job->call.node->out[result]->slot];
}

/* The loop's results are its state between iterations. A plan for the reference evaluator copies
 * the state out of the body, so that the oracle does not depend on pins. */
static lnx_status run_iteration(const lnx_job *job, int64_t iteration, int64_t *keeps_going)
{
    const lnx_call *call = &job->call;
    lnx_frame *body = job->regions;
    size_t carried = (size_t)call->attrs->loop.carried;
    if (body->plan->is_literal)
        LNX_TRY(preserve_results(job, carried));
    lnx_frame_set_input(body, 0, &(lnx_tensor){.dtype = LNX_INT64, .data = &iteration});
    for (size_t i = 0; i < carried; i++) {
        lnx_frame_pass(job->frame, call->node->out[i], body, 1 + i);
        lnx_pin(*holder_of_result(job, i));
    }
    lnx_status status = lnx_frame_run(body, call->error);
    for (size_t i = 0; i < carried; i++)
        lnx_unpin(*holder_of_result(job, i));
    LNX_TRY(status);
    for (size_t i = 0; i < carried; i++)
        take_output(job, i, body, 1 + i);
    for (size_t i = carried; i < call->output_count; i++)
        LNX_TRY(push_row(call, call->out[i], &(*holder_of_result(job, i))->buffer,
                         &body->outputs[1 + i]));
    return read_single(call, &body->outputs[0], "condition", keeps_going);
}

/* Sets the results to those of no iterations. */
static lnx_status start_results(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    size_t carried = (size_t)call->attrs->loop.carried;
    for (size_t i = 0; i < carried; i++) {
        *call->out[i] = *call->in[2 + i];
        *holder_of_result(job, i) = lnx_frame_holder(job->frame, call->node->in[2 + i]);
    }
    for (size_t i = carried; i < call->output_count; i++) {
        lnx_allocation *allocation;
        LNX_TRY(start_stack(call, call->out[i], &job->regions->plan->graph->outputs[1 + i]->type));
        LNX_TRY(lnx_frame_claim(job->frame, call->node->out[i], &allocation, call->error));
        LNX_TRY(lnx_buffer_reserve(&allocation->buffer, 0, call->error));
        call->out[i]->data = allocation->buffer.data;
    }
    return LNX_OK;
}

static lnx_status run_loop(const lnx_job *job)
{
    const lnx_call *call = &job->call;
    size_t carried = (size_t)call->attrs->loop.carried;
    int64_t trip_count = 0, keeps_going = 0;
    LNX_TRY(read_single(call, call->in[0], "trip count", &trip_count));
    LNX_TRY(read_single(call, call->in[1], "condition", &keeps_going));
    LNX_TRY(start_results(job));
    for (size_t i = 2 + carried; i < call->input_count; i++)
        lnx_frame_pass(job->frame, call->node->in[i], job->regions, i - 1);
    const lnx_arena before = *call->heap;
    size_t alive = 0;
    for (int64_t iteration = 0; iteration < trip_count && keeps_going; iteration++) {
        LNX_TRY(run_iteration(job, iteration, &keeps_going));
        if (call->heap->used - before.used > GARBAGE_BYTES + 2 * alive) {
            LNX_TRY(compact(call, &before));
            alive = call->heap->used - before.used;
        }
    }
    return preserve_results(job, carried);
}

const lnx_executor lnx_loop_executor = {.name = "repeat", .op = &lnx_op_loop, .run = run_loop};
