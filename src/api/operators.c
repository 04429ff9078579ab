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

static int compare_entries(const void *left, const void *right)
{
    const lnx_registered *a = left, *b = right;
    int order = strcmp(a->domain, b->domain);
    order = order ? order : strcmp(a->op, b->op);
    order = order ? order : !b->plugin - !a->plugin;
    return order ? order : a->rule->first - b->rule->first;
}

lnx_status lnx_list_operators(const lnx_options *options, lnx_operator_fn *visit, void *user,
                              lnx_error *error)
{
    const lnx_registered *plugins = options ? options->plugins.first : NULL;
    size_t count = lnx_list_entries(plugins, NULL);
    lnx_registered *list = calloc(count + 1, sizeof *list);
    if (!list)
        return lnx_no_memory(error);
    qsort(list, lnx_list_entries(plugins, list), sizeof *list, compare_entries);
    for (const lnx_registered *entry = list; entry < list + count; entry++) {
        const lnx_rule *rule = entry->rule;
        visit(user, &(lnx_operator_info){entry->domain, entry->op, rule->first, rule->last,
                                         rule->inputs.min, rule->inputs.max, rule->outputs.min,
                                         rule->outputs.max, rule->attributes, entry->plugin,
                                         rule->refusal, entry->is_standard,
                                         !rule->refusal && (entry->is_standard || rule->expand)});
    }
    free(list);
    return LNX_OK;
}
