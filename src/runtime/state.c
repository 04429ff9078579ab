#include "runtime/state.h"

#include "base/element.h"
#include "ops/nn/cache_update.h"
#include "os/pages.h"

void lnx_state_init(lnx_state *state, size_t output)
{
    *state = (lnx_state){.output = output, .holder.state = state};
}

void lnx_state_free(lnx_state *state)
{
    lnx_buffer_free(&state->holder.buffer);
    lnx_buffer_free(&state->spare);
    lnx_buffer_free(&state->undo);
}

static bool is_dense(const lnx_state *state)
{
    return lnx_shapes_equal(&state->value, &state->storage);
}

/* Copies a value between two storages, which differ from it at most along the axis. */
static void copy_slabs(const lnx_tensor *value, int axis, const lnx_tensor *to,
                       const lnx_tensor *from)
{
    const lnx_span span = lnx_span_of(value, axis, axis + 1);
    for (size_t slab = 0; span.length * span.inner > 0 && slab < span.outer; slab++)
        lnx_copy_elements(to, slab * (size_t)to->dims[axis] * span.inner, from,
                          slab * (size_t)from->dims[axis] * span.inner, span.length * span.inner);
}

void lnx_state_read(const lnx_state *state, const lnx_tensor *value, const lnx_tensor *dense)
{
    if (state->is_cache && !lnx_shapes_equal(value, &state->storage))
        copy_slabs(value, state->axis, dense, &state->storage);
    else if (lnx_tensor_count(value))
        memcpy(dense->data, value->data, lnx_tensor_bytes(value));
}

/* Moves the value to a new buffer with that capacity along its axis. The old one is freed at once,
 * so that memory never holds all of a model's caches twice. */
static lnx_status move(lnx_state *state, int64_t capacity, lnx_error *error)
{
    lnx_tensor storage = state->value;
    lnx_buffer buffer = {0};
    storage.dims[state->axis] = capacity;
    LNX_TRY(lnx_tensor_check_size(&storage, error));
    LNX_TRY(lnx_buffer_reserve(&buffer, lnx_tensor_bytes(&storage), error));
    /* The room behind each slab takes no memory, unless it shares a huge page with the slab. */
    const size_t slab = (size_t)lnx_dims_product(&storage, state->axis, storage.rank);
    if (lnx_dtype_bytes(storage.dtype, slab) < 4 * LNX_HUGE_PAGE)
        lnx_pages_keep_small(buffer.data, buffer.capacity);
    storage.data = buffer.data;
    copy_slabs(&state->value, state->axis, &storage, &state->storage);
    lnx_buffer_free(&state->holder.buffer);
    state->holder.buffer = buffer;
    state->storage = storage;
    state->value.data = storage.data;
    return LNX_OK;
}

lnx_status lnx_state_make_dense(lnx_state *state, lnx_error *error)
{
    return is_dense(state) ? LNX_OK : move(state, state->value.dims[state->axis], error);
}

/* Makes that the axis which has room. */
static lnx_status choose_axis(lnx_state *state, int axis, lnx_error *error)
{
    if (axis != state->axis)
        LNX_TRY(lnx_state_make_dense(state, error));
    state->axis = axis;
    return LNX_OK;
}

lnx_status lnx_state_rewind(lnx_state *state, int axis, int64_t length, lnx_error *error)
{
    LNX_TRY(choose_axis(state, axis, error));
    state->value.dims[axis] = length;
    return LNX_OK;
}

/* ---- Extending a cache ---- */

/* In the undo buffer, it is followed by its bytes. */
typedef struct overwritten {
    size_t offset, bytes;
} overwritten;

/* Keeps the elements of a slab from first up to end, as far as they belong to the value. */
static void keep_elements(lnx_state *state, const lnx_cache_update *u, size_t slab, size_t first,
                          size_t end)
{
    end = lnx_min(end, u->old);
    if (first >= end)
        return;
    const lnx_dtype dtype = state->value.dtype;
    const overwritten part = {lnx_dtype_bytes(dtype, slab * u->stride + first),
                              lnx_dtype_bytes(dtype, end - first)};
    char *record = state->undo.data + state->undo_bytes;
    memcpy(record, &part, sizeof part);
    memcpy(record + sizeof part, state->holder.buffer.data + part.offset, part.bytes);
    state->undo_bytes += sizeof part + part.bytes;
}

static lnx_status keep_overwritten(lnx_state *state, const lnx_cache_update *u)
{
    const size_t slab_bytes =
        lnx_dtype_bytes(state->value.dtype, u->added) + 2 * sizeof(overwritten);
    for (size_t slab = 0; slab < u->slabs; slab++) {
        const size_t start = lnx_update_start(u, slab), end = start + u->added;
        if (start >= u->old && end <= u->size)
            continue;
        LNX_TRY(lnx_buffer_reserve(&state->undo, u->slabs * slab_bytes, u->call->error));
        keep_elements(state, u, slab, start, end);
        keep_elements(state, u, slab, 0, end - lnx_min(end, u->size));
    }
    return LNX_OK;
}

/* A capacity is a power of two, as context lengths are, or else the length that was set. */
lnx_status lnx_state_extend(lnx_state *state, const lnx_call *call)
{
    const int axis = lnx_call_axis(call);
    lnx_cache_update update;
    LNX_TRY(lnx_call_cache_update(call, &update));
    LNX_TRY(choose_axis(state, axis, call->error));
    int64_t capacity = 1;
    while (capacity < call->out[0]->dims[axis])
        capacity *= 2;
    if (call->out[0]->dims[axis] > state->storage.dims[axis])
        LNX_TRY(move(state, capacity, call->error));
    call->out[0]->data = state->value.data;
    update.stride = (size_t)state->storage.dims[axis] * update.row;
    return keep_overwritten(state, &update);
}

void lnx_state_roll_back(lnx_state *state)
{
    for (size_t at = 0; at < state->undo_bytes;) {
        overwritten part;
        memcpy(&part, state->undo.data + at, sizeof part);
        memcpy(state->holder.buffer.data + part.offset, state->undo.data + at + sizeof part,
               part.bytes);
        at += sizeof part + part.bytes;
    }
    state->undo_bytes = 0;
}

/* ---- Replacing the value ---- */

static lnx_status copy_to_spare(lnx_state *state, lnx_tensor *next, lnx_error *error)
{
    const size_t bytes = lnx_tensor_bytes(next), capacity = state->spare.capacity;
    if (!state->spare.data || bytes > capacity)
        LNX_TRY(lnx_buffer_reserve(&state->spare, lnx_max(bytes, 2 * capacity), error));
    if (bytes && next->data != state->spare.data)
        memcpy(state->spare.data, next->data, bytes);
    next->data = state->spare.data;
    return LNX_OK;
}

/* A merged decoder gives a constant with a batch of 0 in place of a cache that it only reads. */
static bool is_placeholder(const lnx_tensor *tensor, const lnx_allocation *holder)
{
    return !holder && tensor->rank == 4 && tensor->dims[0] == 0;
}

lnx_status lnx_state_stage(lnx_state *state, lnx_tensor *next, const lnx_allocation *holder,
                           lnx_error *error)
{
    if (is_placeholder(next, holder)) {
        lnx_state_roll_back(state);
        *next = state->value;
        return LNX_OK;
    }
    const bool is_in_place = holder == &state->holder && next->data == state->value.data;
    return is_in_place ? LNX_OK : copy_to_spare(state, next, error);
}

void lnx_state_commit(lnx_state *state, const lnx_tensor *next)
{
    const bool is_in_place = next->data == state->holder.buffer.data;
    if (!is_in_place) {
        const lnx_buffer former = state->holder.buffer;
        state->holder.buffer = state->spare;
        state->spare = former;
    }
    if (!is_in_place || !state->is_cache)
        state->storage = *next;
    state->value = *next;
    state->undo_bytes = 0;
}

lnx_status lnx_state_set(lnx_state *state, const lnx_tensor *value, lnx_error *error)
{
    lnx_tensor next = *value;
    lnx_buffer_free(&state->spare);
    LNX_TRY(copy_to_spare(state, &next, error));
    lnx_state_commit(state, &next);
    lnx_buffer_free(&state->spare);
    return LNX_OK;
}
