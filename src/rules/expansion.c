#include "rules/expansion.h"

#include "import/importer.h"

bool lnx_is_export(const lnx_node_context *n)
{
    return n->importer->recording;
}

lnx_term *lnx_term_of(lnx_node_context *n, lnx_value *value)
{
    return lnx_new_term(n->importer, value);
}

lnx_term *lnx_apply_scalar(lnx_node_context *n, const char *op, lnx_term *x, double number)
{
    return APPLY(op, x, lnx_term_scalar(n, lnx_term_dtype(x), number));
}

lnx_term *lnx_apply_sum(lnx_node_context *n, lnx_term *a, lnx_term *b)
{
    return a && b ? APPLY("Add", a, b) : a ? a : b;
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

lnx_term *lnx_term_along_channels(lnx_node_context *n, lnx_term *vector, const lnx_term *x)
{
    int64_t shape[LNX_MAX_RANK] = {-1};
    int rank = lnx_rank(n->b, x->value) - 1;
    for (int axis = 1; axis < rank; axis++)
        shape[axis] = 1;
    return rank < 2 ? vector : APPLY("Reshape", vector, lnx_term_ints(n, shape, (size_t)rank));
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
