/* A trial has the method rewrite the model, and compares the result with the original. */
#pragma once

#include "quantize/batches.h"
#include "quantize/job.h"

/* A compiled model and its context. A zeroed one can be closed. */
typedef struct lnx_running {
    lnx_model *model;
    lnx_context *context;
} lnx_running;

lnx_status lnx_running_open(lnx_running *r, const lnx_quantize_job *job, const lnx_onnx_model *onnx,
                            lnx_error *error);
void lnx_running_close(lnx_running *r);

/* Sums over the values of one output, in the original model. */
typedef struct lnx_fidelity {
    double count, origin, sum, squares; /* The sums are of each value less the first, origin. */
    double noise;
    double rows, agreeing; /* Rows of the last axis, and those whose largest index is the same. */
} lnx_fidelity;

typedef struct lnx_trial {
    lnx_quantize_job *job;
    const lnx_quantize_method *method;
    lnx_running original, quantized;
    lnx_arena arena; /* That of the latest rewrite. */
    lnx_onnx_model rewritten;
    lnx_fidelity *outputs;
    size_t worst; /* The output with the least SQNR. */
    double sqnr;  /* That output's, in dB. NaN if nothing could be compared. */
} lnx_trial;

/* Tries the layers' precisions on the batches from first up to end. The progress is reported
 * under the stage, unless that is NULL. */
lnx_status lnx_try(lnx_trial *t, size_t first, size_t end, const char *stage, lnx_error *error);

/* The seconds that the original and the latest rewrite take for one batch. */
lnx_status lnx_time_both(lnx_trial *t, size_t batch, double seconds[2], lnx_error *error);

void lnx_trial_close(lnx_trial *t);

/* An output's variance over its noise, in dB. The mean is left out, since an offset that all logits
 * share would flatter them. NaN if it has no values. */
double lnx_sqnr(const lnx_fidelity *f);

/* The first of the batches to measure on: those held back, or else the one that there is. */
static inline size_t lnx_first_measured(const lnx_batches *b)
{
    return b->calibration_count < b->count ? b->calibration_count : 0;
}
