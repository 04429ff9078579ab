#include "api/origin.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/error.h"

/* The descriptors that the whole process may keep open: a small share of the usual limit of 1,024.
 * Further files are found by their paths. */
enum { MAX_HELD = 64 };
enum { SMALL_FILE = 1 << 17 }; /* A round figure for a model whose checksum is cheap. */

/* A file of the model, or an alias: another location of the file before it in the list. */
typedef struct known_file {
    const char *location; /* NULL for the model's own file. */
    lnx_file file;        /* The absolute path (NULL for an alias), info and any held descriptor. */
    bool has_checksum;
    uint64_t checksum;
    struct known_file *next;
    char texts[]; /* Room for the path and the location. */
} known_file;

struct lnx_origin {
    atomic_size_t users;
    known_file *files; /* NULL for bytes in memory. */
    lnx_bytes bytes;
    uint8_t copy[];
};

static atomic_int held_count;

/* ---- Telling whether a file has changed ---- */

static lnx_status add_checksum(const lnx_file *file, lnx_bytes bytes, uint64_t *sum,
                               lnx_error *error)
{
    enum { STRIPE = 32, PIECE = 1 << 17 }; /* lnx_checksum reads whole stripes. */
    char *copy = malloc(PIECE);
    lnx_status status = copy ? LNX_OK : lnx_no_memory(error);
    for (size_t at = 0; status == LNX_OK && at < bytes.size; at += PIECE) {
        const lnx_bytes piece = {bytes.data + at, lnx_min(PIECE, bytes.size - at)};
        const size_t padded = lnx_round_up(piece.size, STRIPE);
        memset(copy + piece.size, 0, padded - piece.size);
        status = lnx_file_copy(file, piece, copy, error);
        if (status == LNX_OK)
            *sum = lnx_checksum(copy, padded, *sum + piece.size);
    }
    free(copy);
    return status;
}

/* Reopens the file, and fails if it has changed. It needs closing after a failure too. */
static lnx_status open_unchanged(const known_file *known, lnx_file *file, lnx_error *error)
{
    uint64_t sum = 0;
    lnx_status status = lnx_file_reopen(file, &known->file, error);
    if (status == LNX_OK && known->has_checksum)
        status = add_checksum(file, file->bytes, &sum, error);
    if (status != LNX_OK)
        return lnx_fail_within(error, status, "%s", known->file.path);
    if (known->has_checksum ? sum != known->checksum
                            : !lnx_file_looks_unchanged(&known->file, file))
        return lnx_fail(error, LNX_IO_ERROR, "%s has changed since the model was opened",
                        known->file.path);
    return LNX_OK;
}

/* ---- Making an origin ---- */

static lnx_origin *create(size_t copied_bytes)
{
    lnx_origin *origin = calloc(1, sizeof *origin + copied_bytes);
    if (origin)
        origin->users = 1;
    return origin;
}

lnx_status lnx_origin_of_bytes(lnx_bytes bytes, bool copies, lnx_origin **out, lnx_error *error)
{
    lnx_origin *origin = *out = create(copies ? bytes.size : 0);
    if (!origin)
        return lnx_no_memory(error);
    origin->bytes = bytes;
    if (copies)
        origin->bytes.data = memcpy(origin->copy, bytes.data, bytes.size);
    return LNX_OK;
}

/* Takes the file's checksum if that is cheap or its times cannot be trusted, and keeps it open if
 * asked to. Returns false when memory runs out. A file that has gone or changed already is reported
 * only if it is needed again. */
static bool fingerprint(known_file *known, bool holds)
{
    const bool is_small = !known->location && known->file.info.size <= SMALL_FILE;
    const bool sums = is_small || lnx_file_was_just_written(&known->file);
    if (!sums && !holds)
        return true;
    lnx_file file = {0};
    lnx_status status = open_unchanged(known, &file, NULL);
    if (status == LNX_OK && sums)
        status = add_checksum(&file, file.bytes, &known->checksum, NULL);
    known->has_checksum = status == LNX_OK && sums;
    if (status == LNX_OK && holds && held_count < MAX_HELD) {
        held_count++;
        known->file.descriptor = file.descriptor;
        known->file.has_descriptor = true;
        file.has_descriptor = false;
    }
    lnx_file_close(&file);
    return status != LNX_OUT_OF_MEMORY;
}

/* Records a file, or an alias if file is NULL. Returns NULL when memory runs out. */
static known_file *record_file(const char *location, const lnx_file *file, bool holds)
{
    char absolute[LNX_MAX_PATH];
    const char *path = !file ? "" : lnx_real_path(file->path, absolute) ? absolute : file->path;
    const size_t path_size = strlen(path) + 1, location_size = location ? strlen(location) + 1 : 0;
    known_file *known = calloc(1, sizeof *known + path_size + location_size);
    if (!known)
        return NULL;
    if (location)
        known->location = memcpy(known->texts + path_size, location, location_size);
    if (!file)
        return known;
    known->file = (lnx_file){.path = memcpy(known->texts, path, path_size), .info = file->info};
    if (fingerprint(known, holds))
        return known;
    free(known);
    return NULL;
}

lnx_status lnx_origin_of_files(const lnx_onnx_source *source, const lnx_file *file, bool holds,
                               lnx_origin **out, lnx_error *error)
{
    lnx_origin *origin = *out = create(0);
    known_file *last = origin ? origin->files = record_file(NULL, file, holds) : NULL;
    const lnx_external_file *entry = source->is_archive ? NULL : source->first_external;
    for (; last && entry; entry = entry->next)
        last = last->next =
            record_file(entry->location, entry->is_alias ? NULL : entry->file, holds);
    if (last)
        return LNX_OK;
    lnx_origin_release(origin);
    *out = NULL;
    return lnx_no_memory(error);
}

lnx_origin *lnx_origin_share(lnx_origin *origin)
{
    origin->users++;
    return origin;
}

void lnx_origin_release(lnx_origin *origin)
{
    if (!origin || --origin->users)
        return;
    for (known_file *known = origin->files, *next; known; known = next) {
        next = known->next;
        held_count -= known->file.has_descriptor;
        lnx_file_close(&known->file);
        free(known);
    }
    free(origin);
}

/* ---- Reading it again ---- */

static lnx_status refuse_missing(lnx_error *error)
{
    return lnx_fail(error, LNX_INVALID_ARGUMENT,
                    "its bytes were not kept: open it with lnx_model_open_borrowed");
}

static lnx_status load_external(const known_file *known, lnx_onnx_source *source,
                                lnx_external_file *entry, lnx_error *error)
{
    lnx_file *file = lnx_arena_alloc(&source->arena, 1, sizeof *file);
    if (!file || !lnx_onnx_source_list(source, known->file.path))
        return lnx_no_memory(error);
    entry->file = file;
    LNX_TRY(open_unchanged(known, file, error));
    entry->bytes = file->bytes;
    LNX_TRY(lnx_onnx_source_load(source, file, file->bytes, NULL, error));
    lnx_file_close_descriptor(file);
    return LNX_OK;
}

lnx_status lnx_origin_open(const lnx_origin *origin, lnx_onnx_model *onnx, lnx_error *error)
{
    *onnx = (lnx_onnx_model){0};
    if (!origin)
        return refuse_missing(error);
    lnx_onnx_source *source = &onnx->source;
    source->bytes = origin->bytes;
    if (!origin->files)
        return LNX_OK;
    onnx->is_disposable = true;
    source->path = origin->files->file.path;
    LNX_TRY(open_unchanged(origin->files, &source->file, error));
    source->bytes = source->file.bytes;
    if (!lnx_onnx_source_list(source, source->path))
        return lnx_no_memory(error);
    lnx_external_file *entry = NULL;
    for (const known_file *known = origin->files->next; known; known = known->next) {
        entry = lnx_onnx_source_add(source, known->location, (lnx_bytes){0},
                                    known->file.path ? NULL : entry);
        if (!entry)
            return lnx_no_memory(error);
        if (known->file.path)
            LNX_TRY(load_external(known, source, entry, error));
    }
    return LNX_OK;
}

static lnx_status checksum_of(const known_file *known, uint64_t *out, lnx_error *error)
{
    *out = known->has_checksum ? known->checksum : 0;
    if (known->has_checksum || !known->file.path)
        return LNX_OK;
    lnx_file file = {0};
    lnx_status status = open_unchanged(known, &file, error);
    if (status == LNX_OK)
        status = add_checksum(&file, file.bytes, out, error);
    lnx_file_close(&file);
    return status;
}

lnx_status lnx_origin_checksum(const lnx_origin *origin, uint64_t *out, lnx_error *error)
{
    *out = 0;
    if (!origin)
        return refuse_missing(error);
    if (!origin->files)
        return add_checksum(&(lnx_file){0}, origin->bytes, out, error);
    for (const known_file *known = origin->files; known; known = known->next) {
        uint64_t stripe[4] = {0};
        LNX_TRY(checksum_of(known, stripe, error));
        *out = lnx_checksum(stripe, sizeof stripe, *out);
    }
    return LNX_OK;
}
