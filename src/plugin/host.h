/* What stands behind the structs of plugin.h. */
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

/* A call into a plugin, which hands its first member back to the host's functions. */
typedef struct lnx_host_call {
    lnx_invocation invocation;
    lnx_node_context *site; /* NULL outside an expansion. */
    lnx_status status;
    lnx_error *error;
} lnx_host_call;

/* An invocation for the node, with no tensors yet. Its attributes live as long as the module. */
lnx_invocation lnx_invocation_for(const lnx_node_context *n);

/* Without the data. tensor may be NULL. */
lnx_array lnx_array_like(const lnx_tensor *tensor);

/* Refuses a type, a rank or a size that is out of range. -1 becomes unknown. */
lnx_status lnx_read_array(const lnx_array *array, lnx_tensor *out, lnx_error *error);

/* A copy that lives as long as the module, and is aligned. Without its data after a failure. */
lnx_tensor lnx_lasting_tensor(lnx_builder *b, const lnx_tensor *tensor);

/* The rules of a plugin's operators. */
void lnx_expand_by_plugin(lnx_node_context *n);
void lnx_lower_to_plugin(lnx_builder *b, lnx_node_context *n);

/* The members of lnx_host. */
void lnx_host_add_operator(lnx_plugin *plugin, const lnx_operator *definition);
void lnx_host_apply(lnx_invocation *call, const char *name, int opset,
                    const lnx_attribute *attributes, size_t attribute_count,
                    lnx_term *const *inputs, size_t input_count, lnx_term **outputs,
                    size_t output_count);
lnx_term *lnx_host_constant(lnx_invocation *call, const lnx_array *array);
lnx_term *lnx_host_scalar(lnx_invocation *call, lnx_dtype dtype, double number);
void lnx_host_describe(lnx_invocation *call, const lnx_term *term, lnx_array *out);
