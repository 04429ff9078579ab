#include "tools/inspect.h"

#include "api/source.h"
#include "import/import.h"
#include "passes/optimize.h"

lnx_status lnx_inspect_module(const lnx_inspection *request, bool optimizes, lnx_module *module,
                              lnx_error *error)
{
    LNX_TRY(lnx_import(request->onnx, request->options->plugins.first, module, error));
    return optimizes ? lnx_optimize(module, error) : LNX_OK;
}

static lnx_status write_graph(lnx_writer *w, const void *argument, lnx_error *error)
{
    const lnx_inspection *request = argument;
    lnx_view view = request->view;
    lnx_module module = {0};
    lnx_status status = lnx_inspect_module(
        request, view == LNX_VIEW_OPTIMIZED_IR || view == LNX_VIEW_OPTIMIZED_DOT, &module, error);
    if (status == LNX_OK && (view == LNX_VIEW_IMPORTED_IR || view == LNX_VIEW_OPTIMIZED_IR))
        lnx_print(&module, w->text);
    else if (status == LNX_OK)
        lnx_draw(w, &request->onnx->graph, &module);
    lnx_module_free(&module);
    return status;
}

static lnx_status fix_shape(lnx_onnx_graph *graph, const lnx_input_shape *shape, lnx_error *error)
{
    lnx_port *port = graph->inputs, *end = port + graph->input_count;
    while (port < end && strcmp(port->name, shape->name) != 0)
        port++;
    if (port == end || port->items)
        return lnx_fail(error, LNX_INVALID_INPUT, "there is no tensor input \"%.200s\"",
                        shape->name);
    lnx_tensor fixed = {.dtype = port->type.dtype};
    LNX_TRY(lnx_tensor_set_shape(&fixed, shape->rank, shape->dims, LNX_INVALID_INPUT, error));
    if (lnx_types_conflict(&fixed, &port->type))
        return lnx_fail(error, LNX_INVALID_INPUT, "input \"%.200s\" must be %s, not %s", port->name,
                        LNX_TYPE(&port->type), LNX_TYPE(&fixed));
    port->type = fixed;
    return LNX_OK;
}

lnx_status lnx_inspect(const char *path, const lnx_options *options, lnx_view view,
                       const lnx_input_shape *shapes, size_t shape_count, lnx_report *out,
                       lnx_error *error)
{
    *out = (lnx_report){0};
    if ((unsigned)view > LNX_VIEW_OPTIMIZED_DOT)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "there is no view %d", view);
    lnx_decoded_file file;
    lnx_inspection request = {&file.onnx, lnx_or_defaults(options), view};
    lnx_status status = lnx_open_file(&file, path, options, error);
    for (size_t i = 0; status == LNX_OK && i < shape_count; i++)
        status = fix_shape(&file.onnx.graph, &shapes[i], error);
    if (status == LNX_OK)
        status = lnx_write_report(view == LNX_VIEW_SUMMARY ? lnx_write_summary : write_graph,
                                  &request, out, error);
    return lnx_close_file(&file, status, error);
}
