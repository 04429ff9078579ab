/* The public functions that add plugins and list the operators. */
#include <stdlib.h>

#include "api/options.h"

lnx_status lnx_options_load_plugin(lnx_options *options, const char *path, lnx_error *error)
{
    return lnx_plugins_load(&options->plugins, path, error);
}

lnx_status lnx_options_add_plugin(lnx_options *options, const char *name, lnx_plugin_fn *entry,
                                  lnx_error *error)
{
    return lnx_plugins_add(&options->plugins, name, entry, error);
}

/* Fills the list with the built-in and the plugins' entries, and counts them. list may be NULL. */
static size_t collect(const lnx_options *options, lnx_registered *list)
{
    size_t count = 0;
    for (const lnx_rule_table *table = lnx_builtin_tables; table->rules; table++)
        for (const lnx_rule *rule = table->rules; rule->op; rule++, count++)
            if (list)
                list[count] = lnx_builtin_entry(table, rule);
    for (const lnx_registered *entry = options ? options->plugins.first : NULL; entry;
         entry = entry->next, count++)
        if (list)
            list[count] = *entry;
    return count;
}

static int compare_entries(const void *left, const void *right)
{
    const lnx_registered *a = left, *b = right;
    int order = strcmp(a->domain, b->domain);
    order = order ? order : strcmp(a->rule->op, b->rule->op);
    order = order ? order : !b->plugin - !a->plugin;
    return order ? order : a->rule->first - b->rule->first;
}

lnx_status lnx_list_operators(const lnx_options *options, lnx_operator_fn *visit, void *user,
                              lnx_error *error)
{
    size_t count = collect(options, NULL);
    lnx_registered *list = calloc(count + 1, sizeof *list);
    if (!list)
        return lnx_no_memory(error);
    qsort(list, collect(options, list), sizeof *list, compare_entries);
    for (const lnx_registered *entry = list; entry < list + count; entry++) {
        const lnx_rule *rule = entry->rule;
        visit(user, &(lnx_operator_info){entry->domain, rule->op, rule->first, rule->last,
                                         rule->inputs.min, rule->inputs.max, rule->outputs.min,
                                         rule->outputs.max, rule->attributes, entry->plugin,
                                         rule->refusal, entry->is_standard,
                                         !rule->refusal && (entry->is_standard || rule->expand)});
    }
    free(list);
    return LNX_OK;
}
