#include "ops/emit.h"

#include "base/element.h"

lnx_value *lnx_scalar(lnx_builder *b, lnx_dtype dtype, double number)
{
    if (!lnx_dtype_in(dtype, LNX_SCALARS))
        return lnx_reject(b, LNX_INVALID_MODEL, "it cannot take an input of type %s",
                          lnx_dtype_name(dtype));
    uint64_t bits = 0;
    lnx_tensor scalar = {.dtype = dtype, .data = &bits};
    lnx_set_real(&scalar, 0, number);
    if (!lnx_dtype_in(dtype, LNX_FLOATS) && lnx_get_real(&scalar, 0) != number)
        return lnx_reject(b, LNX_INVALID_MODEL, "it needs the number %g, which %s cannot hold",
                          number, lnx_dtype_name(dtype));
    return lnx_constant(b, &scalar);
}

lnx_value *lnx_scalar_like(lnx_builder *b, const lnx_value *like, double number)
{
    return lnx_scalar(b, like->type.dtype, number);
}

lnx_value *lnx_ints(lnx_builder *b, const int64_t *items, size_t count)
{
    return lnx_constant(b, &(lnx_tensor){LNX_INT64, 1, {(int64_t)count}, (void *)items});
}

lnx_value *lnx_unary(lnx_builder *b, lnx_unary_kind kind, lnx_value *x)
{
    const lnx_node *inner = lnx_made_by(x, &lnx_op_unary);
    if (kind == LNX_FLIP_SIGN && inner && inner->attrs.kind == LNX_FLIP_SIGN)
        return inner->in[0];
    return LNX_EMIT(b, &lnx_op_unary, &(lnx_attrs){.kind = kind}, x);
}

/* Exporters join the batch and the heads by multiplying their sizes, which keeps a symbol. */
static void carry_multiple(lnx_tensor *product, const lnx_value *x, const lnx_value *y)
{
    const lnx_value *size = lnx_is_constant(x) ? y : x, *factor = size == x ? y : x;
    if (product->data && lnx_is_single(product) && size->type.data && !lnx_is_constant(size) &&
        lnx_is_constant(factor))
        *(int64_t *)product->data =
            lnx_multiply_symbol(lnx_get_int(&size->type, 0), lnx_get_int(&factor->type, 0));
}

lnx_value *lnx_binary(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, lnx_value *y)
{
    lnx_value *result = LNX_EMIT(b, &lnx_op_binary, &(lnx_attrs){.kind = kind}, x, y);
    if (kind == LNX_MUL && result->producer)
        carry_multiple(&result->type, x, y);
    return result;
}

/* PyTorch writes the shape of an Expand as Where(Equal(sizes, -1), 1, sizes). A symbol is a size,
 * and so never -1: that is enough to carry symbols through both. */
static bool compares_sizes_to_negatives(const lnx_value *x, const lnx_value *y)
{
    if (lnx_is_constant(x) || !x->type.data || !lnx_is_constant(y) || y->type.dtype != LNX_INT64 ||
        y->type.rank > 1 || lnx_tensor_count(&y->type) > LNX_MAX_RANK)
        return false;
    for (size_t i = 0; i < lnx_tensor_count(&x->type); i++)
        if (lnx_get_int(&x->type, i) == LNX_UNKNOWN)
            return false;
    for (size_t i = 0; i < lnx_tensor_count(&y->type); i++)
        if (lnx_get_int(&y->type, i) != -1)
            return false;
    return true;
}

static bool selects_among_sizes(const lnx_value *condition, const lnx_value *x, const lnx_value *y)
{
    return lnx_is_constant(condition) && condition->type.dtype == LNX_BOOL &&
           condition->type.rank == 1 && condition->type.dims[0] <= LNX_MAX_RANK / 2 &&
           x->type.dtype == LNX_INT64 && x->type.data && y->type.data &&
           lnx_shapes_equal(&condition->type, &x->type) && lnx_shapes_equal(&x->type, &y->type);
}

lnx_value *lnx_compare(lnx_builder *b, lnx_compare_kind kind, lnx_value *x, lnx_value *y)
{
    if (kind == LNX_EQUAL && compares_sizes_to_negatives(x, y))
        x = lnx_constant(b, &x->type);
    return LNX_EMIT(b, &lnx_op_compare, &(lnx_attrs){.kind = kind}, x, y);
}

lnx_value *lnx_select(lnx_builder *b, lnx_value *condition, lnx_value *x, lnx_value *y)
{
    if (!selects_among_sizes(condition, x, y))
        return LNX_EMIT(b, &lnx_op_select, NULL, condition, x, y);
    int64_t count = x->type.dims[0], picks[LNX_MAX_RANK];
    for (int64_t i = 0; i < count; i++)
        picks[i] = lnx_get_int(&condition->type, (size_t)i) ? i : count + i;
    lnx_value *both = LNX_EMIT(b, &lnx_op_concat, NULL, x, y);
    return LNX_EMIT(b, &lnx_op_gather, NULL, both, lnx_ints(b, picks, (size_t)count));
}

lnx_value *lnx_clamp_to(lnx_builder *b, lnx_value *x, lnx_value *low, lnx_value *high)
{
    return low || high ? LNX_EMIT(b, &lnx_op_clamp, NULL, x, low, high) : x;
}

static lnx_value *cast_text(lnx_builder *b, lnx_value *x, lnx_dtype dtype)
{
    lnx_tensor type = x->type;
    type.dtype = dtype;
    type.data = NULL;
    lnx_attrs attrs = {.kind = LNX_CAST_TEXT, .dtype = dtype};
    lnx_node *node = lnx_append(b, &lnx_op_text, &attrs, &x, 1, &type, 1);
    return node ? node->out[0] : &b->placeholder;
}

lnx_value *lnx_cast(lnx_builder *b, lnx_value *x, lnx_dtype dtype)
{
    if ((x->type.dtype == LNX_STRING && lnx_dtype_in(dtype, LNX_SCALARS)) ||
        (dtype == LNX_STRING && lnx_dtype_in(x->type.dtype, LNX_SCALARS)))
        return cast_text(b, x, dtype);
    return x->type.dtype == dtype ? x : LNX_EMIT(b, &lnx_op_cast, &(lnx_attrs){.dtype = dtype}, x);
}

lnx_value *lnx_quantize_linear(lnx_builder *b, lnx_value *x, lnx_value *scale, lnx_value *zero)
{
    lnx_attrs attrs = {.dtype = zero ? zero->type.dtype : LNX_UINT8,
                       .quant.precision = LNX_FLOAT32};
    return LNX_EMIT(b, &lnx_op_quantize, &attrs, x, scale, zero);
}

lnx_value *lnx_shape(lnx_builder *b, lnx_value *x)
{
    return LNX_EMIT(b, &lnx_op_shape, NULL, x);
}

lnx_value *lnx_reshape(lnx_builder *b, lnx_reshape_kind kind, lnx_value *x, lnx_value *list)
{
    return LNX_EMIT(b, &lnx_op_reshape, &(lnx_attrs){.kind = kind}, x, list);
}

lnx_value *lnx_flatten(lnx_builder *b, lnx_value *x, int32_t axis)
{
    lnx_attrs attrs = {.kind = LNX_FLATTEN, .axis = axis};
    return LNX_EMIT(b, &lnx_op_reshape, &attrs, x);
}

lnx_value *lnx_ravel(lnx_builder *b, lnx_value *x)
{
    return x->type.rank == 1 ? x : lnx_reshape(b, LNX_RESHAPE, x, LNX_INTS(b, -1));
}

lnx_value *lnx_sublist(lnx_builder *b, lnx_value *list, int64_t start, int64_t end)
{
    return LNX_EMIT(b, &lnx_op_slice, NULL, list, LNX_INTS(b, start), LNX_INTS(b, end));
}

lnx_value *lnx_axes_from(lnx_builder *b, lnx_value *x, int64_t first)
{
    lnx_value *rank = lnx_shape(b, lnx_shape(b, x));
    lnx_value *axes = LNX_EMIT(b, &lnx_op_range, NULL, LNX_INTS(b, 0), rank, LNX_INTS(b, 1));
    return lnx_sublist(b, axes, first, INT64_MAX);
}

lnx_value *lnx_reduce(lnx_builder *b, lnx_reduce_kind kind, lnx_value *x, lnx_value *axes,
                      int options)
{
    lnx_attrs attrs = {.kind = kind,
                       .reduce = {!!(options & LNX_KEEP_DIMS), !!(options & LNX_NO_AXES_NO_OP)}};
    return LNX_EMIT(b, &lnx_op_reduce, &attrs, x, axes);
}

lnx_value *lnx_transpose(lnx_builder *b, lnx_value *x, const int32_t *perm, int rank)
{
    const lnx_node *inner = lnx_made_by(x, &lnx_op_transpose);
    bool composes = inner && rank && inner->attrs.transpose.rank == rank;
    lnx_attrs attrs = {.transpose.rank = rank};
    bool is_identity = true;
    for (int axis = 0; axis < rank; axis++) {
        attrs.transpose.perm[axis] =
            composes ? inner->attrs.transpose.perm[perm[axis]] : perm[axis];
        is_identity &= attrs.transpose.perm[axis] == axis;
    }
    if (composes)
        x = inner->in[0];
    return is_identity && x->type.rank == rank ? x : LNX_EMIT(b, &lnx_op_transpose, &attrs, x);
}

lnx_value *lnx_to_channels_last(lnx_builder *b, lnx_value *x, int rank)
{
    int32_t perm[LNX_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++)
        perm[axis] = axis == rank - 1 ? 1 : axis + 1;
    return lnx_transpose(b, x, perm, rank);
}

lnx_value *lnx_to_channels_first(lnx_builder *b, lnx_value *x, int rank)
{
    int32_t perm[LNX_MAX_RANK] = {0};
    for (int axis = 1; axis < rank; axis++)
        perm[axis] = axis == 1 ? rank - 1 : axis - 1;
    return lnx_transpose(b, x, perm, rank);
}
