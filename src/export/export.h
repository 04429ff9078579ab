/* Writes a model as standard ONNX: its own graph, with each expansion in its node's place. */
#pragma once

#include "export/record.h"

/* An export in memory, which borrows from its source and must not move. */
typedef struct lnx_exported {
    lnx_onnx_model model; /* Its graphs are sorted, and it has no functions. */
    lnx_map records;      /* From the address of a node's outputs to its lnx_record. */
    lnx_module module;
    lnx_importer importer;
    lnx_recording recording;
} lnx_exported;

/* The result needs lnx_exported_free, also after a failure. */
lnx_status lnx_export_to_memory(const lnx_onnx_model *model, const lnx_registered *plugins,
                                const lnx_export_style *style, lnx_exported *out, lnx_error *error);
void lnx_exported_free(lnx_exported *exported);

/* What the import knows of the node's values. NULL in a branch that is never taken. */
const lnx_record *lnx_exported_record(const lnx_exported *exported, const lnx_onnx_node *node);

typedef struct lnx_export_request {
    const char *path;
    size_t inline_limit;  /* Above this many bytes, the weights go to a file of their own. */
    lnx_warning_fn *warn; /* May be NULL. */
    void *user;
} lnx_export_request;

lnx_status lnx_export_model(const lnx_onnx_model *model, const lnx_registered *plugins,
                            const lnx_export_request *request, lnx_error *error);
