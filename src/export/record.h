/* For an export: notes which standard nodes stand for each node of the model, as it is imported. */
#pragma once

#include "import/importer.h"

/* A node of the exported graph, or else an initializer. */
typedef struct lnx_record {
    lnx_onnx_node node;
    lnx_onnx_tensor constant; /* If node.op is NULL. */
    lnx_term **inputs, **outputs;
    struct lnx_body **bodies; /* For each attribute: NULL unless it is a graph that was imported. */
    struct lnx_record *earlier;
} lnx_record;

/* The records that stand for one graph. A function's are part of its caller's. */
typedef struct lnx_body {
    const lnx_onnx_graph *source;
    const char *prefix; /* See lnx_exported_name. */
    lnx_record *last;
    bool is_whole;
} lnx_body;

/* The records that stand for one node. */
typedef struct lnx_tape {
    const lnx_onnx_node *source;
    lnx_record *last;
} lnx_tape;

typedef struct lnx_warning {
    const char *text;
    struct lnx_warning *next;
} lnx_warning;

/* It lives in its importer's arena. */
typedef struct lnx_recording {
    int target; /* The default domain's opset in the export. */
    int needed; /* Above target if an expansion needs a later one: then import again with it. */
    lnx_map bodies, names, warned;
    size_t names_made;
    lnx_body *body;
    lnx_tape *tape; /* NULL while a standard rule runs, whose own expansion is not recorded. */
    lnx_warning *warnings, **warnings_end;
} lnx_recording;

/* Rules in src/rules that restate an operator in the form that it took after their last opset. */
extern const lnx_rule lnx_upgrade_rules[];

/* The upgrade that a standard node of that opset needs next, or NULL. */
const lnx_rule *lnx_upgrade_for(const lnx_recording *recording, const lnx_onnx_node *node,
                                int opset);

void lnx_start_recording(lnx_importer *importer, lnx_recording *recording,
                         const lnx_onnx_graph *graph, int target);

/* These four do nothing unless the importer is recording. */

/* A name that the model does not use. */
const char *lnx_fresh_name(lnx_importer *importer, const char *stem);

/* A name of a function's body, as it is in the call with that prefix. Outside any, that is NULL. */
const char *lnx_exported_name(lnx_importer *importer, const char *prefix, const char *name);

/* Bracket the import of a subgraph. The first gives what the second takes. */
lnx_body *lnx_begin_body(lnx_importer *importer, const lnx_onnx_graph *graph);
void lnx_end_body(lnx_importer *importer, lnx_body *outer);

/* Gives the results the names of the source's outputs, and adds the tape to the current body. */
void lnx_record_results(lnx_importer *importer, lnx_tape *tape, lnx_term **results);

/* lnx_run_rule for a node of the model. Each result is named as the export names it. */
lnx_term **lnx_record_node(lnx_importer *importer, const lnx_rule *rule, bool is_standard,
                           const lnx_onnx_node *node, int opset, lnx_term *const *arguments);

/* lnx_run_rule for a standard node that an expansion applies. */
lnx_term **lnx_record_applied(lnx_importer *importer, const lnx_rule *rule,
                              const lnx_onnx_node *node, int opset, lnx_term *const *arguments);
