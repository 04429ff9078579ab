/* The operators that plugins have added, as rules. */
#pragma once

#include "import/registry.h"
#include "lonnx/plugin.h"
#include "os/output.h"

/* A zeroed set is empty. */
typedef struct lnx_plugins {
    lnx_arena arena;
    const lnx_registered *first;
    const lnx_path_list *paths; /* The paths of the plugins that were loaded from files. */
} lnx_plugins;

/* After a failure, none of the plugin's operators has been added. */
lnx_status lnx_plugins_add(lnx_plugins *plugins, const char *name, lnx_plugin_fn *entry,
                           lnx_error *error);
lnx_status lnx_plugins_load(lnx_plugins *plugins, const char *path, lnx_error *error);
/* Fills an empty set with the operators of another. */
lnx_status lnx_plugins_copy(lnx_plugins *plugins, const lnx_plugins *other, lnx_error *error);
void lnx_plugins_free(lnx_plugins *plugins);
