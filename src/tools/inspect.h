/* What the views of lnx_inspect share. */
#pragma once

#include "api/model.h"
#include "tools/writer.h"

typedef struct lnx_inspection {
    lnx_onnx_model *onnx; /* Its inputs have the shapes that were asked for. */
    const lnx_options *options;
    lnx_view view;
} lnx_inspection;

/* Imports the model, and optimizes it if asked. Free the module also after a failure. */
lnx_status lnx_inspect_module(const lnx_inspection *request, bool optimizes, lnx_module *module,
                              lnx_error *error);

/* The lnx_report_fn for the summary. Its argument is an lnx_inspection. */
lnx_status lnx_write_summary(lnx_writer *w, const void *argument, lnx_error *error);

/* Writes the graph for Graphviz, with a cluster for each region. */
void lnx_draw(lnx_writer *w, const lnx_onnx_graph *declared, lnx_module *module);
