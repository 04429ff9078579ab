/* Compiles a model again, for inputs that its own plan cannot take. model.h describes the key. */
#include <stdlib.h>

#include "api/model.h"
#include "import/import.h"
#include "lnx/container.h"
#include "os/system.h"

void lnx_give_axes(lnx_tensor *scalar, uint8_t entry)
{
    scalar->rank = entry - LNX_VARIED;
    for (int axis = 0; axis < scalar->rank; axis++)
        scalar->dims[axis] = 1;
}

/* ---- Compiling ---- */

/* The index of an input in the key, or SIZE_MAX if the model has no such input. */
static size_t key_index_of(const lnx_model *model, const char *name)
{
    const lnx_port *port = lnx_map_get_name(&model->inputs_by_name, name);
    return port ? (size_t)(port - model->inputs) : SIZE_MAX;
}

static bool is_overridden(const lnx_model *model, const uint8_t *key, size_t index)
{
    return index != SIZE_MAX && index >= model->input_count && key[index];
}

/* Removes the initializers that the key overrides. Gives whether there were any. */
static bool drop_overridden(lnx_onnx_graph *graph, const lnx_model *model, const uint8_t *key)
{
    const size_t count = graph->initializer_count;
    graph->initializer_count = 0;
    for (size_t i = 0; i < count; i++)
        if (!is_overridden(model, key, key_index_of(model, graph->initializers[i].name)))
            graph->initializers[graph->initializer_count++] = graph->initializers[i];
    return graph->initializer_count < count;
}

/* Declares the types of the inputs that the key varies. Gives whether any scalar got axes. */
static bool declare_inputs(lnx_onnx_graph *graph, const lnx_model *model, const uint8_t *key,
                           bool with_axes)
{
    bool has_axes = false;
    for (lnx_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++) {
        const size_t index = key_index_of(model, port->name);
        if (index == SIZE_MAX || !key[index])
            continue;
        port->type = model->inputs[index].type;
        if (with_axes && key[index] > LNX_VARIED) {
            lnx_give_axes(&port->type, key[index]);
            has_axes = true;
        }
    }
    return has_axes;
}

/* Whether the graph is still valid, and some output may have another shape than the model's. */
static lnx_status changes_outputs(const lnx_onnx_model *onnx, const lnx_model *model, bool *changes,
                                  lnx_error *error)
{
    lnx_module module = {0};
    const lnx_status status = lnx_import(onnx, model->options.plugins.first, &module, error);
    *changes = false;
    for (size_t i = 0; status == LNX_OK && i < model->output_count; i++) {
        const lnx_tensor *type = &module.graph.outputs[i]->type, *own = &model->outputs[i].type;
        *changes |= model->outputs[i].items || own->rank < 0 || lnx_types_conflict(type, own) ||
                    type->rank != own->rank;
    }
    lnx_module_free(&module);
    return status == LNX_OUT_OF_MEMORY ? status : LNX_OK;
}

static lnx_status refuse_plan(lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_MODEL, "the compiled file's plan is not that of its model");
}

static lnx_status match_ports(lnx_variant *variant, const lnx_model *parent, lnx_error *error)
{
    lnx_model *model = variant->model;
    variant->key_indices =
        lnx_arena_alloc(&model->module.arena, model->input_count, sizeof(size_t));
    if (!variant->key_indices)
        return lnx_no_memory(error);
    for (size_t i = 0; i < model->input_count; i++) {
        const size_t index = variant->key_indices[i] = key_index_of(parent, model->inputs[i].name);
        if (index >= parent->input_count && !is_overridden(parent, variant->key, index))
            return refuse_plan(error);
    }
    for (size_t i = 0; i < model->output_count; i++)
        if (model->outputs[i].type.dtype != parent->outputs[i].type.dtype)
            return refuse_plan(error);
    return LNX_OK;
}

/* Makes each random step share its count of draws with the same step of the parent, so that a
 * seed's numbers do not repeat. */
static void share_draws(const lnx_model *model, const lnx_model *parent)
{
    for (size_t s = 0, peer = 0; s < model->step_count; s++) {
        if (!model->steps[s]->draws)
            continue;
        while (peer < parent->step_count && !parent->steps[peer]->draws)
            peer++;
        if (peer < parent->step_count)
            ((lnx_step *)model->steps[s])->draws = parent->steps[peer++]->draws;
    }
}

/* A scalar's axes are compiled in only if an output inherits them, as it does in onnxruntime.
 * Otherwise a second copy of the weights would buy nothing. */
static lnx_status compile(lnx_variant *variant, const lnx_model *parent, lnx_onnx_model *onnx,
                          lnx_error *error)
{
    LNX_TRY(lnx_origin_open(parent->origin, onnx, error));
    LNX_TRY(lnx_read_model(onnx, error));
    LNX_TRY(lnx_choose_outputs(onnx, &parent->options, error));
    if (onnx->graph.output_count != parent->output_count)
        return refuse_plan(error);
    const bool overrides = drop_overridden(&onnx->graph, parent, variant->key);
    bool with_axes = declare_inputs(&onnx->graph, parent, variant->key, true);
    if (with_axes)
        LNX_TRY(changes_outputs(onnx, parent, &with_axes, error));
    if (!overrides && !with_axes)
        return LNX_OK;
    declare_inputs(&onnx->graph, parent, variant->key, with_axes);
    lnx_options options = parent->options;
    options.parent = parent;
    LNX_TRY(lnx_model_from_onnx(onnx, parent->label, &options, &variant->model, error));
    share_draws(variant->model, parent);
    return match_ports(variant, parent, error);
}

static lnx_status create(const lnx_model *parent, const uint8_t *key, lnx_variant **out,
                         lnx_error *error)
{
    lnx_variant *variant = calloc(1, sizeof *variant + lnx_key_size(parent));
    if (!variant)
        return lnx_no_memory(error);
    variant->references = 1;
    memcpy(variant->key, key, lnx_key_size(parent));
    lnx_onnx_model onnx = {0};
    lnx_budget budget = {.limits = parent->options.limits};
    lnx_status status = lnx_budget_enter(&budget, error);
    if (status == LNX_OK)
        status = compile(variant, parent, &onnx, error);
    status = lnx_budget_leave(&budget, status, error);
    lnx_onnx_source_close(&onnx.source);
    if (status == LNX_OK)
        *out = variant;
    else
        lnx_variant_release(variant);
    return status;
}

/* ---- Caching ---- */

/* This is not a mutex, which a child that is forked while another thread compiles could never take.
 * The time between tries is a round figure, short beside a compilation. */
static void lock(lnx_variant_cache *variants)
{
    const int self = lnx_process_id();
    while (atomic_exchange(&variants->lock_owner, self) == self)
        lnx_sleep(200e-6);
}

static lnx_status find_or_create(lnx_variant_cache *variants, const lnx_model *model,
                                 const uint8_t *key, lnx_variant **out, lnx_error *error)
{
    for (size_t i = 0; i < LNX_KEPT_VARIANTS && !*out; i++)
        if (variants->kept[i] && memcmp(variants->kept[i]->key, key, lnx_key_size(model)) == 0)
            *out = variants->kept[i];
    if (!*out) {
        LNX_TRY(create(model, key, out, error));
        lnx_variant *evicted = variants->kept[variants->oldest];
        variants->kept[variants->oldest] = *out;
        variants->oldest = (variants->oldest + 1) % LNX_KEPT_VARIANTS;
        lnx_variant_release(evicted);
    }
    (*out)->references++;
    return LNX_OK;
}

lnx_status lnx_variant_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                               lnx_error *error)
{
    *out = NULL;
    lnx_variant_cache *variants = (lnx_variant_cache *)&model->variants;
    lock(variants);
    const lnx_status status = find_or_create(variants, model, key, out, error);
    variants->lock_owner = 0;
    if (status == LNX_OK)
        return LNX_OK;
    size_t last = lnx_key_size(model) - 1;
    while (!key[last])
        last--;
    return lnx_fail_within(error, status, "input \"%.200s\" needs the model to be compiled again",
                           model->inputs[last].name);
}
