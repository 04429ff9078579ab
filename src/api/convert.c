/* Checking, exporting and saving a model, none of which compiles it. */
#include "api/model.h"
#include "api/overrides.h"
#include "api/source.h"
#include "export/export.h"
#include "import/importer.h"
#include "onnx/write_model.h"
#include "os/path.h"

static lnx_status check_model(const lnx_onnx_model *model, const lnx_options *options,
                              lnx_unsupported_fn *report, void *user, lnx_error *error)
{
    lnx_module module = {0};
    lnx_importer importer;
    lnx_importer_init(&importer, model, options->plugins.first, &module, error);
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
    lnx_decoded_file file;
    lnx_status status = lnx_open_file(&file, path, options, error);
    if (status == LNX_OK)
        status = check_model(&file.onnx, file.options, report, user, error);
    return lnx_close_file(&file, status, error);
}

lnx_status lnx_export(const char *path, const char *out_path, const lnx_options *options,
                      lnx_warning_fn *warn, void *user, lnx_error *error)
{
    lnx_decoded_file file;
    lnx_export_request request = {out_path, LNX_PROTOBUF_LIMIT, warn, user};
    lnx_status status = lnx_open_file(&file, path, options, error);
    if (status == LNX_OK)
        status = lnx_export_model(&file.onnx, file.options->plugins.first, &request, error);
    return lnx_close_file(&file, status, error);
}

static lnx_status save(const lnx_model *model, lnx_onnx_model *onnx, const char *path,
                       lnx_error *error)
{
    const struct lnx_override *overrides = model->options.overrides;
    LNX_TRY(lnx_origin_open(model->origin, onnx, error));
    const lnx_path_list *same = lnx_find_file(onnx->source.paths, path);
    if (same && same->path == onnx->source.path && !overrides)
        return LNX_OK;
    LNX_TRY(lnx_read_overridden(onnx, overrides, error));
    LNX_TRY(lnx_spare_inputs(onnx->source.paths, path, error));
    return lnx_onnx_copy_model(onnx, path, error);
}

lnx_status lnx_model_save(const lnx_model *model, const char *path, lnx_error *error)
{
    lnx_decoded_file file = {.path = model->label, .budget.limits = model->limits};
    lnx_status status = lnx_budget_enter(&file.budget, error);
    if (status == LNX_OK)
        status = save(model, &file.onnx, path, error);
    return lnx_close_file(&file, status, error);
}
