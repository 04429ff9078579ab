/* Writing a compiled file, and opening a model from its plan. */
#include "api/model.h"
#include "api/overrides.h"
#include "api/source.h"
#include "lnx/stored.h"

/* Why no stored plan can serve these options, or NULL. */
static const char *find_obstacle(const lnx_model *model, const lnx_options *options)
{
    if (!model->kernels)
        return "the reference evaluator runs the model as it is written";
    if (options->last_row)
        return "only an output's last row is asked for";
    if (options->has_seed || lnx_overrides_change_plan(options->overrides))
        return "a dimension, an initializer or the seed is set";
    return options->plugins.first ? "a plugin is loaded" : NULL;
}

static lnx_status adopt_ports(lnx_model *model, const lnx_stored *stored, lnx_error *error)
{
    model->inputs = stored->inputs;
    model->outputs = stored->outputs;
    model->input_count = model->module.graph.input_count;
    model->output_count = model->module.graph.output_count;
    model->overridable_count = stored->overridable_count;
    model->inputs_by_name.arena = &model->module.arena;
    for (size_t i = 0; i < lnx_key_size(model); i++)
        if (!lnx_map_put_name(&model->inputs_by_name, model->inputs[i].name, &model->inputs[i]))
            return lnx_no_memory(error);
    return LNX_OK;
}

/* Replaces the model by one with the outputs that the options name, if it has all of those. */
static lnx_status narrow(lnx_model **model, const lnx_options *options, lnx_error *obstacle,
                         lnx_error *error)
{
    lnx_model *whole = *model, *part;
    const size_t count = options->output_count;
    size_t *indices = lnx_arena_alloc(&whole->module.arena, count, sizeof *indices);
    lnx_port *ports = lnx_arena_alloc(&whole->module.arena, count, sizeof *ports);
    if (!indices || !ports)
        return lnx_no_memory(error);
    for (size_t i = 0; i < count; i++) {
        while (indices[i] < whole->output_count &&
               strcmp(whole->outputs[indices[i]].name, options->outputs[i]) != 0)
            indices[i]++;
        if (indices[i] == whole->output_count)
            return lnx_fail(obstacle, LNX_OK, "an inner tensor is asked for");
        ports[i] = whole->outputs[indices[i]];
    }
    const lnx_status status = lnx_model_of_subset(whole, indices, count, &part, error);
    if (part) {
        part->whole = whole;
        part->outputs = ports;
        *model = part;
    }
    return status;
}

/* Leaves the model unfinished if there is an obstacle to using the stored plan. */
static lnx_status restore(lnx_model **out, lnx_onnx_source *source, const lnx_options *options,
                          lnx_error *obstacle, lnx_error *error)
{
    lnx_model *model = *out;
    const char *reason = find_obstacle(model, options);
    if (reason)
        return lnx_fail(obstacle, LNX_OK, "%s", reason);
    lnx_stored stored = {.module = &model->module,
                         .plan = &model->plan,
                         .metadata = &model->metadata,
                         .kernels = model->kernels};
    LNX_TRY(lnx_load_plan(&stored, source, model->copies, obstacle, error));
    if (*obstacle->message)
        return LNX_OK;
    LNX_TRY(adopt_ports(model, &stored, error));
    LNX_TRY(options->output_count ? narrow(out, options, obstacle, error)
                                  : lnx_list_steps(model, error));
    if (*obstacle->message)
        return LNX_OK;
    lnx_file_close_descriptor(&source->file);
    (*out)->file = source->file;
    source->file = (lnx_file){0};
    return LNX_OK;
}

lnx_status lnx_restore_model(lnx_onnx_source *source, const char *label, const lnx_options *options,
                             lnx_model **out, lnx_error *obstacle, lnx_error *error)
{
    lnx_status status = lnx_start_model(label, options, out, error);
    if (status == LNX_OK)
        status = restore(out, source, options, obstacle, error);
    if (status != LNX_OK || *obstacle->message) {
        lnx_model_close(*out);
        *out = NULL;
    }
    return status;
}

static lnx_status write_model(lnx_model *model, const lnx_onnx_source *source, const char *path,
                              const lnx_options *options, lnx_error *error)
{
    /* A model with a plugin gets no plan, since the plugin's code may change while the key does
     * not. */
    bool has_plan =
        model->kernels && !options->plugins.first && lnx_can_store(&model->module.graph);
    lnx_stored stored = {&model->module,   &model->plan,   model->inputs,           model->outputs,
                         &model->metadata, model->kernels, model->overridable_count};
    return lnx_archive_write(path, source, has_plan ? LNX_PLAN_SECTIONS : 0, lnx_write_plan,
                             &stored, error);
}

/* Refuses to write over an input. A compiled file may replace itself, since the new one holds the
 * same model. */
static lnx_status spare_inputs(const lnx_onnx_source *source, const char *path, lnx_error *error)
{
    if (source->is_archive && !lnx_is_stream(path) &&
        lnx_find_file(&(lnx_path_list){source->path, NULL}, path))
        return LNX_OK;
    return lnx_spare_inputs(source->paths, path, error);
}

lnx_status lnx_compile_file(const char *path, const char *out_path, const lnx_options *options,
                            lnx_error *error)
{
    lnx_decoded_file file;
    lnx_model *model = NULL;
    lnx_status status = lnx_open_file(&file, path, options, error);
    file.onnx.is_disposable = true;
    if (status == LNX_OK)
        status = spare_inputs(&file.onnx.source, out_path, error);
    lnx_options whole = *file.options;
    whole.last_row = whole.has_seed = false; /* A compiled file has its model as it is. */
    if (status == LNX_OK)
        status = lnx_model_from_onnx(&file.onnx, path, &whole, &model, error);
    if (status == LNX_OK)
        status = write_model(model, &file.onnx.source, out_path, file.options, error);
    status = lnx_close_file(&file, status, error);
    lnx_model_close(model);
    return status;
}

const char *lnx_model_recompiled(const lnx_model *model)
{
    return *model->recompiled.message ? model->recompiled.message : NULL;
}
