/* Checking and exporting a model, neither of which compiles it. */
#include "api/handles.h"
#include "export/export.h"
#include "import/importer.h"
#include "onnx/write_model.h"

lnx_status lnx_open_source(lnx_onnx_source *source, const char *path, const lnx_options *options,
                           lnx_error *error)
{
    const lnx_access access = options && options->maps ? LNX_MAPPED : LNX_READ;
    LNX_TRY(lnx_onnx_source_open(source, path, access, error));
    for (const lnx_path_list *p = options ? options->plugins.paths : NULL; p; p = p->next)
        if (!lnx_onnx_source_list(source, p->path))
            return lnx_no_memory(error);
    return lnx_threads_create(lnx_threads_for(options), &source->threads, error);
}

lnx_status lnx_read_file(lnx_onnx_model *onnx, const char *path, const lnx_options *options,
                         lnx_error *error)
{
    LNX_TRY(lnx_open_source(&onnx->source, path, options, error));
    return lnx_onnx_read_model(onnx, error);
}

lnx_status lnx_open_file(lnx_open_model *file, const char *path, const lnx_options *options,
                         lnx_error *error)
{
    *file = (lnx_open_model){.path = path, .budget = lnx_budget_for(options)};
    LNX_TRY(lnx_budget_enter(&file->budget, error));
    return lnx_read_file(&file->onnx, path, options, error);
}

lnx_status lnx_close_file(lnx_open_model *file, lnx_status status, lnx_error *error)
{
    status = lnx_budget_leave(&file->budget, status, error);
    lnx_onnx_source_close(&file->onnx.source);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", file->path);
}

static lnx_status check_model(const lnx_onnx_model *model, const lnx_options *options,
                              lnx_unsupported_fn *report, void *user, lnx_error *error)
{
    lnx_module module = {0};
    lnx_importer importer;
    lnx_importer_init(&importer, model, options ? options->plugins.first : NULL, &module, error);
    for (const lnx_missing *m = report ? lnx_find_missing(&importer, &model->graph) : NULL; m;
         m = m->next)
        report(user, m->domain, m->op, m->opset, m->count, m->reason);
    lnx_importer_run(&importer, &model->graph);
    lnx_importer_free(&importer);
    lnx_module_free(&module);
    return importer.b.status;
}

lnx_status lnx_check(const char *path, const lnx_options *options, lnx_unsupported_fn *report,
                     void *user, lnx_error *error)
{
    lnx_open_model file;
    lnx_status status = lnx_open_file(&file, path, options, error);
    if (status == LNX_OK)
        status = check_model(&file.onnx, options, report, user, error);
    return lnx_close_file(&file, status, error);
}

lnx_status lnx_export(const char *path, const char *out_path, const lnx_options *options,
                      lnx_warning_fn *warn, void *user, lnx_error *error)
{
    lnx_open_model file;
    lnx_export_request request = {out_path, LNX_PROTOBUF_LIMIT, warn, user};
    lnx_status status = lnx_open_file(&file, path, options, error);
    if (status == LNX_OK)
        status =
            lnx_export_model(&file.onnx, options ? options->plugins.first : NULL, &request, error);
    return lnx_close_file(&file, status, error);
}
