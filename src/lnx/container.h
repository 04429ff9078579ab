/* The container of a .lnx file, and its durable part. docs/lnx-format.md defines both, and every
 * later release must read them. */
#pragma once

#include "onnx/model.h"
#include "os/threads.h"

typedef enum lnx_section_kind {
    LNX_SECTION_MODEL = 1,
    LNX_SECTION_LOCATION = 2,
    LNX_SECTION_EXTERNAL = 3,
    LNX_SECTION_ALIAS = 4,
    LNX_SECTION_KEY = 16,
    LNX_SECTION_PLAN = 17,
    LNX_SECTION_CONSTANTS = 18,
    LNX_SECTION_PACKED = 19
} lnx_section_kind;

typedef struct lnx_archive {
    lnx_onnx_source *source;
    lnx_bytes file;
    size_t section_count;
} lnx_archive;

bool lnx_is_archive(const lnx_onnx_source *source);

/* Loads and checks the header, the table, and every section of up to 1 MiB. */
lnx_status lnx_archive_open(lnx_archive *archive, lnx_onnx_source *source, lnx_error *error);

/* Loads the first section of that kind, and checks it. If there is none, data is NULL. */
lnx_status lnx_archive_read(const lnx_archive *archive, lnx_section_kind kind, lnx_bytes *out,
                            lnx_error *error);

/* Loads and decodes model->source, which is an ONNX file or an archive. An archive is checked. */
lnx_status lnx_read_model(lnx_onnx_model *model, lnx_error *error);

typedef struct lnx_archive_writer lnx_archive_writer;
typedef void lnx_sections_fn(lnx_archive_writer *writer, const void *argument);

/* Writes the files of a decoded source, which are read again, and then more sections, which
 * write_more gives. write_more is called twice, and must give the same bytes. */
lnx_status lnx_archive_write(const char *path, const lnx_onnx_source *source, size_t more,
                             lnx_sections_fn *write_more, const void *argument, lnx_error *error);

void lnx_archive_begin(lnx_archive_writer *writer, lnx_section_kind kind);
void lnx_archive_put(lnx_archive_writer *writer, const void *data, size_t size);
/* Adds zeros up to a multiple of 64 bytes. */
void lnx_archive_align(lnx_archive_writer *writer);
