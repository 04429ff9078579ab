/* Reads a model's file as the options ask. */
#pragma once

#include "api/options.h"

/* lnx_open_source opens the file, and lnx_read_file decodes it too. The source needs closing after
 * a failure too. */
lnx_status lnx_open_source(lnx_onnx_source *source, const char *path, const lnx_options *options,
                           lnx_error *error);
lnx_status lnx_read_file(lnx_onnx_model *onnx, const char *path, const lnx_options *options,
                         lnx_error *error);

/* A decoded file, and the budget within which one public function works on it. */
typedef struct lnx_decoded_file {
    const char *path;
    const lnx_options *options; /* The caller's, or the defaults for NULL. */
    lnx_budget budget;
    lnx_onnx_model onnx;
} lnx_decoded_file;

/* Close the file after a failure too. Closing returns the status, and adds the path to an error. */
lnx_status lnx_open_file(lnx_decoded_file *file, const char *path, const lnx_options *options,
                         lnx_error *error);
lnx_status lnx_close_file(lnx_decoded_file *file, lnx_status status, lnx_error *error);
