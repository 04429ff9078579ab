/* Scans a model before it is imported: finds every operator that cannot be run, so that one message
 * names them all, and bounds what calls of functions expand to. */
#include "base/budget.h"
#include "import/importer.h"

/* The default limit on the nodes that function calls add, and the limit on how deep calls and
 * subgraphs nest together. Both are round figures, which docs/safety.md promises. */
enum { MAX_EXPANDED = 500000, MAX_NESTED = 2 * LNX_MAX_NESTING };

/* Each call works through all of a function's names and lists, so a large function counts as one
 * node for this many bytes. It is a round figure, which docs/safety.md promises. */
enum { BYTES_PER_NODE = 1024 };

/* The size of a graph or a function once every call is expanded. */
typedef struct expanded_size {
    size_t own_nodes, added_nodes, depth;
} expanded_size;

typedef struct callee {
    const lnx_onnx_function *function;
    expanded_size size; /* Its depth is 0 during its own scan, which reveals recursion. */
} callee;

typedef struct scanner {
    lnx_importer *importer;
    lnx_map seen, callees;
    size_t depth;
    lnx_missing *first, **end;
} scanner;

static const char *reason_for(lnx_importer *importer, const lnx_onnx_node *node, int opset)
{
    const lnx_registered *entry =
        lnx_registry_find(&importer->registry, node->domain, node->op, opset);
    const lnx_rule *later =
        lnx_registry_standard(&importer->registry, node->domain, node->op, opset);
    if (entry)
        return entry->rule->refusal;
    if (later)
        return lnx_arena_format(&importer->arena, "it begins at opset %d", later->first);
    int last = 0;
    for (entry = lnx_map_get_name(&importer->registry, node->op); entry; entry = entry->next)
        if (strcmp(entry->domain, node->domain) == 0 && entry->rule->last > last)
            last = entry->rule->last;
    return last && last < opset
               ? lnx_arena_format(&importer->arena, "it is known up to opset %d", last)
               : NULL;
}

static void count_missing(scanner *s, const lnx_onnx_node *node, int opset)
{
    size_t domain_size = strlen(node->domain) + 1, size = domain_size + strlen(node->op);
    char *key = lnx_importer_alloc(s->importer, size + 1, 1);
    lnx_missing *fresh = lnx_importer_alloc(s->importer, 1, sizeof *fresh);
    if (!key || !fresh)
        return;
    memcpy(key, node->domain, domain_size);
    memcpy(key + domain_size, node->op, size + 1 - domain_size);
    lnx_missing *known = lnx_map_get(&s->seen, key, size);
    if (known) {
        known->count++;
        return;
    }
    *fresh = (lnx_missing){node->domain, node->op, node->name, reason_for(s->importer, node, opset),
                           opset,        1,        NULL};
    lnx_importer_put(s->importer, &s->seen, key, size, fresh);
    *s->end = fresh;
    s->end = &fresh->next;
}

static expanded_size scan_graph(scanner *s, const lnx_onnx_graph *graph);

static expanded_size scan_function(scanner *s, const lnx_onnx_function *function)
{
    lnx_importer *importer = s->importer;
    callee *known = lnx_map_get(&s->callees, &function, sizeof function);
    if (known && !known->size.depth)
        lnx_invalid(&importer->b,
                    "the function \"%.200s\" calls itself, directly or through others",
                    function->name);
    if (known)
        return known->size;
    known = lnx_importer_alloc(importer, 1, sizeof *known);
    if (!known)
        return (expanded_size){0};
    known->function = function;
    lnx_importer_put(importer, &s->callees, &known->function, sizeof function, known);
    const lnx_onnx_function *caller = importer->frame.function;
    importer->frame.function = function;
    expanded_size body = scan_graph(s, &function->body);
    importer->frame.function = caller;
    size_t own = lnx_max(body.own_nodes, function->decoded_bytes / BYTES_PER_NODE);
    return known->size = (expanded_size){0, own + body.added_nodes, body.depth};
}

static void add_size(scanner *s, expanded_size *whole, expanded_size part,
                     const lnx_onnx_node *node)
{
    whole->own_nodes += part.own_nodes;
    whole->added_nodes += part.added_nodes;
    whole->depth = lnx_max(whole->depth, 1 + part.depth);
    size_t limit = lnx_budget_limit(LNX_LIMIT_EXPANSION, MAX_EXPANDED);
    if (whole->added_nodes > limit)
        lnx_unsupported(
            &s->importer->b,
            "its functions expand beyond the limit of %zu nodes, at a call of \"%.200s\"", limit,
            node->op);
    if (s->depth - 1 + whole->depth > MAX_NESTED)
        lnx_unsupported(&s->importer->b,
                        "functions and subgraphs are nested more than %d deep, at \"%.200s\"",
                        MAX_NESTED, node->op);
}

static expanded_size scan_graph(scanner *s, const lnx_onnx_graph *graph)
{
    lnx_builder *b = &s->importer->b;
    expanded_size size = {.own_nodes = graph->node_count, .depth = 1};
    s->depth++;
    for (size_t i = 0; i < graph->node_count && !b->status && s->depth <= MAX_NESTED; i++) {
        const lnx_onnx_node *node = &graph->nodes[i];
        int opset = lnx_opset_of(s->importer, node->domain);
        const lnx_onnx_function *function = lnx_function_for(s->importer, node);
        const lnx_registered *entry =
            lnx_registry_find(&s->importer->registry, node->domain, node->op, opset);
        if (function)
            add_size(s, &size, scan_function(s, function), node);
        else if (opset < 1 && !entry)
            lnx_invalid(b,
                        "the model imports no valid opset for %.200s: if the file is truncated, "
                        "download it again",
                        node->op);
        else if (!entry || entry->rule->refusal)
            count_missing(s, node, opset);
        for (size_t j = 0; j < node->attribute_count; j++)
            if (node->attributes[j].graph)
                add_size(s, &size, scan_graph(s, node->attributes[j].graph), node);
    }
    s->depth--;
    return size;
}

void lnx_count_passed_attribute(lnx_importer *importer, const lnx_onnx_attribute *attribute)
{
    if (attribute->tensor && attribute->tensor->tensor.dtype != LNX_STRING)
        return; /* A numeric tensor's data is shared, not copied. */
    importer->passed_bytes += attribute->decoded_bytes;
    size_t limit = lnx_budget_limit(LNX_LIMIT_EXPANSION, MAX_EXPANDED);
    if (importer->passed_bytes / BYTES_PER_NODE > limit)
        lnx_unsupported(&importer->b,
                        "the attributes passed to functions expand beyond the limit of %zu KB",
                        limit);
}

lnx_missing *lnx_find_missing(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    scanner s = {.importer = importer,
                 .seen.arena = &importer->arena,
                 .callees.arena = &importer->arena,
                 .end = &s.first};
    scan_graph(&s, graph);
    return s.first;
}

void lnx_refuse_missing(lnx_importer *importer, const lnx_missing *missing)
{
    if (!missing || importer->b.status)
        return;
    lnx_error *error = importer->b.error;
    size_t count = 0;
    for (const lnx_missing *m = missing; m; m = m->next)
        count++;
    lnx_unsupported(&importer->b, "%zu unsupported operator%s", count, count == 1 ? "" : "s");
    for (const lnx_missing *m = missing; m; m = m->next) {
        lnx_error_append(error, "%s %.200s (%.200s opset %d, %zu node%s", m == missing ? ":" : ",",
                         m->op, *m->domain ? m->domain : "ai.onnx", m->opset, m->count,
                         m->count == 1 ? "" : "s");
        lnx_error_append(error, "%s%s)", m->reason ? ": " : "", m->reason ? m->reason : "");
    }
    if (*missing->first_name)
        lnx_error_append(error, "; the first is in node \"%.200s\"", missing->first_name);
}
