/* The five kinds of reshape, which change only the shape. */
#include "ops/infer.h"

static lnx_status cannot_reshape(const lnx_call *call, const lnx_list *shape)
{
    lnx_tensor wanted = {.dtype = call->in[0]->dtype, .rank = shape->count};
    for (int i = 0; i < shape->count; i++)
        wanted.dims[i] = shape->items[i];
    return lnx_refuse(call, "%s cannot be reshaped to %s", LNX_TYPE(call->in[0]),
                      LNX_TYPE(&wanted));
}

/* Replaces multiples of symbols by those symbols, and returns the product of the factors. */
static size_t remove_factors(lnx_tensor *x)
{
    size_t product = 1;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t factor;
        x->dims[axis] = lnx_factor_size(x->dims[axis], &factor);
        product = lnx_times(product, (size_t)factor);
    }
    return product;
}

/* The size that the inferred axis needs, where y has 1 so far. Symbols on both sides cancel. Gives
 * -1 if no size will do. */
static int64_t missing_size(lnx_tensor x, lnx_tensor y)
{
    size_t product = remove_factors(&x), divisor = remove_factors(&y);
    for (int i = 0; i < y.rank; i++)
        for (int j = 0; j < x.rank && y.dims[i] < LNX_UNKNOWN; j++)
            if (x.dims[j] == y.dims[i])
                x.dims[j] = y.dims[i] = 1;
    if (x.rank < 0 || !lnx_shape_known(&y))
        return LNX_UNKNOWN;
    divisor = lnx_times(divisor, lnx_tensor_count(&y));
    int64_t symbol = 1;
    for (int j = 0; j < x.rank; j++) {
        if (x.dims[j] >= 0)
            product = lnx_times(product, (size_t)x.dims[j]);
        else
            symbol = symbol == 1 ? x.dims[j] : LNX_UNKNOWN;
    }
    if (lnx_max(product, divisor) > LNX_MAX_ELEMENTS)
        return LNX_UNKNOWN;
    const int64_t quotient = divisor == 0 || product % divisor ? -1 : (int64_t)(product / divisor);
    return symbol == 1 ? quotient : lnx_multiply_symbol(symbol, quotient);
}

static bool has_size(const lnx_tensor *x, int64_t size)
{
    for (int axis = 0; axis < x->rank; axis++)
        if (x->dims[axis] == size)
            return true;
    return false;
}

/* Whether the result is taken to have a free size of the target, though a 0 would copy x's instead.
 * That is certain if x has the size or a multiple on the same axis, or has no such axis. The
 * fusions of attention also need it where the size moves, and where rows are split into several
 * free sizes. If no entry is inferred, a copy there leaves too many elements, unless a second size
 * is 0 as well. */
static bool is_trusted(const lnx_tensor *x, const lnx_list *shape, int entry)
{
    int64_t size = shape->items[entry], factor;
    if (x->rank >= 0 && (entry >= x->rank || lnx_factor_size(x->dims[entry], &factor) ==
                                                 lnx_factor_size(size, &factor)))
        return true;
    int free_sizes = 0;
    for (int i = 0; i < shape->count; i++) {
        if (shape->items[i] == -1 || shape->items[i] == LNX_UNKNOWN ||
            (shape->items[i] == size && i != entry))
            return false;
        free_sizes += lnx_is_unknown(shape->items[i]);
    }
    bool splits_rows = x->rank == 2 && x->dims[0] < 0 && x->dims[1] >= 0 && shape->count > 2;
    return has_size(x, size) || (splits_rows && free_sizes > 1);
}

/* Whether an entry of the target was taken for the result's size when the model was compiled. */
static bool was_trusted(const lnx_call *call, int entry)
{
    const lnx_tensor *target = call->node ? &call->node->in[1]->type : NULL;
    int64_t size = target && target->data ? lnx_get_int(target, (size_t)entry) : 0;
    return call->scratch && lnx_is_unknown(size) &&
           size == lnx_dim(&call->node->out[0]->type, entry);
}

static lnx_status infer_target(const lnx_call *call, const lnx_list *shape)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    lnx_set_unknown_shape(y, shape->count);
    int inferred = -1;
    for (int i = 0; i < shape->count; i++) {
        int64_t size = shape->items[i];
        if (size == -1 && inferred < 0) {
            inferred = i;
            y->dims[i] = 1;
        } else if (size == 0 && call->attrs->kind == LNX_RESHAPE) {
            if (x->rank >= 0 && i >= x->rank)
                return cannot_reshape(call, shape);
            y->dims[i] = x->rank < 0 ? LNX_UNKNOWN : x->dims[i];
            if (y->dims[i] && was_trusted(call, i))
                return lnx_refuse(call, "a free size of 0 would stand for axis %d of %s", i,
                                  LNX_TYPE(x));
        } else if (lnx_is_unknown(size) && call->attrs->kind == LNX_RESHAPE) {
            y->dims[i] = is_trusted(x, shape, i) ? size : LNX_UNKNOWN;
        } else if (size >= 0 || lnx_is_unknown(size)) {
            y->dims[i] = size;
        } else {
            return cannot_reshape(call, shape);
        }
    }
    LNX_TRY(lnx_tensor_check_size(y, call->error));
    if (inferred >= 0) {
        y->dims[inferred] = missing_size(*x, *y);
        return y->dims[inferred] == -1 ? cannot_reshape(call, shape) : LNX_OK;
    }
    if (lnx_shape_known(x) && lnx_shape_known(y) && lnx_tensor_count(x) != lnx_tensor_count(y))
        return cannot_reshape(call, shape);
    return LNX_OK;
}

static lnx_status infer_squeeze(const lnx_call *call, lnx_list *axes)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    bool removes_all = axes->count == 0;
    if (x->rank < 0 || axes->count < 0 || (removes_all && !lnx_shape_known(x)))
        return LNX_OK;
    if (axes->count > x->rank)
        return lnx_refuse(call, "it cannot remove %d axes of %s", axes->count, LNX_TYPE(x));
    lnx_set_unknown_shape(y, x->rank - axes->count);
    if (!axes->known)
        return LNX_OK;
    uint32_t removed;
    LNX_TRY(lnx_check_axes(call, axes, x->rank, &removed));
    y->rank = 0;
    for (int axis = 0; axis < x->rank; axis++) {
        if (removes_all ? x->dims[axis] != 1 : !(removed & 1U << axis))
            y->dims[y->rank++] = x->dims[axis];
        else if (lnx_dims_conflict(x->dims[axis], 1))
            return lnx_refuse(call, "axis %d of %s does not have size 1", axis, LNX_TYPE(x));
    }
    return LNX_OK;
}

static lnx_status infer_unsqueeze(const lnx_call *call, lnx_list *axes)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    if (x->rank < 0 || axes->count < 0)
        return LNX_OK;
    if (x->rank + axes->count > LNX_MAX_RANK)
        return lnx_fail(call->error, LNX_UNSUPPORTED, "rank %d is above the limit of %d",
                        x->rank + axes->count, LNX_MAX_RANK);
    lnx_set_unknown_shape(y, x->rank + axes->count);
    if (!axes->known)
        return LNX_OK;
    uint32_t inserted;
    LNX_TRY(lnx_check_axes(call, axes, y->rank, &inserted));
    for (int axis = 0, from = 0; axis < y->rank; axis++)
        y->dims[axis] = inserted & 1U << axis ? 1 : x->dims[from++];
    return LNX_OK;
}

static lnx_status infer_flatten(const lnx_call *call)
{
    const lnx_tensor *x = call->in[0];
    lnx_tensor *y = call->out[0];
    lnx_set_unknown_shape(y, 2);
    if (x->rank < 0)
        return LNX_OK;
    int axis = x->rank;
    if (call->attrs->axis != x->rank)
        LNX_TRY(lnx_check_axis(call, call->attrs->axis, x->rank, &axis));
    y->dims[0] = lnx_dims_product(x, 0, axis);
    y->dims[1] = lnx_dims_product(x, axis, x->rank);
    return LNX_OK;
}

static lnx_status infer_reshape(const lnx_call *call)
{
    int kind = call->attrs->kind;
    lnx_list list;
    LNX_TRY(lnx_read_list(call, 1, kind <= LNX_RESHAPE_EXACT ? "the shape" : "axes", &list));
    call->out[0]->dtype = call->in[0]->dtype;
    call->out[0]->rank = LNX_ANY_RANK;
    switch (kind) {
    case LNX_SQUEEZE:
        return infer_squeeze(call, &list);
    case LNX_UNSQUEEZE:
        return infer_unsqueeze(call, &list);
    case LNX_FLATTEN:
        return infer_flatten(call);
    default:
        return infer_target(call, &list);
    }
}

/* (x, [list]): the list is the shape, where -1 is inferred and 0 copies a size (or is 0, for
 * exact); or the axes to squeeze, by default all of size 1; or the axes to insert. flatten takes no
 * list, since the axis divides its rows from its columns. */
const lnx_op lnx_op_reshape =
    LNX_OP(reshape, LNX_HALF_MOVES, LNX_LAYOUT_FIXED, LNX_CONTINUOUS, LNX_LASTING, LNX_STORABLE,
           .required = 1, .optional = 1, .results = 1, .traits = LNX_MOVES | LNX_VIEW,
           LNX_KINDS(LNX_RESHAPE_KINDS), LNX_ATTRS(LNX_AXIS_ATTR), .shape_operands = LNX_BITS(1),
           .infer = infer_reshape, .evaluate = lnx_copy_operand);
