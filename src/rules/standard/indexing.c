/* Operators that read or write elements by their coordinates. */
#include <math.h>

#include "rules/lowering.h"

static lnx_attrs index_attrs(const lnx_node_context *n)
{
    if (n->rule->variant == LNX_BY_TUPLE)
        return (lnx_attrs){LNX_BY_TUPLE, .index.batch_dims = lnx_attr_int32(n, "batch_dims")};
    return (lnx_attrs){LNX_BY_ELEMENT, .axis = lnx_attr_int32(n, "axis")};
}

static void lower_take(lnx_builder *b, lnx_node_context *n)
{
    lnx_attrs attrs = index_attrs(n);
    n->out[0] = lnx_emit(b, &lnx_op_take, &attrs, n->in, 2);
}

static lnx_value *scatter(lnx_node_context *n, lnx_binary_kind combiner, lnx_value *x,
                          lnx_value *updates)
{
    lnx_attrs attrs = index_attrs(n);
    attrs.index.reduces = true;
    attrs.index.reduction = combiner;
    return LNX_EMIT(n->b, &lnx_op_scatter, &attrs, x, n->in[1], updates);
}

static lnx_value *ones_like(lnx_builder *b, lnx_value *x)
{
    return lnx_broadcast_to(b, lnx_scalar_like(b, x, 1), lnx_shape(b, x));
}

/* These hold a number for each element of the data, and for each update. */
typedef struct scatter_operands {
    lnx_value *data, *updates;
} scatter_operands;

/* Divides the data and each update by its count, and scatter-adds the quotients or remainders. */
static lnx_value *sum_shares(lnx_node_context *n, lnx_binary_kind kind, scatter_operands x,
                             scatter_operands counts)
{
    return scatter(n, LNX_ADD, lnx_binary(n->b, kind, x.data, counts.data),
                   lnx_binary(n->b, kind, x.updates, counts.updates));
}

/* A sum may overflow where the mean does not, so the widest types divide before they add. */
static lnx_value *scatter_mean(lnx_builder *b, lnx_node_context *n)
{
    lnx_dtype dtype = n->in[0]->type.dtype;
    if (!lnx_dtype_in(dtype, LNX_NUMBERS) || n->in[2]->type.dtype != dtype)
        return lnx_invalid(b, "it cannot take the mean of %s and %s", lnx_dtype_name(dtype),
                           lnx_dtype_name(n->in[2]->type.dtype));
    lnx_dtype wide = lnx_dtype_in(dtype, LNX_FLOATS)   ? LNX_FLOAT64
                     : lnx_dtype_in(dtype, LNX_SIGNED) ? LNX_INT64
                                                       : LNX_UINT64;
    scatter_operands x = {lnx_cast(b, n->in[0], wide), lnx_cast(b, n->in[2], wide)}, counts;
    lnx_attrs attrs = index_attrs(n);
    counts.data = scatter(n, LNX_ADD, ones_like(b, x.data), ones_like(b, x.updates));
    counts.updates = LNX_EMIT(b, &lnx_op_take, &attrs, counts.data, n->in[1]);
    if (wide != LNX_FLOAT64) {
        lnx_value *rest = sum_shares(n, LNX_FMOD, x, counts);
        rest = lnx_sub(b, rest, lnx_binary(b, LNX_MOD, rest, counts.data));
        return lnx_add(b, sum_shares(n, LNX_DIV, x, counts), lnx_div(b, rest, counts.data));
    }
    lnx_value *mean = lnx_div(b, scatter(n, LNX_ADD, x.data, x.updates), counts.data);
    if (dtype != LNX_FLOAT64)
        return mean;
    lnx_value *is_finite =
        lnx_less(b, lnx_unary(b, LNX_ABS, mean), lnx_scalar_like(b, mean, INFINITY));
    return lnx_select(b, is_finite, mean, sum_shares(n, LNX_DIV, x, counts));
}

static void lower_scatter(lnx_builder *b, lnx_node_context *n)
{
    enum { NONE, MEAN };
    static const lnx_binary_kind combiners[] = {[MEAN + 1] = LNX_ADD, LNX_MUL, LNX_MAX, LNX_MIN};
    int choice = lnx_attr(n, "reduction")
                     ? lnx_attr_choice(n, "reduction", "none mean add mul max min")
                     : NONE;
    lnx_attrs attrs = index_attrs(n);
    if (choice == NONE)
        n->out[0] = lnx_emit(b, &lnx_op_scatter, &attrs, n->in, 3);
    else if (choice == MEAN)
        lnx_cast_output(n, scatter_mean(b, n));
    else
        n->out[0] = scatter(n, combiners[choice], n->in[0], n->in[2]);
}

static void lower_reverse_sequence(lnx_builder *b, lnx_node_context *n)
{
    int64_t time_axis = lnx_attr_int(n, "time_axis"), batch_axis = lnx_attr_int(n, "batch_axis");
    if (!(time_axis == 0 && batch_axis == 1) && !(time_axis == 1 && batch_axis == 0)) {
        lnx_invalid(b, "one of time_axis and batch_axis must be 0, and the other 1");
        return;
    }
    lnx_value *x = n->in[0], *at[2];
    lnx_value *lengths = lnx_require_along(b, LNX_THE_LENGTHS, n->in[1], x, (int)batch_axis);
    lengths = lnx_require_range(b, LNX_A_LENGTH, lengths, 0,
                                lnx_add_scalar(b, lnx_axis_size(b, x, time_axis), 1));
    /* Lengths and coordinates are shaped to broadcast to the index tuples, [size 0, size 1, 1]. */
    lengths = lnx_along_axis(b, lengths, x, batch_axis - 3);
    for (int axis = 0; axis < 2; axis++)
        at[axis] = lnx_along_axis(b, lnx_iota(b, lnx_axis_size(b, x, axis)), x, axis - 3);
    lnx_value *mirrored = lnx_sub(b, lnx_sub_scalar(b, lengths, 1), at[time_axis]);
    at[time_axis] = lnx_select(b, lnx_less(b, at[time_axis], lengths), mirrored, at[time_axis]);
    at[batch_axis] = lnx_broadcast_to(b, at[batch_axis], lnx_shape(b, at[time_axis]));
    lnx_value *tuples = lnx_emit(b, &lnx_op_concat, &(lnx_attrs){.axis = 2}, at, 2);
    n->out[0] = LNX_EMIT(b, &lnx_op_take, &(lnx_attrs){.kind = LNX_BY_TUPLE}, x, tuples);
}

/* Returns the diagonal of each element of x's matrices, counted upward from the main one. */
static lnx_value *diagonals(lnx_builder *b, lnx_value *x)
{
    return lnx_sub(b, lnx_coordinates(b, x, -1), lnx_coordinates(b, x, -2));
}

static void lower_trilu(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = n->in[0], *at = diagonals(b, x);
    lnx_value *k =
        n->in[1] ? lnx_reshape(b, LNX_RESHAPE, n->in[1], LNX_INTS(b, 1)) : LNX_INTS(b, 0);
    bool is_upper = lnx_attr_flag(n, "upper");
    lnx_value *is_kept = lnx_compare(b, LNX_LESS_EQUAL, is_upper ? k : at, is_upper ? at : k);
    n->out[0] = lnx_select(b, is_kept, x, lnx_zero_like(b, x));
}

static void lower_eye_like(lnx_builder *b, lnx_node_context *n)
{
    lnx_value *x = lnx_require_shape(b, LNX_AN_INPUT, n->in[0], lnx_any_sizes(b, 2));
    lnx_value *is_one = lnx_equal(b, diagonals(b, x), LNX_INTS(b, lnx_attr_int(n, "k")));
    n->out[0] =
        lnx_cast(b, is_one, lnx_attr(n, "dtype") ? lnx_attr_dtype(n, "dtype") : x->type.dtype);
}

/* A negative index counts from the end only since opset 11. */
static void lower_one_hot(lnx_builder *b, lnx_node_context *n)
{
    int32_t axis = lnx_attr_int32(n, "axis");
    lnx_value *depth = lnx_one_element(b, n->in[1], LNX_INT64);
    depth = lnx_require_range(b, LNX_A_SIZE, depth, 0, NULL);
    lnx_value *hot = lnx_unsqueeze(b, lnx_cast(b, n->in[0], LNX_INT64), axis);
    if (n->opset >= 11)
        hot = lnx_select(b, lnx_less(b, hot, LNX_INTS(b, 0)), lnx_add(b, hot, depth), hot);
    lnx_value *classes = lnx_along_axis(b, lnx_iota(b, depth), hot, axis), *values[2];
    lnx_value *pair = lnx_reshape(b, LNX_RESHAPE, n->in[2], LNX_INTS(b, 2));
    lnx_emit_all(b, &lnx_op_split, NULL, &pair, 1, values, 2);
    n->out[0] = lnx_select(b, lnx_equal(b, hot, classes), values[1], values[0]);
}

const lnx_rule lnx_indexing_rules[] = {
    LNX_RULE("EyeLike", 9, LNX_LATEST, {1, 1}, {1, 1}, "dtype:i k:i=0", lower_eye_like),
    LNX_RULE("GatherElements", 11, LNX_LATEST, {2, 2}, {1, 1}, "axis:i=0", lower_take,
             LNX_BY_ELEMENT),
    LNX_RULE("GatherND", 11, LNX_LATEST, {2, 2}, {1, 1}, "batch_dims:i=0", lower_take,
             LNX_BY_TUPLE),
    LNX_RULE("OneHot", 9, LNX_LATEST, {3, 3}, {1, 1}, "axis:i=-1", lower_one_hot),
    LNX_RULE("ReverseSequence", 10, LNX_LATEST, {2, 2}, {1, 1}, "batch_axis:i=1 time_axis:i=0",
             lower_reverse_sequence),
    LNX_RULE("Scatter", 9, LNX_LATEST, {3, 3}, {1, 1}, "axis:i=0", lower_scatter, LNX_BY_ELEMENT),
    LNX_RULE("ScatterElements", 11, LNX_LATEST, {3, 3}, {1, 1}, "axis:i=0 reduction:s=none",
             lower_scatter, LNX_BY_ELEMENT),
    LNX_RULE("ScatterND", 11, LNX_LATEST, {3, 3}, {1, 1}, "reduction:s=none", lower_scatter,
             LNX_BY_TUPLE),
    LNX_RULE("Trilu", 14, LNX_LATEST, {1, 2}, {1, 1}, "upper:i=1", lower_trilu),
    {0},
};
