/* NegativeLogLikelihoodLoss, and SoftmaxCrossEntropyLoss, which is that of a LogSoftmax. */
#include "rules/lowering.h"

enum { CROSS_ENTROPY = 1 };

static lnx_value *total(lnx_builder *b, lnx_value *x)
{
    return lnx_reduce(b, LNX_REDUCE_SUM, x, NULL, 0);
}

static void lower_loss(lnx_builder *b, lnx_node_context *n)
{
    enum { NONE, SUM, MEAN };
    lnx_value *logs = lnx_at_least_float32(b, n->in[0]);
    lnx_attrs log_softmax = {.kind = LNX_LOG_SOFTMAX, .axis = 1};
    if (n->rule->variant == CROSS_ENTROPY)
        logs = LNX_EMIT(b, &lnx_op_softmax, &log_softmax, logs);
    int reduction = lnx_attr_choice(n, "reduction", "none sum mean");
    lnx_value *target = lnx_cast(b, n->in[1], LNX_INT64), *zero = lnx_scalar_like(b, logs, 0);
    lnx_value *sizes = lnx_shape(b, logs);
    target = lnx_require_shape(
        b, LNX_THE_TARGET, target,
        LNX_JOIN(b, lnx_sublist(b, sizes, 0, 1), lnx_sublist(b, sizes, 2, INT64_MAX)));
    lnx_value *ignored = lnx_attr_value(n, "ignore_index");
    lnx_value *is_ignored = ignored ? lnx_equal(b, target, ignored) : lnx_less(b, target, target);
    target = lnx_select(b, is_ignored, lnx_scalar_like(b, target, 0), target);
    target = lnx_require_range(b, LNX_THE_TARGET, target, 0, NULL);
    lnx_attrs along_classes = {.kind = LNX_BY_ELEMENT, .axis = 1};
    lnx_value *picked =
        LNX_EMIT(b, &lnx_op_take, &along_classes, logs, lnx_unsqueeze(b, target, 1));
    lnx_value *loss = lnx_unary(b, LNX_NEG, lnx_squeeze(b, picked, 1));
    lnx_value *weights = lnx_scalar_like(b, logs, 1);
    if (n->in[2]) {
        weights = lnx_require_along(b, LNX_THE_WEIGHT, lnx_at_least_float32(b, n->in[2]), logs, 1);
        weights = lnx_gather(b, weights, target);
    }
    loss = lnx_select(b, is_ignored, zero, lnx_mul(b, loss, weights));
    if (reduction != NONE)
        loss = total(b, loss);
    if (reduction == MEAN)
        loss = lnx_div(b, loss, total(b, lnx_select(b, is_ignored, zero, weights)));
    lnx_cast_output(n, loss);
    if (lnx_wants(n, 1))
        n->out[1] = lnx_cast(b, logs, n->in[0]->type.dtype);
}

#define LOSS_ATTRIBUTES "ignore_index:i reduction:s=mean"

const lnx_rule lnx_loss_rules[] = {
    LNX_RULE("NegativeLogLikelihoodLoss", 12, LNX_LATEST, {2, 3}, {1, 1}, LOSS_ATTRIBUTES,
             lower_loss),
    LNX_RULE("SoftmaxCrossEntropyLoss", 12, LNX_LATEST, {2, 3}, {1, 2}, LOSS_ATTRIBUTES, lower_loss,
             CROSS_ENTROPY),
    {0},
};
