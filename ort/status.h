/* Failures. A function that returns a status returns NULL if it has succeeded. */
#pragma once

#include "api.h"

struct OrtStatus {
    OrtErrorCode code;
    const char *message;
    bool is_allocated;
};

#define ORT_TRY(call)                      \
    do {                                   \
        OrtStatus *const failure = (call); \
        if (failure)                       \
            return failure;                \
    } while (0)

/* NULL when memory runs out. */
__attribute__((format(printf, 2, 3))) OrtStatus *ort_format_status(OrtErrorCode code,
                                                                   const char *format, ...);
OrtErrorCode ort_code_of(lnx_status status);

static inline OrtStatus *ort_no_memory(void)
{
    static OrtStatus status = {ORT_FAIL, "out of memory", false};
    return &status;
}

/* Making a status takes memory too, and a failure must never read as NULL. */
static inline OrtStatus *ort_or_no_memory(OrtStatus *status)
{
    return status ? status : ort_no_memory();
}

#define ort_fail(...) ort_or_no_memory(ort_format_status(__VA_ARGS__))

/* lonnx's status as onnxruntime's. */
static inline OrtStatus *ort_check(lnx_status status, const lnx_error *error)
{
    return status == LNX_OK ? NULL : ort_fail(ort_code_of(status), "%s", error->message);
}

/* Replaces a string from malloc, which may be NULL, by a copy of the text. */
OrtStatus *ort_set_text(char **string, const char *text);
