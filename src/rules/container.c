#include "rules/container.h"

#include "base/element.h"
#include "ops/infer.h"

bool lnx_expect_kind(lnx_builder *b, const lnx_value *value, lnx_dtype dtype)
{
    if (dtype ? value->type.dtype != dtype : lnx_is_container(value->type.dtype))
        lnx_invalid(b, "it needs a %s, but is given %s", dtype ? lnx_dtype_name(dtype) : "tensor",
                    LNX_TYPE(&value->type));
    return b->status == LNX_OK;
}

lnx_value *lnx_emit_container(lnx_builder *b, lnx_attrs attrs, lnx_value_type type,
                              lnx_value *const *operands, size_t count)
{
    lnx_value *result;
    lnx_append_typed(b, &lnx_op_container, &attrs, operands,
                     count - (count && !operands[count - 1]), &type, &result, 1);
    return result;
}

/* Allocates the container's list of known items. Returns NULL if they are too many to keep. */
static lnx_value **list_items(lnx_builder *b, lnx_value *container)
{
    if (!b->status && container->type.dims[0] <= LNX_MAX_KNOWN_ITEMS)
        container->items = lnx_builder_alloc(b, container->type.dims[0], sizeof(lnx_value *));
    return container->items;
}

static lnx_value *emit_make(lnx_builder *b, lnx_dtype dtype, lnx_value_type item,
                            lnx_value *const *items, size_t count)
{
    lnx_value *made =
        lnx_emit_container(b, (lnx_attrs){.kind = LNX_MAKE, .dtype = dtype},
                           lnx_container_type(b, dtype, (int64_t)count, item), items, count);
    lnx_value **known = list_items(b, made);
    for (size_t i = 0; known && i < count; i++)
        known[i] = items[i];
    return made;
}

lnx_value *lnx_empty_container(lnx_builder *b, lnx_dtype dtype, lnx_value_type item)
{
    return emit_make(b, dtype, item, NULL, 0);
}

lnx_value *lnx_make_container(lnx_builder *b, lnx_dtype dtype, lnx_value *const *items,
                              size_t count)
{
    lnx_value_type item = lnx_type_of(items[0]);
    for (size_t i = 1; i < count; i++) {
        if (!items[i])
            return lnx_invalid(b, "a required input is left out");
        item = lnx_join_types(b, item, lnx_type_of(items[i]));
    }
    return emit_make(b, dtype, item, items, count);
}

/* Returns the index, from 0 to the item count plus extra, that a position names. Returns -1 if the
 * items or the position are unknown, or if it is out of range, which is left to fail in the run. */
static int64_t known_position(lnx_builder *b, const lnx_value *container, const lnx_value *position,
                              int64_t extra)
{
    int64_t count = container->type.dims[0], last = count + extra;
    if (position && !lnx_dtype_in(position->type.dtype, LNX_INTEGERS))
        lnx_invalid(b, "the position must be an integer, but is %s", LNX_TYPE(&position->type));
    if (b->status || !container->items)
        return -1;
    if (!position)
        return last;
    if (!lnx_is_constant(position) || !lnx_is_single(&position->type))
        return -1;
    int64_t given = lnx_get_index(&position->type, 0);
    return given < -count || given > last ? -1 : given < 0 ? given + count : given;
}

lnx_value *lnx_item_at(lnx_builder *b, lnx_value *container, lnx_value *position)
{
    int64_t at = known_position(b, container, position, -1);
    if (b->status)
        return &b->placeholder;
    if (at >= 0)
        return container->items[at];
    bool is_map = container->type.dtype == LNX_MAP;
    lnx_value_type item = container->item[is_map ? lnx_get_int(&position->type, 0) : 0];
    return lnx_emit_container(b, (lnx_attrs){.kind = LNX_ITEM}, item,
                              (lnx_value *[]){container, position}, 2);
}

lnx_value *lnx_sequence_insert(lnx_builder *b, lnx_value *sequence, lnx_value *item,
                               lnx_value *position)
{
    if (!lnx_expect_kind(b, sequence, LNX_SEQUENCE) || !lnx_expect_kind(b, item, LNX_UNDEFINED))
        return &b->placeholder;
    int64_t count = sequence->type.dims[0], at = known_position(b, sequence, position, 0);
    lnx_value_type type = lnx_join_types(b, lnx_type_of(sequence),
                                         lnx_container_type(b, LNX_SEQUENCE, 1, lnx_type_of(item)));
    type.tensor.dims[0] = count < 0 ? LNX_UNKNOWN : count + 1;
    lnx_value *longer = lnx_emit_container(b, (lnx_attrs){.kind = LNX_INSERT}, type,
                                           (lnx_value *[]){sequence, item, position}, 3);
    lnx_value **known = at < 0 ? NULL : list_items(b, longer);
    for (int64_t i = 0; known && i <= count; i++)
        known[i] = i == at ? item : sequence->items[i - (i > at)];
    return longer;
}

lnx_value *lnx_sequence_erase(lnx_builder *b, lnx_value *sequence, lnx_value *position)
{
    if (!lnx_expect_kind(b, sequence, LNX_SEQUENCE))
        return &b->placeholder;
    int64_t count = sequence->type.dims[0], at = known_position(b, sequence, position, -1);
    lnx_value_type type = lnx_type_of(sequence);
    type.tensor.dims[0] = count < 1 ? LNX_UNKNOWN : count - 1;
    lnx_value *shorter = lnx_emit_container(b, (lnx_attrs){.kind = LNX_ERASE}, type,
                                            (lnx_value *[]){sequence, position}, 2);
    lnx_value **known = at < 0 ? NULL : list_items(b, shorter);
    for (int64_t i = 0; known && i < count - 1; i++)
        known[i] = sequence->items[i + (i >= at)];
    return shorter;
}
