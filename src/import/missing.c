/* Finds every operator of a model that cannot be run, so that one message names them all. */
#include "import/importer.h"

typedef struct survey {
    lnx_importer *importer;
    lnx_map seen;
    lnx_missing *first, **end;
} survey;

static const char *reason_for(lnx_importer *importer, const lnx_onnx_node *node, int opset)
{
    const lnx_rule *rule = lnx_registry_find(importer->registry, node->domain, node->op, opset);
    int first = lnx_registry_first_opset(importer->registry, node->domain, node->op);
    if (rule)
        return rule->refusal;
    return first > opset ? lnx_arena_format(&importer->arena, "it begins at opset %d", first)
                         : NULL;
}

static void count_missing(survey *s, const lnx_onnx_node *node, int opset)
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
    *fresh =
        (lnx_missing){node->domain, node->op, reason_for(s->importer, node, opset), opset, 1, NULL};
    lnx_importer_put(s->importer, &s->seen, key, size, fresh);
    *s->end = fresh;
    s->end = &fresh->next;
}

static void survey_graph(survey *s, const lnx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->node_count; i++) {
        const lnx_onnx_node *node = &graph->nodes[i];
        int opset = lnx_opset_of(s->importer, node->domain);
        const lnx_rule *rule =
            lnx_registry_find(s->importer->registry, node->domain, node->op, opset);
        if (!rule || rule->refusal)
            count_missing(s, node, opset);
        for (size_t j = 0; j < node->attribute_count; j++)
            if (node->attributes[j].graph)
                survey_graph(s, node->attributes[j].graph);
    }
}

lnx_missing *lnx_find_missing(lnx_importer *importer, const lnx_onnx_graph *graph)
{
    survey s = {.importer = importer, .seen.arena = &importer->arena, .end = &s.first};
    survey_graph(&s, graph);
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
}
