/* Matrix products, and determinants. */
#include "rules/lowering.h"

static lnx_value *multiply(lnx_builder *b, lnx_value *x, lnx_value *w)
{
    if (lnx_dtype_is_byte(x->type.dtype))
        return lnx_invalid(b, "it cannot take an input of type %s", lnx_dtype_name(x->type.dtype));
    return lnx_matmul(b, x, w);
}

static void lower_matmul(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = multiply(b, n->in[0], n->in[1]);
}

static lnx_value *as_matrix(lnx_builder *b, lnx_value *x, bool transposed)
{
    return lnx_transpose(b, x, (int32_t[]){transposed, !transposed}, 2);
}

/* Swaps the last two axes, if there are two. */
static lnx_value *transpose_matrices(lnx_builder *b, lnx_value *x)
{
    int rank = x->type.rank;
    if (rank >= 0) {
        int32_t perm[LNX_MAX_RANK] = {0};
        for (int axis = 0; axis < rank; axis++)
            perm[axis] = axis < rank - 2 ? axis : 2 * rank - 3 - axis;
        return rank < 2 ? x : lnx_transpose(b, x, perm, rank);
    }
    /* With an unknown rank, x becomes a stack of matrices, in which a vector is one column. */
    lnx_value *shape = lnx_shape(b, x), *batch = lnx_sublist(b, shape, 0, -2);
    lnx_value *sides = lnx_sublist(b, shape, -2, INT64_MAX);
    lnx_value *stack = LNX_JOIN(b, lnx_reduce(b, LNX_REDUCE_PRODUCT, batch, NULL, LNX_KEEP_DIMS),
                                sides, LNX_INTS(b, 1));
    x = lnx_reshape_to(b, x, lnx_sublist(b, stack, 0, 3));
    return lnx_reshape_to(
        b, lnx_transpose(b, x, (int32_t[]){0, 2, 1}, 3),
        LNX_JOIN(b, batch, lnx_sublist(b, sides, 1, 2), lnx_sublist(b, sides, 0, 1)));
}

static lnx_value *scaled(lnx_builder *b, lnx_value *x, float factor)
{
    return factor == 1 ? x : lnx_cast(b, lnx_scaled(b, lnx_as_float(b, x), factor), x->type.dtype);
}

/* With an alpha or a beta, narrow floats are widened: they might hold neither the factor nor the
 * product that it scales down. */
static void lower_gemm(lnx_builder *b, lnx_node_context *n)
{
    float alpha = lnx_attr_float(n, "alpha"), beta = lnx_attr_float(n, "beta");
    lnx_value *in[] = {n->in[0], n->in[1], n->in[2]};
    for (size_t i = 0; (alpha != 1 || beta != 1) && i < (in[2] ? 3U : 2U); i++)
        in[i] = lnx_at_least_float32(b, in[i]);
    if (n->opset < 29) /* From opset 29, A may have any rank. */
        in[0] = as_matrix(b, in[0], lnx_attr_int(n, "transA"));
    else if (lnx_attr_int(n, "transA"))
        in[0] = transpose_matrices(b, in[0]);
    lnx_value *w = as_matrix(b, in[1], lnx_attr_int(n, "transB"));
    lnx_value *y = scaled(b, multiply(b, in[0], w), alpha), *c = in[2];
    if (c && y->type.rank >= 0 && c->type.rank > y->type.rank)
        lnx_invalid(b, "C is %s, which does not broadcast to %s", LNX_TYPE(&c->type),
                    LNX_TYPE(&y->type));
    lnx_cast_output(n, c && beta != 0 ? lnx_binary_onto(b, LNX_ADD, y, scaled(b, c, beta)) : y);
}

/* A vector of the left matrix's scales or zero points runs down its rows. */
static lnx_value *per_row(lnx_builder *b, lnx_value *parameter)
{
    if (!parameter || parameter->type.rank != 1 || lnx_is_single(&parameter->type))
        return parameter;
    return lnx_unsqueeze(b, parameter, 1);
}

static lnx_value *multiply_bytes(lnx_builder *b, lnx_value *x, lnx_value *w, lnx_value *x_zero,
                                 lnx_value *w_zero)
{
    lnx_attrs attrs = {.dtype = LNX_INT32};
    return LNX_EMIT(b, &lnx_op_qmatmul, &attrs, x, w, per_row(b, x_zero), w_zero);
}

static void lower_matmul_integer(lnx_builder *b, lnx_node_context *n)
{
    n->out[0] = multiply_bytes(b, n->in[0], n->in[1], n->in[2], n->in[3]);
}

static void lower_qlinear_matmul(lnx_builder *b, lnx_node_context *n)
{
    enum { X, X_SCALE, X_ZERO, W, W_SCALE, W_ZERO, Y_SCALE, Y_ZERO };
    lnx_value **in = n->in, *sums = multiply_bytes(b, in[X], in[W], in[X_ZERO], in[W_ZERO]);
    n->out[0] =
        lnx_quantize_sums(b, sums, per_row(b, in[X_SCALE]), in[W_SCALE], in[Y_SCALE], in[Y_ZERO]);
}

#define GEMM_ATTRIBUTES "alpha:f=1 beta:f=1 transA:i=0 transB:i=0"

const lnx_rule lnx_matmul_rules[] = {
    LNX_RULE("Det", 11, LNX_LATEST, {1, 1}, {1, 1}, "", lnx_lower_directly, .core = &lnx_op_det),
    LNX_RULE("Gemm", 1, 6, {3, 3}, {1, 1}, GEMM_ATTRIBUTES " broadcast:i=0", lower_gemm),
    LNX_RULE("Gemm", 7, LNX_LATEST, {2, 3}, {1, 1}, GEMM_ATTRIBUTES, lower_gemm),
    LNX_RULE("MatMul", 1, LNX_LATEST, {2, 2}, {1, 1}, "", lower_matmul),
    LNX_RULE("MatMulInteger", 10, LNX_LATEST, {2, 4}, {1, 1}, "", lower_matmul_integer),
    LNX_RULE("QLinearMatMul", 10, LNX_LATEST, {8, 8}, {1, 1}, "", lower_qlinear_matmul),
    {0},
};
