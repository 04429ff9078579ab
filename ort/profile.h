/* A profile: a file in Chrome's trace format, with onnxruntime's names for its events. Any thread
 * may call these functions. A zeroed profile is not being recorded. */
#pragma once

#include <stdatomic.h>

#include "status.h"

typedef struct ort_profile {
    atomic_bool is_open;
    FILE *file;
    char *path;
    uint64_t start; /* As ort_now gave it. */
} ort_profile;

/* Starts the file PREFIX_DATE_TIME.json, whose first event has that name and lasts until now. */
OrtStatus *ort_profile_open(ort_profile *profile, const char *prefix, const char *event,
                            uint64_t start);

/* Adds the context's last run, which was profiled, and lasted from start to end. */
void ort_profile_add_run(ort_profile *profile, const lnx_context *context, uint64_t start,
                         uint64_t end);

/* Ends the file, if there is one. The path stays, for the caller to free. */
OrtStatus *ort_profile_close(ort_profile *profile);
