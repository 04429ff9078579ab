#include "onnx/archive.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "base/checksum.h"
#include "base/error.h"

enum { VERSION = 1, ALIGNMENT = 64, PIECE = 1 << 20 };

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

bool lnx_is_archive(lnx_bytes file)
{
    return file.size >= sizeof magic && memcmp(file.data, magic, sizeof magic) == 0;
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

typedef struct summing {
    lnx_bytes padded;
    bool evicts;
    atomic_uint_least64_t *sum;
} summing;

static void sum_piece(const void *job, size_t piece, size_t worker)
{
    (void)worker;
    const summing *s = job;
    const uint8_t *data = s->padded.data + piece * PIECE;
    size_t size = lnx_min(PIECE, s->padded.size - piece * PIECE);
    *s->sum += lnx_checksum(data, size, piece);
    if (s->evicts)
        lnx_file_evict(data, size);
}

static lnx_status check_section(const lnx_archive *archive, size_t index, bool stays,
                                lnx_error *error)
{
    atomic_uint_least64_t sum = 0;
    summing job = {contents(archive, index), archive->is_mapped && !stays, &sum};
    job.padded.size = lnx_round_up(job.padded.size, ALIGNMENT);
    lnx_threads_run(archive->threads, sum_piece, &job, lnx_divide_up(job.padded.size, PIECE));
    if (sum != section_at(archive, index).checksum)
        return damaged(error, "section %zu does not match its checksum", index);
    return LNX_OK;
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
    memcpy(&h, file.data, sizeof h);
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
    if (end > file.size ||
        lnx_checksum(file.data + sizeof h, end - sizeof h, h.section_count) != h.table_checksum)
        return damaged(error, "the section table does not match its checksum");
    archive->section_count = h.section_count;
    return LNX_OK;
}

lnx_status lnx_archive_open(lnx_archive *archive, const lnx_onnx_source *source, lnx_error *error)
{
    *archive = (lnx_archive){.file = source->bytes, .is_mapped = source->path};
    LNX_TRY(read_header(archive, error));
    size_t end = table_end(archive->section_count);
    for (size_t i = 0; i < archive->section_count; i++) {
        section s = section_at(archive, i);
        if (s.offset != end || s.size > (archive->file.size - end) / ALIGNMENT * ALIGNMENT)
            return damaged(error, "section %zu is out of place", i);
        end += lnx_round_up(s.size, ALIGNMENT);
        if (is_short(archive, i))
            LNX_TRY(check_section(archive, i, true, error));
    }
    if (!archive->section_count || section_at(archive, 0).kind != LNX_SECTION_MODEL)
        return damaged(error, "it holds no model");
    return end == archive->file.size ? LNX_OK : damaged(error, "bytes follow the last section");
}

lnx_status lnx_archive_read(const lnx_archive *archive, lnx_section_kind kind, bool stays,
                            lnx_bytes *out, lnx_error *error)
{
    *out = (lnx_bytes){0};
    for (size_t i = 0; i < archive->section_count; i++) {
        if (section_at(archive, i).kind != kind)
            continue;
        *out = contents(archive, i);
        return is_short(archive, i) ? LNX_OK : check_section(archive, i, stays, error);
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

lnx_status lnx_archive_unwrap(lnx_onnx_source *source, lnx_error *error)
{
    if (!lnx_is_archive(source->bytes))
        return LNX_OK;
    lnx_archive archive;
    LNX_TRY(lnx_archive_open(&archive, source, error));
    for (size_t i = 0; i < archive.section_count; i++)
        if (!is_short(&archive, i))
            LNX_TRY(check_section(&archive, i, false, error));
    source->bytes = contents(&archive, 0);
    source->is_archive = true;
    return add_external_files(&archive, source, error);
}

/* ---- Writing ---- */

struct lnx_archive_writer {
    FILE *stream;
    section *current; /* In the table. NULL before the first. */
    size_t written, pieces, filled;
    char piece[PIECE];
    section table[];
};

static void flush_piece(lnx_archive_writer *w)
{
    if (!w->filled)
        return;
    size_t padded = lnx_round_up(w->filled, ALIGNMENT);
    memset(w->piece + w->filled, 0, padded - w->filled);
    w->current->checksum += lnx_checksum(w->piece, padded, w->pieces++);
    fwrite(w->piece, 1, padded, w->stream);
    w->written += padded;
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

static void put_section(lnx_archive_writer *w, lnx_section_kind kind, const void *data, size_t size)
{
    lnx_archive_begin(w, kind);
    lnx_archive_put(w, data, size);
}

typedef struct request {
    const lnx_onnx_source *source;
    size_t section_count;
    lnx_sections_fn *write_more;
    const void *argument;
} request;

static lnx_status write_archive(FILE *stream, const void *argument, lnx_error *error)
{
    const request *r = argument;
    const size_t table_bytes = table_end(r->section_count) - sizeof(header);
    lnx_archive_writer *w = calloc(1, sizeof *w + table_bytes);
    if (!w)
        return lnx_no_memory(error);
    w->stream = stream;
    w->written = table_end(r->section_count);
    fseek(stream, (long)w->written, SEEK_SET);
    put_section(w, LNX_SECTION_MODEL, r->source->bytes.data, r->source->bytes.size);
    for (const lnx_external_file *file = r->source->first_external; file; file = file->next) {
        put_section(w, file->is_alias ? LNX_SECTION_ALIAS : LNX_SECTION_LOCATION, file->location,
                    strlen(file->location));
        if (!file->is_alias)
            put_section(w, LNX_SECTION_EXTERNAL, file->bytes.data, file->bytes.size);
    }
    if (r->write_more)
        r->write_more(w, r->argument);
    flush_piece(w);
    header h = {.version = VERSION,
                .section_count = (uint32_t)r->section_count,
                .file_size = w->written,
                .table_checksum = lnx_checksum(w->table, table_bytes, r->section_count)};
    memcpy(h.magic, magic, sizeof magic);
    fseek(stream, 0, SEEK_SET);
    fwrite(&h, sizeof h, 1, stream);
    fwrite(w->table, 1, table_bytes, stream);
    free(w);
    return LNX_OK;
}

lnx_status lnx_archive_write(const char *path, const lnx_onnx_source *source, size_t more,
                             lnx_sections_fn *write_more, const void *argument, lnx_error *error)
{
    request r = {source, 1 + more, more ? write_more : NULL, argument};
    for (const lnx_external_file *file = source->first_external; file; file = file->next)
        r.section_count += file->is_alias ? 1 : 2;
    return lnx_file_write(path, write_archive, &r, error);
}
