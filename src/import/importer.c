#include "import/importer.h"

static void read_opsets(lnx_importer *importer, const lnx_onnx_model *model)
{
    for (size_t i = 0; i < model->opset_count; i++) {
        const lnx_onnx_opset *opset = &model->opsets[i];
        lnx_importer_put_name(importer, &importer->opsets, opset->domain, opset);
        if (!*opset->domain && opset->version > LNX_LATEST)
            lnx_unsupported(&importer->b,
                            "the model uses opset %" PRId64 ", and the newest that is known is %d",
                            opset->version, LNX_LATEST);
    }
}

void lnx_importer_init(lnx_importer *importer, const lnx_onnx_model *model,
                       const lnx_registered *plugins, lnx_module *module, lnx_error *error)
{
    *importer = (lnx_importer){.registry.arena = &importer->arena,
                               .opsets.arena = &importer->arena,
                               .orders.arena = &importer->arena,
                               .main_graph = &model->graph,
                               .placeholder.value = &importer->b.placeholder};
    lnx_builder_init(&importer->b, module, error);
    importer->b.unfolded = &lnx_op_dequantize; /* The passes look for quantized weights. */
    lnx_builder_accept(&importer->b, lnx_registry_init(&importer->registry, plugins, error));
    module->file_bytes = model->source.bytes.size;
    for (const lnx_external_file *file = model->source.first_external; file; file = file->next)
        module->file_bytes += file->is_alias ? 0 : file->bytes.size;
    read_opsets(importer, model);
    lnx_index_functions(importer, model);
}

void lnx_importer_free(lnx_importer *importer)
{
    lnx_arena_free(&importer->arena);
}

void *lnx_importer_alloc(lnx_importer *importer, size_t count, size_t size)
{
    void *memory = importer->b.status ? NULL : lnx_arena_alloc(&importer->arena, count, size);
    if (!memory)
        lnx_reject(&importer->b, LNX_OUT_OF_MEMORY, "out of memory");
    return memory;
}

void lnx_importer_put(lnx_importer *importer, lnx_map *map, const void *key, size_t size,
                      const void *value)
{
    if (!lnx_map_put(map, key, size, value))
        lnx_reject(&importer->b, LNX_OUT_OF_MEMORY, "out of memory");
}

void lnx_importer_put_name(lnx_importer *importer, lnx_map *map, const char *name,
                           const void *value)
{
    lnx_importer_put(importer, map, name, strlen(name), value);
}

const char *lnx_importer_text(lnx_importer *importer, const char *text)
{
    if (!text)
        lnx_reject(&importer->b, LNX_OUT_OF_MEMORY, "out of memory");
    return text ? text : "";
}

lnx_term *lnx_new_term(lnx_importer *importer, lnx_value *value)
{
    lnx_term *term = lnx_importer_alloc(importer, 1, sizeof *term);
    if (!term)
        return &importer->placeholder;
    term->value = value;
    return term;
}

int lnx_opset_of(const lnx_importer *importer, const char *domain)
{
    const lnx_onnx_function *function = importer->frame.function;
    const lnx_onnx_opset *opset = function ? lnx_map_get_name(&function->opsets, domain) : NULL;
    opset = opset ? opset : lnx_map_get_name(&importer->opsets, domain);
    return (int)lnx_clamp(opset ? opset->version : 0, *domain != 0, INT_MAX);
}

const char *lnx_node_label(lnx_importer *importer, const lnx_onnx_graph *graph, size_t index,
                           const char *attribute)
{
    const lnx_onnx_node *node = &graph->nodes[index];
    const char *label = lnx_arena_format(
        &importer->b.module->arena, "%.300s%s%.50s%snode %zu %s%.200s%s(%.200s, opset %d)",
        importer->frame.call ? importer->frame.origin : "", importer->frame.call ? ": " : "",
        attribute ? attribute : "", attribute ? " " : "", index, *node->name ? "\"" : "",
        node->name, *node->name ? "\" " : "", node->op, lnx_opset_of(importer, node->domain));
    return lnx_importer_text(importer, label);
}
