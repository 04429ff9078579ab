/* Compiles a draft so that its runs show chosen values, each as it is made, in subgraphs too. No
 * tensor is kept alive for that, so memory is that of a plain run. */
#pragma once

#include "quantize/batches.h"
#include "quantize/draft.h"
#include "quantize/job.h"

/* Sees one of the values as float32, dense and aligned. It is called once
 * in each trip of a loop, and never for an empty tensor. threads is free for its use, and it
 * allocates within the budget that the observer was opened in. A failure ends the run. */
typedef lnx_status lnx_observe_fn(void *user, size_t index, const lnx_tensor *x,
                                  lnx_threads *threads, lnx_error *error);

/* It must not move. A zeroed observer can be closed. */
typedef struct lnx_observer {
    lnx_observe_fn *observe; /* It and user may change between runs. */
    void *user;
    /* NULL, or for each value whether its axis 1 is shown last, as lonnx holds an image. */
    const bool *channels_last;
    lnx_model *model;
    lnx_context *context;
    lnx_budget *budget;
    lnx_status status;
    lnx_error error;
} lnx_observer;

/* Set the first three members of a zeroed observer first. The values are distinct floats of the
 * draft that nodes read. The draft ends up as it was, and is not needed afterwards. The observer
 * needs closing after a failure too. */
lnx_status lnx_observer_open(lnx_observer *o, lnx_draft *draft, lnx_edit_value *const *values,
                             size_t count, const lnx_options *options, lnx_error *error);
void lnx_observer_close(lnx_observer *o);

/* Runs one of the job's batches. */
static inline lnx_status lnx_observe_batch(lnx_observer *o, const lnx_quantize_job *job,
                                           size_t batch, lnx_error *error)
{
    o->status = LNX_OK;
    const lnx_status status = lnx_run_batch(job->batches, batch, o->context, error);
    if (o->status != LNX_OK && error)
        *error = o->error;
    return o->status != LNX_OK ? o->status : status;
}
