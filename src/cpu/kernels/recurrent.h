/* The kernels of a recurrence, which multiplies a few states by the same weights in every step. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A state as uint8, rounded by the rule of choose_qparams. */
typedef struct lnx_byte_state {
    float scale;
    int32_t zero, sum; /* The sum is that of the elements, each less the zero point. */
    char elements[];   /* KR of them fill 32 bits. There is room for whole vectors. */
} lnx_byte_state;

/* A strip of int8 weights starts with these vectors, which have a 32-bit number for each column. */
enum { LNX_STRIP_SUMS, LNX_STRIP_ZEROS, LNX_STRIP_SCALES, LNX_STRIP_HEADER };

/* Multiplies rows of states by strips of weights. A strip has one vector of columns, laid out as
 * [iteration][column][KR], and gives one whole vector of each row of y. */
typedef struct lnx_state_product {
    float *y;
    const char *states, *strips;
    size_t y_stride;                 /* In elements. */
    size_t state_bytes, strip_bytes; /* From one to the next. */
    size_t rows, count, iterations;  /* Each is at least 1. count is the number of strips. */
    bool descends;                   /* Whether to take the strips from the last to the first. */
} lnx_state_product;

typedef struct lnx_recurrent_kernels {
    size_t byte_kr;
    void (*multiply_floats)(const lnx_state_product *p);
    void (*multiply_bytes)(const lnx_state_product *p);
    /* Sets the elements and the sum of a state whose scale and zero point are set. */
    void (*quantize)(lnx_byte_state *state, const float *x, size_t count);
} lnx_recurrent_kernels;
