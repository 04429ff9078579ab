#include "forge.h"

#include "check.h"
#include "lnx/stored.h"

enum { TABLE_AT = 32, MAX_SECTIONS = 16 };

lnx_bytes find_section(lnx_bytes file, lnx_section_kind kind)
{
    struct {
        uint64_t kind, offset, size, checksum;
    } row;
    for (size_t i = 0; i < MAX_SECTIONS && TABLE_AT + (i + 1) * sizeof row <= file.size; i++) {
        memcpy(&row, file.data + TABLE_AT + i * sizeof row, sizeof row);
        if (row.kind == kind && row.offset <= file.size && row.size <= file.size - row.offset)
            return (lnx_bytes){file.data + row.offset, row.size};
    }
    return (lnx_bytes){file.data, 0};
}

static void write_plan(lnx_archive_writer *writer, const void *file)
{
    const lnx_kernels *kernels;
    CHECK(!lnx_choose_kernels(getenv("LONNX_ISA"), &kernels, NULL), "LONNX_ISA is wrong");
    lnx_key key = lnx_plan_key(kernels);
    lnx_archive_begin(writer, LNX_SECTION_KEY);
    lnx_archive_put(writer, key.text, strlen(key.text));
    for (lnx_section_kind kind = LNX_SECTION_PLAN; kind <= LNX_SECTION_PACKED; kind++) {
        lnx_bytes section = find_section(*(const lnx_bytes *)file, kind);
        lnx_archive_begin(writer, kind);
        lnx_archive_put(writer, section.data, section.size);
    }
}

void seal(lnx_bytes file, const char *path)
{
    lnx_onnx_source source = {.bytes = find_section(file, LNX_SECTION_MODEL)};
    lnx_error error;
    CHECK(!lnx_archive_write(path, &source, LNX_PLAN_SECTIONS, write_plan, &file, &error), "%s",
          error.message);
}
