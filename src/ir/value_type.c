#include "ir/value_type.h"

lnx_value_type lnx_type_of(const lnx_value *value)
{
    lnx_value_type type = {value->type, value->item};
    type.tensor.data = NULL;
    return type;
}

lnx_value_type lnx_without_symbols(lnx_value_type type)
{
    for (int axis = 0; axis < type.tensor.rank; axis++)
        if (type.tensor.dims[axis] < 0)
            type.tensor.dims[axis] = LNX_UNKNOWN;
    return type;
}

/* A copy that lives as long as the module. After an error it is a placeholder, and never NULL. */
static const lnx_value_type *keep(lnx_builder *b, const lnx_value_type *types, size_t count)
{
    static const lnx_value_type after_error[2] = {{.tensor.dtype = LNX_FLOAT32},
                                                  {.tensor.dtype = LNX_FLOAT32}};
    lnx_value_type *kept = lnx_builder_alloc(b, count, sizeof *kept);
    return kept ? memcpy(kept, types, count * sizeof *kept) : after_error;
}

lnx_value_type lnx_container_type(lnx_builder *b, lnx_dtype dtype, int64_t count,
                                  lnx_value_type item)
{
    int depth = 0;
    for (const lnx_value_type *inner = &item; inner; inner = inner->item)
        depth++;
    if (depth > LNX_MAX_CONTAINER_DEPTH)
        lnx_reject(b, LNX_UNSUPPORTED, "containers are nested more than %d deep",
                   LNX_MAX_CONTAINER_DEPTH);
    item = lnx_without_symbols(item);
    return (lnx_value_type){{dtype, 1, {count}, NULL}, keep(b, &item, 1)};
}

lnx_value_type lnx_map_type(lnx_builder *b, lnx_dtype keys, lnx_dtype values)
{
    lnx_value_type columns[] = {{.tensor = {keys, 1, {LNX_UNKNOWN}, NULL}},
                                {.tensor = {values, 1, {LNX_UNKNOWN}, NULL}}};
    return (lnx_value_type){{LNX_MAP, 1, {2}, NULL}, keep(b, columns, 2)};
}

lnx_value_type lnx_join_types(lnx_builder *b, lnx_value_type x, lnx_value_type y)
{
    if (x.tensor.dtype != y.tensor.dtype ||
        (x.tensor.dtype == LNX_MAP && !lnx_types_equal(&x, &y))) {
        lnx_reject(b, LNX_INVALID_MODEL, "%s and %s must have the same type", LNX_TYPE(&x.tensor),
                   LNX_TYPE(&y.tensor));
        return x;
    }
    lnx_value_type type = x;
    if (x.item && x.tensor.dtype != LNX_MAP && y.tensor.dims[0] != 0) {
        lnx_value_type item = x.tensor.dims[0] == 0 ? *y.item : lnx_join_types(b, *x.item, *y.item);
        type.item = keep(b, &item, 1);
    }
    if (x.tensor.rank != y.tensor.rank)
        type.tensor.rank = LNX_ANY_RANK;
    for (int axis = 0; axis < type.tensor.rank; axis++)
        if (x.tensor.dims[axis] != y.tensor.dims[axis])
            type.tensor.dims[axis] = LNX_UNKNOWN;
    return type;
}

bool lnx_types_equal(const lnx_value_type *x, const lnx_value_type *y)
{
    bool equal = x->tensor.dtype == y->tensor.dtype && x->tensor.rank == y->tensor.rank;
    for (int axis = 0; equal && axis < x->tensor.rank; axis++)
        equal = x->tensor.dims[axis] == y->tensor.dims[axis];
    for (int i = 0; equal && x->item && i <= (x->tensor.dtype == LNX_MAP); i++)
        equal = lnx_types_equal(&x->item[i], &y->item[i]);
    return equal;
}

lnx_value_type lnx_widest_type(lnx_builder *b, lnx_value_type type)
{
    if (!type.item)
        type.tensor.rank = LNX_ANY_RANK;
    if (!type.item || type.tensor.dtype == LNX_MAP)
        return type;
    return lnx_container_type(b, type.tensor.dtype, LNX_UNKNOWN, lnx_widest_type(b, *type.item));
}

lnx_node *lnx_append_typed(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                           lnx_value *const *inputs, size_t input_count,
                           const lnx_value_type *types, lnx_value **outputs, size_t output_count)
{
    lnx_tensor *tensors = lnx_builder_alloc(b, output_count, sizeof *tensors);
    for (size_t i = 0; tensors && i < output_count; i++)
        tensors[i] = types[i].tensor;
    lnx_node *node =
        tensors ? lnx_append(b, op, attrs, inputs, input_count, tensors, output_count) : NULL;
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = node ? node->out[i] : &b->placeholder;
        if (node)
            outputs[i]->item = types[i].item;
    }
    return node;
}
