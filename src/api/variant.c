/* Compiles and keeps a model's variants, for other inputs or fewer outputs. model.h has the keys.
 */
#include <stdlib.h>

#include "api/model.h"
#include "api/overrides.h"
#include "compile/compile.h"
#include "import/import.h"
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

static bool is_same_draw(const lnx_step *a, const lnx_step *b)
{
    const char *x = a->node->origin, *y = b->node->origin;
    return a->draws && b->draws && x && y && strcmp(x, y) == 0;
}

/* Makes each random step share its count of draws with the same step of the parent, so that a
 * seed's numbers do not repeat. */
static void share_draws(const lnx_model *model, const lnx_model *parent)
{
    for (size_t s = 0, next = 0; s < model->step_count; s++) {
        for (size_t peer = next; model->steps[s]->draws && peer < parent->step_count; peer++) {
            if (is_same_draw(model->steps[s], parent->steps[peer])) {
                ((lnx_step *)model->steps[s])->draws = parent->steps[peer]->draws;
                next = peer + 1;
                break;
            }
        }
    }
}

/* A scalar's axes are compiled in only if an output inherits them, as it does in onnxruntime.
 * Otherwise a second copy of the weights would buy nothing. */
static lnx_status compile_again(lnx_variant *variant, const lnx_model *parent, lnx_onnx_model *onnx,
                                lnx_error *error)
{
    LNX_TRY(lnx_origin_open(parent->origin, onnx, error));
    LNX_TRY(lnx_read_overridden(onnx, parent->options.overrides, error));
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
    return match_ports(variant, parent, error);
}

static lnx_status compile_for_inputs(lnx_variant *variant, const lnx_model *parent,
                                     lnx_error *error)
{
    lnx_onnx_model onnx = {0};
    const lnx_status status = compile_again(variant, parent, &onnx, error);
    lnx_onnx_source_close(&onnx.source);
    return status;
}

static lnx_status compile_for_outputs(lnx_variant *variant, const lnx_model *parent,
                                      lnx_error *error)
{
    size_t *outputs = calloc(parent->output_count, sizeof *outputs);
    if (!outputs)
        return lnx_no_memory(error);
    for (size_t i = 0; i < parent->output_count; i++)
        outputs[i] = variant->key[i] ? LNX_NO_OUTPUT : i;
    const lnx_status status =
        lnx_model_of_subset(parent, outputs, parent->output_count, &variant->model, error);
    free(outputs);
    return status;
}

/* ---- Caching ---- */

typedef struct request {
    const lnx_model *parent;
    const uint8_t *key;
    size_t key_size, capacity;
    lnx_status (*compile)(lnx_variant *variant, const lnx_model *parent, lnx_error *error);
} request;

static lnx_status create(const request *r, lnx_variant **out, lnx_error *error)
{
    lnx_variant *variant = calloc(1, sizeof *variant + r->key_size);
    if (!variant)
        return lnx_no_memory(error);
    variant->references = 1;
    memcpy(variant->key, r->key, r->key_size);
    lnx_budget budget = {.limits = r->parent->limits};
    lnx_status status = lnx_budget_enter(&budget, error);
    if (status == LNX_OK)
        status = r->compile(variant, r->parent, error);
    status = lnx_budget_leave(&budget, status, error);
    if (status != LNX_OK) {
        lnx_variant_release(variant);
        return status;
    }
    if (variant->model)
        share_draws(variant->model, r->parent);
    *out = variant;
    return LNX_OK;
}

static lnx_status find_or_create(lnx_variant_cache *cache, const request *r, lnx_variant **out,
                                 lnx_error *error)
{
    *out = NULL;
    for (size_t i = 0; i < r->capacity && !*out; i++)
        if (cache->kept[i] && memcmp(cache->kept[i]->key, r->key, r->key_size) == 0)
            *out = cache->kept[i];
    if (!*out) {
        LNX_TRY(create(r, out, error));
        lnx_variant *evicted = cache->kept[cache->oldest];
        cache->kept[cache->oldest] = *out;
        cache->oldest = (cache->oldest + 1) % r->capacity;
        lnx_variant_release(evicted);
    }
    (*out)->references++;
    return LNX_OK;
}

/* The lock is not a mutex, which a child that is forked while another thread compiles could never
 * take. The time between tries is a round figure, short beside a compilation. */
static lnx_status acquire(const lnx_variant_cache *shared, const request *r, lnx_variant **out,
                          lnx_error *error)
{
    lnx_variant_cache *cache = (lnx_variant_cache *)shared;
    const int self = lnx_process_id();
    while (atomic_exchange(&cache->lock_owner, self) == self)
        lnx_sleep(200e-6);
    const lnx_status status = find_or_create(cache, r, out, error);
    cache->lock_owner = 0;
    return status;
}

lnx_status lnx_variant_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                               lnx_error *error)
{
    const request r = {model, key, lnx_key_size(model), LNX_KEPT_VARIANTS, compile_for_inputs};
    const lnx_status status = acquire(&model->variants, &r, out, error);
    if (status == LNX_OK)
        return LNX_OK;
    size_t last = lnx_key_size(model) - 1;
    while (!key[last])
        last--;
    return lnx_fail_within(error, status, "input \"%.200s\" needs the model to be compiled again",
                           model->inputs[last].name);
}

lnx_status lnx_subset_acquire(const lnx_model *model, const uint8_t *key, lnx_variant **out,
                              lnx_error *error)
{
    const request r = {model, key, model->output_count, LNX_KEPT_SUBSETS, compile_for_outputs};
    const lnx_status status = acquire(&model->subsets, &r, out, error);
    return status == LNX_OK ? LNX_OK
                            : lnx_fail_within(error, status, "planning the selected outputs");
}
