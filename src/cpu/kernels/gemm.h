/* The microkernels of convolutions and matrix products.
 *
 * A tile is up to MR rows of inputs times a panel of up to NR columns of weights. Each K iteration
 * adds KR products to every sum. Inputs are float32, or uint8 that may be widened to 16 bits.
 * Weights are float32 or int8, and sums are float32 or wrapping int32.
 *
 * A row of inputs is read as kernel rows of kc adjacent inputs each, so a convolution needs no
 * im2col. A matrix product has one kernel row, and a dilated convolution has one for each tap. */
#pragma once

#include <stdalign.h>

#include "ir/activation.h"
#include "ir/geometry.h"

enum {
    LNX_MAX_MR = 16, /* The maxima only size arrays. Those of MR and KR leave room for AMX. */
    LNX_MAX_KR = 64,
    LNX_MAX_TILE_VECTORS = 4,
    LNX_MAX_LANES = 16,
    LNX_MAX_NR = LNX_MAX_TILE_VECTORS * LNX_MAX_LANES,
    LNX_SUM_TERMS = 512, /* The terms in a block of a long float sum. It shows in the results. */
    LNX_MAX_GROUP = 8,   /* See lnx_split for these three. */
    LNX_SMALL_WEIGHT = 64,
    LNX_MAX_SPLIT_ROWS = 128
};

/* A 32-bit number for each output channel, or the same for all, or 0 for all if data is NULL. */
typedef struct lnx_per_channel {
    const void *data;
    bool varies;
} lnx_per_channel;

typedef enum lnx_finish {
    LNX_FLOAT_TO_FLOAT,
    LNX_INT_TO_INT,
    LNX_INT_TO_FLOAT,
    LNX_INT_TO_BYTE
} lnx_finish;

/* Turns sums into results. An integer sum is first corrected for the zero points:
 *     sum + sum_bias - x_zero * weight_sums[channel] - w_zero[channel] * row_sums[row]
 * The rest is as ops/ops.h describes for layers, with low and high infinite for no clamp. */
typedef struct lnx_epilogue {
    lnx_finish finish;
    lnx_per_channel sum_bias, weight_sums, w_zero, scale, bias; /* No scale means 1. */
    int32_t x_zero, zero;
    float low, high;
    lnx_fused_activation activation;
    lnx_per_channel slopes, gain; /* No gain means 1. */
    bool residual_last;
    const uint8_t *table; /* NULL, or 256 entries. */
    lnx_qadd add;
    void *result;
    const void *residual;   /* NULL, or of the result's shape. It may alias the result. */
    size_t stride;          /* The elements from one row of the result to the next. */
    size_t residual_stride; /* The same for the residual, or 0 if it equals stride. */
} lnx_epilogue;

/* Ready to broadcast: the zero point as two int16, and each bound of a result as four uint8. */
typedef struct lnx_byte_range {
    uint32_t zero, low, high;
} lnx_byte_range;

/* An epilogue prepared for the channels of one panel. Callers read only start and channels. */
typedef struct lnx_epilogue_params {
    alignas(LNX_CACHE_LINE) int32_t start[LNX_MAX_NR]; /* What the sums start from. */
    int32_t w_zero[LNX_MAX_NR];
    float scale[LNX_MAX_NR], bias[LNX_MAX_NR], slopes[LNX_MAX_NR], gain[LNX_MAX_NR];
    char *result;
    const char *residual;
    size_t row_bytes, residual_row_bytes, channels;
    lnx_finish finish;
    bool has_fast_path;  /* The usual epilogues have faster code than the general one. */
    bool has_fast_table; /* So have those that would be usual but for a table. */
    bool has_scale, has_bias, has_low, has_high, residual_last;
    lnx_fused_activation activation;
    const uint8_t *table;
    float low, high, magic_bias_less_zero;
    int32_t zero;
    lnx_qadd add;
    lnx_byte_range range, index_range; /* Those of the results, and of the indices into a table. */
} lnx_epilogue_params;

/* Some tiles are exact only for small inputs. They read a copy of the rows, from which a base has
 * been subtracted and the excess has been split off: inputs = base + copy + excess. */
typedef struct lnx_split {
    const char *const *rows; /* At most LNX_MAX_SPLIT_ROWS, which are read as in lnx_tile. */
    const size_t *offsets;
    size_t row_count, kernel_rows, kc;
    size_t vectors;         /* The columns that the rows will be multiplied by, in vectors. */
    uint8_t zero;           /* The inputs' zero point. */
    bool has_small_weights; /* None is above LNX_SMALL_WEIGHT in size. */
    /* The copy has one kernel row, and its stride is a multiple of LNX_MAX_GROUP iterations. data
     * is aligned to a cache line, and has room for twice the copy. */
    char *data;
    size_t stride;
    /* Splitting sets the rest. A tile sums a group of iterations in 16 bits, or none if it is 0. */
    uint8_t base;
    size_t group, excess_count;
} lnx_split;

/* The arguments of a microkernel. Kernel row k of row r starts at rows[r] + offsets[k] + shift. */
typedef struct lnx_tile {
    const char *const *rows;
    const size_t *offsets; /* In bytes, as is shift. */
    size_t shift, kernel_rows, k_iterations;
    const char *weights;  /* The packed weights of the first iteration. */
    const char *prefetch; /* What to prefetch, prefetch_step bytes further in each iteration. */
    size_t prefetch_step;
    const void *start; /* What every row's sums start from, or NULL to continue those in sums. */
    void *sums;        /* [row][column]. Both start and sums are aligned to a cache line. */
    const lnx_epilogue_params *params; /* The epilogue, or NULL to leave the sums in sums. */
    size_t row;                        /* The first row's index in the result. */
    const int32_t *row_sums; /* With a w_zero: the sum of each row's inputs, a vector apart. */
    const lnx_split *split;  /* What rows points into, if the config splits its inputs. */
} lnx_tile;

typedef void lnx_tile_fn(const lnx_tile *tile);

/* Weights as they stand in a tensor, at any alignment. Weight k of a column is at tap k / channels
 * and channel k % channels. Strides are in elements. */
typedef struct lnx_weights {
    const char *data;
    lnx_dtype dtype;
    size_t channels, column_stride, channel_stride, tap_stride;
    const uint8_t *zeros; /* The zero points, in the weights' type, or NULL for 0. */
    size_t zero_step;
} lnx_weights;

/* A weight or its zero point as int8, where uint8 is lowered by 128. */
static inline int8_t lnx_signed_weight(lnx_dtype dtype, uint8_t bits)
{
    return (int8_t)(dtype == LNX_UINT8 ? bits ^ 0x80 : bits);
}

/* A packer fills a panel with the K iterations of each kernel row in turn. An iteration is nr * kr
 * weights in any order that suits the tiles, with 0 past the columns and past kc. An integer packer
 * stores lnx_signed_weight of each weight, adds it to its column's sum, and ignores zero points. */
typedef struct lnx_pack_args {
    const struct lnx_kernels *kernels;
    lnx_weights weights; /* From the panel's first column on. */
    size_t columns, nr;  /* The panel's columns, and that number rounded up to whole vectors. */
    size_t kernel_rows, kc, kr;
    char *panel;
    uint32_t *sums;
} lnx_pack_args;

typedef void lnx_pack_fn(const lnx_pack_args *args);

/* The default packers lay an iteration out as [column][kr]. */
lnx_pack_fn lnx_pack_floats, lnx_pack_bytes;

/* A family of microkernels, with the packer whose layout they read. */
typedef struct lnx_gemm_config {
    size_t mr, vectors, kr;         /* NR is vectors times the instruction set's lanes. */
    size_t input_size, weight_size; /* The bytes of one of each, as the tiles read them. */
    lnx_pack_fn *pack;              /* NULL where the executor has a layout of its own. */
    lnx_tile_fn *tiles[LNX_MAX_MR][LNX_MAX_TILE_VECTORS]; /* [rows - 1][vectors - 1] */
    /* Both are NULL unless the tiles read a split. Such tiles see one kernel row, start at a
     * multiple of LNX_MAX_GROUP iterations, and apply no epilogue. add_excess completes a panel's
     * [row][column] sums. */
    void (*split)(lnx_split *split);
    void (*add_excess)(const lnx_split *split, const char *panel, size_t vectors, int32_t *sums);
} lnx_gemm_config;

/* Defines a config, whose tiles follow the packer. Floats need a KR of 1, since they are read in
 * place and must be summed in order. */
#define LNX_GEMM_CONFIG(name, mr, vectors, kr, input_size, weight_size, pack, ...)           \
    _Static_assert((mr) <= LNX_MAX_MR && (vectors) <= LNX_MAX_TILE_VECTORS &&                \
                       (kr) <= ((weight_size) == sizeof(float) ? 1 : LNX_MAX_KR),            \
                   "the tile is too large");                                                 \
    static const lnx_gemm_config name = {mr,   vectors,       kr,   input_size, weight_size, \
                                         pack, {__VA_ARGS__}, NULL, NULL}

/* F(4x4) for floats interpolates at 0, at infinity, and at these two points and their negatives.
 * The usual 1 and 2 would more than double its errors. */
#define LNX_NEAR_POINT 0.625F
#define LNX_FAR_POINT 1.5F

/* The arguments of Winograd's input transform, for one tile. */
typedef struct lnx_winograd_input {
    char *elements; /* They are written stride apart, and in whole vectors. */
    size_t stride;
    const char *const *pixels; /* (side + 2)^2 of them. */
    size_t channels;           /* Bytes must fill a vector of int16. */
    size_t height, width;      /* The tile's outputs that lie within the result. */
} lnx_winograd_input;

/* The arguments of Winograd's output transform, for one tile and one panel. */
typedef struct lnx_winograd_tile {
    const char *sums;
    size_t sums_stride; /* The bytes from one element of the tile to the next. */
    char *results;      /* [line][pixel][column] */
    size_t line_bytes, vectors;
    const int32_t *start; /* What is added to each column's integer results. */
} lnx_winograd_tile;

typedef struct lnx_winograd {
    size_t side; /* The side of a tile of outputs, or 0 if the method does not pay. */
    const lnx_gemm_config *config;
    /* Returns whether the elements may be used: never if a float is NaN or above 2^49 in size, nor,
     * with F(4x4), if some outputs' inputs are far smaller than others in the tile. */
    bool (*transform_input)(const lnx_winograd_input *input);
    void (*transform_output)(const lnx_winograd_tile *tile);
} lnx_winograd;
