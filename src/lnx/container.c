#include "lnx/container.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/error.h"

/* docs/lnx-format.md fixes these numbers, and the layout of the two structs below. */
enum { VERSION = 1, ALIGNMENT = 64, PIECE = 1 << 20 };
_Static_assert((int)PIECE == LNX_PIECE, "a section is summed in the pieces in which it is loaded");

static const char magic[8] = {'\x89', 'L', 'N', 'X', '\r', '\n', '\x1a', '\n'};

typedef struct header {
    char magic[8];
    uint32_t version, section_count;
    uint64_t file_size, table_checksum;
} header;

typedef struct section {
    uint64_t kind, offset, size, checksum;
} section;

static size_t table_end(size_t section_count)
{
    return lnx_round_up(sizeof(header) + section_count * sizeof(section), ALIGNMENT);
}

/* ---- Reading ---- */

#define damaged(error, ...) \
    lnx_fail(error, LNX_INVALID_MODEL, "the compiled file is damaged: " __VA_ARGS__)

bool lnx_is_archive(const lnx_onnx_source *source)
{
    char start[sizeof magic];
    return source->bytes.size >= sizeof start &&
           !lnx_file_copy(&source->file, (lnx_bytes){source->bytes.data, sizeof start}, start,
                          NULL) &&
           memcmp(start, magic, sizeof magic) == 0;
}

static section section_at(const lnx_archive *archive, size_t index)
{
    section s;
    memcpy(&s, archive->file.data + sizeof(header) + index * sizeof s, sizeof s);
    return s;
}

static lnx_bytes contents(const lnx_archive *archive, size_t index)
{
    section s = section_at(archive, index);
    return (lnx_bytes){archive->file.data + s.offset, s.size};
}

static lnx_bytes padded(const lnx_archive *archive, size_t index)
{
    lnx_bytes bytes = contents(archive, index);
    return (lnx_bytes){bytes.data, lnx_round_up(bytes.size, ALIGNMENT)};
}

static lnx_status check_sum(const lnx_archive *archive, size_t index, uint64_t sum,
                            lnx_error *error)
{
    if (sum != section_at(archive, index).checksum)
        return damaged(error, "section %zu does not match its checksum", index);
    return LNX_OK;
}

typedef struct summing {
    bool evicts;
    atomic_uint_least64_t sum;
} summing;

static void sum_piece(void *user, size_t index, lnx_bytes piece)
{
    summing *s = user;
    s->sum += lnx_checksum(piece.data, piece.size, index);
    if (s->evicts)
        lnx_file_evict(piece.data, piece.size);
}

static lnx_status load_section(const lnx_archive *archive, size_t index, lnx_error *error)
{
    /* A run reads all packed weights, but may read only a few rows of a constant, so the pages of
     * other mapped sections are given back. */
    const section s = section_at(archive, index);
    summing job = {.evicts = archive->source->file.access == LNX_MAPPED && s.size > PIECE &&
                             s.kind != LNX_SECTION_PACKED};
    LNX_TRY(lnx_onnx_source_load(archive->source, &archive->source->file, padded(archive, index),
                                 &(lnx_visitor){sum_piece, &job}, error));
    return check_sum(archive, index, job.sum, error);
}

/* Checks a section that is not needed, without keeping it in memory. */
static lnx_status skim_section(const lnx_archive *archive, size_t index, lnx_error *error)
{
    const lnx_bytes whole = padded(archive, index);
    char *copy = malloc(PIECE);
    lnx_status status = copy ? LNX_OK : lnx_no_memory(error);
    uint64_t sum = 0;
    for (size_t at = 0; status == LNX_OK && at < whole.size; at += PIECE) {
        lnx_bytes piece = {whole.data + at, lnx_min(PIECE, whole.size - at)};
        status = lnx_file_copy(&archive->source->file, piece, copy, error);
        sum += status == LNX_OK ? lnx_checksum(copy, piece.size, at / PIECE) : 0;
    }
    free(copy);
    return status == LNX_OK ? check_sum(archive, index, sum, error) : status;
}

static bool is_short(const lnx_archive *archive, size_t index)
{
    return section_at(archive, index).size <= PIECE;
}

static lnx_status read_header(lnx_archive *archive, lnx_error *error)
{
    const lnx_bytes file = archive->file;
    header h;
    if (file.size < ALIGNMENT)
        return lnx_fail(error, LNX_INVALID_MODEL, "the compiled file is truncated in its header");
    LNX_TRY(lnx_file_copy(&archive->source->file, (lnx_bytes){file.data, sizeof h}, &h, error));
    if (h.version != VERSION)
        return lnx_fail(error, LNX_UNSUPPORTED,
                        "the compiled file is damaged or from a later release: it has format "
                        "version %" PRIu32 ", and this release reads version %d",
                        h.version, VERSION);
    if (file.size != h.file_size)
        return lnx_fail(error, LNX_INVALID_MODEL,
                        "the compiled file is %s: it has %zu bytes, but should have %" PRIu64,
                        file.size < h.file_size ? "truncated" : "damaged", file.size, h.file_size);
    size_t end = table_end(h.section_count);
    if (end <= file.size)
        LNX_TRY(lnx_onnx_source_load(archive->source, &archive->source->file,
                                     (lnx_bytes){file.data, end}, NULL, error));
    if (end > file.size ||
        lnx_checksum(file.data + sizeof h, end - sizeof h, h.section_count) != h.table_checksum)
        return damaged(error, "the section table does not match its checksum");
    archive->section_count = h.section_count;
    return LNX_OK;
}

lnx_status lnx_archive_open(lnx_archive *archive, lnx_onnx_source *source, lnx_error *error)
{
    *archive = (lnx_archive){.source = source, .file = source->bytes};
    LNX_TRY(read_header(archive, error));
    size_t end = table_end(archive->section_count);
    for (size_t i = 0; i < archive->section_count; i++) {
        section s = section_at(archive, i);
        if (s.offset != end || s.size > (archive->file.size - end) / ALIGNMENT * ALIGNMENT)
            return damaged(error, "section %zu is out of place", i);
        end += lnx_round_up(s.size, ALIGNMENT);
        if (is_short(archive, i))
            LNX_TRY(load_section(archive, i, error));
    }
    if (!archive->section_count || section_at(archive, 0).kind != LNX_SECTION_MODEL)
        return damaged(error, "it holds no model");
    return end == archive->file.size ? LNX_OK : damaged(error, "bytes follow the last section");
}

lnx_status lnx_archive_read(const lnx_archive *archive, lnx_section_kind kind, lnx_bytes *out,
                            lnx_error *error)
{
    *out = (lnx_bytes){0};
    for (size_t i = 0; i < archive->section_count; i++) {
        if (section_at(archive, i).kind != kind)
            continue;
        *out = contents(archive, i);
        return is_short(archive, i) ? LNX_OK : load_section(archive, i, error);
    }
    return LNX_OK;
}

static lnx_status add_external_files(const lnx_archive *archive, lnx_onnx_source *source,
                                     lnx_error *error)
{
    lnx_external_file *latest = NULL;
    for (size_t i = 1; i < archive->section_count; i++) {
        uint64_t kind = section_at(archive, i).kind;
        bool is_alias = kind == LNX_SECTION_ALIAS;
        if (kind != LNX_SECTION_EXTERNAL && !is_alias)
            continue;
        if (is_alias ? !latest : section_at(archive, i - 1).kind != LNX_SECTION_LOCATION)
            return damaged(error, "section %zu has no location", i);
        const char *location;
        LNX_TRY(lnx_onnx_source_name(source, contents(archive, i - !is_alias), &location, error));
        latest = is_alias ? lnx_onnx_source_add(source, location, latest->bytes, latest)
                          : lnx_onnx_source_add(source, location, contents(archive, i), NULL);
        if (!latest)
            return lnx_no_memory(error);
    }
    return LNX_OK;
}

/* Loads the model. If that is in an archive, checks every section, and points the source at it. */
static lnx_status load_model(lnx_onnx_source *source, lnx_error *error)
{
    if (!lnx_is_archive(source))
        return lnx_onnx_source_load(source, &source->file, source->bytes, NULL, error);
    lnx_archive archive;
    LNX_TRY(lnx_archive_open(&archive, source, error));
    for (size_t i = 0; i < archive.section_count; i++) {
        bool is_durable = section_at(&archive, i).kind <= LNX_SECTION_ALIAS;
        if (!is_short(&archive, i))
            LNX_TRY((is_durable ? load_section : skim_section)(&archive, i, error));
    }
    source->bytes = contents(&archive, 0);
    source->is_archive = true;
    return add_external_files(&archive, source, error);
}

lnx_status lnx_read_model(lnx_onnx_model *model, lnx_error *error)
{
    LNX_TRY(load_model(&model->source, error));
    return lnx_onnx_decode_model(model, error);
}

/* ---- Writing ---- */

struct lnx_archive_writer {
    FILE *stream;     /* NULL while the table is being made. */
    section *current; /* The table's row that is being written. NULL before the first. */
    size_t written, pieces, filled;
    char piece[PIECE];
    section table[];
};

static void flush_piece(lnx_archive_writer *w)
{
    if (!w->filled)
        return;
    size_t size = lnx_round_up(w->filled, ALIGNMENT);
    memset(w->piece + w->filled, 0, size - w->filled);
    if (w->stream)
        fwrite(w->piece, 1, size, w->stream);
    else
        w->current->checksum += lnx_checksum(w->piece, size, w->pieces++);
    w->written += size;
    w->filled = 0;
}

void lnx_archive_begin(lnx_archive_writer *w, lnx_section_kind kind)
{
    flush_piece(w);
    w->current = w->current ? w->current + 1 : w->table;
    *w->current = (section){.kind = kind, .offset = w->written};
    w->pieces = 0;
}

void lnx_archive_put(lnx_archive_writer *w, const void *data, size_t size)
{
    w->current->size += size;
    for (size_t done = 0, part; done < size; done += part) {
        part = lnx_min(size - done, PIECE - w->filled);
        memcpy(w->piece + w->filled, (const char *)data + done, part);
        w->filled += part;
        if (w->filled == PIECE)
            flush_piece(w);
    }
}

void lnx_archive_align(lnx_archive_writer *w)
{
    static const char zeros[ALIGNMENT];
    lnx_archive_put(w, zeros, lnx_round_up(w->filled, ALIGNMENT) - w->filled);
}

/* Copies a file into a section. It is read again, since compiling has freed parts of what was
 * loaded. */
static lnx_status put_file(lnx_archive_writer *w, lnx_section_kind kind, const lnx_file *file,
                           lnx_bytes bytes, lnx_error *error)
{
    lnx_archive_begin(w, kind);
    w->current->size = bytes.size;
    for (size_t at = 0; at < bytes.size; at += PIECE) {
        w->filled = lnx_min(PIECE, bytes.size - at);
        lnx_status status =
            lnx_file_copy(file, (lnx_bytes){bytes.data + at, w->filled}, w->piece, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "copying %s", file->path);
        flush_piece(w);
    }
    return LNX_OK;
}

typedef struct request {
    const lnx_onnx_source *source;
    size_t section_count;
    lnx_sections_fn *write_more;
    const void *argument;
} request;

static lnx_status put_sections(lnx_archive_writer *w, const request *r, lnx_error *error)
{
    w->current = NULL;
    w->written = table_end(r->section_count);
    LNX_TRY(put_file(w, LNX_SECTION_MODEL, &r->source->file, r->source->bytes, error));
    for (const lnx_external_file *entry = r->source->first_external; entry; entry = entry->next) {
        lnx_archive_begin(w, entry->is_alias ? LNX_SECTION_ALIAS : LNX_SECTION_LOCATION);
        lnx_archive_put(w, entry->location, strlen(entry->location));
        if (!entry->is_alias)
            LNX_TRY(put_file(w, LNX_SECTION_EXTERNAL, entry->file, entry->bytes, error));
    }
    if (r->write_more)
        r->write_more(w, r->argument);
    flush_piece(w);
    return LNX_OK;
}

/* The table comes first, and the stream may be a pipe, so a first pass makes only the table. */
static lnx_status write_archive(FILE *stream, const void *argument, lnx_error *error)
{
    const request *r = argument;
    const size_t table_bytes = table_end(r->section_count) - sizeof(header);
    lnx_archive_writer *w = calloc(1, sizeof *w + table_bytes);
    lnx_status status = w ? put_sections(w, r, error) : lnx_no_memory(error);
    if (status == LNX_OK) {
        header h = {.version = VERSION,
                    .section_count = (uint32_t)r->section_count,
                    .file_size = w->written,
                    .table_checksum = lnx_checksum(w->table, table_bytes, r->section_count)};
        memcpy(h.magic, magic, sizeof magic);
        fwrite(&h, sizeof h, 1, stream);
        fwrite(w->table, 1, table_bytes, stream);
        w->stream = stream;
        status = put_sections(w, r, error);
    }
    free(w);
    return status;
}

lnx_status lnx_archive_write(const char *path, const lnx_onnx_source *source, size_t more,
                             lnx_sections_fn *write_more, const void *argument, lnx_error *error)
{
    request r = {source, 1 + more, more ? write_more : NULL, argument};
    for (const lnx_external_file *entry = source->first_external; entry; entry = entry->next)
        r.section_count += entry->is_alias ? 1 : 2;
    return lnx_write_outputs(&(lnx_output){path, write_archive, &r}, 1, error);
}
