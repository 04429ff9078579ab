/* Opening and closing a model. */
#include <stdlib.h>

#include "api/handles.h"
#include "compile/compile.h"
#include "import/import.h"
#include "ir/form.h"
#include "kernels/kernels.h"
#include "onnx/archive.h"

static bool describe_items(lnx_arena *arena, lnx_port *port, const lnx_form *forms)
{
    size_t count = port->type.dtype == LNX_MAP ? 2 : 1;
    lnx_port *items = lnx_arena_alloc(arena, count, sizeof *items);
    port->items = items;
    for (size_t i = 0; items && i < count; i++) {
        items[i] = (lnx_port){.name = port->name, .type = forms[i].type};
        if (forms[i].item && !describe_items(arena, &items[i], forms[i].item))
            return false;
    }
    return items;
}

/* Copies a declaration out of the file, with the type that the graph really has. */
static bool copy_port(lnx_arena *arena, lnx_port *port, const lnx_port *declared,
                      const lnx_value *value)
{
    *port = (lnx_port){.name = lnx_arena_format(arena, "%s", declared->name), .type = value->type};
    port->type.data = NULL;
    if (port->type.rank < 0 && declared->type.dtype)
        lnx_set_unknown_shape(&port->type, declared->type.rank);
    for (int axis = 0; port->type.rank == declared->type.rank && axis < port->type.rank; axis++) {
        if (port->type.dims[axis] >= 0 || !declared->dim_names[axis])
            continue;
        port->dim_names[axis] = lnx_arena_format(arena, "%s", declared->dim_names[axis]);
        if (!port->dim_names[axis])
            return false;
    }
    return port->name && (!value->item || describe_items(arena, port, value->item));
}

static bool copy_ports(lnx_model *model, const lnx_onnx_graph *declared)
{
    lnx_arena *arena = &model->module.arena;
    const lnx_graph *graph = &model->module.graph;
    lnx_map initialized = {.arena = arena};
    model->inputs_by_name.arena = arena;
    model->inputs = lnx_arena_alloc(arena, declared->input_count, sizeof(lnx_port));
    model->outputs = lnx_arena_alloc(arena, declared->output_count, sizeof(lnx_port));
    bool copied = model->inputs && model->outputs;
    for (size_t i = 0; copied && i < declared->initializer_count; i++)
        copied = lnx_map_put_name(&initialized, declared->initializers[i].name, declared);
    for (size_t i = 0; copied && i < declared->input_count; i++) {
        if (lnx_map_get_name(&initialized, declared->inputs[i].name))
            continue;
        lnx_port *port = &model->inputs[model->input_count];
        copied =
            copy_port(arena, port, &declared->inputs[i], graph->inputs[model->input_count++]) &&
            lnx_map_put_name(&model->inputs_by_name, port->name, port);
    }
    for (size_t i = 0; copied && i < declared->output_count; i++)
        copied = copy_port(arena, &model->outputs[model->output_count++], &declared->outputs[i],
                           graph->outputs[i]);
    return copied;
}

lnx_status lnx_start_model(const char *label, const lnx_options *options, lnx_model **out,
                           lnx_error *error)
{
    lnx_model *model = *out = calloc(1, sizeof *model);
    if (model)
        model->label = lnx_arena_format(&model->module.arena, "%s", label);
    if (!model || !model->label)
        return lnx_no_memory(error);
    model->limits = options->limits;
    if (!options->reference)
        LNX_TRY(lnx_choose_kernels(getenv("LONNX_ISA"), &model->kernels, error));
    return lnx_threads_create(lnx_threads_for(options), &model->threads, error);
}

static lnx_status build(lnx_model *model, const lnx_onnx_model *onnx, const lnx_options *options,
                        lnx_error *error)
{
    LNX_TRY(lnx_import(onnx, options->plugins.first, &model->module, error));
    if (!copy_ports(model, &onnx->graph) || !lnx_copy_metadata(model, onnx))
        return lnx_no_memory(error);
    if (onnx->is_disposable)
        LNX_TRY(lnx_dispose_of_borrowed(&model->module, error));
    LNX_TRY(lnx_compile(&model->module, model->kernels, model->threads, &model->plan, error));
    return lnx_list_steps(model, error);
}

lnx_status lnx_model_from_onnx(const lnx_onnx_model *onnx, const char *label,
                               const lnx_options *options, lnx_model **out, lnx_error *error)
{
    lnx_model *model;
    lnx_status status = lnx_start_model(label, options, &model, error);
    if (status == LNX_OK)
        status = build(model, onnx, options, error);
    if (status != LNX_OK)
        lnx_model_close(model);
    *out = status == LNX_OK ? model : NULL;
    return status;
}

static lnx_status load(lnx_onnx_model *onnx, const char *label, const lnx_options *options,
                       lnx_model **out, lnx_error *error)
{
    lnx_error obstacle = {""};
    if (lnx_is_archive(&onnx->source))
        LNX_TRY(lnx_restore_model(&onnx->source, label, options, out, &obstacle, error));
    if (*out)
        return LNX_OK;
    LNX_TRY(lnx_onnx_read_model(onnx, error));
    LNX_TRY(lnx_choose_outputs(onnx, options, error));
    LNX_TRY(lnx_model_from_onnx(onnx, label, options, out, error));
    (*out)->recompiled = obstacle;
    return LNX_OK;
}

static bool copy_paths(lnx_model *model, const lnx_onnx_source *source)
{
    lnx_arena *arena = &model->module.arena;
    for (const lnx_path_list *entry = source->paths; entry; entry = entry->next)
        model->path_count++;
    size_t left = model->path_count;
    bool copied = (model->paths = lnx_arena_alloc(arena, left, sizeof *model->paths));
    for (const lnx_path_list *entry = source->paths; copied && entry; entry = entry->next)
        copied = (model->paths[--left] = lnx_arena_format(arena, "%s", entry->path));
    return copied;
}

const char *lnx_model_file(const lnx_model *model, size_t index)
{
    return index < model->path_count ? model->paths[index] : NULL;
}

/* Closes the source. status is that of opening it. */
static lnx_status open_source(lnx_onnx_model *onnx, lnx_status status, const char *label,
                              const lnx_options *options, lnx_model **out, lnx_error *error)
{
    *out = NULL;
    lnx_budget budget = lnx_budget_for(options);
    if (status == LNX_OK) {
        status = lnx_budget_enter(&budget, error);
        if (status == LNX_OK)
            status = load(onnx, label, options ? options : &(lnx_options){0}, out, error);
        if (*out && !copy_paths(*out, &onnx->source)) {
            lnx_model_close(*out);
            *out = NULL;
            status = lnx_no_memory(error);
        }
        status = lnx_budget_leave(&budget, status, error);
    }
    lnx_onnx_source_close(&onnx->source);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", label);
}

lnx_status lnx_model_open(const char *path, const lnx_options *options, lnx_model **out,
                          lnx_error *error)
{
    lnx_onnx_model onnx = {.is_disposable = true};
    lnx_status status = lnx_open_source(&onnx.source, path, options, error);
    return open_source(&onnx, status, path, options, out, error);
}

lnx_status lnx_model_open_memory(const void *bytes, size_t size, const lnx_options *options,
                                 lnx_model **out, lnx_error *error)
{
    lnx_onnx_model onnx = {.source.bytes = {bytes, size}};
    return open_source(&onnx, LNX_OK, "the model in memory", options, out, error);
}

void lnx_model_close(lnx_model *model)
{
    if (!model)
        return;
    lnx_threads_destroy(model->threads);
    lnx_plan_free(&model->plan);
    lnx_module_free(&model->module);
    lnx_file_close(&model->file);
    lnx_buffer_free(&model->copies[0]);
    lnx_buffer_free(&model->copies[1]);
    free(model);
}
