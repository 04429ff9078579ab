/* The model's own functions: which one a node calls, and the attributes that it passes. */
#include "import/importer.h"

static const char *key_for(lnx_importer *importer, const char *domain, const char *name,
                           const char *overload)
{
    overload = overload ? overload : "";
    const char *key = lnx_arena_format(&importer->arena, "%zu %zu %s%s%s", strlen(domain),
                                       strlen(name), domain, name, overload);
    return lnx_importer_text(importer, key);
}

void lnx_index_functions(lnx_importer *importer, const lnx_onnx_model *model)
{
    importer->functions.arena = &importer->arena;
    for (size_t i = 0; i < model->function_count && !importer->b.status; i++) {
        const lnx_onnx_function *function = &model->functions[i];
        const char *key = key_for(importer, function->domain, function->name, function->overload);
        if (lnx_map_get_name(&importer->functions, key))
            lnx_invalid(&importer->b, "the function \"%.200s\" is defined twice", function->name);
        lnx_importer_put_name(importer, &importer->functions, key, function);
    }
}

/* Brevitas declares its operators to PyTorch's exporter as functions that return their input. */
static bool is_placeholder(const lnx_onnx_function *function)
{
    const lnx_onnx_graph *body = &function->body;
    return *function->domain && body->node_count == 1 && strcmp(body->nodes->op, "Identity") == 0;
}

const lnx_onnx_function *lnx_function_for(lnx_importer *importer, const lnx_onnx_node *node)
{
    if (!importer->functions.count)
        return NULL;
    const lnx_onnx_function *function = lnx_map_get_name(
        &importer->functions, key_for(importer, node->domain, node->op, node->overload));
    const lnx_registered *entry = lnx_registry_find(&importer->registry, node->domain, node->op,
                                                    lnx_opset_of(importer, node->domain));
    if (!function || !entry || entry->rule->refusal)
        return function;
    if (entry->rule->is_vendor)
        return is_placeholder(function) ? NULL : function;
    return node->overload && *node->overload ? function : NULL;
}

void lnx_gather_attributes(lnx_importer *importer)
{
    const lnx_onnx_function *function = importer->frame.function;
    const lnx_onnx_node *call = importer->frame.call;
    lnx_map *named = &importer->frame.attributes;
    named->arena = &importer->arena;
    for (size_t i = 0; i < call->attribute_count + function->default_count; i++) {
        bool is_given = i < call->attribute_count;
        const lnx_onnx_attribute *a =
            is_given ? &call->attributes[i] : &function->defaults[i - call->attribute_count];
        if (a->reference)
            lnx_invalid(&importer->b, "the default of attribute %.200s has no value", a->name);
        else if (!lnx_map_get_name(named, a->name))
            lnx_importer_put_name(importer, named, a->name, a);
        else if (is_given)
            lnx_invalid(&importer->b, "attribute %.200s is given twice", a->name);
    }
}

const lnx_onnx_node *lnx_resolve_references(lnx_importer *importer, const lnx_onnx_node *node)
{
    const lnx_onnx_node *call = importer->frame.call;
    size_t first = 0;
    while (first < node->attribute_count && !node->attributes[first].reference)
        first++;
    if (first == node->attribute_count)
        return node;
    if (!call)
        lnx_invalid(&importer->b, "attribute %.200s refers to a function's, outside any function",
                    node->attributes[first].name);
    lnx_onnx_node *resolved = lnx_importer_alloc(importer, 1, sizeof *resolved);
    lnx_onnx_attribute *kept = lnx_importer_alloc(importer, node->attribute_count, sizeof *kept);
    if (!call || !resolved || !kept)
        return node;
    *resolved = *node;
    resolved->attributes = kept;
    resolved->attribute_count = 0;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const lnx_onnx_attribute *own = &node->attributes[i], *given = own;
        if (own->reference)
            given = lnx_map_get_name(&importer->frame.attributes, own->reference);
        if (!given)
            continue;
        if (own->reference && given->graph)
            lnx_unsupported(&importer->b, "a function cannot take a graph as an attribute");
        if (own->reference)
            lnx_count_passed_attribute(importer, given);
        kept[resolved->attribute_count] = *given;
        kept[resolved->attribute_count++].name = own->name;
    }
    return resolved;
}
