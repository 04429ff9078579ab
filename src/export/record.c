#include "export/record.h"

/* The records that stand for one node of the model. */
typedef struct lnx_node_records {
    const lnx_onnx_node *source;
    lnx_record *last;
} node_records;

static void reserve_name(lnx_importer *importer, const char *name)
{
    lnx_importer_put_name(importer, &lnx_recording_of(importer)->names, name, name);
}

static void reserve_names(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->input_count; i++)
        reserve_name(importer, graph->inputs[i].name);
    for (size_t i = 0; i < graph->initializer_count; i++)
        reserve_name(importer, graph->initializers[i].name);
    for (const lnx_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        for (size_t i = 0; i < node->output_count; i++)
            reserve_name(importer, node->outputs[i]);
        for (size_t i = 0; i < node->attribute_count; i++)
            if (node->attributes[i].graph)
                reserve_names(importer, node->attributes[i].graph);
    }
}

/* Lengthens the name until the model does not use it. */
static const char *unused_name(lnx_importer *importer, const char *name)
{
    while (name && lnx_map_get_name(&lnx_recording_of(importer)->names, name))
        name = lnx_arena_format(&importer->arena, "%s_", name);
    return lnx_importer_text(importer, name);
}

static const char *fresh_name(lnx_importer *importer, const char *stem)
{
    lnx_recording *recording = lnx_recording_of(importer);
    return unused_name(importer,
                       lnx_arena_format(&importer->arena, "%s.%zu", stem, recording->names_made++));
}

const char *lnx_exported_name(lnx_importer *importer, const char *prefix, const char *name)
{
    return prefix
               ? unused_name(importer, lnx_arena_format(&importer->arena, "%s/%s/", prefix, name))
               : name;
}

/* Makes a new body the current one. Gives NULL on failure. */
static lnx_body *begin_body(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    lnx_recording *recording = lnx_recording_of(importer);
    lnx_body *body = lnx_importer_alloc(importer, 1, sizeof *body);
    if (!body)
        return NULL;
    *body = (lnx_body){graph, .prefix = importer->frame.prefix};
    lnx_importer_put(importer, &recording->bodies, &body->source, sizeof(lnx_onnx_graph *), body);
    return recording->body = body;
}

static void record_subgraph(lnx_importer *importer, const lnx_onnx_graph *graph,
                            lnx_value **outputs)
{
    lnx_body *outer = lnx_recording_of(importer)->body, *body = begin_body(importer, graph);
    lnx_import_nodes(importer, graph, outputs);
    if (body)
        body->is_whole = importer->b.status == LNX_OK;
    lnx_recording_of(importer)->body = outer;
}

static void record_warning(lnx_importer *importer, const char *op, const char *text)
{
    lnx_recording *recording = lnx_recording_of(importer);
    lnx_warning *warning = lnx_importer_alloc(importer, 1, sizeof *warning);
    text = lnx_importer_text(importer, lnx_arena_format(&importer->arena, "%s: %s", op, text));
    if (!warning || lnx_map_get_name(&recording->warned, text))
        return;
    warning->text = text;
    lnx_importer_put_name(importer, &recording->warned, text, warning);
    *recording->warnings_end = warning;
    recording->warnings_end = &warning->next;
}

static void *keep(lnx_importer *importer, const void *data, size_t count, size_t size)
{
    void *copy = data ? lnx_importer_alloc(importer, count, size) : NULL;
    return copy ? memcpy(copy, data, count * size) : NULL;
}

static const char *keep_text(lnx_importer *importer, const char *text)
{
    return keep(importer, text, strlen(text) + 1, 1);
}

/* Copies an attribute deeply, since an expansion's attributes are on its stack. */
static lnx_onnx_attribute keep_attribute(lnx_importer *importer, lnx_onnx_attribute a)
{
    a.name = keep_text(importer, a.name);
    a.ints = keep(importer, a.ints, a.count, sizeof *a.ints);
    a.floats = keep(importer, a.floats, a.count, sizeof *a.floats);
    lnx_string *strings = keep(importer, a.strings, a.count, sizeof *strings);
    for (size_t i = 0; strings && i < a.count; i++)
        strings[i].data = keep(importer, strings[i].data, strings[i].size, 1);
    a.strings = strings;
    lnx_onnx_tensor *tensor = keep(importer, a.tensor, 1, sizeof *tensor);
    if (tensor)
        tensor->tensor = lnx_constant(&importer->b, &tensor->tensor)->type;
    a.tensor = tensor;
    return a;
}

static lnx_term *original_of(lnx_term *term)
{
    return term && term->original ? term->original : term;
}

/* The body from the graph's latest import, if that succeeded. A body is handed out only once, since
 * a subgraph of a function may be imported in one call and not in the next. */
static lnx_body *take_body(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    lnx_body *body =
        lnx_map_get(&lnx_recording_of(importer)->bodies, &graph, sizeof(lnx_onnx_graph *));
    if (!body || !body->is_whole)
        return NULL;
    body->is_whole = false;
    return body;
}

static void add_record(lnx_importer *importer, node_records *records, const lnx_onnx_node *node,
                       lnx_term *const *inputs, lnx_term *const *outputs)
{
    lnx_record *record = lnx_importer_alloc(importer, 1, sizeof *record);
    size_t count = node->input_count + node->output_count;
    lnx_term **terms = lnx_importer_alloc(importer, count, sizeof(lnx_term *));
    lnx_onnx_attribute *kept = lnx_importer_alloc(importer, node->attribute_count, sizeof *kept);
    lnx_body **bodies = lnx_importer_alloc(importer, node->attribute_count, sizeof(lnx_body *));
    if (!record || !terms || !kept || !bodies)
        return;
    *record =
        (lnx_record){*node, .inputs = terms, terms + node->input_count, bodies, records->last};
    records->last = record;
    for (size_t i = 0; i < count; i++)
        terms[i] = i < node->input_count ? original_of(inputs[i]) : outputs[i - node->input_count];
    for (size_t i = 0; i < node->output_count; i++)
        if (outputs[i])
            outputs[i]->is_recorded = true;
    record->node.op = keep_text(importer, node->op);
    record->node.attributes = kept;
    for (size_t i = 0; i < node->attribute_count; i++) {
        const lnx_onnx_attribute *a = &node->attributes[i];
        kept[i] = node == records->source ? *a : keep_attribute(importer, *a);
        bodies[i] = a->graph ? take_body(importer, a->graph) : NULL;
        if (a->graph && !bodies[i] && importer->frame.call)
            lnx_unsupported(&importer->b, "%s is never taken, and so cannot be converted", a->name);
    }
}

const lnx_rule *lnx_upgrade_for(const lnx_recording *recording, const lnx_onnx_node *node,
                                int opset)
{
    for (const lnx_rule *rule = lnx_upgrade_rules; rule->op && !*node->domain; rule++)
        if (opset <= rule->last && rule->last < recording->target &&
            strcmp(rule->op, node->op) == 0)
            return rule;
    return NULL;
}

/* Records a standard node, and runs the target opset's rule, which checks that the node is valid
 * there. What an expansion computes from constants becomes an initializer, and not a node. */
static lnx_term **record_applied(lnx_importer *importer, const lnx_rule *rule,
                                 const lnx_onnx_node *node, int opset, lnx_term *const *arguments)
{
    lnx_recording *recording = lnx_recording_of(importer);
    node_records *records = recording->current;
    const lnx_rule *upgrade = lnx_upgrade_for(recording, node, opset);
    if (upgrade)
        return lnx_run_rule(importer, upgrade, node, opset, arguments);
    if (!*node->domain && opset < recording->target) {
        rule = lnx_registry_standard(&importer->registry, "", node->op, recording->target);
        opset = recording->target;
    }
    if (!rule) {
        lnx_unsupported(&importer->b, "%.200s has no equivalent in opset %d", node->op, opset);
        return NULL;
    }
    if (!*node->domain && opset > recording->needed)
        recording->needed = opset;

    bool folds = node != records->source;
    recording->current = NULL;
    importer->b.folds_large = folds || recording->style.folds_large;
    lnx_term **results = lnx_run_rule(importer, rule, node, opset, arguments);
    importer->b.folds_large = false;
    recording->current = records;
    for (size_t i = 0; results && i < node->output_count; i++) {
        results[i] = *node->outputs[i] ? lnx_new_term(importer, results[i]->value) : NULL;
        folds &= !results[i] || lnx_is_constant(results[i]->value);
    }
    if (results && !folds)
        add_record(importer, records, node, arguments, results);
    return importer->b.status ? NULL : results;
}

static void add_initializer(lnx_importer *importer, lnx_record **earlier, const lnx_term *term)
{
    lnx_record *record = lnx_importer_alloc(importer, 1, sizeof *record);
    if (!record)
        return;
    *record =
        (lnx_record){.constant = {term->name, .tensor = term->value->type}, .earlier = *earlier};
    *earlier = record;
}

/* A result that has a name already keeps it, and an Identity gives it the new name too. The export
 * drops that Identity if nothing reads it. */
static void name_result(lnx_importer *importer, node_records *records, lnx_term *result,
                        const char *name)
{
    if (result->name) {
        lnx_onnx_node identity = {"", "Identity", "", .input_count = 1, .output_count = 1};
        lnx_term *copy = lnx_new_term(importer, result->value);
        copy->name = name;
        add_record(importer, records, &identity, &result, &copy);
        return;
    }
    result->name = name;
    if (!result->is_recorded)
        add_initializer(importer, &records->last, result);
}

/* Names a record's inputs or its outputs. All outputs are named first, so an input that still has
 * no name is a constant. */
static void name_values(lnx_importer *importer, node_records *records, lnx_record *record,
                        bool of_inputs)
{
    size_t count = of_inputs ? record->node.input_count : record->node.output_count;
    const char **names = lnx_importer_alloc(importer, count, sizeof(char *));
    *(of_inputs ? &record->node.inputs : &record->node.outputs) = names;
    for (size_t i = 0; names && i < count; i++) {
        lnx_term *term = of_inputs ? record->inputs[i] : record->outputs[i];
        if (term && !term->name) {
            term->name = fresh_name(importer, records->source->outputs[0]);
            if (of_inputs)
                add_initializer(importer, &record->earlier, term);
        }
        names[i] = term ? term->name : "";
    }
}

/* Gives the results the names of the node's outputs, and adds its records to the current body. */
static void record_results(lnx_importer *importer, node_records *records, lnx_term **results)
{
    const lnx_onnx_node *source = records->source;
    const char *prefix = importer->frame.prefix;
    if (records->last)
        records->last->node.name = prefix ? "" : source->name;
    for (size_t i = 0; i < source->output_count; i++) {
        if (*source->outputs[i]) {
            name_result(importer, records, original_of(results[i]),
                        lnx_exported_name(importer, prefix, source->outputs[i]));
            results[i]->name = original_of(results[i])->name;
        }
    }
    for (lnx_record *record = records->last; record; record = record->earlier)
        name_values(importer, records, record, false);
    lnx_record **earliest = &records->last;
    for (; *earliest; earliest = &(*earliest)->earlier)
        name_values(importer, records, *earliest, true);
    *earliest = lnx_recording_of(importer)->body->last;
    lnx_recording_of(importer)->body->last = records->last;
}

static lnx_term **record_node(lnx_importer *importer, const lnx_rule *rule, bool is_standard,
                              const lnx_onnx_node *node, int opset, lnx_term *const *arguments)
{
    lnx_recording *recording = lnx_recording_of(importer);
    bool stays = is_standard || (recording->style.keeps && *node->domain &&
                                 (!rule->expand || recording->style.keeps(node)));
    if (!stays && !rule->expand)
        lnx_unsupported(&importer->b, "it is not defined by standard operators, and so cannot be "
                                      "exported");
    if (importer->b.status)
        return NULL;
    node_records *outer = recording->current, records = {.source = node};
    recording->current = &records;
    lnx_term **results = stays ? record_applied(importer, rule, node, opset, arguments)
                               : lnx_run_rule(importer, rule, node, opset, arguments);
    recording->current = outer;
    if (results)
        record_results(importer, &records, results);
    return importer->b.status ? NULL : results;
}

static void record_call(lnx_importer *importer, const lnx_onnx_node *call, lnx_term **results)
{
    record_results(importer, &(node_records){.source = call}, results);
}

static bool records_applied(const lnx_importer *importer)
{
    return lnx_recording_of(importer)->current;
}

void lnx_start_recording(lnx_importer *importer, lnx_recording *recording,
                         const lnx_onnx_graph *graph, int target)
{
    const lnx_recording_hooks hooks = {.run_node = record_node,
                                       .run_applied = record_applied,
                                       .records_applied = records_applied,
                                       .import_subgraph = record_subgraph,
                                       .call_prefix = fresh_name,
                                       .value_name = lnx_exported_name,
                                       .end_call = record_call,
                                       .warn = record_warning};
    lnx_map empty = {.arena = &importer->arena};
    *recording = (lnx_recording){
        hooks, target, target, empty, empty, empty, .warnings_end = &recording->warnings};
    importer->recording = &recording->hooks;
    reserve_names(importer, graph);
    begin_body(importer, graph);
}
