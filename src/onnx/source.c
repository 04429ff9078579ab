/* The files behind a model: its own, and those of its external data. */
#include <errno.h>

#include "base/budget.h"
#include "base/error.h"
#include "onnx/model.h"
#include "onnx/wire.h"

bool lnx_onnx_source_list(lnx_onnx_source *source, const char *path)
{
    lnx_path_list *entry = lnx_arena_alloc(&source->arena, 1, sizeof *entry);
    if (!entry)
        return false;
    *entry = (lnx_path_list){path, source->paths};
    source->paths = entry;
    return true;
}

lnx_status lnx_onnx_source_open(lnx_onnx_source *source, const char *path, lnx_access access,
                                lnx_error *error)
{
    *source = (lnx_onnx_source){.path = path};
    lnx_status status = lnx_file_open(&source->file, path, access, error);
    if (status == LNX_IO_ERROR && lnx_is_dangling_link(path))
        lnx_error_append(error,
                         ": it is a link to a missing file, which `git annex get` may fetch");
    source->bytes = source->file.bytes;
    return status != LNX_OK || lnx_onnx_source_list(source, path) ? status : lnx_no_memory(error);
}

void lnx_onnx_source_close(lnx_onnx_source *source)
{
    lnx_threads_destroy(source->threads);
    lnx_file_close(&source->file);
    for (lnx_external_file *entry = source->first_external; entry; entry = entry->next)
        if (!entry->is_alias)
            lnx_file_close(entry->file);
    lnx_arena_free(&source->arena);
    *source = (lnx_onnx_source){0};
}

/* What is loaded must fit within the memory limit, but is not charged to it, since it is given
 * back as compiling replaces it. */
lnx_status lnx_onnx_source_load(lnx_onnx_source *source, const lnx_file *file, lnx_bytes part,
                                const lnx_visitor *visitor, lnx_error *error)
{
    source->loaded += file->access == LNX_READ ? part.size : 0;
    if (!lnx_budget_charge(source->loaded))
        return lnx_fail(error, LNX_OUT_OF_MEMORY, "out of memory: cannot read %.1f MB",
                        (double)part.size / 1e6);
    lnx_budget_refund(source->loaded);
    return lnx_file_load(file, part, source->threads, visitor, error);
}

lnx_status lnx_onnx_source_name(lnx_onnx_source *source, lnx_bytes bytes, const char **out,
                                lnx_error *error)
{
    static const char symbol[] = "\xE2\x90\x80";
    size_t size = 1;
    for (size_t i = 0; i < bytes.size; i++)
        size += bytes.data[i] ? 1 : strlen(symbol);
    char *at = lnx_arena_alloc(&source->arena, size, 1);
    if (!at)
        return lnx_no_memory(error);
    *out = at;
    for (size_t i = 0; i < bytes.size; i++) {
        if (bytes.data[i])
            *at++ = (char)bytes.data[i];
        else
            at = lnx_stpcpy(at, symbol);
    }
    return LNX_OK;
}

lnx_status lnx_onnx_source_message(lnx_onnx_source *source, lnx_bytes parent, uint32_t field,
                                   lnx_bytes *out, lnx_error *error)
{
    *out = (lnx_bytes){0};
    size_t size = 0;
    lnx_wire wire = {.rest = parent};
    while (lnx_wire_next(&wire)) {
        if (wire.field == field && wire.type == LNX_WIRE_BYTES) {
            *out = wire.bytes;
            size += wire.bytes.size;
        }
    }
    LNX_TRY(lnx_wire_check(&wire, error));
    if (size == out->size)
        return LNX_OK;
    uint8_t *at = lnx_arena_alloc(&source->arena, size, 1);
    if (!at)
        return lnx_no_memory(error);
    *out = (lnx_bytes){at, size};
    for (wire.rest = parent; lnx_wire_find(&wire, field);)
        at = (uint8_t *)memcpy(at, wire.bytes.data, wire.bytes.size) + wire.bytes.size;
    return LNX_OK;
}

static bool starts_with(const char *text, const char *start)
{
    return strncmp(text, start, strlen(start)) == 0;
}

/* Whether a location leaves its folder. Only the text is judged, so that a message never tells
 * whether a file outside exists. */
static bool climbs_out(const char *location)
{
    ptrdiff_t depth = strspn(location, lnx_separators) || lnx_drive_length(location) ? -1 : 0;
    for (const char *part = location; *part && depth >= 0; part += strspn(part, lnx_separators)) {
        size_t length = strcspn(part, lnx_separators), dots = strspn(part, ".");
        depth += dots < length || dots > 2 ? 1 : 1 - (ptrdiff_t)dots;
        part += length;
    }
    return depth < 0;
}

/* The Hugging Face cache has links in CACHE/REPO/snapshots/, which lead to files in
 * CACHE/REPO/blobs/ or CACHE/blobs/. */
static bool is_cached_blob(const char *folder, const char *target)
{
    size_t shared = 0;
    for (size_t i = 0; folder[i] && folder[i] == target[i]; i++)
        shared = folder[i] == '/' ? i + 1 : shared;
    const char *below = folder + shared;
    return starts_with(target + shared, "blobs/") &&
           (starts_with(below, "snapshots/") ||
            starts_with(below + strcspn(below, "/"), "/snapshots/"));
}

/* A model that is a link has a second folder, where it really is. One further up does not count: an
 * archive could use that to reach all that lies around the place where it was unpacked. */
static bool is_inside(const char *model_path, const char *target)
{
    char named[LNX_MAX_PATH], folder[LNX_MAX_PATH + 1], second[LNX_MAX_PATH];
    snprintf(named, sizeof named, "%.*s.", lnx_folder_length(model_path), model_path);
    if (!lnx_real_path(named, folder) || !lnx_real_path(model_path, second))
        return false;
    if (folder[strlen(folder) - 1] != '/')
        memcpy(folder + strlen(folder), "/", sizeof "/");
    second[lnx_folder_length(second)] = '\0';
    return starts_with(target, folder) || is_cached_blob(folder, target) ||
           (starts_with(target, second) && !starts_with(folder, second));
}

lnx_external_file *lnx_onnx_source_add(lnx_onnx_source *source, const char *location,
                                       lnx_bytes bytes, lnx_external_file *original)
{
    lnx_external_file *entry = lnx_arena_alloc(&source->arena, 1, sizeof *entry);
    source->external_files.arena = &source->arena;
    if (!entry || !lnx_map_put_name(&source->external_files, location, entry))
        return NULL;
    lnx_external_file **place = original ? &original->next : &source->first_external;
    *entry = original ? *original : (lnx_external_file){.bytes = bytes, .file = &source->file};
    entry->location = location;
    entry->is_alias = original != NULL;
    entry->next = *place;
    return *place = entry;
}

/* A file has any number of locations, such as "w" and "./w", but is read and stored only once. */
static lnx_status open_once(lnx_onnx_source *source, const char *location, const char *target,
                            lnx_file_id id, const lnx_external_file **out, lnx_error *error)
{
    lnx_arena *arena = source->inodes.arena = &source->arena;
    lnx_external_file *original = lnx_map_get(&source->inodes, &id, sizeof id);
    lnx_external_file *entry = lnx_onnx_source_add(source, location, (lnx_bytes){0}, original);
    *out = entry;
    if (entry && original)
        return LNX_OK;
    lnx_file *file = lnx_arena_alloc(arena, 1, sizeof *file);
    const void *key = lnx_arena_copy(arena, &id, sizeof id);
    const char *path = lnx_arena_format(arena, "%s", target);
    if (!entry || !file || !key || !path || !lnx_onnx_source_list(source, path) ||
        !lnx_map_put(&source->inodes, key, sizeof id, entry))
        return lnx_no_memory(error);
    entry->file = file;
    const lnx_access access = source->file.access == LNX_MAPPED ? LNX_MAPPED : LNX_READ;
    LNX_TRY(lnx_file_open(file, path, access, error));
    lnx_file_close_descriptor(file);
    entry->bytes = file->bytes;
    entry->is_loaded = lnx_arena_alloc(arena, file->bytes.size / LNX_HUGE_PAGE + 1, sizeof(bool));
    return entry->is_loaded ? LNX_OK : lnx_no_memory(error);
}

/* Tensors may overlap, or be tiny, so each LNX_HUGE_PAGE bytes are loaded whole, and once. */
lnx_status lnx_onnx_source_load_external(lnx_onnx_source *source, const lnx_external_file *entry,
                                         size_t offset, size_t size, lnx_error *error)
{
    const size_t count = entry->is_loaded && size ? lnx_divide_up(offset + size, LNX_HUGE_PAGE) : 0;
    for (size_t first = offset / LNX_HUGE_PAGE, next; first < count; first = next + 1) {
        for (next = first; next < count && !entry->is_loaded[next]; next++)
            entry->is_loaded[next] = true;
        const size_t start = first * LNX_HUGE_PAGE;
        lnx_bytes part = {entry->bytes.data + start,
                          lnx_min(next * LNX_HUGE_PAGE, entry->bytes.size) - start};
        if (part.size)
            LNX_TRY(lnx_onnx_source_load(source, entry->file, part, NULL, error));
    }
    return LNX_OK;
}

lnx_status lnx_onnx_source_external(lnx_onnx_source *source, const char *location,
                                    const lnx_external_file **out, lnx_error *error)
{
    *out = lnx_map_get_name(&source->external_files, location);
    if (*out)
        return LNX_OK;
    if (source->is_archive)
        return lnx_fail(error, LNX_INVALID_MODEL, "the compiled file does not hold it");
    const char *anchor = source->anchor ? source->anchor : source->path;
    if (!anchor)
        return lnx_fail(error, LNX_UNSUPPORTED, "a model in memory has no folder to find it in");
    const char *path =
        lnx_arena_format(&source->arena, "%.*s%s", lnx_folder_length(anchor), anchor, location);
    if (!path)
        return lnx_no_memory(error);
    if (climbs_out(location))
        return lnx_fail(error, LNX_INVALID_MODEL, "it lies outside the model's folder");
    char target[LNX_MAX_PATH];
    lnx_file_id id;
    if (!lnx_real_path(path, target) || !lnx_get_file_id(target, &id))
        return lnx_fail(error, errno == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR,
                        "cannot open: %s%s", strerror(errno),
                        errno == ENOENT ? ": copy it into the model's folder" : "");
    if (!is_inside(anchor, target))
        return lnx_fail(error, LNX_INVALID_MODEL,
                        "a link leads outside the model's folder: put the file itself there");
    return open_once(source, location, target, id, out, error);
}
