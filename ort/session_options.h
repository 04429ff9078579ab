#pragma once

#include "pairs.h"
#include "values.h"

/* Something that the caller puts in place of a part of the model. */
typedef struct ort_override {
    enum { ORT_NAMED_DIM, ORT_DENOTED_DIM, ORT_INITIALIZER, ORT_EXTERNAL_FILE } kind;
    char *name;
    int64_t size;    /* That of a dimension. */
    OrtValue *value; /* An initializer, or a file's bytes. */
} ort_override;

struct OrtSessionOptions {
    int threads;
    bool takes_global_threads, has_no_pattern;
    ExecutionMode mode;
    atomic_bool is_cancelled;
    char *optimized_path, *profile_prefix; /* NULL unless they are set. */
    OrtKeyValuePairs config;
    ort_override *overrides;
    size_t override_count;
};

/* Fills new lonnx options, which borrow the overrides' values. */
OrtStatus *ort_apply_options(const OrtSessionOptions *options, const OrtEnv *env, lnx_options *out);

/* Replaces a string from malloc by a path, or by NULL if that is empty. */
OrtStatus *ort_set_path(char **string, const ORTCHAR_T *path);

/* Sets an entry of a session's or a run's configuration. */
OrtStatus *ort_configure(OrtKeyValuePairs *config, const char *key, const char *value);
