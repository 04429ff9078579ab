/* The files behind a model. */
#include <limits.h>
#include <stdlib.h>

#include "base/error.h"
#include "onnx/model.h"

struct lnx_external_file {
    lnx_bytes bytes;
    struct lnx_external_file *next;
};

lnx_status lnx_onnx_source_open(lnx_onnx_source *source, const char *path, lnx_error *error)
{
    *source = (lnx_onnx_source){.path = path, .external_files.arena = &source->arena};
    return lnx_file_map(path, &source->bytes, error);
}

void lnx_onnx_source_close(lnx_onnx_source *source)
{
    if (source->path)
        lnx_file_unmap(&source->bytes);
    for (struct lnx_external_file *file = source->first_external; file; file = file->next)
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

lnx_status lnx_onnx_source_external(lnx_onnx_source *source, const char *location, lnx_bytes *out,
                                    lnx_error *error)
{
    if (!source->path)
        return lnx_fail(error, LNX_UNSUPPORTED, "a model in memory has no folder to find it in");
    struct lnx_external_file *file = lnx_map_get_name(&source->external_files, location);
    if (!file) {
        const char *path = lnx_arena_format(&source->arena, "%.*s%s", folder_length(source->path),
                                            source->path, location);
        file = lnx_arena_alloc(&source->arena, 1, sizeof *file);
        if (!path || !file)
            return lnx_no_memory(error);
        if (climbs(location) || links_outside(source->path, path))
            return lnx_fail(error, LNX_INVALID_MODEL, "it lies outside the model's folder");
        LNX_TRY(lnx_file_map(path, &file->bytes, error));
        file->next = source->first_external;
        source->first_external = file;
        if (!lnx_map_put_name(&source->external_files, location, file))
            return lnx_no_memory(error);
    }
    *out = file->bytes;
    return LNX_OK;
}
