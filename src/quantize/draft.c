#include "quantize/draft.h"

/* onnxruntime's operators stay, since it runs them faster than their expansions, except for those
 * that hide a float layer. */
static bool keeps(const lnx_onnx_node *node)
{
    const lnx_edit_node as_standard = {.onnx = {.op = node->op, .domain = ""}};
    return strcmp(node->domain, "com.microsoft") == 0 &&
           !lnx_edit_is(&as_standard, "Attention EmbedLayerNormalization FusedConv FusedGemm "
                                      "FusedMatMul GemmFastGelu NhwcConv TransposeMatMul");
}

static void set_type(lnx_edit_value *value, const lnx_term *term)
{
    if (!value || !term || !term->value || value->type.dtype)
        return;
    value->type = term->value->type;
    if (!lnx_is_constant(term->value))
        value->type.data = NULL;
}

static void set_types(lnx_draft *draft)
{
    LNX_EDIT_EACH (node, &draft->editor) {
        const lnx_record *record = lnx_exported_record(&draft->exported, &node->onnx);
        for (size_t i = 0; record && i < node->onnx.input_count; i++)
            set_type(node->in[i].value, record->inputs[i]);
        for (size_t i = 0; record && i < node->onnx.output_count; i++)
            set_type(node->out[i], record->outputs[i]);
    }
}

static bool is_quantizable(const lnx_edit_value *value)
{
    const lnx_dtype dtype = value->type.dtype;
    return (dtype == LNX_FLOAT32 || dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16) &&
           (!value->type.data || lnx_tensor_count(&value->type));
}

static bool is_dequantized(const lnx_edit_value *value)
{
    while (lnx_edit_is(value->producer, "Cast Flatten Identity Reshape Transpose"))
        value = value->producer->in[0].value;
    return lnx_edit_is(value->producer, "DequantizeLinear");
}

/* Fills in the layer, if the node is one. */
static bool read_layer(lnx_edit_node *node, lnx_draft_layer *layer)
{
    if (!lnx_edit_is(node, "Conv ConvTranspose Gather Gemm MatMul") || !node->out[0] ||
        !is_quantizable(node->out[0]) || node->out[0]->type.data)
        return false;
    const bool is_table = lnx_edit_is(node, "Gather");
    *layer = (lnx_draft_layer){.node = node,
                               .name = *node->onnx.name ? node->onnx.name : node->out[0]->name,
                               .x = node->in[is_table].value,
                               .w = node->in[!is_table].value,
                               .is_transposed = lnx_edit_int(node, "transB", 0)};
    const lnx_tensor *w = &layer->w->type;
    const bool is_matrix = w->data && w->rank == 2;
    if (!is_quantizable(layer->w))
        return false;
    if (is_table) {
        layer->kind = LNX_KIND_TABLE;
        return is_matrix && lnx_edit_int(node, "axis", 0) % 2 == 0;
    }
    if (lnx_edit_is(node, "Conv ConvTranspose")) {
        layer->kind = lnx_edit_is(node, "Conv") ? LNX_KIND_CONV : LNX_KIND_CONV_TRANSPOSE;
        return w->data;
    }
    layer->kind = is_matrix ? LNX_KIND_DENSE : LNX_KIND_PRODUCT;
    return !is_dequantized(layer->w);
}

static void list_layers(lnx_draft *draft)
{
    size_t count = 0;
    lnx_draft_layer layer;
    LNX_EDIT_EACH (node, &draft->editor)
        count += read_layer(node, &layer);
    draft->layers = lnx_edit_alloc(&draft->editor, count, sizeof layer);
    LNX_EDIT_EACH (node, &draft->editor)
        if (draft->layers && read_layer(node, &layer))
            draft->layers[draft->layer_count++] = layer;
}

lnx_status lnx_draft_open(lnx_draft *draft, const lnx_onnx_model *source,
                          const lnx_options *options, int min_opset, lnx_error *error)
{
    *draft = (lnx_draft){.source = source};
    const lnx_export_style style = {min_opset, keeps, .folds_large = true};
    LNX_TRY(lnx_export_to_memory(source, options->plugins.first, &style, &draft->exported, error));
    draft->opset = draft->exported.recording.target;
    lnx_editor_open(&draft->editor, &draft->exported.model.graph);
    set_types(draft);
    list_layers(draft);
    return draft->editor.has_failed ? lnx_no_memory(error) : LNX_OK;
}

void lnx_draft_close(lnx_draft *draft)
{
    lnx_editor_close(&draft->editor);
    lnx_exported_free(&draft->exported);
    *draft = (lnx_draft){0};
}

static void import_domain(lnx_draft *draft, const char *domain, lnx_map *imported)
{
    lnx_onnx_model *model = &draft->model;
    if (lnx_map_get_name(imported, domain))
        return;
    lnx_onnx_opset *opsets = lnx_edit_alloc(&draft->editor, model->opset_count + 1, sizeof *opsets);
    draft->editor.has_failed |= !lnx_map_put_name(imported, domain, domain);
    if (!opsets)
        return;
    for (size_t i = 0; i < model->opset_count; i++)
        opsets[i] = model->opsets[i];
    model->opsets = opsets;
    opsets[model->opset_count++] = (lnx_onnx_opset){
        domain, *domain ? lnx_opset_of(&draft->exported.importer, domain) : draft->opset};
}

lnx_status lnx_draft_finish(lnx_draft *draft, lnx_error *error)
{
    const lnx_onnx_source *source = &draft->source->source;
    draft->model = (lnx_onnx_model){.source = {.bytes = source->bytes,
                                               .paths = source->paths,
                                               .first_external = source->first_external},
                                    .ir_version = draft->source->ir_version};
    lnx_edit_sweep(&draft->editor);
    lnx_map imported = {.arena = &draft->editor.arena};
    import_domain(draft, "", &imported);
    LNX_EDIT_EACH (node, &draft->editor)
        import_domain(draft, node->onnx.domain, &imported);
    return lnx_edit_finish(&draft->editor, &draft->model.graph, error);
}

static bool list_tensor(lnx_map *data, const lnx_onnx_tensor *t)
{
    return !t || lnx_map_put(data, (const void *)&t->tensor.data, sizeof(void *), t);
}

/* Adds the addresses of the tensors' data to a set. Returns false when memory runs out. */
static bool list_tensors(lnx_map *data, const lnx_onnx_graph *graph)
{
    bool ok = true;
    for (size_t i = 0; graph && i < graph->initializer_count; i++)
        ok &= list_tensor(data, &graph->initializers[i]);
    for (size_t i = 0; graph && i < graph->node_count; i++) {
        const lnx_onnx_node *node = &graph->nodes[i];
        for (size_t a = 0; a < node->attribute_count; a++)
            ok &= list_tensor(data, node->attributes[a].tensor) &&
                  list_tensors(data, node->attributes[a].graph);
    }
    return ok;
}

lnx_status lnx_draft_trim(lnx_draft *draft, lnx_error *error)
{
    lnx_map needed = {.arena = &draft->editor.arena};
    if (!list_tensors(&needed, &draft->model.graph))
        return lnx_no_memory(error);
    for (lnx_value *value = draft->exported.module.large_constants; value;
         value = value->next_large)
        if (!lnx_map_get(&needed, (const void *)&value->storage.data, sizeof(void *)))
            lnx_buffer_free(&value->storage);
    return LNX_OK;
}
