/* What a core operator is: one shape function and one plain implementation. */
#pragma once

#include "base/arena.h"
#include "base/buffer.h"
#include "base/cancel.h"
#include "base/error.h"
#include "base/tensor.h"
#include "ir/geometry.h"

typedef enum lnx_padding { LNX_PAD_EXPLICIT, LNX_PAD_SAME_UPPER, LNX_PAD_SAME_LOWER } lnx_padding;

/* A convolution's or pool's window. A convolution may leave kernel as 0: its weights decide. */
typedef struct lnx_window {
    int32_t rank, padding, ceil_mode;
    int32_t kernel[LNX_MAX_SPATIAL], stride[LNX_MAX_SPATIAL], dilation[LNX_MAX_SPATIAL];
    int32_t pad_before[LNX_MAX_SPATIAL], pad_after[LNX_MAX_SPATIAL];
} lnx_window;

/* How resize samples. ops/ops.h names the values of the first three. */
typedef struct lnx_resampling {
    int32_t coordinates, rounding, aspect, antialias, exclude_outside;
    float cubic_a, extrapolation;
} lnx_resampling;

/* The attributes of every core operator. ops/ops.h says which ones each reads; the rest are 0.
 * Every field has 4 bytes, so that there is no padding and the bytes can be compared. */
typedef struct lnx_attrs {
    int32_t kind, flags, axis, group, block, zero;
    lnx_dtype dtype, precision;
    float epsilon, scale, low, high;
    int32_t perm[LNX_MAX_RANK];
    lnx_window window;
    lnx_qadd add;
    lnx_resampling resampling;
} lnx_attrs;

/* One application of an operator. in has an entry for every operand that the operator can take,
 * which is NULL where an optional one is left out. */
typedef struct lnx_call {
    const struct lnx_op *op;
    const lnx_attrs *attrs;
    const lnx_tensor *const *in;
    lnx_tensor *const *out;
    size_t input_count, output_count;
    lnx_buffer *scratch;
    lnx_arena *heap;          /* Lasts for the run. Only for an operator that places its results. */
    lnx_cancel_token *cancel; /* May be NULL. */
    lnx_error *error;
    size_t draw;                 /* How often a random node has run before. */
    const struct lnx_node *node; /* May be NULL, if no operand holds symbols. */
} lnx_call;

typedef enum lnx_op_trait {
    LNX_VARIADIC = 1,     /* Takes any number of operands beyond the required ones. */
    LNX_MOVES = 2,        /* Only rearranges the elements of operand 0, or of all if variadic. */
    LNX_VIEW = 4,         /* The result has the same bytes as operand 0. */
    LNX_ELEMENTWISE = 8,  /* The operands broadcast, and nothing depends on an axis. */
    LNX_READS_SHAPE = 16, /* Reads the shape of operand 0, and not its data. */
    LNX_HAS_REGIONS = 32, /* Run by the runtime, which only then learns the results' shapes. */
    LNX_RANDOM = 64 /* Gives other results each time, so it is never folded, merged or skipped. */
} lnx_op_trait;

typedef struct lnx_op {
    const char *name;
    const char *const *kinds; /* The names of attrs.kind's values, for the text form. */
    uint8_t required, optional, traits;
    uint32_t shape_operands; /* A bit for each operand whose contents the shape function reads. */

    /* Checks the operands, and sets each result's type and shape. It runs while compiling, when
     * shapes may be partly known, and again when binding. Contents may be missing or hold symbols
     * while compiling, so it reads them with lnx_read_list. */
    lnx_status (*infer)(const lnx_call *call);

    /* Computes the results, after infer has accepted the same call. Operands may be misaligned.
     * It is not called when every result is empty. */
    lnx_status (*evaluate)(const lnx_call *call);
} lnx_op;

/* An operator with no shape function has its results' types from its rule. When it runs, it checks
 * its operands, and sets the results' shapes and data, which is never an operand's block. */
static inline bool lnx_places_results(const lnx_op *op)
{
    return !op->infer;
}

/* Whether the operator does more than move data or read shapes. */
static inline bool lnx_computes(const lnx_op *op)
{
    return !(op->traits & (LNX_MOVES | LNX_READS_SHAPE));
}

#define lnx_refuse(call, ...) lnx_fail((call)->error, LNX_INVALID_MODEL, __VA_ARGS__)

/* An implementation whose work can outgrow its operands and results counts that work as it goes,
 * and returns a failure at once. So a run can be stopped, and folding has a bound. */
static inline lnx_status lnx_count_work(const lnx_call *call, size_t work)
{
    return lnx_cancel_count_work(call->cancel, work, call->error);
}

/* Any other loop over elements has this in its condition, and just ends if the run is stopped. */
static inline bool lnx_poll(const lnx_call *call, size_t work)
{
    return lnx_cancel_poll(call->cancel, work);
}

/* Runs the shape function, and checks that the results are not too large to count. */
lnx_status lnx_infer(const lnx_call *call);

bool lnx_results_empty(const lnx_call *call);
