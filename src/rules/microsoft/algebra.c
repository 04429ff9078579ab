/* Distances, inverses and products of matrices. */
#include "rules/expansion.h"
#include "rules/lowering.h"

/* |a - b|^2 = |a|^2 + |b|^2 - 2 a.b, so that the work is a matrix product, as in onnxruntime. */
static void expand_distances(lnx_node_context *n)
{
    lnx_term *a = n->arguments[0],
             *b = lnx_apply_transpose(n, n->arguments[1], (int64_t[]){1, 0}, 2);
    lnx_term *y = lnx_apply_scalar(n, "Mul", APPLY("MatMul", a, b), -2);
    y = APPLY("Add", y, APPLY("ReduceSum", APPLY("Mul", a, a), INTS(1)));
    y = APPLY("Add", y, APPLY("ReduceSum", APPLY("Mul", b, b), INTS(0)));
    y = lnx_apply_scalar(n, "Max", y, 0);
    n->results[0] = lnx_attr_choice(n, "metric", "sqeuclidean euclidean") ? APPLY("Sqrt", y) : y;
}

/* One step of Gauss-Jordan elimination. The row with the greatest pivot is added to row k, with the
 * sign that cancels nothing, which is as stable as exchanging the two. */
static lnx_term *eliminate(lnx_node_context *n, lnx_term *m, lnx_term *identity, int64_t k)
{
    lnx_term *column = lnx_apply_slice(n, m, -1, k, k + 1);
    lnx_term *rest = lnx_apply_slice(n, m, -2, k, INT64_MAX),
             *row = lnx_apply_slice(n, m, -2, k, k + 1);
    lnx_term *sizes = FLOAT32(APPLY("Abs", lnx_apply_slice(n, column, -2, k, INT64_MAX)));
    lnx_term *choice = lnx_apply_cast(n, APPLY_ALONG("Hardmax", -2, sizes), lnx_term_dtype(m));
    lnx_term *best = APPLY("ReduceSum", APPLY("Mul", choice, rest), INTS(-2));
    lnx_term *agreement = lnx_apply_slice(n, APPLY("Mul", row, APPLY("Sign", best)), -1, k, k + 1);
    lnx_term *differs = lnx_apply_scalar(n, "Less", agreement, 0);
    row = APPLY("Add", row, APPLY("Where", differs, APPLY("Neg", best), best));
    row = APPLY("Div", row, lnx_apply_slice(n, row, -1, k, k + 1));
    lnx_term *is_row = lnx_apply_cast(n, lnx_apply_slice(n, identity, -1, k, k + 1), LNX_BOOL);
    return APPLY("Where", is_row, row, APPLY("Sub", m, APPLY("Mul", column, row)));
}

/* No standard operator inverts, so an export spells out each step. */
static void expand_inverse(lnx_node_context *n)
{
    enum { MAX_SIZE = 1024 }; /* A round figure, which takes about 25,000 nodes. */
    const lnx_tensor *type = &LNX_EMIT(n->b, &lnx_op_inverse, NULL, n->in[0])->type;
    const int64_t size = type->rank > 0 ? type->dims[type->rank - 1] : LNX_UNKNOWN;
    if (size < 0 || size > MAX_SIZE) {
        lnx_unsupported(
            n->b, "it has no standard form, unless its matrices have a fixed size of at most %d",
            MAX_SIZE);
        return;
    }
    lnx_term *x = lnx_apply_widening(n, n->arguments[0]);
    lnx_term *identity = APPLY("EyeLike", APPLY("ConstantOfShape", INTS(size, size)));
    identity = lnx_apply_cast(n, identity, lnx_term_dtype(x));
    lnx_term *m = APPLY_ALONG("Concat", -1, x, APPLY("Expand", identity, APPLY("Shape", x)));
    for (int64_t k = 0; k < size; k++)
        m = eliminate(n, m, identity, k);
    lnx_set_float_result(n, 0, lnx_apply_slice(n, m, -1, size, INT64_MAX));
}

static void expand_matmul_integer16(lnx_node_context *n)
{
    const bool is_unsigned =
        n->in[0]->type.dtype == LNX_UINT16 && n->in[1]->type.dtype == LNX_UINT16;
    const lnx_dtype dtype = is_unsigned ? LNX_UINT32 : LNX_INT32;
    lnx_term *a = lnx_apply_cast(n, n->arguments[0], dtype);
    n->results[0] = APPLY("MatMul", a, lnx_apply_cast(n, n->arguments[1], dtype));
}

const lnx_rule lnx_microsoft_algebra_rules[] = {
    LNX_RULE("CDist", 1, 1, {2, 2}, {1, 1}, "metric:s=sqeuclidean", .expand = expand_distances),
    LNX_RULE("Inverse", 1, 1, {1, 1}, {1, 1}, "", lnx_lower_directly, .core = &lnx_op_inverse,
             .expand = expand_inverse),
    LNX_RULE("MatMulInteger16", 1, 1, {2, 2}, {1, 1}, "", .expand = expand_matmul_integer16),
    {0},
};
