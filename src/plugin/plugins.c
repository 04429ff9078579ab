#include "plugin/plugins.h"

#include "import/attributes.h"
#include "os/system.h"
#include "plugin/host.h"

struct lnx_plugin {
    lnx_arena *arena;
    const char *name;
    const lnx_registered *first; /* This plugin's entries, and then the earlier plugins'. */
    lnx_status status;
    lnx_error *error;
};

static const char *fault_of(const lnx_operator *d)
{
    if (d->first_opset < 1 || d->last_opset < d->first_opset)
        return "its range of opsets is empty, or starts below 1";
    if (d->min_inputs < 0 || d->max_inputs < d->min_inputs || d->min_outputs < 1 ||
        d->max_outputs < d->min_outputs)
        return "its counts of inputs or outputs are not valid";
    if (!lnx_declarations_valid(d->attributes, "fistFIS"))
        return "its attributes are not declared as in \"alpha:f=0.5 axes:I mode:s!\"";
    if (d->expand ? d->shape || d->run : !d->shape || !d->run)
        return "it needs either expand, or shape and run";
    return NULL;
}

static lnx_status check_definition(const lnx_plugin *plugin, const lnx_operator *d)
{
    const char *fault = fault_of(d);
    if (fault)
        return lnx_fail(plugin->error, LNX_INVALID_ARGUMENT, "operator %.200s: %s", d->name, fault);
    for (const lnx_registered *other = plugin->first; other; other = other->next) {
        const lnx_rule *rule = other->rule;
        if (strcmp(rule->op, d->name) == 0 && strcmp(other->domain, d->domain) == 0 &&
            rule->first <= d->last_opset && d->first_opset <= rule->last)
            return lnx_fail(plugin->error, LNX_INVALID_ARGUMENT,
                            "operator %.200s of %.200s opset %d is already defined by plugin %s",
                            d->name, *d->domain ? d->domain : "ai.onnx",
                            rule->first > d->first_opset ? rule->first : d->first_opset,
                            other->plugin);
    }
    return LNX_OK;
}

static lnx_status add_operator(lnx_plugin *plugin, const lnx_operator *given)
{
    if (given->size != sizeof *given || !given->name || !*given->name)
        return lnx_fail(plugin->error, LNX_INVALID_ARGUMENT,
                        "an operator has no name, or its size is not that of lonnx " LNX_VERSION);
    lnx_operator d = *given;
    bool is_default = !d.domain || strcmp(d.domain, "ai.onnx") == 0;
    d.domain = lnx_arena_format(plugin->arena, "%s", is_default ? "" : d.domain);
    d.name = lnx_arena_format(plugin->arena, "%s", d.name);
    d.attributes = lnx_arena_format(plugin->arena, "%s", d.attributes ? d.attributes : "");
    d.last_opset = d.last_opset ? d.last_opset : LNX_UNBOUNDED;
    lnx_plugin_rule *rule = lnx_arena_alloc(plugin->arena, 1, sizeof *rule);
    lnx_registered *entry = lnx_arena_alloc(plugin->arena, 1, sizeof *entry);
    if (!d.domain || !d.name || !d.attributes || !rule || !entry)
        return lnx_no_memory(plugin->error);
    LNX_TRY(check_definition(plugin, &d));
    rule->definition = d;
    rule->rule = (lnx_rule)LNX_RULE(d.name, d.first_opset, d.last_opset,
                                    {d.min_inputs, d.max_inputs}, {d.min_outputs, d.max_outputs},
                                    d.attributes, .lower = d.expand ? NULL : lnx_lower_to_plugin,
                                    .expand = d.expand ? lnx_expand_by_plugin : NULL);
    *entry =
        (lnx_registered){d.domain, &rule->rule, plugin->name, .op = d.name, .next = plugin->first};
    plugin->first = entry;
    return LNX_OK;
}

void lnx_host_add_operator(lnx_plugin *plugin, const lnx_operator *definition)
{
    if (plugin->status == LNX_OK)
        plugin->status = add_operator(plugin, definition);
}

lnx_status lnx_plugins_add(lnx_plugins *plugins, const char *name, lnx_plugin_fn *entry,
                           lnx_error *error)
{
    lnx_plugin plugin = {&plugins->arena, lnx_arena_format(&plugins->arena, "%s", name),
                         plugins->first, LNX_OK, error};
    if (!plugin.name)
        return lnx_no_memory(error);
    entry(&lnx_the_host, &plugin);
    if (plugin.status != LNX_OK)
        return lnx_fail_within(error, plugin.status, "plugin %s", name);
    plugins->first = plugin.first;
    return LNX_OK;
}

/* Models outlive their options and call into the library, so it is never unloaded. */
lnx_status lnx_plugins_load(lnx_plugins *plugins, const char *path, lnx_error *error)
{
    /* Without a folder, the loader would search the system's folders. */
    const char *file =
        lnx_arena_format(&plugins->arena, "%s%s", lnx_folder_length(path) ? "" : "./", path);
    lnx_path_list *listed = lnx_arena_alloc(&plugins->arena, 1, sizeof *listed);
    if (!file || !listed)
        return lnx_no_memory(error);
    *listed = (lnx_path_list){file, plugins->paths};
    plugins->paths = listed;
    void *entry;
    lnx_error cause;
    const lnx_status status = lnx_load_symbol(file, "lnx_plugin_v1", &entry, &cause);
    if (status != LNX_OK)
        return lnx_fail(error, status, "cannot load plugin %s", cause.message);
    if (!entry)
        return lnx_fail(error, LNX_INVALID_ARGUMENT,
                        "%s is not a lonnx plugin: it does not define lnx_plugin_v1", path);
    return lnx_plugins_add(plugins, path, (lnx_plugin_fn *)entry, error);
}

lnx_status lnx_plugins_copy(lnx_plugins *plugins, const lnx_plugins *other, lnx_error *error)
{
    lnx_plugin plugin = {.arena = &plugins->arena, .error = error};
    for (const lnx_registered *entry = other->first; entry; entry = entry->next) {
        plugin.name = lnx_arena_format(&plugins->arena, "%s", entry->plugin);
        if (!plugin.name)
            return lnx_no_memory(error);
        LNX_TRY(add_operator(&plugin, &((const lnx_plugin_rule *)entry->rule)->definition));
    }
    plugins->first = plugin.first;
    return LNX_OK;
}

void lnx_plugins_free(lnx_plugins *plugins)
{
    lnx_arena_free(&plugins->arena);
    *plugins = (lnx_plugins){0};
}
