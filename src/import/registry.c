#include "import/registry.h"

static lnx_status add(lnx_registry *registry, lnx_registered entry, lnx_error *error)
{
    entry.next = lnx_map_get_name(registry, entry.rule->op);
    const lnx_registered *kept = lnx_arena_copy(registry->arena, &entry, sizeof entry);
    bool added = kept && lnx_map_put_name(registry, entry.rule->op, kept);
    return added ? LNX_OK : lnx_no_memory(error);
}

lnx_registered lnx_builtin_entry(const lnx_rule_table *table, const lnx_rule *rule)
{
    bool is_standard = !table->is_dialect && lnx_is_standard_domain(table->domain);
    return (lnx_registered){table->domain, rule, .is_standard = is_standard};
}

lnx_status lnx_registry_init(lnx_registry *registry, const lnx_registered *plugins,
                             lnx_error *error)
{
    for (const lnx_rule_table *table = lnx_builtin_tables; table->rules; table++)
        for (const lnx_rule *rule = table->rules; rule->op; rule++)
            LNX_TRY(add(registry, lnx_builtin_entry(table, rule), error));
    for (; plugins; plugins = plugins->next)
        LNX_TRY(add(registry, *plugins, error));
    return LNX_OK;
}

static bool covers(const lnx_rule *rule, int opset)
{
    return rule->first <= opset && opset <= rule->last;
}

const lnx_registered *lnx_registry_find(const lnx_registry *registry, const char *domain,
                                        const char *op, int opset)
{
    const lnx_registered *entry = lnx_map_get_name(registry, op);
    while (entry && !(covers(entry->rule, opset) && strcmp(entry->domain, domain) == 0))
        entry = entry->next;
    return entry;
}

const lnx_rule *lnx_registry_standard(const lnx_registry *registry, const char *domain,
                                      const char *op, int opset)
{
    const lnx_rule *found = NULL;
    const lnx_registered *entry = lnx_map_get_name(registry, op);
    for (; entry; entry = entry->next)
        if (entry->is_standard && entry->rule->last >= opset &&
            (!found || entry->rule->first < found->first) && strcmp(entry->domain, domain) == 0)
            found = entry->rule;
    return found;
}

const lnx_rule *lnx_table_find(const lnx_rule *rules, const char *op, int opset)
{
    for (; rules && rules->op; rules++)
        if (covers(rules, opset) && strcmp(rules->op, op) == 0)
            return rules;
    return NULL;
}
