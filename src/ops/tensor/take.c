/* take and scatter, which read and write elements or slices at given indices. */
#include "ops/tensor/gather_offsets.h"

static lnx_status refuse_indices(const lnx_call *call)
{
    return lnx_refuse(call, "the indices, %s, do not fit %s", LNX_TYPE(call->in[1]),
                      LNX_TYPE(call->in[0]));
}

static lnx_status infer_elements(const lnx_call *call, lnx_tensor *taken)
{
    const lnx_tensor *x = call->in[0], *indices = call->in[1];
    lnx_set_type(taken, x->dtype, indices);
    if (x->rank < 0 || indices->rank < 0)
        return LNX_OK;
    int indexed;
    LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &indexed));
    bool fits = x->rank == indices->rank;
    for (int axis = 0; fits && axis < x->rank; axis++)
        fits = axis == indexed || x->dims[axis] < 0 || indices->dims[axis] <= x->dims[axis];
    return fits ? LNX_OK : refuse_indices(call);
}

static lnx_status infer_tuples(const lnx_call *call, lnx_tensor *taken)
{
    const lnx_tensor *x = call->in[0], *indices = call->in[1];
    int batch_axes = call->attrs->index.batch_dims;
    lnx_set_type(taken, x->dtype, indices);
    taken->rank = LNX_ANY_RANK;
    if (batch_axes < 0 || (indices->rank >= 0 && batch_axes >= indices->rank))
        return refuse_indices(call);
    if (x->rank < 0 || indices->rank < 0 || indices->dims[indices->rank - 1] < 0)
        return LNX_OK;
    int64_t first_whole = batch_axes + indices->dims[indices->rank - 1];
    bool fits = first_whole <= x->rank;
    for (int axis = 0; fits && axis < batch_axes; axis++)
        fits = !lnx_dims_conflict(x->dims[axis], indices->dims[axis]);
    if (!fits)
        return refuse_indices(call);
    if (indices->rank - 1 + x->rank - first_whole > LNX_MAX_RANK)
        return lnx_fail(call->error, LNX_UNSUPPORTED, "the rank is above the limit of %d",
                        LNX_MAX_RANK);
    taken->rank = indices->rank - 1;
    for (int64_t axis = first_whole; axis < x->rank; axis++)
        taken->dims[taken->rank++] = x->dims[axis];
    return LNX_OK;
}

/* Gives the result the shape of what the indices point to. */
static lnx_status infer_take(const lnx_call *call)
{
    LNX_TRY(lnx_check_family(call, call->in[1], LNX_INTEGERS));
    return call->attrs->kind == LNX_BY_TUPLE ? infer_tuples(call, call->out[0])
                                             : infer_elements(call, call->out[0]);
}

static lnx_status evaluate_take(const lnx_call *call)
{
    lnx_gather_offsets gather = lnx_call_offsets(call);
    for (size_t i = 0, offset; i < gather.count && lnx_poll(call, 1 + gather.run); i++) {
        LNX_TRY(lnx_find_offsets(&gather, i, 1, &offset, call->error));
        lnx_copy_run(call, call->out[0], i * gather.run, call->in[0], offset, gather.run);
    }
    return LNX_OK;
}

/* (x, indices): as ONNX's GatherElements along the axis, or as its GatherND with batch_dims. */
const lnx_op lnx_op_take =
    LNX_OP(take, LNX_HALF_MOVES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 2, .results = 1, .traits = LNX_MOVES, LNX_KINDS(LNX_INDEX_KINDS),
           LNX_ATTRS(LNX_AXIS_ATTR, LNX_INT_ATTR(index, batch_dims, 0, INT32_MAX)),
           .infer = infer_take, .evaluate = evaluate_take);

static lnx_status infer_scatter(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0], *updates = call->in[2];
    LNX_TRY(infer_take(call));
    const lnx_tensor taken = *call->out[0];
    LNX_TRY(lnx_check_dtype(call, updates, x->dtype));
    if (call->attrs->index.reduces)
        LNX_TRY(lnx_check_family(call, x, LNX_SCALARS));
    bool fits = !lnx_dims_conflict(taken.rank, updates->rank);
    for (int axis = 0; fits && axis < taken.rank && axis < updates->rank; axis++)
        fits = !lnx_dims_conflict(taken.dims[axis], updates->dims[axis]);
    if (!fits)
        return lnx_refuse(call, "the updates are %s, but must be %s", LNX_TYPE(updates),
                          LNX_TYPE(&taken));
    lnx_set_type(call->out[0], x->dtype, x);
    return LNX_OK;
}

static lnx_status evaluate_scatter(const lnx_call *call)
{
    const lnx_tensor *updates = call->in[2], *y = call->out[0];
    lnx_copy_run(call, y, 0, call->in[0], 0, lnx_tensor_count(y));
    lnx_gather_offsets gather = lnx_call_offsets(call);
    bool combines = call->attrs->index.reduces;
    for (size_t i = 0, offset; i < gather.count && lnx_poll(call, 1 + gather.run); i++) {
        LNX_TRY(lnx_find_offsets(&gather, i, 1, &offset, call->error));
        if (!combines)
            lnx_copy_run(call, y, offset, updates, i * gather.run, gather.run);
        for (size_t j = 0; combines && j < gather.run && lnx_poll(call, 1); j++)
            lnx_combine_elements(call->attrs->index.reduction, y, offset + j, y, offset + j,
                                 updates, i * gather.run + j);
    }
    return LNX_OK;
}

/* (x, indices, updates), with the indices of take. Each update in turn replaces its element, or, if
 * the node reduces, is combined with it by the reduction, which is a kind of binary. */
const lnx_op lnx_op_scatter =
    LNX_OP(scatter, LNX_HALF_AS_IS, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_FUSIBLE, LNX_STORABLE,
           .required = 3, .results = 1, LNX_KINDS(LNX_INDEX_KINDS),
           LNX_ATTRS(LNX_AXIS_ATTR, LNX_INT_ATTR(index, batch_dims, 0, INT32_MAX),
                     LNX_ATTR(FLAG, index, reduces),
                     LNX_CHOICE_ATTR(index, reduction, LNX_BINARY_KINDS(LNX_KIND_NAME))),
           .infer = infer_scatter, .evaluate = evaluate_scatter);
