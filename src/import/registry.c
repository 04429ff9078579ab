#include "import/registry.h"

lnx_status lnx_registry_init(lnx_registry *registry, lnx_error *error)
{
    registry->by_name.arena = &registry->arena;
    for (const lnx_rule_table *table = lnx_builtin_tables; table->rules; table++)
        for (const lnx_rule *rule = table->rules; rule->op; rule++)
            LNX_TRY(lnx_registry_add(registry, table->domain, rule, error));
    return LNX_OK;
}

void lnx_registry_free(lnx_registry *registry)
{
    lnx_arena_free(&registry->arena);
    *registry = (lnx_registry){0};
}

lnx_status lnx_registry_add(lnx_registry *registry, const char *domain, const lnx_rule *rule,
                            lnx_error *error)
{
    lnx_registered *entry = lnx_arena_alloc(&registry->arena, 1, sizeof *entry);
    if (!entry)
        return lnx_no_memory(error);
    *entry = (lnx_registered){domain, rule, lnx_map_get_name(&registry->by_name, rule->op)};
    return lnx_map_put_name(&registry->by_name, rule->op, entry) ? LNX_OK : lnx_no_memory(error);
}

static bool covers(const lnx_rule *rule, int opset)
{
    return rule->first <= opset && opset <= rule->last;
}

const lnx_rule *lnx_registry_find(const lnx_registry *registry, const char *domain, const char *op,
                                  int opset)
{
    const lnx_registered *entry = lnx_map_get_name(&registry->by_name, op);
    for (; entry; entry = entry->next)
        if (covers(entry->rule, opset) && strcmp(entry->domain, domain) == 0)
            return entry->rule;
    return NULL;
}

int lnx_registry_first_opset(const lnx_registry *registry, const char *domain, const char *op)
{
    int first = 0;
    const lnx_registered *entry = lnx_map_get_name(&registry->by_name, op);
    for (; entry; entry = entry->next)
        if ((!first || entry->rule->first < first) && strcmp(entry->domain, domain) == 0)
            first = entry->rule->first;
    return first;
}

const lnx_rule *lnx_table_find(const lnx_rule *rules, const char *op, int opset)
{
    for (; rules && rules->op; rules++)
        if (covers(rules, opset) && strcmp(rules->op, op) == 0)
            return rules;
    return NULL;
}
