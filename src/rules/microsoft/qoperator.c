/* The operators that onnxruntime's quantizer writes in its QOperator format. */
#include "import/expand.h"

/* From a tensor, its scale and its zero point, which stand in that order. */
static lnx_term *dequantize(lnx_site *n, size_t first)
{
    return lnx_apply(n, "DequantizeLinear", NULL, n->arguments + first, 3);
}

/* To the type of input 0, by the scale at that position and the zero point after it. */
static lnx_term *quantize(lnx_site *n, lnx_term *y, size_t scale)
{
    lnx_term *zero = n->arguments[scale + 1];
    return LNX_APPLY(n, "QuantizeLinear", NULL, y, n->arguments[scale],
                     zero ? zero : lnx_term_scalar(n, n->in[0]->type.dtype, 0));
}

static void expand_qlinear_add(lnx_site *n)
{
    lnx_term *a = dequantize(n, 0), *b = dequantize(n, 3);
    n->results[0] = quantize(n, LNX_APPLY(n, "Add", NULL, a, b), 6);
}

static void expand_qlinear_global_average_pool(lnx_site *n)
{
    lnx_term *x = dequantize(n, 0), *mean;
    if (lnx_attr_int(n, "channels_last")) {
        int64_t axes[LNX_MAX_RANK];
        int count = 0;
        for (int axis = 1; axis < lnx_rank(n->b, x->value) - 1; axis++)
            axes[count++] = axis;
        if (count == 0)
            lnx_invalid(n->b, "X needs rank 3 or more");
        mean = LNX_APPLY(n, "ReduceMean", LNX_WITH(LNX_INT_LIST("axes", axes, count)), x);
    } else {
        mean = LNX_APPLY(n, "GlobalAveragePool", NULL, x);
    }
    n->results[0] = quantize(n, mean, 3);
}

static lnx_term *transposed_if(lnx_site *n, const char *flag, lnx_term *matrix)
{
    return lnx_attr_int(n, flag) ? LNX_APPLY(n, "Transpose", NULL, matrix) : matrix;
}

/* C is in the units of the sums. Without a scale for it, the result is float32. */
static void expand_qgemm(lnx_site *n)
{
    enum { A, A_SCALE, A_ZERO, B, B_SCALE, B_ZERO, C, Y_SCALE, Y_ZERO };
    lnx_term **in = n->arguments;
    lnx_term *a = transposed_if(n, "transA", in[A]), *b = transposed_if(n, "transB", in[B]);
    lnx_term *sums = LNX_APPLY(n, "MatMulInteger", NULL, a, b, in[A_ZERO], in[B_ZERO]);
    if (in[C])
        sums = LNX_APPLY(n, "Add", NULL, sums, in[C]);
    lnx_term *alpha = lnx_term_scalar(n, LNX_FLOAT32, lnx_attr_float(n, "alpha"));
    lnx_term *scale = LNX_APPLY(n, "Mul", NULL, alpha, in[A_SCALE]);
    scale = LNX_APPLY(n, "Mul", NULL, scale, in[B_SCALE]);
    if (in[Y_SCALE])
        scale = LNX_APPLY(n, "Div", NULL, scale, in[Y_SCALE]);
    lnx_term *y = LNX_APPLY(n, "Mul", NULL, lnx_apply_cast(n, sums, LNX_FLOAT32), scale);
    if (in[Y_SCALE])
        y = LNX_APPLY(n, "QuantizeLinear", NULL, y, lnx_term_scalar(n, LNX_FLOAT32, 1), in[Y_ZERO]);
    n->results[0] = y;
}

const lnx_rule lnx_qoperator_rules[] = {
    LNX_RULE("QGemm", 1, 1, {6, 9}, {1, 1}, "alpha:f=1 transA:i=0 transB:i=0",
             .expand = expand_qgemm),
    LNX_RULE("QLinearAdd", 1, 1, {7, 8}, {1, 1}, "", .expand = expand_qlinear_add,
             .omissible = 1 << 2 | 1 << 5),
    LNX_RULE("QLinearGlobalAveragePool", 1, 1, {5, 5}, {1, 1}, "channels_last:i=0",
             .expand = expand_qlinear_global_average_pool),
    {0},
};
