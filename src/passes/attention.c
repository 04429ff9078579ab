/* matmul(softmax(scale * matmul(q, k') + mask), v) becomes attention. It is emitted between
 * transposes, which cancel with those that split and join the model's heads. */
#include "passes/pass.h"

/* Heads first, as the model has them: q is [B, H, Sq, D], and k is transposed, [B, H, D, Sk]. */
typedef struct operands {
    lnx_value *q, *k, *v, *mask;
    double scale;
} operands;

/* The value without the numbers that it is multiplied by, which go into the scale. */
static lnx_value *unscaled(lnx_value *value, operands *o)
{
    lnx_factors factors = lnx_factorize(value);
    if (factors.count != 1 || value->uses != 1)
        return value;
    o->scale *= factors.coefficient;
    return factors.values[0];
}

static bool match_scores(lnx_value *scores, operands *o)
{
    o->scale = 1;
    const lnx_node *product = lnx_made_by(lnx_if_unshared(unscaled(scores, o)), &lnx_op_matmul);
    if (!product || !lnx_is_bare_layer(product))
        return false;
    o->q = unscaled(product->in[LNX_LAYER_X], o);
    o->k = unscaled(product->in[LNX_LAYER_W], o);
    return isnormal((float)o->scale);
}

static bool match_logits(lnx_value *logits, operands *o)
{
    const lnx_node *add = lnx_made_by_kind(lnx_if_unshared(logits), &lnx_op_binary, LNX_ADD);
    for (int side = 0; add && side < 2; side++) {
        o->mask = add->in[!side];
        if (match_scores(add->in[side], o))
            return true;
    }
    o->mask = NULL;
    return match_scores(logits, o);
}

/* attention stretches every other axis as matmul and add do, but the heads only up to q's. */
static bool shapes_suit(const operands *o, int rank)
{
    const lnx_tensor *q = &o->q->type, *k = &o->k->type, *mask = o->mask ? &o->mask->type : NULL;
    if (q->rank != rank || k->rank != rank || o->v->type.rank != rank ||
        (mask && (mask->rank < 0 || mask->rank > rank)))
        return false;
    int64_t mask_heads = mask && mask->rank >= 3 ? mask->dims[mask->rank - 3] : 1;
    return rank == 3 ||
           (k->dims[1] == o->v->type.dims[1] && (k->dims[1] == 1 || k->dims[1] == q->dims[1]) &&
            (mask_heads == 1 || mask_heads == q->dims[1]));
}

static lnx_value *swap_heads_and_rows(lnx_builder *b, lnx_value *x)
{
    return lnx_transpose(b, x, (int32_t[]){0, 2, 1, 3}, 4);
}

static lnx_value *emit_with_heads(lnx_builder *b, const operands *o)
{
    lnx_attrs attrs = {.scale = (float)o->scale};
    lnx_value *k = lnx_transpose(b, o->k, (int32_t[]){0, 1, 3, 2}, 4), *v = o->v;
    if (lnx_made_by(v, &lnx_op_transpose)) {
        k = swap_heads_and_rows(b, k);
        v = swap_heads_and_rows(b, v);
    } else {
        attrs.flags = LNX_HEADS_FIRST_KV;
    }
    lnx_value *q = swap_heads_and_rows(b, o->q);
    return swap_heads_and_rows(b, LNX_EMIT(b, &lnx_op_attention, &attrs, q, k, v, o->mask));
}

static lnx_value *add_axis(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_reshape(b, LNX_UNSQUEEZE, x, LNX_INTS(b, axis));
}

/* With rank 3 there is one head, or the heads are part of the batch. */
static lnx_value *emit_without_heads(lnx_builder *b, const operands *o)
{
    lnx_value *k = lnx_transpose(b, o->k, (int32_t[]){0, 2, 1}, 3);
    lnx_value *mask = o->mask && o->mask->type.rank == 3 ? add_axis(b, o->mask, 1) : o->mask;
    lnx_value *q = add_axis(b, o->q, 2);
    k = add_axis(b, k, 2);
    lnx_value *y = LNX_EMIT(b, &lnx_op_attention, &(lnx_attrs){.scale = (float)o->scale}, q, k,
                            add_axis(b, o->v, 2), mask);
    return lnx_reshape(b, LNX_SQUEEZE, y, LNX_INTS(b, 2));
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_matmul || !lnx_is_bare_layer(node))
        return NULL;
    lnx_value *weights = lnx_if_unshared(node->in[LNX_LAYER_X]);
    const lnx_node *softmax = lnx_made_by_kind(weights, &lnx_op_softmax, LNX_SOFTMAX);
    int rank = node->out[0]->type.rank;
    operands o = {.v = node->in[LNX_LAYER_W]};
    if (!softmax || weights->type.dtype != LNX_FLOAT32 || (rank != 3 && rank != 4) ||
        lnx_axis_of(weights, softmax->attrs.axis) != rank - 1 ||
        !match_logits(softmax->in[0], &o) || !shapes_suit(&o, rank))
        return NULL;
    b->origin = softmax->origin;
    return rank == 4 ? emit_with_heads(b, &o) : emit_without_heads(b, &o);
}

void lnx_fuse_attention(lnx_builder *b)
{
    lnx_rewrite_all(b, fuse);
}
