#include "rules/require.h"

#include "base/element.h"

lnx_value *lnx_any_sizes(lnx_builder *b, int count)
{
    int64_t sizes[LNX_MAX_RANK] = {0};
    for (int axis = 0; axis < count; axis++)
        sizes[axis] = -1;
    return lnx_ints(b, sizes, (size_t)count);
}

static bool is_sure_to_have(const lnx_tensor *x, const lnx_tensor *shape)
{
    if (!shape->data || shape->rank != 1 || shape->dims[0] != x->rank)
        return false;
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t size = lnx_get_int(shape, (size_t)axis);
        if (size != -1 && size != x->dims[axis])
            return false;
    }
    return true;
}

lnx_value *lnx_require_shape(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *shape)
{
    if (is_sure_to_have(&x->type, &shape->type))
        return x;
    return LNX_EMIT(b, &lnx_op_require_shape, &(lnx_attrs){.require.subject = subject}, x, shape);
}

lnx_value *lnx_require_like(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *like)
{
    if (lnx_shapes_equal(&x->type, &like->type))
        return x;
    return lnx_require_shape(b, subject, x, lnx_shape(b, like));
}

lnx_value *lnx_require_along(lnx_builder *b, lnx_subject subject, lnx_value *x, lnx_value *whole,
                             int axis)
{
    int64_t size = lnx_dim(&whole->type, axis < 0 ? axis + whole->type.rank : axis);
    if (lnx_shapes_equal(&x->type, &(lnx_tensor){.rank = 1, .dims = {size}}))
        return x;
    lnx_value *shape = LNX_EMIT(b, &lnx_op_gather, NULL, lnx_shape(b, whole), LNX_INTS(b, axis));
    return lnx_require_shape(b, subject, x, shape);
}

lnx_value *lnx_require_range(lnx_builder *b, lnx_subject subject, lnx_value *x, float least,
                             lnx_value *end)
{
    lnx_attrs attrs = {.require = {subject, least}};
    return LNX_EMIT(b, &lnx_op_require_range, &attrs, x, end);
}

lnx_value *lnx_binary_onto(lnx_builder *b, lnx_binary_kind kind, lnx_value *x, lnx_value *y)
{
    if (!lnx_is_single(&y->type))
        return lnx_require_like(b, LNX_THE_RESULT, lnx_binary(b, kind, x, y), x);
    return lnx_binary(b, kind, x,
                      y->type.rank > x->type.rank ? lnx_reshape(b, LNX_SQUEEZE, y, NULL) : y);
}

void lnx_check_per_channel(const lnx_node_context *n)
{
    const lnx_tensor *x = &n->in[0]->type;
    for (size_t i = 1; i < n->input_count; i++) {
        const lnx_tensor *given = &n->in[i]->type;
        if (lnx_shape_known(given) &&
            lnx_dims_conflict((int64_t)lnx_tensor_count(given), lnx_dim(x, 1)))
            lnx_invalid(n->b, "input %zu is %s, but needs one entry for each channel of %s", i,
                        LNX_TYPE(given), LNX_TYPE(x));
    }
}
