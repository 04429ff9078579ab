/* The user's data, which is read one batch at a time, as often as it is needed. */
#pragma once

#include "api/model.h"

typedef struct lnx_batches lnx_batches;

/* Reads a batch, sets those of the context's inputs that the original model has, and runs. The
 * batches to calibrate on have the first indices. The inputs last until the next batch is read.
 * An error names the batch's file. */
lnx_status lnx_run_batch(lnx_batches *batches, size_t index, lnx_context *context,
                         lnx_error *error);

/* Only reads a batch. *out maps each input's name to its lnx_tensor, until the next is read. */
lnx_status lnx_read_batch(lnx_batches *batches, size_t index, const lnx_map **out,
                          lnx_error *error);
