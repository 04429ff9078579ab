/* Walks a model's graphs, and keeps track of what each name means. */
#include "import/import.h"

#include "import/importer.h"

static lnx_term *look_up(const lnx_scope *scope, const char *name)
{
    lnx_term *term = NULL;
    for (; scope && !term; scope = scope->outer)
        term = lnx_map_get_name(&scope->terms, name);
    return term;
}

static lnx_term *read_term(lnx_importer *importer, const char *name)
{
    lnx_term *term = look_up(importer->scope, name);
    if (term && term->refusal)
        lnx_unsupported(&importer->b, "\"%.200s\" cannot be used: %s", name, term->refusal);
    return term;
}

static void define_term(lnx_importer *importer, const char *name, const lnx_term *term)
{
    lnx_importer_put_name(importer, &importer->scope->terms, name, term);
}

static void define(lnx_importer *importer, const char *name, lnx_value *value)
{
    lnx_term *term = lnx_new_term(importer, value);
    const char *prefix = importer->frame.prefix;
    term->name = prefix ? importer->recording->value_name(importer, prefix, name) : name;
    define_term(importer, name, term);
}

static void define_initializers(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->initializer_count; i++) {
        const lnx_onnx_tensor *stored = &graph->initializers[i];
        define(importer, stored->name,
               lnx_borrowed_constant(&importer->b, &stored->tensor, stored->mapped));
    }
}

/* The rule by which a dialect takes over a standard node, or NULL. */
static const lnx_rule *find_claim(const lnx_onnx_node *node, int opset, lnx_term *const *arguments)
{
    const lnx_rule *claim = NULL;
    for (size_t i = 0; i < node->input_count && !*node->domain && !claim; i++)
        if (arguments[i] && arguments[i]->note)
            claim = lnx_table_find(arguments[i]->note->claims, node->op, opset);
    return claim;
}

static lnx_term **run_node(lnx_importer *importer, const lnx_onnx_node *node,
                           lnx_term *const *arguments)
{
    int opset = lnx_opset_of(importer, node->domain);
    const lnx_registered *entry =
        lnx_registry_find(&importer->registry, node->domain, node->op, opset);
    const lnx_rule *claim = find_claim(node, opset, arguments), *rule = claim ? claim : entry->rule;
    if (importer->recording)
        return importer->recording->run_node(importer, rule, !claim && entry->is_standard, node,
                                             opset, arguments);
    return lnx_run_rule(importer, rule, node, opset, arguments);
}

/* Inlines the function's body, and gives a value for each of the node's outputs, or NULL on
 * failure. A parameter that gets no argument is defined without an IR value. */
static lnx_term **import_call(lnx_importer *importer, const lnx_onnx_function *function,
                              const lnx_onnx_node *node, lnx_term *const *arguments)
{
    const lnx_onnx_graph *body = &function->body;
    if (node->input_count > body->input_count || node->output_count > body->output_count)
        lnx_invalid(&importer->b, "it has %zu inputs and %zu outputs, but its function %zu and %zu",
                    node->input_count, node->output_count, body->input_count, body->output_count);
    importer->b.is_malformed = importer->b.status;
    lnx_value **outputs = lnx_importer_alloc(importer, body->output_count, sizeof(lnx_value *));
    lnx_term **results = lnx_importer_alloc(importer, node->output_count, sizeof(lnx_term *));
    if (!outputs || !results)
        return NULL;
    lnx_scope scope = {.terms.arena = &importer->arena}, *outer = importer->scope;
    lnx_call_frame caller = importer->frame;
    importer->scope = &scope;
    importer->frame = (lnx_call_frame){function, node, .origin = importer->b.origin};
    if (importer->recording)
        importer->frame.prefix = importer->recording->call_prefix(importer, function->name);
    lnx_gather_attributes(importer);
    /* No shape can cause these faults, so a branch must not put them off until it is taken. */
    importer->b.is_malformed = !lnx_order_of(importer, body, NULL) || importer->b.status;
    for (size_t i = 0; i < body->input_count; i++) {
        const lnx_term *given = i < node->input_count ? arguments[i] : NULL;
        define_term(importer, body->inputs[i].name, given ? given : lnx_new_term(importer, NULL));
    }
    lnx_import_nodes(importer, body, outputs);
    importer->scope = outer;
    importer->frame = caller;
    for (size_t i = 0; i < node->output_count; i++)
        results[i] = look_up(&scope, body->outputs[i].name);
    if (importer->recording && !importer->b.status)
        importer->recording->end_call(importer, node, results);
    return importer->b.status ? NULL : results;
}

static void import_node(lnx_importer *importer, const lnx_onnx_node *node)
{
    lnx_term **arguments = lnx_importer_alloc(importer, node->input_count, sizeof(lnx_term *));
    for (size_t i = 0; arguments && i < node->input_count; i++) {
        const char *name = node->inputs[i];
        arguments[i] = *name ? read_term(importer, name) : NULL;
        if (*name && !arguments[i]) {
            lnx_invalid(&importer->b, "its input \"%.200s\" is not defined", name);
            importer->b.is_malformed = true;
        } else if (*name && !arguments[i]->value) {
            arguments[i] = NULL;
        }
    }
    node = lnx_resolve_references(importer, node);
    const lnx_onnx_function *function = lnx_function_for(importer, node);
    if (!arguments || importer->b.status)
        return;
    lnx_term **results = function ? import_call(importer, function, node, arguments)
                                  : run_node(importer, node, arguments);
    for (size_t i = 0; results && i < node->output_count; i++)
        if (*node->outputs[i])
            define_term(importer, node->outputs[i], results[i]);
}

void lnx_import_nodes(lnx_importer *importer, const lnx_onnx_graph *graph, lnx_value **outputs)
{
    lnx_builder *b = &importer->b;
    const char *origin = b->origin, *attribute = importer->scope->attribute;
    const lnx_order *order = lnx_order_of(importer, graph, attribute);
    for (size_t i = 0; order && i < graph->node_count && !b->status; i++) {
        b->origin = lnx_node_label(importer, graph, order->nodes[i], attribute);
        import_node(importer, &graph->nodes[order->nodes[i]]);
    }
    b->origin = origin;
    for (size_t i = 0; i < graph->output_count; i++) {
        const char *name = graph->outputs[i].name;
        const lnx_term *term = read_term(importer, name);
        b->is_malformed |= !term && !b->status;
        outputs[i] = term && term->value
                         ? term->value
                         : lnx_invalid(b, "the output \"%.200s\" is not defined", name);
    }
}

void lnx_inline_subgraph(lnx_node_context *n, const char *name, lnx_value *const *inputs,
                         size_t input_count, lnx_value **outputs, size_t output_count)
{
    lnx_importer *importer = n->importer;
    const lnx_onnx_graph *graph = lnx_attr(n, name)->graph;
    if (graph->input_count != input_count || graph->output_count != output_count) {
        lnx_invalid(n->b, "%s has %zu inputs and %zu outputs, but needs %zu and %zu", name,
                    graph->input_count, graph->output_count, input_count, output_count);
        n->b->is_malformed = true;
        for (size_t i = 0; i < output_count; i++)
            outputs[i] = &n->b->placeholder;
        return;
    }
    lnx_scope scope = {{.arena = &importer->arena}, importer->scope, name};
    importer->scope = &scope;
    define_initializers(importer, graph);
    for (size_t i = 0; i < input_count; i++)
        define(importer, graph->inputs[i].name, inputs[i]);
    if (importer->recording)
        importer->recording->import_subgraph(importer, graph, outputs);
    else
        lnx_import_nodes(importer, graph, outputs);
    importer->scope = scope.outer;
}

static void define_input(lnx_importer *importer, const lnx_port *port)
{
    lnx_builder *b = &importer->b;
    lnx_value_type type = lnx_port_type(b, port);
    lnx_value *value = b->graph->inputs[b->graph->input_count++] = lnx_new_value(b, &type.tensor);
    value->item = type.item;
    define(importer, port->name, value);
}

void lnx_importer_run(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    lnx_builder *b = &importer->b;
    lnx_refuse_missing(importer, lnx_find_missing(importer, graph));
    if (!graph->output_count)
        lnx_invalid(b, "the graph has no outputs");
    b->graph->inputs = lnx_builder_alloc(b, graph->input_count, sizeof(lnx_value *));
    b->graph->outputs = lnx_builder_alloc(b, graph->output_count, sizeof(lnx_value *));
    if (b->status)
        return;
    lnx_scope scope = {.terms.arena = &importer->arena};
    importer->scope = &scope;
    define_initializers(importer, graph);
    for (size_t i = 0; i < graph->input_count; i++)
        if (!look_up(&scope, graph->inputs[i].name))
            define_input(importer, &graph->inputs[i]);
    lnx_import_nodes(importer, graph, b->graph->outputs);
    while (b->graph->output_count < graph->output_count && !b->status)
        b->graph->outputs[b->graph->output_count++]->uses++;
    importer->scope = NULL;
}

lnx_status lnx_import(const lnx_onnx_model *model, const lnx_registered *plugins,
                      lnx_module *module, lnx_error *error)
{
    lnx_importer importer;
    lnx_importer_init(&importer, model, plugins, module, error);
    lnx_importer_run(&importer, &model->graph);
    if (importer.b.status == LNX_OK)
        lnx_sweep(module);
    lnx_importer_free(&importer);
    return importer.b.status;
}
