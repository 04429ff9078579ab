/* Writes a model as standard ONNX: its own graph, with each expansion in its node's place. */
#pragma once

#include "import/registry.h"

typedef struct lnx_export_request {
    const char *path;
    size_t inline_limit;  /* Above this many bytes, the weights go to a file of their own. */
    lnx_warning_fn *warn; /* May be NULL. */
    void *user;
} lnx_export_request;

lnx_status lnx_export_model(const lnx_onnx_model *model, const lnx_registered *plugins,
                            const lnx_export_request *request, lnx_error *error);
