/* Loads the plan of a compiled file, if its key says that this build can use it. */
#include "lnx/stored.h"

/* Why the plan under that key cannot be used, or NULL. */
static const char *check_key(lnx_bytes key, const lnx_kernels *kernels)
{
    if (!key.data)
        return "the file holds no plan";
    lnx_key own = lnx_plan_key(kernels);
    size_t length = strlen(own.text), build = length - strlen(kernels->name);
    if (key.size < build || memcmp(key.data, own.text, build) != 0)
        return "the plan is from another build of lonnx";
    if (key.size != length || memcmp(key.data, own.text, length) != 0)
        return "the plan is for another instruction set";
    return NULL;
}

/* Reads a section that the plan will point into. A file in the caller's memory may go away, so its
 * section is copied. */
static lnx_status keep_section(const lnx_archive *archive, lnx_section_kind kind, lnx_buffer *copy,
                               lnx_bytes *out, lnx_error *error)
{
    LNX_TRY(lnx_archive_read(archive, kind, out, error));
    if (archive->source->file.access != LNX_IN_MEMORY && out->data)
        return LNX_OK;
    LNX_TRY(lnx_buffer_reserve(copy, out->size, error));
    if (out->data)
        memcpy(copy->data, out->data, out->size);
    out->data = (const uint8_t *)copy->data;
    return LNX_OK;
}

lnx_status lnx_load_plan(lnx_stored *stored, lnx_onnx_source *source, lnx_buffer copies[2],
                         lnx_error *obstacle, lnx_error *error)
{
    lnx_archive archive;
    lnx_bytes key;
    LNX_TRY(lnx_archive_open(&archive, source, error));
    LNX_TRY(lnx_archive_read(&archive, LNX_SECTION_KEY, &key, error));
    const char *reason = check_key(key, stored->kernels);
    if (reason)
        return lnx_fail(obstacle, LNX_OK, "%s", reason);

    lnx_plan_bytes bytes;
    LNX_TRY(lnx_archive_read(&archive, LNX_SECTION_PLAN, &bytes.plan, error));
    LNX_TRY(keep_section(&archive, LNX_SECTION_CONSTANTS, &copies[0], &bytes.constants, error));
    LNX_TRY(keep_section(&archive, LNX_SECTION_PACKED, &copies[1], &bytes.packed, error));
    lnx_error cause;
    if (lnx_read_plan(stored, bytes, &cause) != LNX_OK)
        return lnx_fail(obstacle, LNX_OK, "the plan is unsound: %s", cause.message);
    return LNX_OK;
}
