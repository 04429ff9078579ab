/* Quantizes an ONNX model. docs/quantizing.md is the manual. */
#ifndef LONNX_QUANTIZE_H
#define LONNX_QUANTIZE_H

#include "tools.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Says how much of a stage is done, from 0 to 1. A nonzero result ends the work with LNX_CANCELLED.
 */
typedef int lnx_fraction_fn(void *user, const char *stage, double done);

/* Whether a layer is to stay in float. It gets the name and the operator of the layer's node. */
typedef int lnx_exclude_fn(void *user, const char *name, const char *op);

/* Zero is each member's default. Later releases may add members at the end. */
typedef struct lnx_quantize_settings {
    size_t size; /* sizeof(lnx_quantize_settings) */

    /* A folder with an .npz file for each batch, whose arrays are named as the inputs, or one such
     * file. For a model with one input, .npy files serve too. */
    const char *data;

    /* 4 or 8 quantizes only the weights. 0 quantizes weights and activations to 8 bits: statically
     * if there is data, and else dynamically. */
    int weight_bits;

    /* The least fidelity in dB, which needs data. The fewest layers that reach it stay wider. If
     * it cannot be reached, the status is LNX_UNSUPPORTED. */
    double min_sqnr;

    const char *report; /* A file to write the report's JSON to. */

    /* These are called on the caller's thread. warn is told of a result below 10 dB. If it is NULL,
     * a result that is so poor on the data is LNX_UNSUPPORTED, unless it reaches a min_sqnr. */
    lnx_warning_fn *warn;
    lnx_fraction_fn *progress;
    lnx_exclude_fn *exclude;
    void *user;
} lnx_quantize_settings;

/* Writes the quantized model, and reports its fidelity, size and speed, and its worst layers. It
 * refuses to write to a file that it reads, and a failure writes nothing. Above 2 GB the weights go
 * to a second file, as in lnx_export. options, settings and out may be NULL. */
LNX_API lnx_status lnx_quantize(const char *path, const char *out_path, const lnx_options *options,
                                const lnx_quantize_settings *settings, lnx_report *out,
                                lnx_error *error);

#ifdef __cplusplus
}
#endif

#endif
