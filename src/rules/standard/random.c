/* Operators that draw random numbers. */
#include "base/element.h"
#include "rules/lowering.h"

static lnx_value *draw(lnx_node_context *n, const lnx_attrs *attrs, lnx_value *shape)
{
    return LNX_EMIT(n->b, &lnx_op_random, attrs, shape, lnx_attr_value(n, "seed"));
}

/* Draws doubles uniformly from [0, 1). */
static lnx_value *draw_fractions(lnx_node_context *n, lnx_value *shape)
{
    return draw(n, &(lnx_attrs){.kind = LNX_UNIFORM, .dtype = LNX_FLOAT64, .random.high = 1},
                shape);
}

static lnx_dtype result_type(const lnx_node_context *n)
{
    lnx_dtype dtype = lnx_attr_dtype(n, "dtype");
    return dtype || !n->input_count ? dtype : n->in[0]->type.dtype;
}

static void lower_random(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = {.kind = n->rule->variant,
                       .dtype = result_type(n),
                       .random = {lnx_attr_float(n, "low"), lnx_attr_float(n, "high"),
                                  lnx_attr_float(n, "mean"), lnx_attr_float(n, "scale")}};
    n->out[0] =
        draw(n, &attrs, n->input_count ? lnx_shape(b, n->in[0]) : lnx_attr_value(n, "shape"));
}

static void lower_bernoulli(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *drawn = draw_fractions(n, lnx_shape(b, n->in[0]));
    n->out[0] = lnx_cast(b, lnx_less(b, drawn, lnx_cast(b, n->in[0], LNX_FLOAT64)), result_type(n));
}

/* A sample's class is the number of cumulative probabilities that a uniform draw reaches. */
static void lower_multinomial(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_require_shape(b, LNX_AN_INPUT, n->in[0], lnx_any_sizes(b, 2));
    lnx_value *last = LNX_INTS(b, 2);
    x = lnx_unsqueeze(b, lnx_cast(b, x, LNX_FLOAT64), 1);
    lnx_value *chances = lnx_softmax(b, x, 2);
    lnx_value *totals =
        LNX_EMIT(b, &lnx_op_cumulate, &(lnx_attrs){.kind = LNX_REDUCE_SUM}, chances, last);
    lnx_value *shape =
        LNX_JOIN(b, lnx_axis_size(b, x, 0), LNX_INTS(b, lnx_attr_int32(n, "sample_size"), 1));
    lnx_value *drawn = lnx_mul(b, draw_fractions(n, shape),
                               lnx_reduce(b, LNX_REDUCE_MAX, totals, last, LNX_KEEP_DIMS));
    lnx_value *reached = lnx_cast(b, lnx_compare(b, LNX_LESS_EQUAL, totals, drawn), result_type(n));
    n->out[0] = lnx_reduce(b, LNX_REDUCE_SUM, reached, last, 0);
}

static bool is_constant_zero(const lnx_value *x)
{
    return lnx_is_constant(x) && lnx_is_single(&x->type) &&
           lnx_dtype_in(x->type.dtype, LNX_SCALARS) && lnx_get_real(&x->type, 0) == 0;
}

static lnx_value *as_scalar(lnx_builder *b, lnx_value *x)
{
    return lnx_reshape(b, LNX_RESHAPE, x, lnx_ints(b, (int64_t[]){0}, 0));
}

static void drop_at_random(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_at_least_float32(b, n->in[0]), *one = lnx_scalar(b, LNX_FLOAT64, 1);
    lnx_value *ratio = n->in[1] ? lnx_cast(b, as_scalar(b, n->in[1]), LNX_FLOAT64)
                                : lnx_scalar(b, LNX_FLOAT64, 0.5);
    ratio = lnx_select(b, as_scalar(b, n->in[2]), ratio, lnx_scalar(b, LNX_FLOAT64, 0));
    ratio = lnx_require_range(b, LNX_THE_RATIO, ratio, 0, one);
    n->out[1] = lnx_compare(b, LNX_LESS_EQUAL, ratio, draw_fractions(n, lnx_shape(b, x)));
    lnx_value *scale = lnx_div(b, one, lnx_sub(b, one, ratio));
    lnx_value *kept = lnx_mul(b, x, lnx_cast(b, scale, x->type.dtype));
    lnx_cast_output(n, lnx_select(b, n->out[1], kept, lnx_zero_like(b, x)));
}

static void lower_dropout(lnx_builder *b, lnx_node_context *n)
{
    if (n->input_count > 2 && n->in[2] && !is_constant_zero(n->in[2]) &&
        !is_constant_zero(n->in[1])) {
        drop_at_random(b, n);
        return;
    }
    lnx_value *x = n->out[0] = n->in[0];
    lnx_value *kept = lnx_scalar(b, n->opset < 10 ? x->type.dtype : LNX_BOOL, 1);
    if (lnx_wants(n, 1))
        n->out[1] = lnx_broadcast_to(b, kept, lnx_shape(b, x));
}

#define RANDOM(op, attributes, kind)                                                     \
    LNX_RULE(op, 1, LNX_LATEST, {0, 0}, {1, 1}, attributes " dtype:i=1 seed:f shape:I!", \
             lower_random, kind),                                                        \
        LNX_RULE(op "Like", 1, LNX_LATEST, {1, 1}, {1, 1}, attributes " dtype:i seed:f", \
                 lower_random, kind)

const lnx_rule lnx_random_rules[] = {
    LNX_RULE("Bernoulli", 15, LNX_LATEST, {1, 1}, {1, 1}, "dtype:i seed:f", lower_bernoulli),
    LNX_RULE("Dropout", 1, 11, {1, 1}, {1, 2}, "is_test:i=0 ratio:f=0.5", lower_dropout),
    LNX_RULE("Dropout", 12, LNX_LATEST, {1, 3}, {1, 2}, "seed:i", lower_dropout),
    LNX_RULE("Multinomial", 7, LNX_LATEST, {1, 1}, {1, 1}, "dtype:i=6 sample_size:i=1 seed:f",
             lower_multinomial),
    RANDOM("RandomNormal", "mean:f=0 scale:f=1", LNX_NORMAL),
    RANDOM("RandomUniform", "high:f=1 low:f=0", LNX_UNIFORM),
    {0},
};
