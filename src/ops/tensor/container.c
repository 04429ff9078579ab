/* The operator for sequences, optionals and maps, whose items live in the run's heap. */
#include "base/container.h"
#include "ops/infer.h"

static lnx_status allocate(const lnx_call *call, lnx_tensor *tensor)
{
    tensor->data = lnx_arena_alloc(call->heap, lnx_tensor_bytes(tensor), 1);
    return tensor->data ? LNX_OK : lnx_no_memory(call->error);
}

/* Copies an operand to the heap, since its buffer is soon reused. What its elements point to lasts,
 * and is shared. Gives NULL when memory runs out. */
static const lnx_tensor *as_item(const lnx_call *call, const lnx_tensor *operand)
{
    lnx_tensor *item = lnx_arena_copy(call->heap, operand, sizeof *item);
    if (!item || lnx_is_container(item->dtype))
        return item;
    if (allocate(call, item) != LNX_OK)
        return NULL;
    lnx_copy_run(call, item, 0, operand, 0, lnx_tensor_count(item));
    return item;
}

static lnx_status make(const lnx_call *call)
{
    bool made = lnx_new_container(call->heap, call->attrs->dtype, call->input_count, call->out[0]);
    for (size_t i = 0; made && i < call->input_count; i++) {
        lnx_items(call->out[0])[i] = as_item(call, call->in[i]);
        made = lnx_items(call->out[0])[i];
    }
    return made ? LNX_OK : lnx_no_memory(call->error);
}

/* Reads a position in operand 0, from 0 to last. It is last if the operand is left out. */
static lnx_status read_position(const lnx_call *call, size_t operand, int64_t last, size_t *out)
{
    int64_t count = call->in[0]->dims[0], given = last;
    if (operand < call->input_count) {
        LNX_TRY(lnx_check_single(call, call->in[operand], "the position"));
        given = lnx_get_index(call->in[operand], 0);
    }
    if (call->in[0]->dtype == LNX_OPTIONAL && !count)
        return lnx_refuse(call, "the optional holds nothing");
    if (given < -count || given > last)
        return lnx_refuse(call, "position %" PRId64 " is out of range for %" PRId64 " items", given,
                          count);
    *out = (size_t)(given < 0 ? given + count : given);
    return LNX_OK;
}

static lnx_status at(const lnx_call *call)
{
    size_t position;
    LNX_TRY(read_position(call, 1, call->in[0]->dims[0] - 1, &position));
    *call->out[0] = *lnx_items(call->in[0])[position];
    return LNX_OK;
}

static lnx_status insert(const lnx_call *call)
{
    size_t position;
    LNX_TRY(read_position(call, 2, call->in[0]->dims[0], &position));
    const lnx_tensor *item = as_item(call, call->in[1]);
    if (!item || !lnx_insert_item(call->heap, call->in[0], position, item, call->out[0]))
        return lnx_no_memory(call->error);
    return LNX_OK;
}

static lnx_status erase(const lnx_call *call)
{
    const lnx_tensor **items = lnx_items(call->in[0]);
    size_t position, count = lnx_tensor_count(call->in[0]) - 1;
    LNX_TRY(read_position(call, 1, (int64_t)count, &position));
    if (position == 0 || position == count) {
        *call->out[0] = (lnx_tensor){LNX_SEQUENCE, 1, {(int64_t)count}, items + (position == 0)};
        return LNX_OK;
    }
    if (!lnx_new_container(call->heap, LNX_SEQUENCE, count, call->out[0]))
        return lnx_no_memory(call->error);
    for (size_t i = 0; i < count; i++)
        lnx_items(call->out[0])[i] = items[i + (i >= position)];
    return LNX_OK;
}

/* Makes a sequence of count tensors that are yet to be filled in. Gives NULL without memory. */
static lnx_tensor **new_parts(const lnx_call *call, size_t count, lnx_tensor *sequence)
{
    lnx_tensor *parts = lnx_arena_alloc(call->heap, count, sizeof *parts);
    if (!parts || !lnx_new_container(call->heap, LNX_SEQUENCE, count, sequence))
        return NULL;
    for (size_t i = 0; i < count; i++)
        lnx_items(sequence)[i] = &parts[i];
    return sequence->data;
}

/* Runs a call of an ordinary operator, with its results in the heap. */
static lnx_status delegate(const lnx_call *call)
{
    LNX_TRY(lnx_infer(call));
    for (size_t i = 0; i < call->output_count; i++) {
        LNX_TRY(lnx_count_work(call, 1));
        LNX_TRY(allocate(call, call->out[i]));
    }
    return lnx_results_empty(call) ? LNX_OK : call->op->evaluate(call);
}

/* The sizes of chunks along an axis of that length, as a vector. */
static lnx_status chunk_sizes(const lnx_call *call, int64_t length, lnx_tensor *sizes)
{
    int64_t each = call->input_count > 1 ? lnx_get_int(call->in[1], 0) : 1;
    if (each < 1)
        return lnx_refuse(call, "the size of a part must be positive, but is %" PRId64, each);
    *sizes = (lnx_tensor){LNX_INT64, 1, {(int64_t)lnx_divide_up(length, each)}, NULL};
    LNX_TRY(allocate(call, sizes));
    for (int64_t i = 0; i < sizes->dims[0]; i++) {
        LNX_TRY(lnx_count_work(call, 1));
        lnx_set_int(sizes, (size_t)i, lnx_clamp(length - i * each, 0, each));
    }
    return LNX_OK;
}

static lnx_status split(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    lnx_tensor sizes;
    if (call->input_count > 1 && call->in[1]->rank > 0)
        sizes = *call->in[1];
    else
        LNX_TRY(chunk_sizes(call, x->dims[axis], &sizes));
    lnx_call inner = *call;
    inner.op = &lnx_op_split;
    inner.in = (const lnx_tensor *[]){x, &sizes};
    inner.input_count = 2;
    inner.output_count = lnx_tensor_count(&sizes);
    inner.out = new_parts(call, inner.output_count, call->out[0]);
    if (!inner.out)
        return lnx_no_memory(call->error);
    LNX_TRY(delegate(&inner));
    bool unbinds =
        !call->attrs->container.keep_dims &&
        (call->input_count == 1 || (!call->in[1]->rank && lnx_get_int(call->in[1], 0) == 1));
    for (size_t i = 0; unbinds && i < inner.output_count; i++) {
        lnx_tensor *part = inner.out[i];
        part->rank--;
        for (int d = axis; d < part->rank; d++)
            part->dims[d] = part->dims[d + 1];
    }
    return LNX_OK;
}

static lnx_status add_axis(const lnx_call *call, const lnx_tensor *item, lnx_tensor *part)
{
    if (item->rank == LNX_MAX_RANK)
        return lnx_refuse(call, "rank %d is above the limit of %d", item->rank + 1, LNX_MAX_RANK);
    int axis;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, item->rank + 1, &axis));
    *part = *item;
    part->rank++;
    for (int d = 0; d < part->rank; d++)
        part->dims[d] = d == axis ? 1 : item->dims[d - (d > axis)];
    return LNX_OK;
}

static lnx_status join(const lnx_call *call)
{
    lnx_call inner = *call;
    inner.op = &lnx_op_concat;
    inner.in = lnx_items(call->in[0]);
    inner.input_count = lnx_tensor_count(call->in[0]);
    if (!inner.input_count)
        return lnx_refuse(call, "the sequence is empty");
    if (!call->attrs->container.keep_dims) {
        lnx_tensor stacked, **parts = new_parts(call, inner.input_count, &stacked);
        if (!parts)
            return lnx_no_memory(call->error);
        for (size_t i = 0; i < inner.input_count; i++)
            LNX_TRY(add_axis(call, inner.in[i], parts[i]));
        inner.in = lnx_items(&stacked);
    }
    return delegate(&inner);
}

static lnx_status zip(const lnx_call *call)
{
    const lnx_tensor *keys = call->in[0], *values = as_item(call, call->in[1]);
    if (!values)
        return lnx_no_memory(call->error);
    if (values->rank < 1 || values->rank > 2 || values->dims[values->rank - 1] != keys->dims[0])
        return lnx_refuse(call, "%s does not suit %" PRId64 " labels", LNX_TYPE(values),
                          keys->dims[0]);
    size_t count = values->rank == 2 ? (size_t)values->dims[0] : 1;
    lnx_tensor **maps = new_parts(call, count, call->out[0]);
    lnx_tensor *rows = lnx_arena_alloc(call->heap, count, sizeof *rows);
    if (!maps || !rows)
        return lnx_no_memory(call->error);
    for (size_t i = 0; i < count; i++) {
        LNX_TRY(lnx_count_work(call, 1));
        if (!lnx_new_container(call->heap, LNX_MAP, 2, maps[i]))
            return lnx_no_memory(call->error);
        rows[i] = (lnx_tensor){values->dtype, 1, {keys->dims[0]}, NULL};
        rows[i].data = (char *)values->data + i * lnx_tensor_bytes(&rows[i]);
        lnx_items(maps[i])[0] = keys;
        lnx_items(maps[i])[1] = &rows[i];
    }
    return LNX_OK;
}

static lnx_status evaluate_container(const lnx_call *call)
{
    static lnx_status (*const kinds[])(const lnx_call *) = {
        [LNX_MAKE] = make,   [LNX_ITEM] = at,          [LNX_INSERT] = insert,
        [LNX_ERASE] = erase, [LNX_TAKE_APART] = split, [LNX_JOIN_ITEMS] = join,
        [LNX_ZIP] = zip};
    return kinds[call->attrs->kind](call);
}

/* Without a position, these work at the end. keep_dims says that the items have the axis.
 *
 *     make(items...)                      item(container, [position])
 *     insert(sequence, item, [position])  erase(sequence, [position])
 *     split(x, [sizes])                   join(sequence)
 *     zip(constant keys, values): a map for each row of values */
const lnx_op lnx_op_container =
    LNX_OP(container, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_UNSTORABLE,
           .results = 1, .traits = LNX_VARIADIC, LNX_KINDS(LNX_CONTAINER_KINDS),
           LNX_ATTRS(LNX_DTYPE_ATTR, LNX_AXIS_ATTR, LNX_ATTR(FLAG, container, keep_dims)),
           .evaluate = evaluate_container);
