/* Sequences and optionals. */
#include "base/element.h"
#include "rules/container.h"
#include "rules/lowering.h"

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
    if (lnx_expect_kind(b, n->in[0], LNX_SEQUENCE))
        n->out[0] = lnx_item_at(b, n->in[0], n->in[1]);
}

static void lower_length(lnx_builder *b, lnx_node_context *n)
{
    if (lnx_expect_kind(b, n->in[0], LNX_SEQUENCE))
        n->out[0] = lnx_length_along(b, n->in[0], 0);
}

static void lower_insert(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_sequence_insert(b, n->in[0], n->in[1], n->in[2]);
}

static void lower_erase(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_sequence_erase(b, n->in[0], n->in[1]);
}

/* Returns the sizes of SplitToSequence's parts, or NULL if their number is unknown or too large. */
static lnx_value *known_sizes(lnx_builder *b, lnx_value *split, int64_t length)
{
    if (split && split->type.rank == 1)
        return split->type.dims[0] > 0 && split->type.dims[0] <= LNX_MAX_KNOWN_ITEMS ? split : NULL;
    int64_t each = !split ? 1 : 0, sizes[LNX_MAX_KNOWN_ITEMS];
    if (lnx_is_constant(split) && split->type.rank == 0)
        each = lnx_get_int(&split->type, 0);
    if (each < 1 || length < 1 || lnx_divide_up(length, each) > LNX_MAX_KNOWN_ITEMS)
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
        lnx_value *parts[LNX_MAX_KNOWN_ITEMS];
        lnx_emit_all(b, &lnx_op_split, &attrs, (lnx_value *[]){x, sizes}, 2, parts, count);
        for (size_t i = 0; !keeps && i < count; i++)
            parts[i] = lnx_squeeze(b, parts[i], axis);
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
    attrs.container.keep_dims = keeps;
    n->out[0] = lnx_emit_container(b, attrs, lnx_container_type(b, LNX_SEQUENCE, LNX_UNKNOWN, item),
                                   n->in, 2);
}

static void lower_concat(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *sequence = n->in[0];
    if (!lnx_expect_kind(b, sequence, LNX_SEQUENCE))
        return;
    bool stacks = lnx_attr_flag(n, "new_axis");
    lnx_attrs attrs = {.axis = lnx_attr_int32(n, "axis")};
    int64_t count = sequence->type.dims[0];
    if (sequence->items && count > 0) {
        lnx_value *parts[LNX_MAX_KNOWN_ITEMS], *axes = LNX_INTS(b, attrs.axis);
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
    attrs.container.keep_dims = !stacks;
    n->out[0] = lnx_emit_container(b, attrs, type, n->in, 1);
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
