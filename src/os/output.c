#include "os/output.h"

#include <errno.h>

#include "base/error.h"
#include "lonnx/tools.h"
#include "os/temp_files.h"

static lnx_status check(bool is_done, const lnx_output *output, lnx_error *error)
{
    if (is_done)
        return LNX_OK;
    const int cause = errno;
    return lnx_fail(error, cause == ENOMEM ? LNX_OUT_OF_MEMORY : LNX_IO_ERROR,
                    "%s: cannot write: %s", output->path, strerror(cause));
}

static lnx_status write_and_rename(const lnx_output *outputs, lnx_temp_files *temps, size_t count,
                                   lnx_error *error)
{
    for (size_t i = 0; i < count; i++) {
        FILE *stream = lnx_temp_open(temps, i, outputs[i].path);
        LNX_TRY(check(stream, &outputs[i], error));
        lnx_status status = outputs[i].writer(stream, outputs[i].argument, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "%s", outputs[i].path);
        const bool is_written = fflush(stream) == 0 && !ferror(stream) && lnx_temp_sync(temps, i);
        LNX_TRY(check(is_written, &outputs[i], error));
    }
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check(lnx_temp_keep(temps, i), &outputs[i], error));
    for (size_t i = 0; i < count; i++)
        LNX_TRY(check(lnx_temp_rename(temps, i), &outputs[i], error));
    return LNX_OK;
}

lnx_status lnx_write_outputs(const lnx_output *outputs, size_t count, lnx_error *error)
{
    lnx_temp_files *temps = lnx_temp_files_create(count);
    LNX_TRY(check(temps, outputs, error));
    lnx_status status = write_and_rename(outputs, temps, count, error);
    lnx_temp_files_destroy(temps);
    return status;
}

static lnx_status write_bytes(FILE *stream, const void *argument, lnx_error *error)
{
    (void)error;
    const lnx_string *bytes = argument;
    if (bytes->size)
        fwrite(bytes->data, 1, bytes->size, stream);
    return LNX_OK;
}

lnx_status lnx_write_file(const char *path, const void *data, size_t size, lnx_error *error)
{
    return lnx_write_outputs(&(lnx_output){path, write_bytes, &(lnx_string){data, size}}, 1, error);
}

lnx_status lnx_spare_inputs(const lnx_path_list *inputs, const char *path, lnx_error *error)
{
    const lnx_path_list *input = lnx_find_file(inputs, path);
    if (!input)
        return LNX_OK;
    return lnx_fail(error, LNX_INVALID_ARGUMENT,
                    "writing %s would overwrite the input %s: choose another output", path,
                    input->path);
}
