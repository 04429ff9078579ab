/* GGUF's formats of quantized blocks, as ONNX's DequantizePacked defines them. In each, a weight is
 * an integer code times the scale of its group, plus perhaps the group's offset. */
#pragma once

#include "ops/ops.h"

/* A row has a format's name, and the fields of lnx_gguf_format. Its position is its kind. */
#define LNX_GGUF_FORMATS(X)                  \
    X(q4_0, 32, 18, 32, LNX_INT4, false)     \
    X(q4_1, 32, 20, 32, LNX_UINT4, true)     \
    X(q5_0, 32, 22, 32, LNX_INT8, false)     \
    X(q5_1, 32, 24, 32, LNX_INT8, true)      \
    X(q8_0, 32, 34, 32, LNX_INT8, false)     \
    X(q8_1, 32, 36, 32, LNX_INT8, false)     \
    X(q2_k, 256, 84, 16, LNX_UINT4, true)    \
    X(q3_k, 256, 110, 16, LNX_INT4, false)   \
    X(q4_k, 256, 144, 32, LNX_UINT4, true)   \
    X(q5_k, 256, 176, 32, LNX_INT8, true)    \
    X(q6_k, 256, 210, 16, LNX_INT8, false)   \
    X(q8_k, 256, 292, 256, LNX_INT8, false)  \
    X(iq2_xxs, 256, 66, 32, LNX_INT8, false) \
    X(iq2_xs, 256, 74, 16, LNX_INT8, false)  \
    X(iq3_xxs, 256, 98, 32, LNX_INT8, false) \
    X(iq1_s, 256, 50, 32, LNX_INT8, false)   \
    X(iq4_nl, 32, 18, 32, LNX_INT8, false)   \
    X(iq3_s, 256, 110, 32, LNX_INT8, false)  \
    X(iq2_s, 256, 82, 16, LNX_INT8, false)   \
    X(iq4_xs, 256, 136, 32, LNX_INT8, false) \
    X(iq1_m, 256, 56, 16, LNX_INT8, false)   \
    X(tq1_0, 256, 54, 256, LNX_INT4, false)  \
    X(tq2_0, 256, 66, 256, LNX_INT4, false)  \
    X(mxfp4, 32, 17, 32, LNX_INT8, false)    \
    X(nvfp4, 64, 36, 16, LNX_INT8, false)    \
    X(q1_0, 128, 18, 128, LNX_INT4, false)   \
    X(q2_0, 64, 18, 64, LNX_INT4, false)

enum { LNX_LONGEST_GGUF_BLOCK = 256, LNX_SHORTEST_GGUF_GROUP = 16 };

typedef struct lnx_gguf_block {
    int8_t codes[LNX_LONGEST_GGUF_BLOCK];
    float scales[LNX_LONGEST_GGUF_BLOCK / LNX_SHORTEST_GGUF_GROUP];
    float offsets[LNX_LONGEST_GGUF_BLOCK / LNX_SHORTEST_GGUF_GROUP];
} lnx_gguf_block;

typedef struct lnx_gguf_format {
    int32_t length, bytes; /* A block's weights, and its bytes. */
    int32_t group;         /* The weights that share a scale. */
    lnx_dtype dtype;       /* A type that holds every code. */
    bool has_offsets;
    void (*decode)(const uint8_t *bytes, lnx_gguf_block *zeroed);
} lnx_gguf_format;

extern const lnx_gguf_format lnx_gguf_formats[];

/* The formats named IQ store several weights as the index of a point. A point is a number in the
 * base level_count, whose digits pick each weight's level, from the lowest digit on. */
typedef struct lnx_codebook {
    const uint16_t *points;
    uint8_t length, level_count;
    int8_t levels[8];
} lnx_codebook;

extern const lnx_codebook lnx_iq1_codebook, lnx_iq2_xxs_codebook, lnx_iq2_xs_codebook,
    lnx_iq2_s_codebook, lnx_iq3_xxs_codebook, lnx_iq3_s_codebook;
