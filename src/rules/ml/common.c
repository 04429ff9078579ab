#include "rules/ml/common.h"

#include <math.h>

lnx_transform lnx_read_transform(const lnx_node_context *n)
{
    return lnx_attr_choice(n, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

static lnx_value *softmax(lnx_builder *b, lnx_value *x)
{
    lnx_attrs attrs = {.kind = LNX_SOFTMAX, .axis = -1};
    return LNX_EMIT(b, &lnx_op_softmax, &attrs, x);
}

/* Zeros stay zeros, and take no share. */
static lnx_value *softmax_zero(lnx_builder *b, lnx_value *x)
{
    lnx_value *counts =
        lnx_compare(b, LNX_LESS, lnx_scalar_like(b, x, 1e-7), lnx_unary(b, LNX_ABS, x));
    lnx_value *shares = softmax(b, lnx_select(b, counts, x, lnx_scalar_like(b, x, -INFINITY)));
    return lnx_select(b, counts, shares, lnx_scalar_like(b, x, 0));
}

/* By Winitzki's approximation of the inverse error function, as in ONNX's reference. */
static lnx_value *probit(lnx_builder *b, lnx_value *p)
{
    const double a = 0.147;
    lnx_value *x = lnx_with_number(b, LNX_SUB, lnx_with_number(b, LNX_MUL, p, 2), 1);
    lnx_value *below = lnx_binary(b, LNX_SUB, lnx_scalar_like(b, x, 1), x);
    lnx_value *log =
        lnx_unary(b, LNX_LOG, lnx_binary(b, LNX_MUL, below, lnx_with_number(b, LNX_ADD, x, 1)));
    lnx_value *v =
        lnx_with_number(b, LNX_ADD, lnx_with_number(b, LNX_MUL, log, 0.5), 2 / (M_PI * a));
    lnx_value *square =
        lnx_binary(b, LNX_SUB, lnx_binary(b, LNX_MUL, v, v), lnx_with_number(b, LNX_DIV, log, a));
    lnx_value *size =
        lnx_unary(b, LNX_SQRT, lnx_binary(b, LNX_SUB, lnx_unary(b, LNX_SQRT, square), v));
    return lnx_with_number(b, LNX_MUL, lnx_binary(b, LNX_MUL, size, lnx_unary(b, LNX_SIGN, x)),
                           M_SQRT2);
}

lnx_value *lnx_transformed(lnx_builder *b, lnx_value *scores, lnx_transform transform)
{
    switch (transform) {
    case LNX_AS_IS:
        return scores;
    case LNX_BY_SOFTMAX:
        return softmax(b, scores);
    case LNX_BY_LOGISTIC:
        return lnx_unary(b, LNX_SIGMOID, scores);
    case LNX_BY_SOFTMAX_ZERO:
        return softmax_zero(b, scores);
    case LNX_BY_PROBIT:
        return probit(b, scores);
    default:
        return lnx_invalid(b, "post_transform is out of range");
    }
}

size_t lnx_attr_length(const lnx_node_context *n, const char *name)
{
    const lnx_onnx_attribute *given = lnx_attr(n, name);
    return !given ? 0 : given->tensor ? lnx_tensor_count(&given->tensor->tensor) : given->count;
}

lnx_value *lnx_first_attr(const lnx_node_context *n, const char *const *names)
{
    while (*names && !lnx_attr_length(n, *names))
        names++;
    return *names ? lnx_attr_value(n, *names) : NULL;
}

lnx_value *lnx_class_labels(const lnx_node_context *n)
{
    lnx_value *labels =
        LNX_FIRST_ATTR(n, "classlabels_strings", "classlabels_ints", "classlabels_int64s");
    return labels ? labels : lnx_invalid(n->b, "it has no class labels");
}

lnx_value *lnx_feature_rows(const lnx_node_context *n)
{
    return lnx_cast(n->b, lnx_flatten(n->b, n->in[0], -1), LNX_FLOAT32);
}

lnx_value *lnx_best_label(lnx_builder *b, lnx_value *scores, lnx_value *labels)
{
    lnx_value *best[2];
    lnx_emit_all(b, &lnx_op_topk, &(lnx_attrs){.axis = 1}, (lnx_value *[]){scores, LNX_INTS(b, 1)},
                 2, best, 2);
    return LNX_EMIT(b, &lnx_op_gather, NULL, labels,
                    lnx_reshape(b, LNX_SQUEEZE, best[1], LNX_INTS(b, 1)));
}

lnx_value *lnx_both_classes(lnx_builder *b, lnx_value *score, double total)
{
    lnx_value *other = lnx_binary(b, LNX_SUB, lnx_scalar_like(b, score, total), score);
    return LNX_EMIT(b, &lnx_op_concat, &(lnx_attrs){.axis = 1}, other, score);
}
