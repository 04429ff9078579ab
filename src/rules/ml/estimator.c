#include "rules/ml/estimator.h"

#include <math.h>

#include "base/elementary.h"

lnx_post_transform lnx_read_transform(const lnx_node_context *n)
{
    return lnx_attr_choice(n, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

/* Scores within 1e-7 of zero give 0, and the softmax covers the others. */
static lnx_value *softmax_zero(lnx_builder *b, lnx_value *x)
{
    lnx_value *is_nonzero = lnx_less(b, lnx_scalar_like(b, x, 1e-7), lnx_unary(b, LNX_ABS, x));
    lnx_value *shares =
        lnx_softmax(b, lnx_select(b, is_nonzero, x, lnx_scalar_like(b, x, -INFINITY)), -1);
    return lnx_select(b, is_nonzero, shares, lnx_scalar_like(b, x, 0));
}

/* The inverse error function is Winitzki's approximation, as in ONNX's reference. */
static lnx_value *probit(lnx_builder *b, lnx_value *p)
{
    const double a = 0.147;
    lnx_value *x = lnx_sub_scalar(b, lnx_mul_scalar(b, p, 2), 1);
    lnx_value *below = lnx_sub(b, lnx_scalar_like(b, x, 1), x);
    lnx_value *log = lnx_unary(b, LNX_LOG, lnx_mul(b, below, lnx_add_scalar(b, x, 1)));
    lnx_value *v = lnx_add_scalar(b, lnx_mul_scalar(b, log, 0.5), 2 / (LNX_PI * a));
    lnx_value *square = lnx_sub(b, lnx_mul(b, v, v), lnx_div_scalar(b, log, a));
    lnx_value *size = lnx_unary(b, LNX_SQRT, lnx_sub(b, lnx_unary(b, LNX_SQRT, square), v));
    return lnx_mul_scalar(b, lnx_mul(b, size, lnx_unary(b, LNX_SIGN, x)), LNX_SQRT2);
}

lnx_value *lnx_transform_scores(lnx_builder *b, lnx_value *scores, lnx_post_transform transform)
{
    switch (transform) {
    case LNX_AS_IS:
        return scores;
    case LNX_BY_SOFTMAX:
        return lnx_softmax(b, scores, -1);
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
    lnx_value *best = lnx_top_indices(b, scores, LNX_INTS(b, 1), (lnx_attrs){.axis = 1});
    return lnx_gather(b, labels, lnx_squeeze(b, best, 1));
}

lnx_value *lnx_both_classes(lnx_builder *b, lnx_value *score, double total)
{
    lnx_value *other = lnx_sub(b, lnx_scalar_like(b, score, total), score);
    return lnx_concat(b, other, score, 1);
}
