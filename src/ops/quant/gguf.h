/* GGUF's formats of quantized blocks, as ONNX's DequantizePacked defines them. In each, a weight is
 * an integer code times the scale of its group, plus perhaps the group's offset. */
#pragma once

#include "ops/ops.h"

#define LNX_GGUF_KINDS(X)      \
    X(GGUF_Q4_0, "q4_0")       \
    X(GGUF_Q4_1, "q4_1")       \
    X(GGUF_Q5_0, "q5_0")       \
    X(GGUF_Q5_1, "q5_1")       \
    X(GGUF_Q8_0, "q8_0")       \
    X(GGUF_Q8_1, "q8_1")       \
    X(GGUF_Q2_K, "q2_k")       \
    X(GGUF_Q3_K, "q3_k")       \
    X(GGUF_Q4_K, "q4_k")       \
    X(GGUF_Q5_K, "q5_k")       \
    X(GGUF_Q6_K, "q6_k")       \
    X(GGUF_Q8_K, "q8_k")       \
    X(GGUF_IQ2_XXS, "iq2_xxs") \
    X(GGUF_IQ2_XS, "iq2_xs")   \
    X(GGUF_IQ3_XXS, "iq3_xxs") \
    X(GGUF_IQ1_S, "iq1_s")     \
    X(GGUF_IQ4_NL, "iq4_nl")   \
    X(GGUF_IQ3_S, "iq3_s")     \
    X(GGUF_IQ2_S, "iq2_s")     \
    X(GGUF_IQ4_XS, "iq4_xs")   \
    X(GGUF_IQ1_M, "iq1_m")     \
    X(GGUF_TQ1_0, "tq1_0")     \
    X(GGUF_TQ2_0, "tq2_0")     \
    X(GGUF_MXFP4, "mxfp4")     \
    X(GGUF_NVFP4, "nvfp4")     \
    X(GGUF_Q1_0, "q1_0")       \
    X(GGUF_Q2_0, "q2_0")
typedef enum lnx_gguf_kind { LNX_GGUF_KINDS(LNX_ENUMERATOR) } lnx_gguf_kind;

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
    void (*decode)(const uint8_t *bytes, lnx_gguf_block *zeroed);
    bool has_offsets;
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
