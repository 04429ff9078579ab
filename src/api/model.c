#include "api/model.h"

#include <stdlib.h>

#include "api/overrides.h"
#include "api/source.h"
#include "compile/compile.h"
#include "cpu/kernels/kernels.h"
#include "import/import.h"
#include "lnx/container.h"
#include "ops/ops.h"
#include "passes/optimize.h"

lnx_status lnx_start_model(const char *label, const lnx_options *options, lnx_model **out,
                           lnx_error *error)
{
    lnx_model *model = *out = calloc(1, sizeof *model);
    if (model)
        model->label = lnx_arena_format(&model->module.arena, "%s", label);
    if (!model || !model->label)
        return lnx_no_memory(error);
    model->limits = options->limits;
    if (options->parent) {
        model->is_variant = true;
        model->kernels = options->parent->kernels;
        model->threads = options->parent->threads;
        return LNX_OK;
    }
    if (!options->reference)
        LNX_TRY(lnx_choose_kernels(getenv("LONNX_ISA"), &model->kernels, error));
    return lnx_threads_create(lnx_threads_for(options), &model->threads, error);
}

/* Lists a plan's steps in the model, or only counts them while model->steps is NULL. */
static void list_steps(lnx_model *model, const lnx_plan *plan)
{
    for (size_t s = 0; s < plan->step_count; s++) {
        if (model->steps)
            model->steps[model->step_count] = &plan->steps[s];
        model->step_count++;
        for (size_t r = 0; r < plan->steps[s].node->region_count; r++)
            list_steps(model, &plan->steps[s].regions[r]);
    }
}

lnx_status lnx_list_steps(lnx_model *model, lnx_error *error)
{
    list_steps(model, &model->plan);
    model->steps = lnx_arena_alloc(&model->module.arena, model->step_count, sizeof(lnx_step *));
    if (!model->steps)
        return lnx_no_memory(error);
    model->step_count = 0;
    list_steps(model, &model->plan);
    return LNX_OK;
}

/* Gives each random node that has no seed one of its own, from a sequence that starts at *seed. */
static void seed_nodes(lnx_builder *b, const lnx_graph *graph, uint64_t *seed)
{
    LNX_FOR_EACH_NODE (node, graph) {
        for (size_t r = 0; r < node->region_count; r++)
            seed_nodes(b, node->regions[r], seed);
        if (node->op != &lnx_op_random || node->in[1])
            continue;
        *seed = *seed * 6364136223846793005U + 1442695040888963407U; /* Knuth's MMIX. */
        node->in[1] = lnx_constant(b, &(lnx_tensor){.dtype = LNX_INT64, .data = seed});
        node->in[1]->uses++;
    }
}

static lnx_status apply_seed(lnx_module *module, uint64_t seed, lnx_error *error)
{
    lnx_builder b;
    lnx_builder_init(&b, module, error);
    seed_nodes(&b, &module->graph, &seed);
    return b.status;
}

static lnx_status build(lnx_model *model, const lnx_onnx_model *onnx, const lnx_options *options,
                        lnx_error *error)
{
    LNX_TRY(lnx_import(onnx, options->plugins.first, &model->module, error));
    if (options->has_seed)
        LNX_TRY(apply_seed(&model->module, options->seed, error));
    if (options->last_row)
        LNX_TRY(lnx_keep_last_row(&model->module, 0, error));
    if (!lnx_copy_ports(model, onnx) || !lnx_copy_metadata(model, onnx))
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

lnx_status lnx_model_of_subset(const lnx_model *whole, const size_t *outputs, size_t count,
                               lnx_model **out, lnx_error *error)
{
    const lnx_options options = {.limits = whole->limits, .parent = whole};
    LNX_TRY(lnx_start_model(whole->label, &options, out, error));
    lnx_model *model = *out;
    model->inputs = whole->inputs;
    model->outputs = whole->outputs;
    model->input_count = whole->input_count;
    model->overridable_count = whole->overridable_count;
    model->output_count = count;
    model->inputs_by_name = whole->inputs_by_name;
    model->metadata = whole->metadata;
    const lnx_subset subset = {&whole->module, &whole->plan, whole->kernels, outputs, count};
    LNX_TRY(lnx_compile_subset(&subset, &model->module, &model->plan, error));
    return lnx_list_steps(model, error);
}

static lnx_status load(lnx_onnx_model *onnx, const char *label, const lnx_options *options,
                       lnx_model **out, lnx_error *error)
{
    lnx_error obstacle = {""};
    if (lnx_is_archive(&onnx->source))
        LNX_TRY(lnx_restore_model(&onnx->source, label, options, out, &obstacle, error));
    if (*out)
        return LNX_OK;
    LNX_TRY(lnx_read_overridden(onnx, options->overrides, error));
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

/* Whether any input can call for a variant. */
static bool can_vary(const lnx_model *model)
{
    bool can = model->overridable_count;
    for (size_t i = 0; i < model->input_count; i++)
        can |= model->inputs[i].type.rank == 0;
    return can;
}

/* Keeps what compiling the model again takes. A copy of a caller's bytes is as large as the model,
 * so it is made only where a feed could not be served without it. */
static lnx_status set_origin(lnx_model *model, const lnx_onnx_source *source, lnx_bytes given,
                             const lnx_options *options, lnx_error *error)
{
    LNX_TRY(lnx_options_copy(&model->options, options, error));
    if (model->origin)
        return LNX_OK;
    if (!source->path)
        return model->overridable_count ? lnx_origin_of_bytes(given, true, &model->origin, error)
                                        : LNX_OK;
    const lnx_file *file = model->file.path ? &model->file : &source->file;
    return lnx_origin_of_files(source, file, can_vary(model), &model->origin, error);
}

static lnx_status open_within_budget(lnx_onnx_model *onnx, lnx_origin *origin, const char *label,
                                     const lnx_options *options, lnx_model **out, lnx_error *error)
{
    const lnx_bytes given = onnx->source.bytes;
    LNX_TRY(load(onnx, label, options, out, error));
    (*out)->origin = origin ? lnx_origin_share(origin) : NULL;
    if (!copy_paths(*out, &onnx->source))
        return lnx_no_memory(error);
    return set_origin(*out, &onnx->source, given, options, error);
}

/* Opens a model from a source, and closes the source. status is the result of opening the source.
 * origin is NULL unless the source has one already. */
static lnx_status open_from_source(lnx_onnx_model *onnx, lnx_origin *origin, lnx_status status,
                                   const char *label, const lnx_options *options, lnx_model **out,
                                   lnx_error *error)
{
    *out = NULL;
    options = lnx_or_defaults(options);
    if (status == LNX_OK) {
        lnx_budget budget = {.limits = options->limits};
        status = lnx_budget_enter(&budget, error);
        if (status == LNX_OK)
            status = open_within_budget(onnx, origin, label, options, out, error);
        status = lnx_budget_leave(&budget, status, error);
    }
    lnx_onnx_source_close(&onnx->source);
    if (status == LNX_OK)
        return LNX_OK;
    lnx_model_close(*out);
    *out = NULL;
    return lnx_fail_within(error, status, "%s", label);
}

lnx_status lnx_model_open(const char *path, const lnx_options *options, lnx_model **out,
                          lnx_error *error)
{
    lnx_onnx_model onnx = {.is_disposable = true};
    lnx_status status = lnx_open_source(&onnx.source, path, lnx_or_defaults(options), error);
    return open_from_source(&onnx, NULL, status, path, options, out, error);
}

static const char in_memory[] = "the model in memory";

lnx_status lnx_model_open_memory(const void *bytes, size_t size, const lnx_options *options,
                                 lnx_model **out, lnx_error *error)
{
    lnx_onnx_model onnx = {.source.bytes = {bytes, size}};
    return open_from_source(&onnx, NULL, LNX_OK, in_memory, options, out, error);
}

lnx_status lnx_model_open_borrowed(const void *bytes, size_t size, const lnx_options *options,
                                   lnx_model **out, lnx_error *error)
{
    lnx_onnx_model onnx = {.source.bytes = {bytes, size}};
    lnx_origin *origin;
    lnx_status status = lnx_origin_of_bytes(onnx.source.bytes, false, &origin, error);
    status = open_from_source(&onnx, origin, status, in_memory, options, out, error);
    lnx_origin_release(origin);
    return status;
}

lnx_status lnx_model_reopen(const lnx_model *model, const lnx_options *options, lnx_model **out,
                            lnx_error *error)
{
    lnx_onnx_model onnx;
    lnx_status status = lnx_origin_open(model->origin, &onnx, error);
    return open_from_source(&onnx, model->origin, status, model->label, options, out, error);
}

lnx_status lnx_model_checksum(const lnx_model *model, uint64_t *out, lnx_error *error)
{
    lnx_status status = lnx_origin_checksum(model->origin, out, error);
    return status == LNX_OK ? LNX_OK : lnx_fail_within(error, status, "%s", model->label);
}

void lnx_variant_release(lnx_variant *variant)
{
    if (!variant || --variant->references)
        return;
    lnx_model_close(variant->model);
    free(variant);
}

void lnx_model_close(lnx_model *model)
{
    if (!model)
        return;
    for (size_t i = 0; i < LNX_COUNT_OF(model->variants.kept); i++) {
        lnx_variant_release(model->variants.kept[i]);
        lnx_variant_release(model->subsets.kept[i]);
    }
    lnx_origin_release(model->origin);
    lnx_options_clear(&model->options);
    if (!model->is_variant)
        lnx_threads_destroy(model->threads);
    lnx_plan_free(&model->plan);
    lnx_module_free(&model->module);
    lnx_file_close(&model->file);
    lnx_buffer_free(&model->copies[0]);
    lnx_buffer_free(&model->copies[1]);
    lnx_model_close(model->whole);
    free(model);
}
