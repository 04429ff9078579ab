#include "api/options.h"

#include <stdlib.h>

#include "api/overrides.h"
#include "base/container.h"
#include "os/system_limits.h"

const char *lnx_version(void)
{
    return LNX_VERSION;
}

lnx_status lnx_options_create(lnx_options **out, lnx_error *error)
{
    *out = calloc(1, sizeof **out);
    return *out ? LNX_OK : lnx_no_memory(error);
}

lnx_status lnx_options_copy(lnx_options *options, const lnx_options *other, lnx_error *error)
{
    *options = (lnx_options){.threads = other->threads,
                             .reference = other->reference,
                             .last_row = other->last_row,
                             .has_seed = other->has_seed,
                             .seed = other->seed,
                             .limits = other->limits};
    for (size_t i = 0; i < other->output_count; i++)
        LNX_TRY(lnx_options_add_output(options, other->outputs[i], error));
    LNX_TRY(lnx_overrides_copy(&options->overrides, other->overrides, error));
    return lnx_plugins_copy(&options->plugins, &other->plugins, error);
}

void lnx_options_clear(lnx_options *options)
{
    lnx_plugins_free(&options->plugins);
    for (size_t i = 0; i < options->output_count; i++)
        free(options->outputs[i]);
    free(options->outputs);
    lnx_overrides_free(options->overrides);
}

void lnx_options_destroy(lnx_options *options)
{
    if (options)
        lnx_options_clear(options);
    free(options);
}

void lnx_options_set_threads(lnx_options *options, size_t threads)
{
    options->threads = threads;
}

void lnx_options_set_reference(lnx_options *options, int reference)
{
    options->reference = reference;
}

void lnx_options_set_mapping(lnx_options *options, int maps)
{
    options->maps = maps;
}

void lnx_options_set_last_row(lnx_options *options, int last_row)
{
    options->last_row = last_row;
}

void lnx_options_set_seed(lnx_options *options, uint64_t seed)
{
    options->has_seed = true;
    options->seed = seed;
}

lnx_status lnx_options_fix_dim(lnx_options *options, lnx_dim_label label, const char *text,
                               int64_t size, lnx_error *error)
{
    if ((unsigned)label > LNX_DIM_DENOTATION || !*text || size < 0)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "dimension \"%.200s\" cannot be fixed at %lld",
                        text, (long long)size);
    const lnx_override_kind kind = label == LNX_DIM_NAME ? LNX_NAMED_DIM : LNX_DENOTED_DIM;
    return lnx_override(&options->overrides, kind, text, &(lnx_tensor){.dims = {size}}, error);
}

lnx_status lnx_options_set_initializer(lnx_options *options, const char *name,
                                       const lnx_tensor *tensor, lnx_error *error)
{
    if (lnx_is_indirect(tensor->dtype))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "initializer \"%.200s\" cannot be given as %s",
                        name, LNX_TYPE(tensor));
    return lnx_override(&options->overrides, LNX_INITIALIZER, name, tensor, error);
}

lnx_status lnx_options_add_external_file(lnx_options *options, const char *location,
                                         const void *bytes, size_t size, lnx_error *error)
{
    const lnx_tensor file = {LNX_UINT8, 1, {(int64_t)size}, (void *)bytes};
    return lnx_override(&options->overrides, LNX_EXTERNAL_FILE, location, &file, error);
}

lnx_status lnx_options_set_external_folder(lnx_options *options, const char *path, lnx_error *error)
{
    return lnx_override(&options->overrides, LNX_EXTERNAL_FOLDER, path, &(lnx_tensor){0}, error);
}

lnx_status lnx_options_set_limit(lnx_options *options, lnx_limit limit, double value,
                                 lnx_error *error)
{
    if ((unsigned)limit >= LNX_LIMIT_COUNT)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "there is no limit %d", limit);
    if (!(value >= 0))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "a limit must be 0 or more, not %g", value);
    options->limits.values[limit] = value;
    return LNX_OK;
}

const lnx_options *lnx_or_defaults(const lnx_options *options)
{
    static const lnx_options defaults;
    return options ? options : &defaults;
}

size_t lnx_threads_for(const lnx_options *options)
{
    return options->threads ? options->threads : lnx_allowed_cores();
}

lnx_status lnx_options_add_output(lnx_options *options, const char *name, lnx_error *error)
{
    char **outputs = realloc(options->outputs, (options->output_count + 1) * sizeof *outputs);
    if (!outputs)
        return lnx_no_memory(error);
    options->outputs = outputs;
    char *copy = malloc(strlen(name) + 1);
    if (!copy)
        return lnx_no_memory(error);
    outputs[options->output_count++] = memcpy(copy, name, strlen(name) + 1);
    return LNX_OK;
}

lnx_status lnx_choose_outputs(lnx_onnx_model *onnx, const lnx_options *options, lnx_error *error)
{
    if (!options->output_count)
        return LNX_OK;
    lnx_port *ports = lnx_arena_alloc(&onnx->source.arena, options->output_count, sizeof *ports);
    if (!ports)
        return lnx_no_memory(error);
    for (size_t i = 0; i < options->output_count; i++)
        ports[i].name = options->outputs[i];
    onnx->graph.outputs = ports;
    onnx->graph.output_count = options->output_count;
    return LNX_OK;
}
