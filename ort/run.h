#pragma once

#include "run_options.h"

/* The arguments of Run. An output that is not NULL is written in place. */
typedef struct ort_call {
    OrtSession *session;
    const OrtRunOptions *options; /* May be NULL. */
    const char *const *input_names;
    const OrtValue *const *inputs;
    size_t input_count;
    const char *const *output_names;
    size_t output_count;
    OrtValue **outputs;
} ort_call;

/* Whether two tensors have one type and one shape. */
bool ort_are_alike(const lnx_tensor *a, const lnx_tensor *b);

/* A failure leaves the outputs that were NULL so. */
OrtStatus *ort_run(const ort_call *call);
