#include "quantize/gains.h"

#include <math.h>

#include "base/element.h"

enum { MAX_STEPS = 6 }; /* A round figure, which bounds the search. */

/* A value's channels are scaled by scaling these two. Each has a row for each channel. */
typedef struct affine {
    lnx_edit_use *scale, *bias;
} affine;

typedef struct search {
    size_t channels;
    bool will_change; /* The values on the way must then have no other reader. */
} search;

static bool is_op(const lnx_edit_node *node, const char *op)
{
    return strcmp(node->onnx.domain, "com.microsoft") == 0 && strcmp(node->onnx.op, op) == 0;
}

static bool is_vector(const search *s, const lnx_edit_value *value)
{
    return value && value->type.data && lnx_tensor_count(&value->type) == s->channels &&
           lnx_dim(&value->type, value->type.rank - 1) == (int64_t)s->channels;
}

static bool has_one_reader(const lnx_edit_value *value)
{
    size_t readers = 0;
    for (const lnx_edit_use *use = value->uses; use; use = use->next)
        readers += !lnx_edit_is(use->node, "Shape");
    return readers == 1;
}

/* Takes a norm whose scale is that input. Its bias, if it has one, is the next. */
static affine of_norm(const search *s, const lnx_edit_node *node, size_t scale, bool may_have_bias)
{
    const lnx_edit_value *bias = may_have_bias ? lnx_edit_input(node, scale + 1) : NULL;
    if (!is_vector(s, lnx_edit_input(node, scale)) || (bias && !is_vector(s, bias)))
        return (affine){0};
    return (affine){&node->in[scale], bias ? &node->in[scale + 1] : NULL};
}

/* Scales that another product shares are left alone, since a copy would make the file larger. */
static affine of_product(const search *s, const lnx_edit_node *node)
{
    enum { SCALES = 2, BIAS = 5 };
    const lnx_edit_value *scales = node->in[SCALES].value;
    const bool can_change = s->will_change && scales->type.data && lnx_edit_only_reader(scales) &&
                            lnx_edit_int(node, "N", 0) == (int64_t)s->channels &&
                            !lnx_edit_input(node, BIAS);
    return (affine){can_change ? &node->in[SCALES] : NULL, NULL};
}

/* Whether the node takes whole rows, as a decoder does to keep only its last token. */
static bool picks_rows(const lnx_edit_node *node)
{
    enum { AXES = 3 };
    if (!lnx_edit_is(node, "Gather Slice"))
        return false;
    const lnx_edit_value *axes = lnx_edit_input(node, AXES);
    if (lnx_edit_is(node, "Slice") && !(axes && axes->type.data && lnx_is_single(&axes->type)))
        return false;
    const int64_t axis = axes ? lnx_get_int(&axes->type, 0) : lnx_edit_int(node, "axis", 0);
    return axis != -1 && axis < node->in[0].value->type.rank - 1;
}

/* A reshape keeps the channels if there are as many before as after it. That is not known once the
 * search has passed a node that broadcasts. */
static affine find(const search *s, const lnx_edit_value *x, int steps, bool may_reshape)
{
    const lnx_edit_node *node = x->producer;
    if (!node || x != node->out[0] || !steps || (s->will_change && !has_one_reader(x)))
        return (affine){0};
    if (lnx_edit_is(node, "LayerNormalization RMSNormalization"))
        return of_norm(s, node, 1, true);
    if (is_op(node, "SkipLayerNormalization") || is_op(node, "SkipSimplifiedLayerNormalization"))
        return of_norm(s, node, 2, is_op(node, "SkipLayerNormalization"));
    if (is_op(node, "MatMulNBits"))
        return of_product(s, node);
    if (lnx_edit_is(node, "Identity Relu") || picks_rows(node) ||
        (lnx_edit_is(node, "Cast") && lnx_dtype_in(node->in[0].value->type.dtype, LNX_FLOATS)) ||
        (may_reshape && lnx_edit_is(node, "Flatten Reshape Squeeze Unsqueeze")))
        return find(s, node->in[0].value, steps - 1, may_reshape);
    for (size_t side = 0; side < 2 && lnx_edit_is(node, "Add Mul"); side++) {
        const bool adds = lnx_edit_is(node, "Add"),
                   is_constant = is_vector(s, node->in[side].value);
        if (is_constant && !adds)
            return (affine){&node->in[side], NULL};
        if (adds ? !is_constant : is_vector(s, node->in[!side].value))
            continue;
        const affine inner = find(s, node->in[!side].value, steps - 1, false);
        if (inner.scale && !(adds && inner.bias))
            return (affine){inner.scale, adds ? &node->in[side] : inner.bias};
    }
    return (affine){0};
}

const lnx_tensor *lnx_find_gains(const lnx_edit_value *x, size_t channels)
{
    const affine found = find(&(search){channels, false}, x, MAX_STEPS, true);
    return found.scale ? &found.scale->value->type : NULL;
}

static void scale_rows(lnx_editor *e, lnx_edit_use *use, const lnx_tensor *gains)
{
    const lnx_edit_value *old = use->value;
    lnx_tensor type = old->type;
    type.data = NULL;
    lnx_edit_value *scaled = lnx_edit_constant(e, old->name, "scaled", &type);
    const size_t count = lnx_tensor_count(&type), width = count / lnx_tensor_count(gains);
    const bool are_blocks = is_op(use->node, "MatMulNBits");
    for (size_t i = 0; scaled->type.data && i < count; i++) {
        const double exact = lnx_get_real(&old->type, i) * lnx_get_real(gains, i / width);
        /* lonnx keeps the scales of blocks in half the memory if float16 holds them. */
        const double near = are_blocks ? lnx_round_to(LNX_FLOAT16, exact) : exact;
        lnx_set_real(&scaled->type, i, fabs(near - exact) <= fabs(exact) / 1024 ? near : exact);
    }
    lnx_edit_set_input(e, use->node, (size_t)(use - use->node->in), scaled);
}

void lnx_fold_gains(lnx_editor *e, lnx_edit_node *mul)
{
    lnx_edit_value *x = mul->in[0].value;
    const lnx_tensor *gains = &mul->in[1].value->type;
    const affine found = find(&(search){lnx_tensor_count(gains), true}, x, MAX_STEPS, true);
    if (!found.scale)
        return;
    scale_rows(e, found.scale, gains);
    if (found.bias)
        scale_rows(e, found.bias, gains);
    for (lnx_edit_use *use; !e->has_failed && (use = mul->out[0]->uses);)
        lnx_edit_set_input(e, use->node, (size_t)(use - use->node->in), x);
}
