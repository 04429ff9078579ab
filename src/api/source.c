#include "api/source.h"

#include "lnx/container.h"

lnx_status lnx_open_source(lnx_onnx_source *source, const char *path, const lnx_options *options,
                           lnx_error *error)
{
    LNX_TRY(lnx_onnx_source_open(source, path, options->maps ? LNX_MAPPED : LNX_READ, error));
    for (const lnx_path_list *p = options->plugins.paths; p; p = p->next)
        if (!lnx_onnx_source_list(source, p->path))
            return lnx_no_memory(error);
    return lnx_threads_create(lnx_threads_for(options), &source->threads, error);
}

lnx_status lnx_read_file(lnx_onnx_model *onnx, const char *path, const lnx_options *options,
                         lnx_error *error)
{
    LNX_TRY(lnx_open_source(&onnx->source, path, options, error));
    return lnx_read_model(onnx, error);
}

lnx_status lnx_open_file(lnx_decoded_file *file, const char *path, const lnx_options *options,
                         lnx_error *error)
{
    options = lnx_or_defaults(options);
    *file = (lnx_decoded_file){.path = path, .options = options, .budget.limits = options->limits};
    LNX_TRY(lnx_budget_enter(&file->budget, error));
    return lnx_read_file(&file->onnx, path, options, error);
}

lnx_status lnx_close_file(lnx_decoded_file *file, lnx_status status, lnx_error *error)
{
    status = lnx_budget_leave(&file->budget, status, error);
    lnx_onnx_source_close(&file->onnx.source);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", file->path);
}
