#include "status.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

OrtStatus *ort_no_memory(void)
{
    static OrtStatus status = {ORT_FAIL, "out of memory", false};
    return &status;
}

OrtStatus *CreateStatus(OrtErrorCode code, const char *message)
{
    const size_t length = message ? strlen(message) : 0;
    OrtStatus *status = calloc(1, sizeof *status + length + 1);
    if (!status)
        return ort_no_memory();
    *status = (OrtStatus){code, memcpy(status + 1, length ? message : "", length), true};
    return status;
}

OrtErrorCode GetErrorCode(const OrtStatus *status)
{
    return status ? status->code : 0;
}

const char *GetErrorMessage(const OrtStatus *status)
{
    return status ? status->message : "";
}

void ReleaseStatus(OrtStatus *status)
{
    if (status && status->is_allocated)
        free(status);
}

OrtStatus *ort_fail(OrtErrorCode code, const char *format, ...)
{
    lnx_error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    return CreateStatus(code, error.message);
}

OrtStatus *ort_check(lnx_status status, const lnx_error *error)
{
    switch (status) {
    case LNX_OK:
        return NULL;
    case LNX_INVALID_ARGUMENT:
    case LNX_INVALID_INPUT:
        return CreateStatus(ORT_INVALID_ARGUMENT, error->message);
    case LNX_INVALID_MODEL:
        return CreateStatus(ORT_INVALID_GRAPH, error->message);
    case LNX_UNSUPPORTED:
        return CreateStatus(ORT_NOT_IMPLEMENTED, error->message);
    case LNX_IO_ERROR:
        return CreateStatus(ORT_NO_SUCHFILE, error->message);
    default:
        return CreateStatus(ORT_FAIL, error->message);
    }
}

OrtStatus *ort_set_text(char **string, const char *text)
{
    char *copy = malloc(strlen(text) + 1);
    if (!copy)
        return ort_no_memory();
    memcpy(copy, text, strlen(text) + 1);
    free(*string);
    *string = copy;
    return NULL;
}
