/* Records which standard nodes stand for each node of a model, while the model is imported. */
#pragma once

#include "import/expand.h"
#include "import/importer.h"

/* A node of the exported graph, or else an initializer. */
typedef struct lnx_record {
    lnx_onnx_node node;
    lnx_onnx_tensor constant; /* The initializer, if node.op is NULL. */
    lnx_term **inputs, **outputs;
    struct lnx_body **bodies; /* By attribute: the records of its graph, if that was imported. */
    struct lnx_record *earlier;
} lnx_record;

/* The records that stand for one graph. An inlined function's are part of its caller's. */
typedef struct lnx_body {
    const lnx_onnx_graph *source;
    const char *prefix; /* The prefix of the function call that the graph is in, or NULL. */
    lnx_record *last;
    bool is_whole; /* Whether its import succeeded, and no record has taken it yet. */
} lnx_body;

typedef struct lnx_warning {
    const char *text;
    struct lnx_warning *next;
} lnx_warning;

/* How an export departs from that of lnx_export, whose style is zeroed. */
typedef struct lnx_export_style {
    int min_opset;
    /* Whether a node that is not standard stays as it is. If this is set, so does any that has no
     * expansion. */
    bool (*keeps)(const lnx_onnx_node *node);
    bool folds_large; /* Whether the import computes large constants too. Their nodes stay. */
} lnx_export_style;

/* All that a recording points to lives in its importer's arena. */
typedef struct lnx_recording {
    lnx_recording_hooks hooks; /* First, so that the importer's pointer leads to the recording. */
    int target;                /* The default domain's opset in the export. */
    int needed;     /* The opset that the expansions need. If above target, import again with it. */
    lnx_map bodies; /* From a graph to its latest lnx_body. */
    lnx_map names, warned; /* The sets of the model's names and of the warnings' texts. */
    size_t names_made;
    lnx_body *body;
    /* The current node's records. NULL while a standard rule runs, which is recorded as it is. */
    struct lnx_node_records *current;
    lnx_warning *warnings, **warnings_end;
    lnx_export_style style;
} lnx_recording;

static inline lnx_recording *lnx_recording_of(const lnx_importer *importer)
{
    return (lnx_recording *)importer->recording;
}

/* Rules in src/rules that restate an operator in the form that it took after their last opset. */
extern const lnx_rule lnx_upgrade_rules[];

/* The upgrade that a standard node of that opset needs next, or NULL. */
const lnx_rule *lnx_upgrade_for(const lnx_recording *recording, const lnx_onnx_node *node,
                                int opset);

/* Installs the hooks. Call it before lnx_importer_run. */
void lnx_start_recording(lnx_importer *importer, lnx_recording *recording,
                         const lnx_onnx_graph *graph, int target);

/* The exported name of a value in the function call with that prefix, which is NULL outside any. */
const char *lnx_exported_name(lnx_importer *importer, const char *prefix, const char *name);
