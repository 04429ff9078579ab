#include "rules/expansion.h"

#include <math.h>

#include "base/element.h"
#include "import/importer.h"

bool lnx_is_export(const lnx_node_context *n)
{
    return n->importer->recording;
}

lnx_term *lnx_term_of(lnx_node_context *n, lnx_value *value)
{
    return lnx_new_term(n->importer, value);
}

lnx_term *lnx_term_parameter(lnx_node_context *n, size_t input)
{
    n->b->folds_large = true;
    lnx_term *parameter = FLOAT32(n->arguments[input]);
    n->b->folds_large = false;
    return parameter;
}

double lnx_term_number(const lnx_term *term)
{
    const lnx_tensor *type = lnx_term_type(term);
    bool is_number = lnx_is_constant(term->value) && lnx_is_single(type) &&
                     lnx_dtype_in(type->dtype, LNX_NUMBERS);
    return is_number ? lnx_get_real(type, 0) : NAN;
}

bool lnx_term_is_zero(const lnx_term *term)
{
    return lnx_dtype_in(lnx_term_dtype(term), LNX_SCALARS) && lnx_is_within(term->value, 0);
}

void lnx_set_float_result(lnx_node_context *n, size_t result, lnx_term *y)
{
    lnx_dtype dtype = lnx_term_dtype(n->arguments[0]);
    n->results[result] =
        lnx_apply_precision(n, y, lnx_dtype_in(dtype, LNX_FLOATS) ? dtype : LNX_FLOAT32);
}

lnx_term *lnx_apply_scalar(lnx_node_context *n, const char *op, lnx_term *x, double number)
{
    return APPLY(op, x, lnx_term_scalar(n, lnx_term_dtype(x), number));
}

lnx_term *lnx_apply_sum(lnx_node_context *n, lnx_term *a, lnx_term *b)
{
    return a && b ? APPLY("Add", a, b) : a ? a : b;
}

lnx_term *lnx_apply_offset(lnx_node_context *n, lnx_term *x, lnx_term *offset)
{
    bool is_absent = !offset || (!lnx_term_type(offset)->rank && lnx_term_is_zero(offset));
    return is_absent ? x : APPLY("Add", x, offset);
}

lnx_term *lnx_apply_bounds(lnx_node_context *n, lnx_term *x, lnx_term *low, lnx_term *high)
{
    if (!lnx_term_type(low)->rank && !lnx_term_type(high)->rank)
        return APPLY("Clip", x, low, high);
    return APPLY("Min", APPLY("Max", x, low), high);
}

lnx_term *lnx_apply_precision(lnx_node_context *n, lnx_term *x, lnx_dtype dtype)
{
    lnx_term *y = lnx_apply_cast(n, x, dtype);
    lnx_node *cast = y != x ? lnx_made_by(y->value, &lnx_op_cast) : NULL;
    if (cast)
        cast->attrs.cast.for_precision = true;
    return y;
}

lnx_term *lnx_apply_widening(lnx_node_context *n, lnx_term *x)
{
    lnx_dtype dtype = x ? lnx_term_dtype(x) : LNX_UNDEFINED;
    return dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16 ? lnx_apply_precision(n, x, LNX_FLOAT32)
                                                         : x;
}

lnx_term *lnx_apply_wide_sum(lnx_node_context *n, lnx_term *a, lnx_term *b)
{
    if (!b)
        return a;
    a = lnx_apply_widening(n, a);
    return APPLY("Add", a, lnx_apply_widening(n, b));
}

lnx_term *lnx_apply_silu(lnx_node_context *n, lnx_term *x)
{
    return APPLY("Mul", x, APPLY("Sigmoid", x));
}

lnx_term *lnx_apply_inverse_rms(lnx_node_context *n, lnx_term *x, int64_t axis, float epsilon)
{
    int64_t axes[LNX_MAX_RANK];
    int count = 0;
    for (int64_t end = axis < 0 ? 0 : lnx_rank(n->b, x->value); axis < end && count < LNX_MAX_RANK;
         axis++)
        axes[count++] = axis;
    lnx_term *mean =
        LNX_APPLY(n, "ReduceMean", LNX_WITH(LNX_INT_LIST("axes", axes, count)), APPLY("Mul", x, x));
    return APPLY("Reciprocal", APPLY("Sqrt", lnx_apply_scalar(n, "Add", mean, epsilon)));
}

lnx_term *lnx_apply_slice(lnx_node_context *n, lnx_term *x, int64_t axis, int64_t first,
                          int64_t end)
{
    return APPLY("Slice", x, INTS(first), INTS(end), INTS(axis));
}

lnx_term *lnx_term_sizes(lnx_node_context *n, lnx_term *x, int64_t first, int64_t end)
{
    return lnx_apply_slice(n, APPLY("Shape", x), 0, first, end);
}

lnx_term *lnx_apply_reshape(lnx_node_context *n, lnx_term *x, lnx_term *const *parts, size_t count)
{
    lnx_term *shape =
        count > 1 ? lnx_apply(n, "Concat", LNX_WITH(LNX_INT("axis", 0)), parts, count) : parts[0];
    const int opset = n->applied_opset;
    n->applied_opset = opset < 14 ? 14 : opset;
    lnx_term *y = LNX_APPLY(n, "Reshape", LNX_WITH(LNX_INT("allowzero", 1)), x, shape);
    n->applied_opset = opset;
    return y;
}

lnx_term *lnx_term_size(lnx_node_context *n, lnx_term *x, int64_t axis)
{
    return APPLY("Gather", APPLY("Shape", x), lnx_term_scalar(n, LNX_INT64, (double)axis));
}

lnx_term *lnx_term_iota(lnx_node_context *n, lnx_term *count)
{
    return APPLY("Range", lnx_term_scalar(n, LNX_INT64, 0), count,
                 lnx_term_scalar(n, LNX_INT64, 1));
}

lnx_term *lnx_move_axis(lnx_node_context *n, lnx_term *x, int from, int to)
{
    int rank = lnx_rank(n->b, x->value);
    from += from < 0 ? rank : 0;
    to += to < 0 ? rank : 0;
    if (from < 0 || from >= rank || to < 0 || to >= rank)
        lnx_invalid(n->b, "%s has too few axes", LNX_TYPE(lnx_term_type(x)));
    int64_t perm[LNX_MAX_RANK];
    for (int axis = 0; axis < rank; axis++) {
        int other = axis - (axis > to);
        perm[axis] = axis == to ? from : other + (other >= from);
    }
    return lnx_apply_transpose(n, x, perm, rank);
}

lnx_term *lnx_apply_integer_matmul(lnx_node_context *n, lnx_quantized a, lnx_quantized b,
                                   lnx_term *bias)
{
    lnx_term *sums = APPLY("MatMulInteger", a.values, b.values, a.zero, b.zero);
    lnx_term *scale = APPLY("Mul", lnx_apply_cast(n, a.scale, LNX_FLOAT32),
                            lnx_apply_cast(n, b.scale, LNX_FLOAT32));
    lnx_term *y = APPLY("Mul", lnx_apply_cast(n, sums, LNX_FLOAT32), scale);
    return lnx_apply_sum(n, lnx_apply_cast(n, y, lnx_term_dtype(b.scale)), bias);
}

void lnx_refuse_input(lnx_node_context *n, size_t input, const char *name)
{
    if (n->arguments[input])
        lnx_unsupported(n->b, "the input %s is not supported", name);
}

void lnx_refuse_attribute(lnx_node_context *n, const char *name)
{
    if (lnx_attr_int(n, name))
        lnx_unsupported(n->b, "%s is not supported", name);
}

void lnx_apply_split(lnx_node_context *n, lnx_term *x, int64_t axis, lnx_term *sizes,
                     lnx_term **parts, size_t count)
{
    lnx_apply_all(n, "Split", LNX_WITH(LNX_INT("axis", axis)), (lnx_term *[]){x, sizes}, 2, parts,
                  count);
}

lnx_term *lnx_transposed_if(lnx_node_context *n, const char *flag, lnx_term *matrix)
{
    return lnx_attr_int(n, flag) ? APPLY("Transpose", matrix) : matrix;
}

lnx_term *lnx_term_list(lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *list = lnx_attr(n, name);
    return list && list->count ? lnx_term_ints(n, list->ints, list->count) : NULL;
}

/* Reshapes x to that rank, with all its elements along the first axis. */
static lnx_term *as_column(lnx_node_context *n, lnx_term *x, int rank)
{
    int64_t shape[LNX_MAX_RANK] = {-1};
    for (int axis = 1; axis < rank; axis++)
        shape[axis] = 1;
    return APPLY("Reshape", x, lnx_term_ints(n, shape, (size_t)rank));
}

lnx_term *lnx_term_along_channels(lnx_node_context *n, lnx_term *vector, const lnx_term *x)
{
    int rank = lnx_rank(n->b, x->value) - 1;
    return rank < 2 ? vector : as_column(n, vector, rank);
}

lnx_term *lnx_term_as_scalar(lnx_node_context *n, lnx_term *single)
{
    return lnx_term_type(single)->rank ? as_column(n, single, 0) : single;
}

int lnx_term_axis(lnx_node_context *n, const lnx_term *x, int64_t axis)
{
    int rank = lnx_rank(n->b, x->value);
    if (axis >= -rank && axis < rank)
        return (int)(axis < 0 ? axis + rank : axis);
    lnx_invalid(n->b, "axis %" PRId64 " is out of range for %s", axis, LNX_TYPE(lnx_term_type(x)));
    return 0;
}

lnx_term *lnx_term_along_axis(lnx_node_context *n, lnx_term *parameter, const lnx_term *x,
                              int64_t axis)
{
    const lnx_tensor *type = lnx_term_type(parameter), *whole = lnx_term_type(x);
    if (lnx_is_single(type) || !type->rank)
        return lnx_term_as_scalar(n, parameter);
    int at = lnx_term_axis(n, x, axis);
    if (lnx_shape_known(type) &&
        lnx_dims_conflict((int64_t)lnx_tensor_count(type), lnx_dim(whole, at)))
        lnx_invalid(n->b, "%s does not suit axis %d of %s", LNX_TYPE(type), at, LNX_TYPE(whole));
    return n->b->status ? parameter : as_column(n, parameter, whole->rank - at);
}

/* Reshapes y to the shape of x, with these sizes in the place of one axis. */
static lnx_term *reshape_axis(lnx_node_context *n, lnx_term *y, lnx_term *x, int axis,
                              lnx_term *sizes)
{
    return RESHAPE(y, lnx_term_sizes(n, x, 0, axis), sizes,
                   lnx_term_sizes(n, x, axis + 1, INT64_MAX));
}

lnx_term *lnx_split_blocks(lnx_node_context *n, lnx_term *x, int axis, int64_t size)
{
    static const int64_t zeros[2 * LNX_MAX_RANK];
    const int rank = lnx_rank(n->b, x->value);
    const int64_t known = lnx_dim(lnx_term_type(x), axis);
    lnx_term *each = INTS(known > 0 && known < size ? known : size), *y = x;
    lnx_term *length = lnx_term_sizes(n, x, axis, axis + 1);
    lnx_term *missing = APPLY("Mod", APPLY("Neg", length), each);
    if (axis < rank && !lnx_term_is_zero(missing))
        y = APPLY("Pad", x,
                  APPLY_ALONG("Concat", 0, lnx_term_ints(n, zeros, (size_t)rank + (size_t)axis),
                              missing, lnx_term_ints(n, zeros, (size_t)(rank - axis - 1))));
    lnx_term *blocks = APPLY("Div", APPLY("Add", length, missing), each);
    return reshape_axis(n, y, x, axis, APPLY_ALONG("Concat", 0, blocks, each));
}

lnx_term *lnx_join_blocks(lnx_node_context *n, lnx_term *y, lnx_term *x, int axis)
{
    y = reshape_axis(n, y, x, axis, APPLY("ReduceProd", lnx_term_sizes(n, y, axis, axis + 2)));
    return APPLY("Slice", y, INTS(0), lnx_term_sizes(n, x, axis, axis + 1), INTS(axis));
}

lnx_term *lnx_apply_transpose(lnx_node_context *n, lnx_term *x, const int64_t *perm, int rank)
{
    return LNX_APPLY(n, "Transpose", LNX_WITH(LNX_INT_LIST("perm", perm, rank)), x);
}

/* A run reads the checked value, whereas an export names x in its place. */
static lnx_term *checked_copy(lnx_node_context *n, lnx_term *x, lnx_value *checked)
{
    lnx_term *copy = lnx_rule_alloc(n, 1, sizeof *copy);
    if (!copy)
        return x;
    *copy = (lnx_term){.value = checked, .original = x->original ? x->original : x};
    return copy;
}

lnx_term *lnx_term_in_range(lnx_node_context *n, lnx_subject subject, lnx_term *x, float least,
                            lnx_term *end)
{
    lnx_value *bound = end ? end->value : NULL;
    return checked_copy(n, x, lnx_require_range(n->b, subject, x->value, least, bound));
}

lnx_term *lnx_term_with_shape(lnx_node_context *n, lnx_subject subject, lnx_term *x,
                              lnx_term *shape)
{
    return checked_copy(n, x, lnx_require_shape(n->b, subject, x->value, shape->value));
}
