/* The files behind a model. */
#include <limits.h>
#include <stdlib.h>

#include "base/error.h"
#include "onnx/model.h"

lnx_status lnx_onnx_source_open(lnx_onnx_source *source, const char *path, lnx_error *error)
{
    *source = (lnx_onnx_source){.path = path};
    LNX_TRY(lnx_file_map(path, &source->mapping, error));
    source->bytes = source->mapping;
    return LNX_OK;
}

void lnx_onnx_source_close(lnx_onnx_source *source)
{
    lnx_file_unmap(&source->mapping);
    for (lnx_external_file *file = source->first_external; file && !source->is_archive;
         file = file->next)
        lnx_file_unmap(&file->bytes);
    lnx_arena_free(&source->arena);
    *source = (lnx_onnx_source){0};
}

lnx_status lnx_onnx_source_name(lnx_onnx_source *source, lnx_bytes bytes, const char **out,
                                lnx_error *error)
{
    const char *name = lnx_arena_copy(&source->arena, bytes.data, bytes.size);
    if (!name)
        return lnx_no_memory(error);
    if (strlen(name) != bytes.size)
        return lnx_fail(error, LNX_INVALID_MODEL, "the name \"%.200s\" has a NUL byte", name);
    *out = name;
    return LNX_OK;
}

/* The length of a path's folder, with its last slash. */
static int folder_length(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? (int)(slash - path + 1) : 0;
}

static bool climbs(const char *location)
{
    for (const char *part = location; *part; part += strspn(part, "/")) {
        size_t length = strcspn(part, "/");
        if (length == 2 && strncmp(part, "..", 2) == 0)
            return true;
        part += length;
    }
    return location[0] == '/';
}

/* Links may lead into the model's folder, or into the folder that the model itself is a link to,
 * which is how the Hugging Face cache stores files. */
static bool links_outside(const char *model_path, const char *path)
{
    char target[PATH_MAX], model[PATH_MAX], named[PATH_MAX], folder[PATH_MAX];
    snprintf(named, sizeof named, "%.*s.", folder_length(model_path), model_path);
    if (!realpath(path, target))
        return false; /* Opening it will say why. */
    if (!realpath(model_path, model) || !realpath(named, folder))
        return true;
    size_t length = strlen(folder);
    bool in_folder = strncmp(target, folder, length) == 0 && target[length] == '/';
    return !in_folder && strncmp(target, model, (size_t)folder_length(model)) != 0;
}

lnx_status lnx_onnx_source_add(lnx_onnx_source *source, const char *location, lnx_bytes bytes,
                               lnx_error *error)
{
    lnx_external_file *file = lnx_arena_alloc(&source->arena, 1, sizeof *file);
    source->external_files.arena = &source->arena;
    if (!file || !lnx_map_put_name(&source->external_files, location, file))
        return lnx_no_memory(error);
    *file = (lnx_external_file){location, bytes, source->first_external};
    source->first_external = file;
    return LNX_OK;
}

lnx_status lnx_onnx_source_external(lnx_onnx_source *source, const char *location, lnx_bytes *out,
                                    lnx_error *error)
{
    const lnx_external_file *file = lnx_map_get_name(&source->external_files, location);
    if (file) {
        *out = file->bytes;
        return LNX_OK;
    }
    if (source->is_archive)
        return lnx_fail(error, LNX_INVALID_MODEL, "the compiled file does not hold it");
    if (!source->path)
        return lnx_fail(error, LNX_UNSUPPORTED, "a model in memory has no folder to find it in");
    const char *path = lnx_arena_format(&source->arena, "%.*s%s", folder_length(source->path),
                                        source->path, location);
    if (!path)
        return lnx_no_memory(error);
    if (climbs(location) || links_outside(source->path, path))
        return lnx_fail(error, LNX_INVALID_MODEL, "it lies outside the model's folder");
    LNX_TRY(lnx_file_map(path, out, error));
    lnx_status status = lnx_onnx_source_add(source, location, *out, error);
    if (status != LNX_OK)
        lnx_file_unmap(out);
    return status;
}
