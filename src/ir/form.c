#include "ir/form.h"

lnx_form lnx_form_of(const lnx_value *value)
{
    lnx_form form = {value->type, value->item};
    form.type.data = NULL;
    return form;
}

lnx_form lnx_without_symbols(lnx_form form)
{
    for (int axis = 0; axis < form.type.rank; axis++)
        if (form.type.dims[axis] < 0)
            form.type.dims[axis] = LNX_UNKNOWN;
    return form;
}

static const lnx_form *keep(lnx_builder *b, const lnx_form *forms, size_t count)
{
    static const lnx_form after_error[2] = {{.type.dtype = LNX_FLOAT32},
                                            {.type.dtype = LNX_FLOAT32}};
    lnx_form *kept = lnx_builder_alloc(b, count, sizeof *kept);
    return kept ? memcpy(kept, forms, count * sizeof *kept) : after_error;
}

lnx_form lnx_container_form(lnx_builder *b, lnx_dtype dtype, int64_t count, lnx_form item)
{
    int depth = 0;
    for (const lnx_form *inner = &item; inner; inner = inner->item)
        depth++;
    if (depth > LNX_MAX_CONTAINER_DEPTH)
        lnx_reject(b, LNX_UNSUPPORTED, "containers are nested more than %d deep",
                   LNX_MAX_CONTAINER_DEPTH);
    item = lnx_without_symbols(item);
    return (lnx_form){{dtype, 1, {count}, NULL}, keep(b, &item, 1)};
}

lnx_form lnx_map_form(lnx_builder *b, lnx_dtype keys, lnx_dtype values)
{
    lnx_form columns[] = {{.type = {keys, 1, {LNX_UNKNOWN}, NULL}},
                          {.type = {values, 1, {LNX_UNKNOWN}, NULL}}};
    return (lnx_form){{LNX_MAP, 1, {2}, NULL}, keep(b, columns, 2)};
}

lnx_form lnx_either_form(lnx_builder *b, lnx_form x, lnx_form y)
{
    if (x.type.dtype != y.type.dtype || (x.type.dtype == LNX_MAP && !lnx_forms_equal(&x, &y))) {
        lnx_reject(b, LNX_INVALID_MODEL, "%s and %s must have the same type", LNX_TYPE(&x.type),
                   LNX_TYPE(&y.type));
        return x;
    }
    lnx_form form = x;
    if (x.item && x.type.dtype != LNX_MAP && y.type.dims[0] != 0) {
        lnx_form item = x.type.dims[0] == 0 ? *y.item : lnx_either_form(b, *x.item, *y.item);
        form.item = keep(b, &item, 1);
    }
    if (x.type.rank != y.type.rank)
        form.type.rank = LNX_ANY_RANK;
    for (int axis = 0; axis < form.type.rank; axis++)
        if (x.type.dims[axis] != y.type.dims[axis])
            form.type.dims[axis] = LNX_UNKNOWN;
    return form;
}

bool lnx_forms_equal(const lnx_form *x, const lnx_form *y)
{
    bool equal = x->type.dtype == y->type.dtype && x->type.rank == y->type.rank;
    for (int axis = 0; equal && axis < x->type.rank; axis++)
        equal = x->type.dims[axis] == y->type.dims[axis];
    for (int i = 0; equal && x->item && i <= (x->type.dtype == LNX_MAP); i++)
        equal = lnx_forms_equal(&x->item[i], &y->item[i]);
    return equal;
}

lnx_form lnx_widest_form(lnx_builder *b, lnx_form form)
{
    if (!form.item)
        form.type.rank = LNX_ANY_RANK;
    else if (form.type.dtype != LNX_MAP)
        form = lnx_container_form(b, form.type.dtype, LNX_UNKNOWN, lnx_widest_form(b, *form.item));
    return form;
}

lnx_node *lnx_append_formed(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                            lnx_value *const *inputs, size_t input_count, const lnx_form *forms,
                            lnx_value **outputs, size_t output_count)
{
    lnx_tensor *types = lnx_builder_alloc(b, output_count, sizeof *types);
    for (size_t i = 0; types && i < output_count; i++)
        types[i] = forms[i].type;
    lnx_node *node =
        types ? lnx_append(b, op, attrs, inputs, input_count, types, output_count) : NULL;
    for (size_t i = 0; i < output_count; i++) {
        outputs[i] = node ? node->out[i] : &b->placeholder;
        if (node)
            outputs[i]->item = forms[i].item;
    }
    return node;
}
