/* Sequences and optionals. A node that only feeds known items is left without a use, and dies. */
#include "rules/standard/sequence.h"

#include "base/element.h"
#include "ops/infer.h"

/* Each insertion copies the list of known items, so longer ones are left to the run. */
enum { MAX_KNOWN = 1024 };

bool lnx_expect(lnx_builder *b, const lnx_value *value, lnx_dtype dtype)
{
    if (dtype ? value->type.dtype != dtype : lnx_is_container(value->type.dtype))
        lnx_invalid(b, "it needs a %s, but is given %s", dtype ? lnx_dtype_name(dtype) : "tensor",
                    LNX_TYPE(&value->type));
    return b->status == LNX_OK;
}

/* The last operand may be NULL. */
static lnx_value *emit(lnx_builder *b, lnx_attrs attrs, lnx_value_type type,
                       lnx_value *const *operands, size_t count)
{
    lnx_value *result;
    lnx_append_typed(b, &lnx_op_container, &attrs, operands,
                     count - (count && !operands[count - 1]), &type, &result, 1);
    return result;
}

/* Gives the container a list for its items to be set in, or NULL if they are too many. */
static lnx_value **list_items(lnx_builder *b, lnx_value *container)
{
    if (!b->status && container->type.dims[0] <= MAX_KNOWN)
        container->items = lnx_builder_alloc(b, container->type.dims[0], sizeof(lnx_value *));
    return container->items;
}

static lnx_value *emit_make(lnx_builder *b, lnx_dtype dtype, lnx_value_type item,
                            lnx_value *const *items, size_t count)
{
    lnx_value *made = emit(b, (lnx_attrs){.kind = LNX_MAKE, .dtype = dtype},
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

/* Where among known items a position is, from 0 to the count plus extra, or else -1. A position
 * out of range is left to fail in the run. */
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
    return emit(b, (lnx_attrs){.kind = LNX_ITEM}, item, (lnx_value *[]){container, position}, 2);
}

lnx_value *lnx_insert(lnx_builder *b, lnx_value *sequence, lnx_value *item, lnx_value *position)
{
    if (!lnx_expect(b, sequence, LNX_SEQUENCE) || !lnx_expect(b, item, LNX_UNDEFINED))
        return &b->placeholder;
    int64_t count = sequence->type.dims[0], at = known_position(b, sequence, position, 0);
    lnx_value_type type = lnx_join_types(b, lnx_type_of(sequence),
                                         lnx_container_type(b, LNX_SEQUENCE, 1, lnx_type_of(item)));
    type.tensor.dims[0] = count < 0 ? LNX_UNKNOWN : count + 1;
    lnx_value *longer = emit(b, (lnx_attrs){.kind = LNX_INSERT}, type,
                             (lnx_value *[]){sequence, item, position}, 3);
    lnx_value **known = at < 0 ? NULL : list_items(b, longer);
    for (int64_t i = 0; known && i <= count; i++)
        known[i] = i == at ? item : sequence->items[i - (i > at)];
    return longer;
}

lnx_value *lnx_length_along(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return LNX_EMIT(b, &lnx_op_gather, NULL, lnx_shape(b, x),
                    lnx_scalar(b, LNX_INT64, (double)axis));
}

static void lower_empty(lnx_builder *b, lnx_node_context *n)
{
    lnx_dtype dtype = lnx_attr_dtype(n, "dtype");
    lnx_value_type item = {.tensor = {.dtype = dtype ? dtype : LNX_FLOAT32, .rank = LNX_ANY_RANK}};
    n->out[0] = lnx_empty_container(b, LNX_SEQUENCE, item);
}

static void lower_construct(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_make_container(b, LNX_SEQUENCE, n->in, n->input_count);
}

static void lower_at(lnx_builder *b, lnx_node_context *n)
{
    if (lnx_expect(b, n->in[0], LNX_SEQUENCE))
        n->out[0] = lnx_item_at(b, n->in[0], n->in[1]);
}

static void lower_length(lnx_builder *b, lnx_node_context *n)
{
    if (lnx_expect(b, n->in[0], LNX_SEQUENCE))
        n->out[0] = lnx_length_along(b, n->in[0], 0);
}

static void lower_insert(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_insert(b, n->in[0], n->in[1], n->in[2]);
}

static void lower_erase(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *sequence = n->in[0];
    if (!lnx_expect(b, sequence, LNX_SEQUENCE))
        return;
    int64_t count = sequence->type.dims[0], at = known_position(b, sequence, n->in[1], -1);
    lnx_value_type type = lnx_type_of(sequence);
    type.tensor.dims[0] = count < 1 ? LNX_UNKNOWN : count - 1;
    n->out[0] = emit(b, (lnx_attrs){.kind = LNX_ERASE}, type, n->in, 2);
    lnx_value **known = at < 0 ? NULL : list_items(b, n->out[0]);
    for (int64_t i = 0; known && i < count - 1; i++)
        known[i] = sequence->items[i + (i >= at)];
}

/* The sizes of SplitToSequence's parts, if it is known how many there are and they are few. */
static lnx_value *known_sizes(lnx_builder *b, lnx_value *split, int64_t length)
{
    if (split && split->type.rank == 1)
        return split->type.dims[0] > 0 && split->type.dims[0] <= MAX_KNOWN ? split : NULL;
    int64_t each = !split ? 1 : 0, sizes[MAX_KNOWN];
    if (lnx_is_constant(split) && split->type.rank == 0)
        each = lnx_get_int(&split->type, 0);
    if (each < 1 || length < 1 || lnx_divide_up(length, each) > MAX_KNOWN)
        return NULL;
    size_t count = 0;
    for (; length > 0; length -= each)
        sizes[count++] = lnx_clamp(length, 0, each);
    return lnx_ints(b, sizes, count);
}

/* The specification ignores keepdims if split is given. But PyTorch's exporter wrote unbind as a
 * scalar split of 1 with keepdims=0, which onnxruntime honours. */
static bool may_unbind(const lnx_value *split)
{
    return !split || (split->type.rank <= 0 &&
                      (!lnx_is_constant(split) || lnx_get_int(&split->type, 0) == 1));
}

static void lower_split(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *split = n->in[1];
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis")};
    int rank = x->type.rank, axis = attrs.axis < 0 ? attrs.axis + rank : attrs.axis;
    if (rank >= 0 && (axis < 0 || axis >= rank))
        lnx_invalid(b, "axis %d is out of range for rank %d", attrs.axis, rank);
    if (split && (!lnx_dtype_in(split->type.dtype, LNX_INTEGERS) || split->type.rank > 1))
        lnx_invalid(b, "split must be an integer or a list, but is %s", LNX_TYPE(&split->type));
    if (b->status)
        return;
    bool keeps = !may_unbind(split) || lnx_attr_flag(n, "keepdims");
    if (!keeps && split && !lnx_is_constant(split))
        rank = LNX_ANY_RANK; /* The run decides whether the parts have the axis. */
    lnx_value *sizes = known_sizes(b, split, rank < 0 ? LNX_UNKNOWN : x->type.dims[axis]);
    if (sizes && !b->status) {
        size_t count = lnx_tensor_count(&sizes->type);
        lnx_value *parts[MAX_KNOWN];
        lnx_emit_all(b, &lnx_op_split, &attrs, (lnx_value *[]){x, sizes}, 2, parts, count);
        for (size_t i = 0; !keeps && i < count; i++)
            parts[i] = lnx_reshape(b, LNX_SQUEEZE, parts[i], LNX_INTS(b, axis));
        n->out[0] = lnx_make_container(b, LNX_SEQUENCE, parts, count);
        return;
    }
    lnx_value_type item = {.tensor = {.dtype = x->type.dtype, .rank = rank < 0 ? LNX_ANY_RANK : 0}};
    for (int d = 0; d < rank; d++)
        if (d != axis || keeps)
            item.tensor.dims[item.tensor.rank++] = d != axis ? x->type.dims[d]
                                                   : split   ? LNX_UNKNOWN
                                                             : 1;
    attrs.kind = LNX_TAKE_APART;
    attrs.flags = keeps ? LNX_KEEP_DIMS : 0;
    n->out[0] = emit(b, attrs, lnx_container_type(b, LNX_SEQUENCE, LNX_UNKNOWN, item), n->in, 2);
}

static void lower_concat(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *sequence = n->in[0];
    if (!lnx_expect(b, sequence, LNX_SEQUENCE))
        return;
    bool stacks = lnx_attr_flag(n, "new_axis");
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis")};
    int64_t count = sequence->type.dims[0];
    if (sequence->items && count > 0) {
        lnx_value *parts[MAX_KNOWN], *axes = LNX_INTS(b, attrs.axis);
        for (int64_t i = 0; i < count; i++)
            parts[i] = stacks ? lnx_reshape(b, LNX_UNSQUEEZE, sequence->items[i], axes)
                              : sequence->items[i];
        n->out[0] = lnx_emit(b, &lnx_op_concat, &attrs, parts, (size_t)count);
        return;
    }
    const lnx_tensor *item = &sequence->item->tensor;
    int rank = item->rank < 0 ? LNX_ANY_RANK : item->rank + stacks;
    int axis = attrs.axis < 0 ? attrs.axis + rank : attrs.axis;
    if (sequence->item->item || rank > LNX_MAX_RANK || (rank >= 0 && (axis < 0 || axis >= rank))) {
        lnx_invalid(b, "items of %s cannot be joined along axis %d", LNX_TYPE(item), attrs.axis);
        return;
    }
    lnx_value_type type = {.tensor = {.dtype = item->dtype, .rank = rank}};
    for (int d = 0; d < rank; d++)
        type.tensor.dims[d] = d == axis ? LNX_UNKNOWN : item->dims[d - (stacks && d > axis)];
    attrs.kind = LNX_JOIN_ITEMS;
    attrs.flags = stacks ? 0 : LNX_KEEP_DIMS;
    n->out[0] = emit(b, attrs, type, n->in, 1);
}

static void lower_optional(lnx_builder *b, lnx_node_context *n)
{
    const lnx_onnx_attribute *type = lnx_attr(n, "type");
    if (n->in[0])
        n->out[0] = lnx_make_container(b, LNX_OPTIONAL, n->in, 1);
    else if (type)
        n->out[0] = lnx_empty_container(b, LNX_OPTIONAL, lnx_port_type(b, type->declared));
    else
        lnx_invalid(b, "it needs an input or a type");
}

static void lower_has_element(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0];
    n->out[0] = x && x->type.dtype == LNX_OPTIONAL
                    ? lnx_cast(b, lnx_length_along(b, x, 0), LNX_BOOL)
                    : lnx_scalar(b, LNX_BOOL, x != NULL);
}

static void lower_get_element(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = n->in[0]->type.dtype == LNX_OPTIONAL ? lnx_item_at(b, n->in[0], NULL) : n->in[0];
}

#define ON_CONTAINERS(op, first, ...) \
    LNX_RULE(op, first, LNX_LATEST, __VA_ARGS__, .takes_containers = true)

const lnx_rule lnx_sequence_rules[] = {
    ON_CONTAINERS("ConcatFromSequence", 11, {1, 1}, {1, 1}, "axis:i! new_axis:i=0", lower_concat),
    ON_CONTAINERS("Optional", 15, {0, 1}, {1, 1}, "type:y", lower_optional),
    ON_CONTAINERS("OptionalGetElement", 15, {1, 1}, {1, 1}, "", lower_get_element),
    LNX_RULE("OptionalHasElement", 15, 17, {1, 1}, {1, 1}, "", lower_has_element,
             .takes_containers = true),
    ON_CONTAINERS("OptionalHasElement", 18, {0, 1}, {1, 1}, "", lower_has_element),
    ON_CONTAINERS("SequenceAt", 11, {2, 2}, {1, 1}, "", lower_at),
    LNX_RULE("SequenceConstruct", 11, LNX_LATEST, {1, LNX_UNBOUNDED}, {1, 1}, "", lower_construct),
    LNX_RULE("SequenceEmpty", 11, LNX_LATEST, {0, 0}, {1, 1}, "dtype:i", lower_empty),
    ON_CONTAINERS("SequenceErase", 11, {1, 2}, {1, 1}, "", lower_erase),
    ON_CONTAINERS("SequenceInsert", 11, {2, 3}, {1, 1}, "", lower_insert),
    ON_CONTAINERS("SequenceLength", 11, {1, 1}, {1, 1}, "", lower_length),
    LNX_RULE("SplitToSequence", 11, LNX_LATEST, {1, 2}, {1, 1}, "axis:i=0 keepdims:i=1",
             lower_split),
    {0},
};
