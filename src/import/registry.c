#include "import/registry.h"

#include "import/attributes.h"

static size_t list_rule(const lnx_rule_table *table, const lnx_rule *rule, lnx_registered *list)
{
    bool is_standard = !table->is_dialect && lnx_is_standard_domain(table->domain);
    size_t count = 0;
    for (const char *op = rule->op; op; count++) {
        if (list)
            list[count] = (lnx_registered){table->domain, rule, .is_standard = is_standard, op,
                                           table->other_domains};
        op = rule->other_names ? rule->other_names[count] : NULL;
    }
    return count;
}

size_t lnx_list_entries(const lnx_registered *plugins, lnx_registered *list)
{
    size_t count = 0;
    for (const lnx_rule_table *table = lnx_builtin_tables; table->rules; table++)
        for (const lnx_rule *rule = table->rules; rule->op; rule++)
            count += list_rule(table, rule, list ? list + count : NULL);
    for (; plugins; plugins = plugins->next, count++)
        if (list)
            list[count] = *plugins;
    return count;
}

lnx_status lnx_registry_init(lnx_registry *registry, const lnx_registered *plugins,
                             lnx_error *error)
{
    size_t count = lnx_list_entries(plugins, NULL);
    lnx_registered *list = lnx_arena_alloc(registry->arena, count, sizeof *list);
    if (!list)
        return lnx_no_memory(error);
    lnx_list_entries(plugins, list);
    for (lnx_registered *entry = list; entry < list + count; entry++) {
        entry->next = lnx_map_get_name(registry, entry->op);
        if (!lnx_map_put_name(registry, entry->op, entry))
            return lnx_no_memory(error);
    }
    return LNX_OK;
}

static bool covers(const lnx_rule *rule, int opset)
{
    return rule->first <= opset && opset <= rule->last;
}

static bool is_vendors_domain(const lnx_registered *entry, const char *domain)
{
    return !*domain || strcmp(entry->domain, domain) == 0 ||
           lnx_find_word(entry->other_domains, (lnx_string){domain, strlen(domain)}) >= 0;
}

const lnx_registered *lnx_registry_find(const lnx_registry *registry, const char *domain,
                                        const char *op, int opset)
{
    const lnx_registered *vendors = NULL, *entry = lnx_map_get_name(registry, op);
    for (; entry; entry = entry->next) {
        if (entry->rule->is_vendor)
            vendors = is_vendors_domain(entry, domain) ? entry : vendors;
        else if (covers(entry->rule, opset) && strcmp(entry->domain, domain) == 0)
            return entry;
    }
    return vendors;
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
