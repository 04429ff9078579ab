/* Outputs that the caller takes from a context, and whose memory comes back to it. */
#include <stdlib.h>

#include "api/context.h"
#include "base/container.h"

/* A round figure, below which a copy costs less than recycling. A value that follows from shapes is
 * far smaller, and must stay in its allocation, since the next run may not compute it. */
enum { MIN_RECYCLED_BYTES = 1 << 15 };

/* A tensor that is kept must not hold much more memory than it needs. */
static bool is_wasteful(lnx_buffer buffer, const lnx_tensor *tensor)
{
    return buffer.capacity / 2 > lnx_tensor_bytes(tensor);
}

/* Whether the output lies in an allocation whose contents nothing else needs. */
static bool can_move(const lnx_frame *frame, size_t index)
{
    const lnx_allocation *holder = frame->output_holders[index];
    const lnx_tensor *output = &frame->outputs[index];
    bool can = holder && !holder->pins && !holder->state && !is_wasteful(holder->buffer, output) &&
               (uintptr_t)output->data - (uintptr_t)holder->buffer.data < holder->buffer.capacity;
    for (size_t i = 0; can && i < frame->plan->graph->output_count; i++)
        can = i == index || frame->output_holders[i] != holder;
    return can;
}

static lnx_status copy_into_storage(lnx_owned_tensor *owned, lnx_error *error)
{
    const void *source = owned->tensor.data;
    lnx_allocation room = {.buffer = lnx_recycler_take(owned->recycler)};
    if (is_wasteful(room.buffer, &owned->tensor))
        lnx_buffer_free(&room.buffer);
    LNX_TRY(lnx_allocation_place(&room, &owned->tensor, error));
    owned->storage = room.buffer;
    if (lnx_tensor_count(&owned->tensor))
        memcpy(owned->tensor.data, source, lnx_tensor_bytes(&owned->tensor));
    return LNX_OK;
}

static lnx_status own_data(lnx_context *context, size_t index, lnx_owned_tensor *owned,
                           lnx_error *error)
{
    if (lnx_is_indirect(owned->tensor.dtype))
        return lnx_copy_deeply(&owned->arena, &owned->tensor) ? LNX_OK : lnx_no_memory(error);
    if (lnx_tensor_bytes(&owned->tensor) < MIN_RECYCLED_BYTES)
        return copy_into_storage(owned, error);
    lnx_recycler **recycler = &context->recyclers[index];
    if (!*recycler) {
        if (!(*recycler = calloc(1, sizeof **recycler)))
            return lnx_no_memory(error);
        (*recycler)->references = 1;
    }
    owned->recycler = *recycler;
    owned->recycler->references++;
    lnx_runner *runner = context->latest;
    if (!can_move(&runner->frame, index))
        return copy_into_storage(owned, error);
    lnx_allocation *holder = runner->emptied[index] = runner->frame.output_holders[index];
    owned->storage = holder->buffer;
    holder->buffer = (lnx_buffer){0};
    context->budget.held -= lnx_min(owned->storage.capacity, context->budget.held);
    return LNX_OK;
}

lnx_status lnx_context_take_output(lnx_context *context, size_t index, lnx_tensor **out,
                                   lnx_error *error)
{
    *out = NULL;
    const lnx_tensor *output = lnx_context_output(context, index);
    if (!output)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "%s: the last run has left no output %zu",
                        context->model->label, index);
    lnx_owned_tensor *owned = calloc(1, sizeof *owned);
    if (owned)
        owned->tensor = *output;
    const lnx_status status = owned ? own_data(context, index, owned, error) : lnx_no_memory(error);
    if (status != LNX_OK) {
        lnx_tensor_destroy((lnx_tensor *)owned);
        return lnx_fail_within(error, status, "%s", context->model->label);
    }
    context->latest->frame.outputs[index] = (lnx_tensor){0};
    context->latest->frame.output_holders[index] = NULL;
    *out = &owned->tensor;
    return LNX_OK;
}

void lnx_recycle_outputs(lnx_context *context)
{
    for (size_t i = 0; i < context->model->output_count; i++) {
        lnx_allocation *emptied = context->latest->emptied[i];
        if (!emptied || emptied->buffer.data)
            continue;
        emptied->buffer = lnx_recycler_take(context->recyclers[i]);
        context->budget.held += emptied->buffer.capacity;
    }
}
