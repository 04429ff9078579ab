#include "export/export.h"

#include "import/attributes.h"
#include "onnx/write_model.h"

/* Graphs are assembled backwards, so that what nothing reads can be left out. */
typedef struct assembler {
    lnx_importer *importer;
    lnx_map *records;
    lnx_map read; /* The set of names that the nodes and outputs assembled so far read. */
} assembler;

static void assemble_graph(assembler *a, const lnx_onnx_graph *source, const lnx_body *body,
                           lnx_onnx_graph *graph);

static void mark_read(assembler *a, const char *name)
{
    if (*name)
        lnx_importer_put_name(a->importer, &a->read, name, name);
}

static void add_initializer(const assembler *a, lnx_onnx_graph *graph, lnx_onnx_tensor tensor,
                            const char *prefix)
{
    tensor.name = lnx_exported_name(a->importer, prefix, tensor.name);
    if (lnx_map_get_name(&a->read, tensor.name))
        graph->initializers[graph->initializer_count++] = tensor;
}

/* Puts the node in front of the graph's others. bodies may be NULL. */
static void add_node(assembler *a, lnx_onnx_graph *graph, lnx_onnx_node node,
                     lnx_body *const *bodies)
{
    bool is_read = false;
    for (size_t i = 0; i < node.output_count; i++)
        is_read |= lnx_map_get_name(&a->read, node.outputs[i]) != NULL;
    lnx_onnx_attribute *kept =
        is_read ? lnx_importer_alloc(a->importer, node.attribute_count, sizeof *kept) : NULL;
    if (!kept)
        return;
    for (size_t i = 0; i < node.input_count; i++)
        mark_read(a, node.inputs[i]);
    size_t count = 0;
    for (size_t i = 0; i < node.attribute_count; i++) {
        lnx_onnx_attribute attribute = node.attributes[i];
        lnx_onnx_graph *inner =
            attribute.graph ? lnx_importer_alloc(a->importer, 1, sizeof *inner) : NULL;
        if (inner)
            assemble_graph(a, attribute.graph, bodies ? bodies[i] : NULL, inner);
        attribute.graph = inner;
        if (lnx_recording_of(a->importer)->target < LNX_EXPANSION_OPSET ||
            !lnx_is_ignored_attribute(attribute.name))
            kept[count++] = attribute;
    }
    node.attributes = kept;
    node.attribute_count = count;
    *--graph->nodes = node;
    graph->node_count++;
}

/* A branch that is never taken has not been imported, so it can only be copied as it is. */
static void copy_nodes(assembler *a, const lnx_onnx_graph *source, lnx_onnx_graph *graph)
{
    lnx_importer *importer = a->importer;
    const lnx_order *order = lnx_order_of(importer, source, NULL);
    for (size_t i = order ? source->node_count : 0; i-- > 0;) {
        const lnx_onnx_node *node = &source->nodes[order->nodes[i]];
        int opset = lnx_opset_of(importer, node->domain);
        const lnx_registered *entry =
            lnx_registry_find(&importer->registry, node->domain, node->op, opset);
        const lnx_export_style *style = &lnx_recording_of(importer)->style;
        if (!entry || !(entry->is_standard || style->keeps) ||
            lnx_upgrade_for(lnx_recording_of(importer), node, opset))
            lnx_unsupported(&importer->b,
                            "%s is in a branch that is never taken, and so cannot be converted",
                            lnx_node_label(importer, source, order->nodes[i], NULL));
        add_node(a, graph, *node, NULL);
    }
}

static lnx_port *exported_ports(lnx_importer *importer, const lnx_port *ports, size_t count,
                                const char *prefix)
{
    lnx_port *copies = lnx_importer_alloc(importer, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++) {
        copies[i] = ports[i];
        copies[i].name = lnx_exported_name(importer, prefix, ports[i].name);
    }
    return copies;
}

static void assemble_graph(assembler *a, const lnx_onnx_graph *source, const lnx_body *body,
                           lnx_onnx_graph *graph)
{
    lnx_importer *importer = a->importer;
    const char *prefix = body ? body->prefix : NULL;
    size_t capacity = body ? 0 : source->node_count;
    for (const lnx_record *record = body ? body->last : NULL; record; record = record->earlier)
        capacity++;
    lnx_onnx_node *nodes = lnx_importer_alloc(importer, capacity, sizeof *nodes);
    *graph = (lnx_onnx_graph){
        .initializers = lnx_importer_alloc(importer, capacity + source->initializer_count,
                                           sizeof(lnx_onnx_tensor)),
        .inputs = exported_ports(importer, source->inputs, source->input_count, prefix),
        .outputs = exported_ports(importer, source->outputs, source->output_count, prefix),
        .input_count = source->input_count,
        .output_count = source->output_count,
        .encoded = source->encoded};
    if (!nodes || !graph->initializers || !graph->inputs || !graph->outputs)
        return;
    graph->nodes = nodes + capacity;
    for (size_t i = 0; i < graph->output_count; i++)
        mark_read(a, graph->outputs[i].name);
    if (!body)
        copy_nodes(a, source, graph);
    for (const lnx_record *record = body ? body->last : NULL; record; record = record->earlier) {
        if (record->node.op) {
            add_node(a, graph, record->node, record->bodies);
            lnx_importer_put(importer, a->records, &record->node.outputs, sizeof(char **), record);
        }
    }
    /* A constant is recorded beside its last reader, which may have been left out. */
    for (const lnx_record *record = body ? body->last : NULL; record; record = record->earlier)
        if (!record->node.op)
            add_initializer(a, graph, record->constant, NULL);
    for (size_t i = 0; i < source->initializer_count; i++)
        add_initializer(a, graph, source->initializers[i], prefix);
}

/* An output keeps its declared type, unless that is missing or conflicts with the inferred one. */
static lnx_port output_port(lnx_port port, const lnx_tensor *type)
{
    bool holds = port.type.rank >= 0 && !lnx_types_conflict(&port.type, type);
    return holds || lnx_is_container(type->dtype) ? port : (lnx_port){port.name, .type = *type};
}

/* The importer takes an initializer as a constant and may have folded it, so the export does not
 * list it as an input. */
static void assemble_ports(lnx_importer *importer, const lnx_onnx_graph *source,
                           lnx_onnx_graph *graph)
{
    lnx_map initialized = {.arena = &importer->arena};
    for (size_t i = 0; i < source->initializer_count; i++) {
        const char *name = source->initializers[i].name;
        lnx_importer_put_name(importer, &initialized, name, name);
    }
    graph->input_count = 0;
    for (size_t i = 0; graph->inputs && i < source->input_count; i++)
        if (!lnx_map_get_name(&initialized, source->inputs[i].name))
            graph->inputs[graph->input_count++] = source->inputs[i];
    for (size_t i = 0; graph->outputs && i < source->output_count; i++)
        graph->outputs[i] =
            output_port(source->outputs[i], &importer->b.module->graph.outputs[i]->type);
}

static void assemble_opsets(lnx_importer *importer, const lnx_onnx_model *source,
                            lnx_onnx_model *model)
{
    model->opsets = lnx_importer_alloc(importer, source->opset_count + 1, sizeof(lnx_onnx_opset));
    if (!model->opsets)
        return;
    model->opsets[model->opset_count++] = (lnx_onnx_opset){"", lnx_recording_of(importer)->target};
    for (size_t i = 0; i < source->opset_count; i++)
        if (*source->opsets[i].domain && lnx_is_standard_domain(source->opsets[i].domain))
            model->opsets[model->opset_count++] = source->opsets[i];
}

static void assemble_model(const lnx_onnx_model *source, lnx_exported *out)
{
    lnx_importer *importer = &out->importer;
    out->model.source.bytes = source->source.bytes;
    out->model.source.paths = source->source.paths;
    assembler a = {importer, &out->records, {.arena = &importer->arena}};
    assemble_graph(&a, &source->graph, out->recording.body, &out->model.graph);
    assemble_ports(importer, &source->graph, &out->model.graph);
    assemble_opsets(importer, source, &out->model);
}

/* The opset that the expansions need is known only after an import, so the model is imported again
 * whenever that opset rises. */
lnx_status lnx_export_to_memory(const lnx_onnx_model *model, const lnx_registered *plugins,
                                const lnx_export_style *style, lnx_exported *out, lnx_error *error)
{
    lnx_importer *importer = &out->importer;
    for (int target = style->min_opset > 1 ? style->min_opset : 1;;) {
        *out = (lnx_exported){.records.arena = &importer->arena};
        lnx_importer_init(importer, model, plugins, &out->module, error);
        target = (int)lnx_clamp(lnx_opset_of(importer, ""), target, INT_MAX);
        lnx_start_recording(importer, &out->recording, &model->graph, target);
        out->recording.style = *style;
        lnx_importer_run(importer, &model->graph);
        const int needed = out->recording.needed;
        if (needed == target && importer->b.status == LNX_OK)
            assemble_model(model, out);
        if (needed == target || importer->b.status)
            return importer->b.status;
        lnx_exported_free(out);
        target = needed > LNX_EXPANSION_OPSET ? needed : LNX_EXPANSION_OPSET;
    }
}

void lnx_exported_free(lnx_exported *exported)
{
    lnx_importer_free(&exported->importer);
    lnx_module_free(&exported->module);
}

const lnx_record *lnx_exported_record(const lnx_exported *exported, const lnx_onnx_node *node)
{
    return lnx_map_get(&exported->records, &node->outputs, sizeof(char **));
}

lnx_status lnx_export_model(const lnx_onnx_model *model, const lnx_registered *plugins,
                            const lnx_export_request *request, lnx_error *error)
{
    LNX_TRY(lnx_spare_inputs(model->source.paths, request->path, error));
    lnx_exported exported;
    lnx_status status =
        lnx_export_to_memory(model, plugins, &(lnx_export_style){0}, &exported, error);
    if (status == LNX_OK)
        status = lnx_onnx_write_model(&exported.model, request->path, request->inline_limit, error);
    const lnx_warning *warning = status || !request->warn ? NULL : exported.recording.warnings;
    for (; warning; warning = warning->next)
        request->warn(request->user, warning->text);
    lnx_exported_free(&exported);
    return status;
}
