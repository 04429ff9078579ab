/* Runs a frame's steps, and infers the shapes that may have changed. */
#include "runtime/job.h"
#include "runtime/outputs.h"
#include "runtime/placement.h"
#include "runtime/run_chain.h"

/* A plan for the reference evaluator shares no memory, so it frees a value after its last use,
 * unless the value is too small to matter. The limit is a round figure. */
enum { KEPT_BYTES = 4096 };

/* Data may hold a number that looks like a symbol, which would leave a size unknown. */
static lnx_status infer_results(const lnx_call *call)
{
    LNX_TRY(lnx_infer(call));
    for (size_t i = 0; i < call->output_count; i++)
        if (!lnx_shape_known(call->out[i]))
            return lnx_refuse(call, "a size, an axis or an index is out of range");
    return LNX_OK;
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
        return lnx_run_chain(frame, (size_t)(step - frame->plan->steps) - step->chain_before,
                             call->error);
    return lnx_place_and_run(frame, step, job);
}

static lnx_status run_step(lnx_frame *frame, size_t index, bool reshapes, lnx_error *error)
{
    const lnx_step *step = &frame->plan->steps[index];
    const lnx_node *node = step->node;
    lnx_step_profile *profile = &frame->profiles[index];
    lnx_job job = lnx_make_job(frame, index, error);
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
            lnx_note_change(frame, (size_t)(job.call.out[i] - frame->slots));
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
            frame->profiles[s].seconds += lnx_take_time(workspace);
    }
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
        status = lnx_collect_output(frame, i, error);
    if (!frame->has_shapes || frame->has_changes)
        settle_shapes(frame, status == LNX_OK);
    frame->has_shapes = status == LNX_OK;
    return status;
}
