#include "session_options.h"

#include <stdlib.h>
#include <string.h>

#include "environment.h"

/* ---- Overrides ---- */

/* The options share the override's value, if it has one. */
static OrtStatus *add_override(OrtSessionOptions *options, ort_override override)
{
    ort_override *list = realloc(options->overrides, (options->override_count + 1) * sizeof *list);
    if (!list)
        return ort_no_memory();
    options->overrides = list;
    const char *name = override.name;
    override.name = NULL;
    ORT_TRY(ort_set_text(&override.name, name));
    if (override.value)
        ort_value_share(override.value);
    list[options->override_count++] = override;
    return NULL;
}

OrtStatus *AddFreeDimensionOverride(OrtSessionOptions *options, const char *denotation,
                                    int64_t size)
{
    return add_override(options, (ort_override){ORT_DENOTED_DIM, (char *)denotation, size, NULL});
}

OrtStatus *AddFreeDimensionOverrideByName(OrtSessionOptions *options, const char *name,
                                          int64_t size)
{
    return add_override(options, (ort_override){ORT_NAMED_DIM, (char *)name, size, NULL});
}

static OrtStatus *check_initializer(const char *name, const OrtValue *value)
{
    return ort_is_plain(ort_value_dtype(value))
               ? NULL
               : ort_fail(ORT_INVALID_ARGUMENT, "initializer \"%s\" is no tensor of numbers", name);
}

OrtStatus *AddInitializer(OrtSessionOptions *options, const char *name, const OrtValue *value)
{
    ORT_TRY(check_initializer(name, value));
    return add_override(options,
                        (ort_override){ORT_INITIALIZER, (char *)name, 0, (OrtValue *)value});
}

/* The caller may free external data once the session exists, but a variant would read it again. So
 * the next two functions make copies. */
OrtStatus *AddExternalInitializers(OrtSessionOptions *options, const char *const *names,
                                   const OrtValue *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        OrtValue *copy;
        ORT_TRY(check_initializer(names[i], values[i]));
        ORT_TRY(ort_value_copy(&ort_default_allocator, values[i]->tensor, &copy));
        OrtStatus *status = AddInitializer(options, names[i], copy);
        ReleaseValue(copy);
        ORT_TRY(status);
    }
    return NULL;
}

OrtStatus *AddExternalInitializersFromFilesInMemory(OrtSessionOptions *options,
                                                    const ORTCHAR_T *const *paths,
                                                    char *const *contents, const size_t *sizes,
                                                    size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ort_override file = {.kind = ORT_EXTERNAL_FILE};
        ORT_TRY(ort_value_create(&ort_default_allocator, LNX_UINT8, 1,
                                 &(int64_t){(int64_t)sizes[i]}, &file.value));
        if (sizes[i])
            memcpy(ort_value_data(file.value), contents[i], sizes[i]);
        file.name = ort_narrow_path(paths[i]);
        OrtStatus *status = file.name ? add_override(options, file) : ort_no_memory();
        free(file.name);
        ReleaseValue(file.value);
        ORT_TRY(status);
    }
    return NULL;
}

static lnx_status apply_override(const ort_override *o, lnx_options *out, lnx_error *error)
{
    switch (o->kind) {
    case ORT_INITIALIZER:
        return lnx_options_set_initializer(out, o->name, o->value->tensor, error);
    case ORT_EXTERNAL_FILE:
        return lnx_options_add_external_file(out, o->name, ort_value_data(o->value),
                                             lnx_tensor_bytes(o->value->tensor), error);
    default:
        return lnx_options_fix_dim(out,
                                   o->kind == ORT_NAMED_DIM ? LNX_DIM_NAME : LNX_DIM_DENOTATION,
                                   o->name, o->size, error);
    }
}

OrtStatus *ort_apply_options(const OrtSessionOptions *options, const OrtEnv *env, lnx_options *out)
{
    lnx_error error;
    const int threads = options->takes_global_threads ? env->threads : options->threads;
    lnx_options_set_threads(out, threads > 0 ? (size_t)threads : 0);
    for (size_t i = 0; i < options->override_count; i++)
        ORT_TRY(ort_check(apply_override(&options->overrides[i], out, &error), &error));
    const char *folder =
        GetKeyValue(&options->config, "session.model_external_initializers_file_folder_path");
    return folder && *folder
               ? ort_check(lnx_options_set_external_folder(out, folder, &error), &error)
               : NULL;
}

/* ---- Making and releasing ---- */

OrtStatus *CreateSessionOptions(OrtSessionOptions **out)
{
    return (*out = calloc(1, sizeof **out)) ? NULL : ort_no_memory();
}

void ReleaseSessionOptions(OrtSessionOptions *options)
{
    if (!options)
        return;
    for (size_t i = 0; i < options->override_count; i++) {
        free(options->overrides[i].name);
        ReleaseValue(options->overrides[i].value);
    }
    free(options->overrides);
    free(options->optimized_path);
    free(options->profile_prefix);
    ort_pairs_clear(&options->config);
    free(options);
}

static OrtStatus *copy_options(OrtSessionOptions *options, const OrtSessionOptions *other)
{
    options->threads = other->threads;
    options->takes_global_threads = other->takes_global_threads;
    options->has_no_pattern = other->has_no_pattern;
    options->mode = other->mode;
    if (other->optimized_path)
        ORT_TRY(ort_set_text(&options->optimized_path, other->optimized_path));
    if (other->profile_prefix)
        ORT_TRY(ort_set_text(&options->profile_prefix, other->profile_prefix));
    for (size_t i = 0; i < other->override_count; i++)
        ORT_TRY(add_override(options, other->overrides[i]));
    return ort_pairs_set_all(&options->config, &other->config);
}

OrtStatus *CloneSessionOptions(const OrtSessionOptions *options, OrtSessionOptions **out)
{
    ORT_TRY(CreateSessionOptions(out));
    OrtStatus *status = copy_options(*out, options);
    if (status) {
        ReleaseSessionOptions(*out);
        *out = NULL;
    }
    return status;
}

/* ---- Settings ---- */

OrtStatus *SetIntraOpNumThreads(OrtSessionOptions *options, int threads)
{
    options->threads = threads;
    return NULL;
}

OrtStatus *DisablePerSessionThreads(OrtSessionOptions *options)
{
    options->takes_global_threads = true;
    return NULL;
}

OrtStatus *SessionOptionsSetLoadCancellationFlag(OrtSessionOptions *options, bool is_cancelled)
{
    options->is_cancelled = is_cancelled;
    return NULL;
}

OrtStatus *ort_set_path(char **string, const ORTCHAR_T *path)
{
    free(*string);
    *string = path && *path ? ort_narrow_path(path) : NULL;
    return *string || !path || !*path ? NULL : ort_no_memory();
}

OrtStatus *SetOptimizedModelFilePath(OrtSessionOptions *options, const ORTCHAR_T *path)
{
    return ort_set_path(&options->optimized_path, path);
}

OrtStatus *EnableProfiling(OrtSessionOptions *options, const ORTCHAR_T *prefix)
{
    return *prefix ? ort_set_path(&options->profile_prefix, prefix)
                   : ort_set_text(&options->profile_prefix, "");
}

OrtStatus *DisableProfiling(OrtSessionOptions *options)
{
    return ort_set_path(&options->profile_prefix, NULL);
}

/* The mode and the memory pattern are kept only to be read back. */

OrtStatus *SetSessionExecutionMode(OrtSessionOptions *options, ExecutionMode mode)
{
    options->mode = mode;
    return NULL;
}

OrtStatus *GetSessionExecutionMode(const OrtSessionOptions *options, ExecutionMode *out)
{
    *out = options->mode;
    return NULL;
}

OrtStatus *EnableMemPattern(OrtSessionOptions *options)
{
    options->has_no_pattern = false;
    return NULL;
}

OrtStatus *DisableMemPattern(OrtSessionOptions *options)
{
    options->has_no_pattern = true;
    return NULL;
}

OrtStatus *GetMemPatternEnabled(const OrtSessionOptions *options, int *out)
{
    *out = !options->has_no_pattern;
    return NULL;
}

/* ---- Configuration ---- */

OrtStatus *ort_configure(OrtKeyValuePairs *config, const char *key, const char *value)
{
    return *key ? ort_pairs_set(config, key, value)
                : ort_fail(ORT_INVALID_ARGUMENT, "the key of a config entry is empty");
}

OrtStatus *AddSessionConfigEntry(OrtSessionOptions *options, const char *key, const char *value)
{
    return ort_configure(&options->config, key, value);
}

OrtStatus *HasSessionConfigEntry(const OrtSessionOptions *options, const char *key, int *out)
{
    *out = GetKeyValue(&options->config, key) != NULL;
    return NULL;
}

OrtStatus *GetSessionConfigEntry(const OrtSessionOptions *options, const char *key, char *buffer,
                                 size_t *size)
{
    const char *value = GetKeyValue(&options->config, key);
    if (!value)
        return ort_fail(ORT_INVALID_ARGUMENT, "there is no config entry \"%s\"", key);
    const bool fits = !buffer || *size > strlen(value);
    *size = strlen(value) + 1;
    if (!fits)
        return ort_fail(ORT_INVALID_ARGUMENT, "config entry \"%s\" needs %zu bytes", key, *size);
    if (buffer)
        memcpy(buffer, value, *size);
    return NULL;
}

OrtStatus *GetSessionOptionsConfigEntries(const OrtSessionOptions *options, OrtKeyValuePairs **out)
{
    return ort_pairs_clone(&options->config, out);
}
