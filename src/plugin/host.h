/* lonnx's side of the structs in plugin.h. */
#pragma once

#include "import/expand.h"
#include "lonnx/plugin.h"

extern const lnx_host lnx_the_host;

typedef struct lnx_plugin_rule {
    lnx_rule rule;
    lnx_operator definition;
} lnx_plugin_rule;

static inline const lnx_operator *lnx_definition_of(const lnx_node_context *n)
{
    return &((const lnx_plugin_rule *)n->rule)->definition;
}

/* A call into a plugin. The plugin hands the invocation back to the host's functions, which cast it
 * to this. */
typedef struct lnx_host_call {
    lnx_invocation invocation;
    lnx_node_context *expansion; /* The node that is being expanded, or NULL. */
    lnx_status status;
    lnx_error *error;
} lnx_host_call;

/* An invocation for the node, with no tensors yet. Its attributes live as long as the module. */
lnx_invocation lnx_invocation_for(const lnx_node_context *n);

/* An array with the tensor's type and shape, and no data. tensor may be NULL. */
lnx_array lnx_array_like(const lnx_tensor *tensor);

/* Turns a plugin's array into a tensor. Refuses a type, a rank or a size that is out of range. */
lnx_status lnx_read_array(const lnx_array *array, lnx_tensor *out, lnx_error *error);

/* The expand and lower functions in the rules of a plugin's operators. */
void lnx_expand_by_plugin(lnx_node_context *n);
void lnx_lower_to_plugin(lnx_builder *b, lnx_node_context *n);

/* The member add_operator of lnx_host. */
void lnx_host_add_operator(lnx_plugin *plugin, const lnx_operator *definition);
