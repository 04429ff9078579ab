/* The importer's state, which its own files share. */
#pragma once

#include "import/expand.h"
#include "import/registry.h"

typedef struct lnx_scope {
    lnx_map terms;
    struct lnx_scope *outer;
    const char *attribute; /* The one that holds the graph, or NULL for the model's own. */
} lnx_scope;

typedef struct lnx_call_frame {
    const lnx_onnx_function *function;
    const lnx_onnx_node *call;
    const char *origin; /* The call's. */
    const char *prefix; /* Of the body's names in an export. */
    lnx_map attributes; /* The call's, and the function's defaults for the others. */
} lnx_call_frame;

typedef struct lnx_importer {
    lnx_builder b;
    lnx_arena arena;
    lnx_registry registry;
    lnx_map opsets; /* From a domain to its lnx_onnx_opset. */
    lnx_map orders; /* From a graph to its lnx_order. */
    lnx_scope *scope;
    lnx_term placeholder;
    lnx_map functions;
    size_t passed_bytes;             /* Of the attributes that functions have been given. */
    lnx_call_frame inside;           /* Zeroed outside any function. */
    struct lnx_recording *recording; /* NULL unless the model is being exported. */
} lnx_importer;

/* An error is kept in importer->b. The importer must not move, and always needs freeing. */
void lnx_importer_init(lnx_importer *importer, const lnx_onnx_model *model,
                       const lnx_registered *plugins, lnx_module *module, lnx_error *error);
void lnx_importer_free(lnx_importer *importer);

/* Imports the model's own graph. */
void lnx_importer_run(lnx_importer *importer, const lnx_onnx_graph *graph);

/* Zeroed. NULL, with the error recorded, on failure or after an earlier error. */
void *lnx_importer_alloc(lnx_importer *importer, size_t count, size_t size);

/* lnx_map_put, which records running out of memory. */
void lnx_importer_put(lnx_importer *importer, lnx_map *map, const void *key, size_t size,
                      const void *value);

lnx_term *lnx_new_term(lnx_importer *importer, lnx_value *value);

/* The current function's, or else the model's. If neither imports the domain it has opset 1, but
 * the default domain, whose operators have changed their meanings, has 0. */
int lnx_opset_of(const lnx_importer *importer, const char *domain);

/* Names a node as errors do. attribute is the one that holds its graph, or NULL. */
const char *lnx_node_label(lnx_importer *importer, const lnx_onnx_graph *graph, size_t index,
                           const char *attribute);

/* Checks the node against the rule and runs it. Gives a term for each of the node's outputs, or
 * NULL on failure. */
lnx_term **lnx_run_rule(lnx_importer *importer, const lnx_rule *rule, const lnx_onnx_node *node,
                        int opset, lnx_term *const *arguments);

/* The same, but a rule that needs a rank which is open just fails. */
lnx_term **lnx_run_rule_once(lnx_importer *importer, const lnx_rule *rule,
                             const lnx_onnx_node *node, int opset, lnx_term *const *arguments);

void lnx_index_functions(lnx_importer *importer, const lnx_onnx_model *model);

/* The model's function that the node calls, or NULL. A rule for the operator comes first. */
const lnx_onnx_function *lnx_function_for(lnx_importer *importer, const lnx_onnx_node *node);

/* Fills in the attributes of the current call. */
void lnx_gather_attributes(lnx_importer *importer);

/* The node with the current call's attributes in the place of its references to them. */
const lnx_onnx_node *lnx_resolve_references(lnx_importer *importer, const lnx_onnx_node *node);

/* A graph's nodes in an order in which each comes after those that it or its subgraphs read. */
typedef struct lnx_order {
    const lnx_onnx_graph *graph;
    size_t *nodes;
    struct lnx_free_name *free_names;
} lnx_order;

/* Refuses cycles, and names with two producers. NULL on failure. */
const lnx_order *lnx_order_of(lnx_importer *importer, const lnx_onnx_graph *graph,
                              const char *attribute);

/* An operator that has no rule to run it, and how many nodes use it. */
typedef struct lnx_missing {
    const char *domain, *op;
    const char *first_name; /* Of the first node that uses it. */
    const char *reason;     /* Or NULL. */
    int opset;
    size_t count;
    struct lnx_missing *next;
} lnx_missing;

/* In the order of their first use. It looks into subgraphs and called functions too, and refuses
 * functions that call themselves or expand beyond the limits. */
lnx_missing *lnx_find_missing(lnx_importer *importer, const lnx_onnx_graph *graph);

/* Counts a use of a call's attribute against the limit on expansion. */
void lnx_count_passed_attribute(lnx_importer *importer, const lnx_onnx_attribute *attribute);

/* Records an error that names them all, if there are any. */
void lnx_refuse_missing(lnx_importer *importer, const lnx_missing *missing);
