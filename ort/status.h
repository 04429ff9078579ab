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

__attribute__((format(printf, 2, 3), returns_nonnull)) OrtStatus *ort_fail(OrtErrorCode code,
                                                                           const char *format, ...);
__attribute__((returns_nonnull)) OrtStatus *ort_no_memory(void);

/* lonnx's status as onnxruntime's. */
OrtStatus *ort_check(lnx_status status, const lnx_error *error);

/* Replaces a string from malloc, which may be NULL, by a copy of the text. */
OrtStatus *ort_set_text(char **string, const char *text);
