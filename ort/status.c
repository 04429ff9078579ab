#include "status.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

static OrtStatus *make_status(OrtErrorCode code, const char *message)
{
    const size_t length = message ? strlen(message) : 0;
    OrtStatus *status = calloc(1, sizeof *status + length + 1);
    if (status)
        *status = (OrtStatus){code, memcpy(status + 1, length ? message : "", length), true};
    return status;
}

OrtStatus *CreateStatus(OrtErrorCode code, const char *message)
{
    return ort_or_no_memory(make_status(code, message));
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

OrtStatus *ort_format_status(OrtErrorCode code, const char *format, ...)
{
    lnx_error error;
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error.message, sizeof error.message, format, arguments);
    va_end(arguments);
    return make_status(code, error.message);
}

OrtErrorCode ort_code_of(lnx_status status)
{
    switch (status) {
    case LNX_INVALID_ARGUMENT:
    case LNX_INVALID_INPUT:
        return ORT_INVALID_ARGUMENT;
    case LNX_INVALID_MODEL:
        return ORT_INVALID_GRAPH;
    case LNX_UNSUPPORTED:
        return ORT_NOT_IMPLEMENTED;
    case LNX_IO_ERROR:
        return ORT_NO_SUCHFILE;
    default:
        return ORT_FAIL;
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
