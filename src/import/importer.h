/* The importer's state, which its own files share. */
#pragma once

#include "import/registry.h"

typedef struct lnx_importer lnx_importer;

/* The hooks by which an export follows the import. See export/record.h. */
typedef struct lnx_recording_hooks {
    /* Replaces lnx_run_rule for a node of the model. */
    lnx_term **(*run_node)(lnx_importer *importer, const lnx_rule *rule, bool is_standard,
                           const lnx_onnx_node *node, int opset, lnx_term *const *arguments);
    /* Replaces lnx_run_rule for a node that an expansion applies, while records_applied is true. */
    lnx_term **(*run_applied)(lnx_importer *importer, const lnx_rule *rule,
                              const lnx_onnx_node *node, int opset, lnx_term *const *arguments);
    bool (*records_applied)(const lnx_importer *importer);
    /* Replaces lnx_import_nodes for a subgraph. */
    void (*import_subgraph)(lnx_importer *importer, const lnx_onnx_graph *graph,
                            lnx_value **outputs);
    /* Gives the prefix of a function call, and with it the exported names of the body's values. */
    const char *(*call_prefix)(lnx_importer *importer, const char *function);
    const char *(*value_name)(lnx_importer *importer, const char *prefix, const char *name);
    void (*end_call)(lnx_importer *importer, const lnx_onnx_node *call, lnx_term **results);
    void (*warn)(lnx_importer *importer, const char *op, const char *text);
} lnx_recording_hooks;

/* The names that one graph or function body defines. */
typedef struct lnx_scope {
    lnx_map terms;
    struct lnx_scope *outer;
    const char *attribute; /* The attribute that holds the graph, or NULL. */
} lnx_scope;

/* One call of one of the model's functions. */
typedef struct lnx_call_frame {
    const lnx_onnx_function *function;
    const lnx_onnx_node *call;
    const char *origin; /* The calling node's label. */
    const char *prefix; /* Starts the exported names of the body's values. NULL unless exporting. */
    lnx_map attributes; /* The call's attributes, and the function's defaults for the others. */
} lnx_call_frame;

struct lnx_importer {
    lnx_builder b;
    lnx_arena arena;
    lnx_registry registry;
    lnx_map opsets; /* From a domain to its lnx_onnx_opset. */
    lnx_map orders; /* From a graph to its lnx_order. */
    const lnx_onnx_graph *main_graph;
    int channel_block; /* That of the model's NCHWc operators, or 0 until one needs it. */
    lnx_scope *scope;
    lnx_term placeholder; /* Stands for any value after an error. */
    lnx_map functions;
    size_t passed_bytes;  /* The size of all attributes passed to functions so far. */
    lnx_call_frame frame; /* The current function call. Zeroed outside any. */
    const lnx_recording_hooks *recording; /* NULL unless the model is being exported. */
};

/* An error is kept in importer->b. The importer must not move, and always needs freeing. */
void lnx_importer_init(lnx_importer *importer, const lnx_onnx_model *model,
                       const lnx_registered *plugins, lnx_module *module, lnx_error *error);
void lnx_importer_free(lnx_importer *importer);

/* Imports the model's own graph. */
void lnx_importer_run(lnx_importer *importer, const lnx_onnx_graph *graph);

/* Imports the nodes of a graph whose inputs and initializers the current scope holds. */
void lnx_import_nodes(lnx_importer *importer, const lnx_onnx_graph *graph, lnx_value **outputs);

/* Zeroed memory. NULL, with the error recorded, on failure or after an earlier error. */
void *lnx_importer_alloc(lnx_importer *importer, size_t count, size_t size);

/* Like lnx_map_put and lnx_map_put_name, but they record running out of memory. */
void lnx_importer_put(lnx_importer *importer, lnx_map *map, const void *key, size_t size,
                      const void *value);
void lnx_importer_put_name(lnx_importer *importer, lnx_map *map, const char *name,
                           const void *value);

/* Checks a result of lnx_arena_format: for NULL, records running out of memory and gives "". */
const char *lnx_importer_text(lnx_importer *importer, const char *text);

lnx_term *lnx_new_term(lnx_importer *importer, lnx_value *value);

/* The domain's opset in the current function, or else in the model. A domain that neither imports
 * gets 1, except the default domain, which gets 0 since its operators have changed meaning. */
int lnx_opset_of(const lnx_importer *importer, const char *domain);

/* Names a node as errors do. attribute is the one that holds its graph, or NULL. */
const char *lnx_node_label(lnx_importer *importer, const lnx_onnx_graph *graph, size_t index,
                           const char *attribute);

/* Checks the node against the rule and runs the rule, once for each rank if it needs one that is
 * unknown. Gives a value for each of the node's outputs, or NULL on failure. */
lnx_term **lnx_run_rule(lnx_importer *importer, const lnx_rule *rule, const lnx_onnx_node *node,
                        int opset, lnx_term *const *arguments);

/* Like lnx_run_rule, but fails if the rule needs a rank that is unknown. */
lnx_term **lnx_run_rule_once(lnx_importer *importer, const lnx_rule *rule,
                             const lnx_onnx_node *node, int opset, lnx_term *const *arguments);

void lnx_index_functions(lnx_importer *importer, const lnx_onnx_model *model);

/* The model's function that the node calls, or NULL. A rule for the operator comes first,
 * unless it is a vendor's. */
const lnx_onnx_function *lnx_function_for(lnx_importer *importer, const lnx_onnx_node *node);

/* Fills in importer->frame.attributes. */
void lnx_gather_attributes(lnx_importer *importer);

/* A copy of the node in which references to the current call's attributes are resolved. */
const lnx_onnx_node *lnx_resolve_references(lnx_importer *importer, const lnx_onnx_node *node);

/* A graph's nodes in an order in which each comes after those that it or its subgraphs read. */
typedef struct lnx_order {
    const lnx_onnx_graph *graph;
    size_t *nodes;
    struct lnx_free_name *free_names; /* The names that it reads from outer scopes. */
} lnx_order;

/* Sorts a graph topologically. Refuses cycles, and names with two producers. NULL on failure. */
const lnx_order *lnx_order_of(lnx_importer *importer, const lnx_onnx_graph *graph,
                              const char *attribute);

/* An operator that has no rule to run it, and how many nodes use it. */
typedef struct lnx_missing {
    const char *domain, *op;
    const char *first_name; /* The name of the first node that uses it. */
    const char *reason;     /* Why it cannot be run, or NULL. */
    int opset;
    size_t count;
    struct lnx_missing *next;
} lnx_missing;

/* Lists the missing operators in the order of their first use, in subgraphs and called functions
 * too. Refuses functions that call themselves or expand beyond the limits. */
lnx_missing *lnx_find_missing(lnx_importer *importer, const lnx_onnx_graph *graph);

/* Counts a use of a call's attribute against the limit on expansion. */
void lnx_count_passed_attribute(lnx_importer *importer, const lnx_onnx_attribute *attribute);

/* Records one error that names all the missing operators, if there are any. */
void lnx_refuse_missing(lnx_importer *importer, const lnx_missing *missing);
