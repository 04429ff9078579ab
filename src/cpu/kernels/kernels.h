/* The vector kernels: one table for each instruction set, all made from the same templates.
 *
 * A kernel touches only the elements that its contract names, and never allocates or fails.
 * Integer results are the same bytes on every instruction set, and so are floats on those with
 * FMA, but for a NaN's sign and payload. */
#pragma once

#include "cpu/kernels/gemm.h"
#include "cpu/kernels/planar.h"
#include "cpu/kernels/recurrent.h"
#include "cpu/kernels/resample.h"

/* ---- Rows of elements. A result may be one of the operands. ---- */

typedef void lnx_unary_fn(float *y, const float *x, size_t count);

/* A step is 1, or 0 to repeat one element. */
typedef void lnx_binary_fn(float *y, const float *a, size_t a_step, const float *b, size_t b_step,
                           size_t count);

/* Combines the same element of several rows. */
typedef void lnx_combine_fn(void *y, const char *const *rows, size_t row_count, size_t count);

typedef void lnx_gemv_fn(float *y, const float *x, const float *rows, size_t stride, size_t count,
                         size_t length);

enum { LNX_MAX_ZIPPED = 4 };

struct lnx_state_update;

typedef struct lnx_kernels {
    const char *name;
    size_t lanes;                          /* The 32-bit lanes of a vector. */
    const struct lnx_typed_kernels *typed; /* See typed.h. */

    const lnx_gemm_config *floats, *bytes;
    const struct lnx_depthwise_config *depthwise_floats, *depthwise_bytes; /* See depthwise.h. */
    void (*prepare)(lnx_epilogue_params *params, const lnx_epilogue *epilogue, size_t channel,
                    size_t channels);
    /* Applies the tile's epilogue to its sums, for any number of rows. */
    void (*finish)(const lnx_tile *tile, size_t rows, size_t vectors);
    const struct lnx_lowbit_floats *lowbit_floats; /* See lowbit.h. */
    const struct lnx_lowbit_bytes *lowbit_bytes;
    const lnx_winograd *winograd_floats, *winograd_large_floats, *winograd_bytes;
    const lnx_planar_kernels *planar;
    const lnx_recurrent_kernels *recurrent;
    /* Widens uint8 to 16 bits, for a config whose input_size is 2. */
    void (*widen)(void *y, const uint8_t *x, size_t count);

    lnx_unary_fn *abs, *neg, *sqrt, *exp, *erf, *tanh, *sigmoid, *gelu;
    lnx_unary_fn *round, *floor, *ceil, *log, *log1p, *expm1, *softplus;
    lnx_unary_fn *sin, *cos, *tan, *asin, *acos, *atan, *sinh, *cosh, *asinh, *acosh, *atanh;
    lnx_unary_fn *subnormal_sigmoid, *subnormal_softplus; /* These do not flush results to 0. */
    void (*from_half)(float *y, const uint16_t *x, size_t count);
    void (*to_half)(uint16_t *y, const float *x, size_t count);
    lnx_binary_fn *add, *sub, *mul, *div, *min, *max, *pow;
    void (*clamp)(float *y, const float *x, size_t count, float low, float high);
    /* clamp(x * scale + bias), where the product is rounded. A step is 1 or 0. */
    void (*affine)(float *y, const float *x, const float *scale, size_t scale_step,
                   const float *bias, size_t bias_step, size_t count, float low, float high);
    void (*activate)(float *y, const float *x, size_t count, const lnx_fused_activation *activation,
                     const float *slopes, size_t slope_step);

    /* flip is 128 where the bytes are int8, and else 0. zero is in the range of uint8. */
    void (*quantize)(uint8_t *y, const float *x, size_t count, float scale, bool multiplies,
                     int zero, int flip);
    void (*dequantize)(float *y, const uint8_t *x, size_t count, float scale, int zero, int flip);
    void (*flip_sign)(uint8_t *y, const uint8_t *x, size_t count);
    void (*qadd)(uint8_t *y, const uint8_t *a, const uint8_t *b, size_t count, const lnx_qadd *add);
    /* b is dequantized already. The scales are as lnx_has_moderate_scales requires. */
    void (*qmul)(uint8_t *y, const uint8_t *a, const float *b, size_t count, const lnx_qmul *mul);
    void (*translate)(uint8_t *y, const uint8_t *x, size_t count, const uint8_t *table);
    /* Sums count columns over fewer than 2^23 rows, which lie stride apart. */
    void (*sum_bytes)(int32_t *y, const uint8_t *x, size_t stride, size_t rows, size_t count);

    /* Extends bounds, a minimum and a maximum, to cover the elements but NaN. Where zeros of
     * both signs tie, a zero in bounds stays, and else either may win. */
    void (*minmax)(float bounds[2], const float *x, size_t count);
    float (*sum)(const float *x, size_t count);
    /* These take dense rows of LNX_MAX_LANES elements or more. extreme_of_rows keeps a NaN. */
    void (*sum_rows)(float *y, const float *x, size_t rows, size_t length);
    void (*extreme_of_rows)(float *y, const float *x, size_t rows, size_t length, bool least);
    /* Both take count dense rows. Those of log_softmax have at most 2^24 elements. */
    void (*softmax)(float *y, const float *x, size_t length, size_t count);
    void (*log_softmax)(float *y, const float *x, size_t length, size_t count);
    /* scale and bias may be NULL. Without centers, the mean is taken as 0. */
    void (*norm)(float *y, const float *x, size_t count, bool centers, float epsilon,
                 const float *scale, const float *bias);

    /* Both take count rows of that length, stride elements apart. gemv sets y[r] to x times row r.
     * gemv_transposed sets y to the sum of x[r] times row r. */
    lnx_gemv_fn *gemv, *gemv_transposed;
    void (*update_state)(const struct lnx_state_update *update); /* See linear_attention.h. */

    /* max_floats skips NaN. */
    lnx_combine_fn *max_bytes, *max_floats, *sum_floats;

    /* y[column][row] = x[row][column], for 32-bit elements at any alignment. Strides are bytes. */
    void (*transpose)(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                      size_t columns);
    /* The same for elements whose size is 1 or 2. */
    void (*transpose_narrow)(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                             size_t columns, size_t size);
    /* Transposes 2 to LNX_MAX_ZIPPED rows, of elements whose size is 1 or 4, into a dense y. */
    void (*zip)(char *y, const char *x, size_t x_stride, size_t rows, size_t columns, size_t size);
    /* Copies rows of size bytes. Strides are bytes. */
    void (*copy_rows)(char *y, size_t y_stride, const char *x, size_t x_stride, size_t rows,
                      size_t size);
    /* y[i] = x[i * step], for elements whose size is 1 or 4. The step is from -1 to LNX_MAX_ZIPPED,
     * and is not 1. A step of 0 also takes a size of 8. */
    void (*copy_stepping)(char *y, const char *x, ptrdiff_t step, size_t count, size_t size);
    /* y[i] = x[indices[i]], for elements of any size. */
    void (*pick)(char *y, const char *x, const size_t *indices, size_t count, size_t size);

    const lnx_resampling *resampling;
    const struct lnx_attention_kernels *attention; /* See attention.h. */
} lnx_kernels;

/* Lists the kernels that this CPU can run, from portable up. An index past them gives NULL. */
const lnx_kernels *lnx_usable_kernels(size_t index);

/* Gives the best usable kernels up to the set that cap names. A NULL or empty cap allows all. */
lnx_status lnx_choose_kernels(const char *cap, const lnx_kernels **out, lnx_error *error);
