#pragma once

#include "session.h"

struct OrtRunOptions {
    int verbosity, severity;
    char *tag, *profile_prefix; /* NULL unless they are set. */
    OrtKeyValuePairs config;
    /* The library's lock guards these. */
    bool is_terminated;
    ort_runner *running;
};

/* From the first of these calls to the second, terminating the options cancels the runner. */
void ort_run_options_enter(OrtRunOptions *options, ort_runner *runner);
void ort_run_options_leave(OrtRunOptions *options, ort_runner *runner);
