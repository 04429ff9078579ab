/* Questions that passes ask about nodes and values. A lookup that finds nothing gives NULL, and
 * the lookups take NULL, so that they can be chained. A layer is a convolution or a matmul. */
#pragma once

#include <math.h>

#include "base/element.h"
#include "ops/emit.h"

/* Whether the operands alone decide the results. */
static inline bool lnx_is_pure(const lnx_node *node)
{
    return !lnx_allocates_results(node->op) && node->op->evaluate &&
           !(node->op->traits & LNX_RANDOM);
}

static inline bool lnx_node_is(const lnx_node *node, const lnx_op *op, int kind)
{
    return node && node->op == op && node->attrs.kind == kind;
}

static inline lnx_node *lnx_made_by_kind(const lnx_value *value, const lnx_op *op, int kind)
{
    return value && lnx_node_is(value->producer, op, kind) ? value->producer : NULL;
}

/* The value if it has one use, so that its producer dies with its consumer, or else NULL. */
static inline lnx_value *lnx_if_unshared(lnx_value *value)
{
    return value && value->uses == 1 ? value : NULL;
}

static inline bool lnx_is_symbol(int64_t size)
{
    return lnx_is_unknown(size) && size != LNX_UNKNOWN;
}

/* Whether the value is seen, within a few nodes, to come from constants and shapes alone. Any other
 * size is the caller's data, and the node that checks it has to stay. */
bool lnx_comes_from_shapes(const lnx_value *value);

/* Turns an axis that may count from the end into one that does not. The rank must be known. */
static inline int lnx_axis_of(const lnx_value *value, int64_t axis)
{
    return (int)(axis < 0 ? axis + value->type.rank : axis);
}

/* The number in a constant of one element, or else NaN, which fails every comparison. */
double lnx_number(const lnx_value *value);

/* lnx_number of an elementwise operand, or NaN if broadcasting could add axes to the other. */
double lnx_number_beside(const lnx_value *value, const lnx_value *other);

/* Matches a binary node of a tensor and a number: returns the tensor and sets *number, or returns
 * NULL. Only add, mul, min and max may have the number first. */
lnx_value *lnx_beside_number(const lnx_node *binary, double *number);

/* An int32 sum times two scales of this size is at most 2^111, which float32 holds. */
#define LNX_MAX_SCALE 0x1p40F

/* Whether every result element is an element of operand 0, chosen by position alone. */
bool lnx_only_moves(const lnx_node *node);

/* Whether the node is a transpose that moves the axis at from to the place to, and no other. */
bool lnx_moves_axis(const lnx_node *node, int from, int to);

/* The operand of a cast to float32 from a type that attention reads, or else the value itself. */
lnx_value *lnx_narrow_operand(lnx_value *value);

/* Whether this is a max pool with no window that lies wholly in the padding. */
bool lnx_is_plain_max_pool(const lnx_node *node);

/* Whether a layer has no zero points and no epilogue. */
bool lnx_is_bare_layer(const lnx_node *layer);

/* Whether the last axis of a layer's result holds channels. A product with a vector has none. */
static inline bool lnx_has_channels(const lnx_node *layer)
{
    return layer->out[0]->type.rank >= 1 && layer->in[LNX_LAYER_W]->type.rank >= 2;
}

/* A bit for each axis that a reduce node covers. 0 if that is not known. */
uint32_t lnx_axes_reduced_by(const lnx_node *reduce);

/* The bounds of a clamp node, with low <= high. False unless they are constant numbers. */
bool lnx_read_bounds(const lnx_node *clamp, float *low, float *high);

/* A float32 or float16 product, taken apart through the mul nodes that nothing else uses. */
enum { LNX_MAX_FACTORS = 3 }; /* A round figure: GELU needs two. */
typedef struct lnx_factors {
    double coefficient; /* The product of its constant factors. */
    size_t count;       /* How many other factors it has, even if values cannot hold them all. */
    lnx_value *values[LNX_MAX_FACTORS];
} lnx_factors;

lnx_factors lnx_factorize(lnx_value *product);

/* How uint8 stands for float32: (q - zero) * scale, with a normal, positive scale. */
typedef struct lnx_qparams {
    float scale;
    int32_t zero;
} lnx_qparams;

/* Reads the lnx_qparams of a quantize or dequantize. False if it has none, or is another node. */
bool lnx_read_qparams(const lnx_node *node, lnx_qparams *out);

/* What quantizing makes of a bound, before the zero point is added. */
static inline float lnx_quantize_bound(float bound, lnx_qparams q)
{
    return fminf(fmaxf(nearbyintf(bound / q.scale), (float)-q.zero), (float)(255 - q.zero));
}
