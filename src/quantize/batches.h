/* The user's data, which is read one batch at a time, as often as it is needed. */
#pragma once

#include "api/model.h"

/* Where a batch is. It is a whole file, unless its end is set. */
typedef struct lnx_batch {
    const char *path;
    int64_t start, end; /* The rows that it takes of each array. */
} lnx_batch;

/* One of the model's inputs, and its value in the batch that was read last. */
typedef struct lnx_batch_input {
    const char *name;
    lnx_tensor type, value;
    lnx_buffer storage;
} lnx_batch_input;

/* It must not move. A zeroed one can be closed. */
typedef struct lnx_batches {
    lnx_arena arena;
    lnx_batch *list; /* First those to calibrate on, and then those that are held back. */
    size_t count, calibration_count;
    const lnx_path_list *files;
    lnx_batch_input *inputs;
    size_t input_count;
    lnx_map values;        /* From an input's name to its value. */
    const lnx_batch *read; /* The batch that the values are from, or NULL. */
} lnx_batches;

/* Lists the batches at a path, as lnx_quantize_settings describes it, for the context's model. A
 * NULL path gives none. The batches need closing after a failure too. */
lnx_status lnx_batches_open(lnx_batches *batches, const char *path, const lnx_context *context,
                            lnx_error *error);
void lnx_batches_close(lnx_batches *batches);

/* Holds back an eighth of the batches, or of the rows of the only one if the context runs them. */
lnx_status lnx_hold_back(lnx_batches *batches, lnx_context *context, lnx_error *error);

/* Where there is no data, holds back one batch of made-up values, if the context runs that. */
void lnx_make_up_batch(lnx_batches *batches, lnx_context *context);

/* Reads and checks a batch. *out maps each input's name to its lnx_tensor, until the next batch is
 * read. An error names the batch's file. */
lnx_status lnx_read_batch(lnx_batches *batches, size_t index, const lnx_map **out,
                          lnx_error *error);

/* Reads a batch, sets those of the context's inputs that the original model has, and runs. */
lnx_status lnx_run_batch(lnx_batches *batches, size_t index, lnx_context *context,
                         lnx_error *error);
