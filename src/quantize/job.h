/* What the quantizer's driver gives to a method, and what it asks of one. */
#pragma once

#include "api/model.h"
#include "lonnx/quantize.h"

typedef enum lnx_precision {
    LNX_PRECISION_NARROW, /* What the user asked for: 8 bits, or weight_bits. */
    LNX_PRECISION_WIDE,   /* Twice that, as 8-bit weights in place of 4. */
    LNX_PRECISION_FLOAT
} lnx_precision;

/* A convolution, product or embedding table that a method can quantize. */
typedef struct lnx_quantized_layer {
    const char *name, *op;   /* Those of its node. A node without a name goes by its result's. */
    lnx_precision precision; /* The driver's choice. */
    bool is_excluded;        /* The user wants it in float, so it needs no statistics. */

    /* The method sets the rest, by the end of its first rewrite. */
    bool can_widen; /* The method has LNX_PRECISION_WIDE for it. */
    int bits;       /* Its narrow bits, or 0 if they are those that the user asked for. */
    double cost;    /* Its multiply-adds, in any unit that the layers share. */
    /* The power of the noise that the narrow layer adds by itself, over that of its result. It may
     * be estimated from the statistics, and without data is that of the weights. */
    double noise;
} lnx_quantized_layer;

typedef struct lnx_quantize_job {
    /* The model as it was read. A method may edit it, but not its tensors' data. */
    lnx_onnx_model *onnx;
    const lnx_options *options; /* For the models that a method compiles. */
    lnx_quantize_settings settings;
    lnx_threads *threads;
    lnx_arena arena; /* It lasts as long as the job. */

    /* The batches to calibrate on, which have been checked. It is 0 without data. */
    size_t batch_count;
    struct lnx_batches *batches;

    lnx_quantized_layer *layers;
    size_t layer_count, layer_capacity;

    void *state; /* The method's own. */
} lnx_quantize_job;

/* A method runs within the budget. The driver adds the model's path to its errors. */
typedef struct lnx_quantize_method {
    /* Adds the layers, in the graph's order, and gathers statistics. It is called once. */
    lnx_status (*prepare)(lnx_quantize_job *job, lnx_error *error);

    /* Makes the model that has the layers' precisions, ready to be compiled and written. A search
     * calls it many times, so it keeps what is slow to compute. *out starts as a shallow copy of
     * *job->onnx, and may point into that, the state, and the arena, which is freed with it. It
     * lasts until the next rewrite. */
    lnx_status (*rewrite)(lnx_quantize_job *job, lnx_arena *arena, lnx_onnx_model *out,
                          lnx_error *error);

    /* Frees job->state, also after a failure. It may be NULL. */
    void (*release)(lnx_quantize_job *job);
} lnx_quantize_method;

/* The first is static if there are batches, and else dynamic. */
extern const lnx_quantize_method lnx_int8_method, lnx_weights_method;

/* Appends the node's layer to job->layers, which may move. */
lnx_status lnx_add_layer(lnx_quantize_job *job, const lnx_onnx_node *node, lnx_error *error);

/* Reports progress, and fails if the user cancels. Long work calls it a few times a second, on the
 * job's own thread. The stage is a word or two for people, such as "calibrating". */
lnx_status lnx_report_progress(const lnx_quantize_job *job, const char *stage, size_t done,
                               size_t total, lnx_error *error);

/* The size of a model's file and of its external data. */
size_t lnx_model_bytes(const lnx_onnx_model *onnx);
