#include "rules/microsoft/blocked.h"

#include "base/element.h"
#include "rules/microsoft/block_size.h"

typedef struct blocked_note {
    lnx_note note;
    lnx_term *plain;
} blocked_note;

static void expand_as_is(lnx_node_context *n);
static void expand_reshape(lnx_node_context *n);

#define CLAIM(op, function) \
    LNX_RULE(op, 1, LNX_UNBOUNDED, {1, LNX_UNBOUNDED}, {1, 1}, "*", .expand = (function))

/* The standard operators that onnxruntime applies to blocked images. */
static const lnx_rule claims[] = {
    CLAIM("Add", expand_as_is),
    CLAIM("Concat", expand_as_is),
    CLAIM("Gelu", expand_as_is),
    CLAIM("HardSigmoid", expand_as_is),
    CLAIM("HardSwish", expand_as_is),
    CLAIM("LeakyRelu", expand_as_is),
    CLAIM("Mul", expand_as_is),
    CLAIM("Relu", expand_as_is),
    CLAIM("Reshape", expand_reshape),
    CLAIM("Sigmoid", expand_as_is),
    CLAIM("Sum", expand_as_is),
    CLAIM("Tanh", expand_as_is),
    {0},
};

static lnx_term *noted_plain(const lnx_node_context *n, const lnx_term *x)
{
    lnx_term *plain =
        x && x->note && x->note->claims == claims ? ((const blocked_note *)x->note)->plain : NULL;
    return plain && (lnx_is_constant(plain->value) || plain->value->graph == n->b->graph) ? plain
                                                                                          : NULL;
}

static void set_result(lnx_node_context *n, lnx_term *blocked, lnx_term *plain)
{
    const blocked_note note = {{claims}, plain};
    n->results[0] = blocked;
    if (plain)
        lnx_set_noted_result(n, blocked, &note.note, sizeof note);
}

/* Exchanges the pixels with the channels of each block. */
static lnx_term *reorder(lnx_node_context *n, lnx_term *x, bool is_blocked)
{
    lnx_term *block = INTS(lnx_block_size(n)), *area = lnx_term_sizes(n, x, 2, 3);
    area = APPLY("Mul", area, lnx_term_sizes(n, x, 3, 4));
    lnx_term *blocks = APPLY("Div", lnx_term_sizes(n, x, 1, 2), block);
    lnx_term *y = RESHAPE(x, lnx_term_sizes(n, x, 0, 1), blocks, is_blocked ? area : block,
                          is_blocked ? block : area);
    y = lnx_apply_transpose(n, y, (int64_t[]){0, 1, 3, 2}, 4);
    return RESHAPE(y, APPLY("Shape", x));
}

lnx_term *lnx_unblock(lnx_node_context *n, lnx_term *blocked)
{
    lnx_term *plain = noted_plain(n, blocked);
    return plain && lnx_term_type(blocked)->rank == 4 ? plain : reorder(n, blocked, true);
}

void lnx_set_blocked_result(lnx_node_context *n, lnx_term *plain)
{
    set_result(n, reorder(n, plain, false), plain);
}

/* Whether the node gives the same image from plain inputs. Blocks do not broadcast as channels do,
 * so inputs must be of one shape, unless a Reshape has set the block apart, or a Concat joins them.
 */
static bool can_be_plain(const lnx_node_context *n, const lnx_tensor *x, const lnx_tensor *first)
{
    if (x->rank != first->rank)
        return false;
    if (strcmp(n->rule->op, "Concat") == 0)
        return lnx_attr(n, "axis") && lnx_attr_int(n, "axis") == 1;
    return x->rank == 5 ? !lnx_dims_conflict(x->dims[1], first->dims[1])
                        : !lnx_types_conflict(x, first);
}

void lnx_keep_blocks(lnx_node_context *n,
                     lnx_term *(*apply)(lnx_node_context *n, lnx_term *const *in))
{
    lnx_term **plain = lnx_rule_alloc(n, n->input_count, sizeof(lnx_term *));
    bool is_blocked = plain;
    for (size_t i = 0; is_blocked && i < n->input_count; i++) {
        const bool is_scalar = i && (!n->in[i] || !n->in[i]->type.rank);
        plain[i] = is_scalar ? n->arguments[i] : noted_plain(n, n->arguments[i]);
        is_blocked = is_scalar || (plain[i] && can_be_plain(n, &n->in[i]->type, &n->in[0]->type));
    }
    lnx_term *blocked = apply(n, n->arguments);
    set_result(n, blocked, is_blocked ? apply(n, plain) : NULL);
}

static lnx_term *apply_as_is(lnx_node_context *n, lnx_term *const *in)
{
    n->applied_opset = n->opset;
    return lnx_apply(n, n->rule->op, lnx_own_attributes(n, ""), in, n->input_count);
}

static void expand_as_is(lnx_node_context *n)
{
    lnx_keep_blocks(n, apply_as_is);
}

/* For a broadcast, onnxruntime reshapes to [0, C / block, 0, 0, block], and then to [0, C, 0, 0].
 */
static void expand_reshape(lnx_node_context *n)
{
    lnx_term *plain = noted_plain(n, n->arguments[0]), *y = apply_as_is(n, n->arguments);
    bool keeps = !n->b->status && plain && n->input_count == 2 && lnx_is_constant(n->in[1]) &&
                 !(lnx_attr(n, "allowzero") && lnx_attr_int(n, "allowzero"));
    const size_t rank = keeps ? lnx_tensor_count(&n->in[1]->type) : 0;
    keeps = rank == 4 || rank == 5;
    for (size_t axis = 0; keeps && axis < rank; axis++)
        keeps =
            axis == 1 || lnx_get_int(&n->in[1]->type, axis) == (axis == 4 ? lnx_block_size(n) : 0);
    set_result(n, y, keeps ? plain : NULL);
}
