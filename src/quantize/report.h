/* Says what quantization has done, in words and in JSON. */
#pragma once

#include "quantize/trial.h"
#include "tools/writer.h"

typedef struct lnx_outcome {
    const lnx_trial *trial;
    size_t bytes;
    double seconds[2];   /* Of a run of the original and of the result. NaN if they were not run. */
    const char *warning; /* NULL if there is none. */
} lnx_outcome;

/* Its argument is a lnx_outcome. */
lnx_report_fn lnx_write_outcome;
