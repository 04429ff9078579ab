/* matmul(softmax(scale * matmul(q, k') + mask), v) becomes attention. It is emitted between
 * transposes, which cancel with those that split and join the model's heads. */
#include "passes/pass.h"

enum { MAX_MASKS = 3 }; /* Enough for a causal mask, a padding mask and a position bias. */

/* The operands as the model has them: q is [B, H, Sq, D], and k is transposed, [B, H, D, Sk].
 * mask is added to the scores, and a score is dropped where kept is false. Both may be NULL. */
typedef struct operands {
    lnx_value *q, *k, *v, *mask, *kept;
    double scale;
    lnx_attention_attrs attrs; /* Its scale is set from the one above, once that is complete. */
} operands;

/* Returns x if the value is x * number or x / number and has one reader, or else NULL. */
static lnx_value *without_factor(lnx_value *value, double *factor)
{
    const lnx_node *node = lnx_made_by(lnx_if_unshared(value), &lnx_op_binary);
    if (!node || (node->attrs.kind != LNX_MUL && node->attrs.kind != LNX_DIV))
        return NULL;
    lnx_value *x = lnx_beside_number(node, factor);
    if (node->attrs.kind == LNX_DIV)
        *factor = 1 / *factor;
    return x;
}

/* Moves the value's factors of at most 1 in size into the scale, and returns the rest. Joining
 * larger ones could cause or hide an overflow. */
static lnx_value *strip_small_factors(lnx_value *value, double *scale)
{
    for (;;) {
        double factor = 1;
        lnx_value *x = without_factor(value, &factor);
        if (!x || fabs(factor) > 1)
            return value;
        *scale *= factor;
        value = x;
    }
}

/* The scale stays on its side of the product. If both sides have one, q and k keep theirs. */
static bool match_scores(lnx_value *scores, operands *o)
{
    double factor = 1;
    lnx_value *x = without_factor(scores, &factor);
    o->scale = x ? factor : 1;
    if (x)
        scores = fabs(factor) <= 1 ? strip_small_factors(x, &o->scale) : x;
    const lnx_node *product = lnx_made_by(lnx_if_unshared(scores), &lnx_op_matmul);
    if (!product || !lnx_is_bare_layer(product) || !isnormal((float)o->scale))
        return false;
    o->q = product->in[LNX_LAYER_X];
    o->k = product->in[LNX_LAYER_W];
    double input_scale = 1;
    lnx_value *q = strip_small_factors(o->q, &input_scale),
              *k = strip_small_factors(o->k, &input_scale);
    if (o->scale == 1 && isnormal((float)input_scale))
        *o = (operands){q, k, o->v, .scale = input_scale,
                        .attrs = {.scales_first = true, .zero_for_nan = o->attrs.zero_for_nan}};
    return true;
}

static lnx_value *add_masks(lnx_builder *b, lnx_value *inner, lnx_value *outer)
{
    return inner ? lnx_binary(b, LNX_ADD, inner, outer) : outer;
}

/* Matches the scores under at most `masks` masks, which become one additive mask. A select also
 * drops the scores that it replaces, so that its other operand is added to 0. */
static bool match_logits(lnx_builder *b, lnx_value *logits, int masks, operands *o)
{
    const lnx_node *node = masks && lnx_if_unshared(logits) ? logits->producer : NULL;
    for (int side = 0; node && lnx_node_is(node, &lnx_op_binary, LNX_ADD) && side < 2; side++) {
        if (match_logits(b, node->in[side], masks - 1, o)) {
            o->mask = add_masks(b, o->mask, node->in[!side]);
            return true;
        }
    }
    for (int side = 1; node && node->op == &lnx_op_select && side <= 2; side++) {
        if (match_logits(b, node->in[side], masks - 1, o)) {
            lnx_value *in[] = {node->in[0], node->in[1], node->in[2]};
            in[side] = o->mask ? o->mask : lnx_scalar(b, LNX_FLOAT32, 0);
            o->mask = lnx_select(b, in[0], in[1], in[2]);
            lnx_value *kept = side == 1 ? in[0] : lnx_unary(b, LNX_NOT, in[0]);
            o->kept = o->kept ? lnx_binary(b, LNX_AND, o->kept, kept) : kept;
            return true;
        }
    }
    return match_scores(logits, o);
}

/* Returns x if the value is where(isnan(x), 0, x) and nothing else reads x, or else NULL. */
static lnx_value *without_nan_guard(const lnx_value *value)
{
    const lnx_node *select = lnx_made_by(value, &lnx_op_select);
    if (!select || lnx_number_beside(select->in[1], select->in[2]) != 0)
        return NULL;
    lnx_value *x = select->in[2];
    const lnx_node *not = lnx_made_by_kind(lnx_if_unshared(select->in[0]), &lnx_op_unary, LNX_NOT);
    const lnx_node *equal =
        not ? lnx_made_by_kind(lnx_if_unshared(not ->in[0]), &lnx_op_compare, LNX_EQUAL) : NULL;
    return equal && equal->in[0] == x && equal->in[1] == x && x->uses == 3 ? x : NULL;
}

/* The [B, Hkv, S, D] tensor whose heads the value repeats for grouped queries, or NULL. */
static lnx_value *without_repeated_heads(const lnx_value *value)
{
    const lnx_node *join = lnx_made_by(value, &lnx_op_reshape);
    const lnx_node *repeat = join ? lnx_made_by(join->in[0], &lnx_op_broadcast) : NULL;
    const lnx_node *split = repeat ? lnx_made_by(repeat->in[0], &lnx_op_reshape) : NULL;
    if (!split || split->in[0]->type.rank != 4 || repeat->out[0]->type.rank != 5)
        return NULL;
    const int64_t *d = split->in[0]->type.dims, copies = repeat->out[0]->type.dims[2];
    if (d[1] < 1 || copies < 1)
        return NULL;
    const lnx_tensor single = {.rank = 5, .dims = {d[0], d[1], 1, d[2], d[3]}};
    const lnx_tensor repeated = {.rank = 5, .dims = {d[0], d[1], copies, d[2], d[3]}};
    if (!lnx_shapes_equal(&repeat->in[0]->type, &single) ||
        !lnx_shapes_equal(&repeat->out[0]->type, &repeated))
        return NULL;
    const lnx_tensor joined = {.rank = 4, .dims = {d[0], d[1] * copies, d[2], d[3]}};
    return lnx_shapes_equal(&value->type, &joined) ? split->in[0] : NULL;
}

/* attention broadcasts as matmul and add do, except that q alone decides the number of heads. */
static bool shapes_suit(const operands *o, int rank)
{
    const lnx_tensor *q = &o->q->type, *k = &o->k->type, *mask = o->mask ? &o->mask->type : NULL;
    if (q->rank != rank || k->rank != rank || o->v->type.rank != rank ||
        (mask && (mask->rank < 0 || mask->rank > rank)))
        return false;
    int64_t mask_heads = mask && mask->rank >= 3 ? mask->dims[mask->rank - 3] : 1;
    return rank == 3 ||
           (k->dims[1] == o->v->type.dims[1] && (k->dims[1] == 1 || k->dims[1] == q->dims[1]) &&
            (mask_heads == 1 || mask_heads == q->dims[1] || q->dims[1] > 1));
}

static lnx_value *swap_heads_and_rows(lnx_builder *b, lnx_value *x)
{
    return lnx_transpose(b, x, (int32_t[]){0, 2, 1, 3}, 4);
}

static lnx_value *emit_with_heads(lnx_builder *b, const operands *o)
{
    lnx_attrs attrs = {.attention = o->attrs};
    lnx_value *k = lnx_transpose(b, lnx_narrow_operand(o->k), (int32_t[]){0, 1, 3, 2}, 4);
    lnx_value *v = lnx_narrow_operand(o->v);
    lnx_value *shared_k = without_repeated_heads(k), *shared_v = without_repeated_heads(v);
    if (shared_k && shared_v && shared_k->type.dims[1] == shared_v->type.dims[1]) {
        k = shared_k;
        v = shared_v;
    }
    if (lnx_made_by(v, &lnx_op_transpose)) {
        k = swap_heads_and_rows(b, k);
        v = swap_heads_and_rows(b, v);
    } else {
        attrs.attention.heads_first_kv = true;
    }
    lnx_value *q = swap_heads_and_rows(b, o->q);
    return swap_heads_and_rows(b,
                               LNX_EMIT(b, &lnx_op_attention, &attrs, q, k, v, o->mask, o->kept));
}

static lnx_value *add_axis(lnx_builder *b, lnx_value *x, int64_t axis)
{
    return lnx_reshape(b, LNX_UNSQUEEZE, x, LNX_INTS(b, axis));
}

/* Gives a mask, which may be NULL, an axis for the one head if it has one for the batch. */
static lnx_value *add_head(lnx_builder *b, lnx_value *mask)
{
    return mask && mask->type.rank == 3 ? add_axis(b, mask, 1) : mask;
}

/* With rank 3 there is one head, or the heads are part of the batch. */
static lnx_value *emit_without_heads(lnx_builder *b, const operands *o)
{
    lnx_attrs attrs = {.attention = o->attrs};
    lnx_value *k = lnx_transpose(b, o->k, (int32_t[]){0, 2, 1}, 3);
    lnx_value *mask = add_head(b, o->mask), *kept = add_head(b, o->kept);
    lnx_value *q = add_axis(b, o->q, 2);
    k = add_axis(b, k, 2);
    lnx_value *y = LNX_EMIT(b, &lnx_op_attention, &attrs, q, k, add_axis(b, o->v, 2), mask, kept);
    return lnx_reshape(b, LNX_SQUEEZE, y, LNX_INTS(b, 2));
}

static lnx_value *fuse(lnx_builder *b, lnx_node *node)
{
    if (node->op != &lnx_op_matmul || !lnx_is_bare_layer(node))
        return NULL;
    lnx_value *weights = lnx_if_unshared(node->in[LNX_LAYER_X]);
    lnx_value *guarded = without_nan_guard(weights);
    weights = guarded ? guarded : weights;
    const lnx_node *softmax = lnx_made_by_kind(weights, &lnx_op_softmax, LNX_SOFTMAX);
    int rank = node->out[0]->type.rank;
    operands o = {.v = node->in[LNX_LAYER_W], .attrs.zero_for_nan = guarded != NULL};
    if (!softmax || weights->type.dtype != LNX_FLOAT32 || (rank != 3 && rank != 4) ||
        lnx_axis_of(weights, softmax->attrs.axis) != rank - 1 ||
        !match_logits(b, softmax->in[0], MAX_MASKS, &o) || !shapes_suit(&o, rank))
        return NULL;
    b->origin = softmax->origin;
    o.attrs.scale = (float)o.scale;
    return rank == 4 ? emit_with_heads(b, &o) : emit_without_heads(b, &o);
}

const lnx_pass lnx_fuse_attention = {.rewrite = fuse};
