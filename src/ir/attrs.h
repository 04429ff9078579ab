/* The attributes of the core operators, and how an operator declares the ones that it has. */
#pragma once

#include <stddef.h>

#include "base/tensor.h"
#include "ir/activation.h"
#include "ir/geometry.h"

typedef int32_t lnx_flag; /* 0 or 1. */

typedef enum lnx_padding { LNX_PAD_EXPLICIT, LNX_PAD_SAME_UPPER, LNX_PAD_SAME_LOWER } lnx_padding;

/* A convolution may leave kernel as 0, and then its weights give the size. */
typedef struct lnx_window {
    int32_t rank, padding, ceil_mode;
    lnx_flag planar_input, planar_result; /* That image is channels-first, and not channels-last. */
    int32_t kernel[LNX_MAX_SPATIAL], stride[LNX_MAX_SPATIAL], dilation[LNX_MAX_SPATIAL];
    int32_t pad_before[LNX_MAX_SPATIAL], pad_after[LNX_MAX_SPATIAL];
} lnx_window;

/* Axis i of the result is axis perm[i] of the operand. Rank 0 reverses the axes of any rank. */
typedef struct lnx_permutation {
    int32_t rank, perm[LNX_MAX_RANK];
} lnx_permutation;

typedef struct lnx_bounds {
    lnx_flag applies;
    float low, high;
} lnx_bounds;

typedef struct lnx_layer_attrs {
    int32_t group, block, padding_rows, zero;
    lnx_flag transposed_w, residual_last;
    lnx_fused_activation activation;
    lnx_bounds clamp;
    lnx_qadd add;
} lnx_layer_attrs;

typedef struct lnx_resize_attrs {
    int32_t coordinates, rounding, aspect;
    lnx_flag antialias, exclude_outside;
    float cubic_a, extrapolation;
} lnx_resize_attrs;

typedef struct lnx_attention_attrs {
    float scale, softcap;
    lnx_flag heads_first_kv, scales_first, range_is_added, mask_ends_keys;
    lnx_flag zero_for_nan, zero_if_masked;
} lnx_attention_attrs;

typedef struct lnx_joint_nms_attrs {
    float min_score, max_overlap;
    int32_t most, candidates, class_most, class_candidates, background;
    lnx_flag agnostic, sorts_corners;
} lnx_joint_nms_attrs;

/* Each operator's contract, at its definition in src/ops, says what its attributes mean. Every
 * field has 4 bytes, so there is no padding, and the builder copies only the fields that the
 * operator declares into a zeroed node. So a node's attributes can be compared and stored as
 * bytes. */
typedef struct lnx_attrs {
    int32_t kind;      /* The index of a name in the operator's kinds. */
    int32_t axis;      /* The axis that the operator works along. */
    lnx_dtype dtype;   /* The result's element type. */
    lnx_window window; /* The sliding window of a convolution, pool or col2im. */
    union {
        /* The largest member is first, so that an initializer that names none zeroes them all. */
        lnx_layer_attrs layer;
        lnx_attention_attrs attention;
        lnx_fused_activation activate;
        lnx_joint_nms_attrs joint_nms;
        lnx_qadd qadd;
        lnx_qmul qmul;
        lnx_resize_attrs resize;
        lnx_permutation transpose;
        /* clang-format off */
        struct { lnx_bounds clamp; int32_t zero; lnx_flag quantizes; } affine;
        struct { lnx_flag keeps_subnormals; } activation; /* unary and softmax */
        struct { lnx_flag circular, appends, tokens_first; } cache_update;
        struct { int32_t rounding; lnx_flag no_saturate, for_precision; } cast;
        struct { int32_t bundle; } col2im;
        struct { lnx_flag keep_dims; } container;
        struct { lnx_flag exclusive, reversed, of_logarithms; } cumulate;
        struct { lnx_flag inverse, one_sided; } dft;
        struct { int32_t aggregate, features, trees, targets; } forest;
        struct { int32_t batch_dims, reduction; lnx_flag reduces; } index; /* take and scatter */
        struct { lnx_flag every_state, transposed_state; } linear_attention;
        struct { int32_t columns, max_skip; lnx_flag must_find; } lookup;
        struct { int32_t carried; } loop;
        struct { lnx_flag boxes_centered, rotated; } nms;
        struct { float epsilon; lnx_flag uncentered; } norm;
        struct { int32_t radix, group; } pack; /* and unpack */
        struct { int32_t classes; } pairwise_coupling;
        struct { lnx_flag count_padding, count_overhang, column_major; } pool;
        struct { float scale; int32_t zero; lnx_flag keep_dims; } qmean;
        struct { int32_t block, precision; lnx_flag no_saturate, multiplies, adds_offset; } quant;
        struct { float low, high, mean, deviation; } random;
        struct { lnx_flag keep_dims, no_axes_no_op; } reduce;
        struct { int32_t subject; float min; } require;
        struct { float clip; lnx_flag backward; } rnn;
        struct { float scale; int32_t bins[2], samples; lnx_flag pixels_centered, rotated; } roi_pool;
        struct { int32_t token_axis, rotated; lnx_flag interleaved; } rope;
        struct { int32_t padding; lnx_flag corners_aligned, in_pixels; } sample;
        struct { int32_t max_cuts, shortest, seed; lnx_flag marks; } text;
        struct { lnx_flag smallest, last_of_equals; } topk;
        struct { lnx_flag sorted; } unique;
        /* clang-format on */
    };
} lnx_attrs;

_Static_assert(offsetof(lnx_attrs, layer) + sizeof(lnx_layer_attrs) == sizeof(lnx_attrs),
               "the first member of the union must be the largest");

typedef enum lnx_spec_type {
    LNX_SPEC_FLAG,
    LNX_SPEC_INT,    /* An int32_t from min to max. */
    LNX_SPEC_CHOICE, /* An int32_t that indexes choices. */
    LNX_SPEC_REAL,
    LNX_SPEC_DTYPE,
    LNX_SPEC_WINDOW,
    LNX_SPEC_PERMUTATION,
    LNX_SPEC_BOUNDS,
    LNX_SPEC_QADD
} lnx_spec_type;

/* One attribute of an operator. Its spec is all that copying, checking and printing it need. */
typedef struct lnx_attr_spec {
    const char *name;     /* In the text form. NULL if the result's type already shows the value. */
    uint8_t offset, size; /* In lnx_attrs. A size of 0 ends a list of specs. */
    lnx_spec_type type;
    int32_t min, max;
    const char *const *choices;
} lnx_attr_spec;

/* NOLINTBEGIN(*-macro-parentheses) */
#define LNX_SPEC(label, field, ...)                                                             \
    {                                                                                           \
        label, offsetof(lnx_attrs, field), sizeof(((lnx_attrs *)0)->field), .type = __VA_ARGS__ \
    }
#define LNX_ATTR(type, member, field) LNX_SPEC(#field, member.field, LNX_SPEC_##type)
#define LNX_INT_ATTR(member, field, min, max) LNX_SPEC(#field, member.field, LNX_SPEC_INT, min, max)
#define LNX_CHOICE_ATTR(member, field, ...)                                                      \
    LNX_SPEC(#field, member.field, LNX_SPEC_CHOICE, 0, LNX_COUNT_OF(LNX_NAMES(__VA_ARGS__)) - 1, \
             LNX_NAMES(__VA_ARGS__))
/* NOLINTEND(*-macro-parentheses) */
#define LNX_NAMES(...) ((const char *const[]){__VA_ARGS__})
#define LNX_AXIS_ATTR LNX_SPEC("axis", axis, LNX_SPEC_INT, INT32_MIN, INT32_MAX)
#define LNX_DTYPE_ATTR LNX_SPEC(NULL, dtype, LNX_SPEC_DTYPE)
#define LNX_WINDOW_ATTR LNX_SPEC("window", window, LNX_SPEC_WINDOW)

/* The field that a spec describes. */
static inline const void *lnx_attr_field(const lnx_attrs *attrs, const lnx_attr_spec *spec)
{
    return (const char *)attrs + spec->offset;
}
