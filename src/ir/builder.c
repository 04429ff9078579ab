/* Makes values and nodes. Constants are in constant.c, and folding is in fold.c. */
#include "ir/builder.h"

#include <stdlib.h>

void lnx_builder_init(lnx_builder *b, lnx_module *module, lnx_error *error)
{
    *b = (lnx_builder){.module = module, .graph = &module->graph, .error = error};
    b->placeholder =
        (lnx_value){.type = {.dtype = LNX_FLOAT32, .rank = LNX_ANY_RANK}, .graph = &module->graph};
    module->small_constants.arena = &module->arena;
}

bool lnx_builder_accept(lnx_builder *b, lnx_status status)
{
    if (b->status == LNX_OK && status != LNX_OK) {
        b->status = status;
        if (b->origin)
            lnx_error_prefix(b->error, "%s", b->origin);
    }
    return b->status == LNX_OK;
}

lnx_value *lnx_reject(lnx_builder *b, lnx_status status, const char *format, ...)
{
    if (b->status == LNX_OK) {
        va_list arguments;
        va_start(arguments, format);
        lnx_error_setv(b->error, format, arguments);
        va_end(arguments);
        lnx_builder_accept(b, status);
    }
    return &b->placeholder;
}

void *lnx_builder_alloc(lnx_builder *b, size_t count, size_t size)
{
    void *memory = b->status ? NULL : lnx_arena_alloc(&b->module->arena, count, size);
    if (!memory)
        lnx_reject(b, LNX_OUT_OF_MEMORY, "out of memory");
    return memory;
}

/* Gives a value that may be a shape a list of unknown contents, for folding to fill in. */
static void add_unknown_contents(lnx_builder *b, lnx_tensor *type)
{
    if (type->dtype != LNX_INT64 || type->rank > 1 || !lnx_shape_known(type) ||
        lnx_tensor_count(type) > LNX_MAX_RANK)
        return;
    int64_t *contents = type->data = lnx_builder_alloc(b, lnx_tensor_count(type), sizeof(int64_t));
    for (size_t i = 0; contents && i < lnx_tensor_count(type); i++)
        contents[i] = LNX_UNKNOWN;
}

lnx_value *lnx_new_value(lnx_builder *b, const lnx_tensor *type)
{
    lnx_value *value = lnx_builder_alloc(b, 1, sizeof *value);
    if (!value)
        return &b->placeholder;
    value->graph = b->graph;
    value->type = *type;
    for (int axis = 0; axis < type->rank; axis++)
        if (type->dims[axis] == LNX_UNKNOWN)
            value->type.dims[axis] = LNX_UNKNOWN - (int64_t)++b->module->symbol_count;
    if (!type->data)
        add_unknown_contents(b, &value->type);
    return value;
}

/* A node that is not yet part of the graph. */
static lnx_node *draft_node(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                            lnx_value *const *inputs, size_t input_count, size_t output_count)
{
    size_t operand_count = op->traits & LNX_VARIADIC ? lnx_max(input_count, op->required)
                                                     : (size_t)op->required + op->optional;
    lnx_node *node = lnx_builder_alloc(b, 1, sizeof *node);
    lnx_value **values = lnx_builder_alloc(b, operand_count + output_count, sizeof(lnx_value *));
    if (!node || !values)
        return NULL;
    *node = (lnx_node){.op = op,
                       .in = values,
                       .out = values + operand_count,
                       .input_count = operand_count,
                       .output_count = output_count,
                       .origin = b->origin};
    if (attrs)
        lnx_copy_attrs(op, &node->attrs, attrs);
    for (size_t i = 0; i < operand_count; i++) {
        node->in[i] = i < input_count ? inputs[i] : NULL;
        if (!node->in[i] && (i < op->required || op->traits & LNX_VARIADIC)) {
            lnx_reject(b, LNX_INVALID_MODEL, "a required input is left out");
            return NULL;
        }
    }
    return node;
}

static void make_results(lnx_builder *b, lnx_node *node, const lnx_tensor *types)
{
    for (size_t i = 0; i < node->output_count; i++) {
        node->out[i] = lnx_new_value(b, &types[i]);
        if (b->status == LNX_OK)
            node->out[i]->producer = node;
    }
}

static void link_node(lnx_builder *b, lnx_node *node)
{
    for (size_t i = 0; i < node->input_count; i++)
        if (node->in[i])
            node->in[i]->uses++;
    node->serial = b->module->node_count++;
    b->graph->is_swept = false;
    node->next = b->before;
    node->previous = b->before ? b->before->previous : b->graph->last;
    *(node->previous ? &node->previous->next : &b->graph->first) = node;
    *(node->next ? &node->next->previous : &b->graph->last) = node;
}

lnx_node *lnx_append(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                     lnx_value *const *inputs, size_t input_count, const lnx_tensor *types,
                     size_t output_count)
{
    lnx_node *node = draft_node(b, op, attrs, inputs, input_count, output_count);
    if (node)
        make_results(b, node, types);
    if (!node || b->status)
        return NULL;
    link_node(b, node);
    return node;
}

void lnx_emit_all(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                  lnx_value *const *inputs, size_t input_count, lnx_value **outputs,
                  size_t output_count)
{
    lnx_node *node = draft_node(b, op, attrs, inputs, input_count, output_count);
    lnx_tensor *types = NULL;
    if (node && lnx_builder_accept(b, lnx_infer_node(node, &types, b->error)))
        make_results(b, node, types);
    free(types);
    if (node && b->status == LNX_OK && !lnx_fold(b, node, outputs) && b->status == LNX_OK) {
        link_node(b, node);
        memcpy(outputs, node->out, output_count * sizeof(lnx_value *));
    }
    for (size_t i = 0; b->status && i < output_count; i++)
        outputs[i] = &b->placeholder;
}

lnx_value *lnx_emit(lnx_builder *b, const lnx_op *op, const lnx_attrs *attrs,
                    lnx_value *const *inputs, size_t input_count)
{
    lnx_value *output = &b->placeholder;
    lnx_emit_all(b, op, attrs, inputs, input_count, &output, 1);
    return output;
}
