/* Operators that make a tensor without reading another's elements. */
#include "import/attributes.h"
#include "rules/lowering.h"

static void lower_constant(lnx_builder *b, lnx_node_context *n)
{
    size_t given = 0;
    for (size_t i = 0; i < n->node->attribute_count; i++) {
        if (!lnx_is_ignored_attribute(n->node->attributes[i].name)) {
            n->out[0] = lnx_attr_value(n, n->node->attributes[i].name);
            given++;
        }
    }
    if (given != 1)
        lnx_invalid(b, "it needs exactly one value attribute, but has %zu", given);
}

static void lower_constant_of_shape(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *value = lnx_attr_value(n, "value");
    if (!value)
        value = lnx_scalar(b, LNX_FLOAT32, 0);
    if (!lnx_is_single(&value->type))
        lnx_invalid(b, "value must have one element, but is %s", LNX_TYPE(&value->type));
    n->out[0] = lnx_broadcast_to(b, lnx_reshape(b, LNX_SQUEEZE, value, NULL), n->in[0]);
}

static void lower_shape(lnx_builder *b, lnx_node_context *n)
{
    int64_t start = lnx_attr_int(n, "start");
    int64_t end = lnx_attr(n, "end") ? lnx_attr_int(n, "end") : INT64_MAX;
    n->out[0] = lnx_shape(b, n->in[0]);
    if (start != 0 || end != INT64_MAX)
        n->out[0] = lnx_sublist(b, n->out[0], start, end);
}

static void lower_size(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = lnx_reduce(b, LNX_REDUCE_PRODUCT, lnx_shape(b, n->in[0]), NULL, 0);
}

const lnx_rule lnx_generate_rules[] = {
    LNX_RULE("Constant", 1, LNX_LATEST, {0, 0}, {1, 1},
             "sparse_value:t value:t value_float:f value_floats:F value_int:i value_ints:I "
             "value_string:s value_strings:S",
             lower_constant),
    LNX_RULE("ConstantOfShape", 9, LNX_LATEST, {1, 1}, {1, 1}, "value:t", lower_constant_of_shape),
    LNX_RULE("Range", 11, LNX_LATEST, {3, 3}, {1, 1}, "stash_type:i=1", lnx_lower_directly,
             .core = &lnx_op_range),
    LNX_RULE("Shape", 1, LNX_LATEST, {1, 1}, {1, 1}, "end:i start:i=0", lower_shape),
    LNX_RULE("Size", 1, LNX_LATEST, {1, 1}, {1, 1}, "", lower_size),
    {0},
};
