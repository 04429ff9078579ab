#include "passes/jumps.h"

#include "passes/match.h"

/* Marks a comparison whose only reader gives the same on both sides of it. */
enum { SEAMLESS = 2 };

static bool is_float(const lnx_value *value)
{
    return value && lnx_dtype_in(value->type.dtype, LNX_FLOATS);
}

static lnx_breaks unary_breaks(int kind)
{
    switch (kind) {
    case LNX_FLOOR:
    case LNX_CEIL:
    case LNX_ROUND:
    case LNX_SIGN:
        return LNX_JUMPS;
    case LNX_SQRT:
    case LNX_LOG:
    case LNX_LOG1P:
    case LNX_ASIN:
    case LNX_ACOS:
    case LNX_ACOSH:
    case LNX_ATANH:
        return LNX_EDGES;
    default:
        return 0;
    }
}

/* Whether the node breaks in that operand. quantize and topk do not count: every quantized network
 * and classifier has them, and none relies on how they settle a near tie. */
static bool breaks_in(const lnx_node *node, size_t operand, lnx_breaks breaks)
{
    const lnx_op *op = node->op;
    int kind = node->attrs.kind;
    if (!is_float(node->in[operand]))
        return false;
    if (op == &lnx_op_unary)
        return unary_breaks(kind) & breaks;
    if (op == &lnx_op_binary && (kind == LNX_POW || (kind == LNX_DIV && operand == 1)))
        return breaks & LNX_EDGES;
    if (!(breaks & LNX_JUMPS))
        return false;
    if (op == &lnx_op_binary)
        return kind == LNX_MOD || kind == LNX_FMOD;
    if (op == &lnx_op_compare)
        return node->in[0] != node->in[1] && !(node->out[0]->index & SEAMLESS);
    if (op == &lnx_op_cast)
        return !is_float(node->out[0]) || lnx_dtype_bits(node->attrs.dtype) <= 8;
    if (op == &lnx_op_resize || op == &lnx_op_sample || op == &lnx_op_roi_pool)
        return operand > 0;
    return op == &lnx_op_bitcast || op == &lnx_op_range || op == &lnx_op_nonzero ||
           op == &lnx_op_unique || op == &lnx_op_nms || op == &lnx_op_text ||
           op == &lnx_op_lookup || op == &lnx_op_forest;
}

/* Whether the node is select(x < 0, x * slope, x), as PRelu is lowered. */
static bool is_leaky(const lnx_node *node)
{
    if (node->op != &lnx_op_select)
        return false;
    const lnx_node *less =
        lnx_made_by_kind(lnx_if_unshared(node->in[0]), &lnx_op_compare, LNX_LESS);
    const lnx_node *mul = lnx_made_by_kind(node->in[1], &lnx_op_binary, LNX_MUL);
    return less && mul && less->in[0] == node->in[2] && mul->in[0] == node->in[2] &&
           lnx_number(less->in[1]) == 0;
}

/* Whether a layer's weights are dense and have many digits, by a sample. Its sums then round in an
 * order of their own, so nothing after it can rely on the last bits of its input. */
static bool has_trained_weights(const lnx_node *layer)
{
    enum { SAMPLES = 61, DEEPEST = 4 };
    const lnx_value *w = layer->in[LNX_LAYER_W];
    for (int i = 0; i < DEEPEST && w->producer && lnx_only_moves(w->producer); i++)
        w = w->producer->in[0];
    if (layer->op == &lnx_op_lowbit_matmul || lnx_made_by(w, &lnx_op_dequantize))
        return true;
    size_t count = lnx_is_constant(w) ? lnx_tensor_count(&w->type) : 0, fine = 0;
    for (size_t i = 0; count >= SAMPLES && i < SAMPLES; i++) {
        double steps = 256 * lnx_get_real(&w->type, i * count / SAMPLES);
        fine += steps != floor(steps);
    }
    return fine > SAMPLES / 3;
}

/* Integers and booleans come from a break or from nothing that rounds, so marks end there. */
static void mark(lnx_value *value)
{
    if (value && !lnx_is_constant(value) &&
        !lnx_dtype_in(value->type.dtype, LNX_INTEGERS | LNX_BOOLS))
        value->index |= LNX_TIPS;
}

/* Clears the marks, and returns whether the graph has a break. A break in a loop's body may see
 * what the turn before has carried, so that is marked at once. */
static bool start(lnx_graph *graph, lnx_breaks breaks)
{
    bool has_break = false;
    for (size_t i = 0; i < graph->input_count; i++)
        graph->inputs[i]->index = 0;
    LNX_FOR_EACH_NODE (node, graph) {
        bool is_within = false;
        for (size_t r = 0; r < node->region_count; r++)
            is_within |= start(node->regions[r], breaks);
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->index = 0;
        if (is_within && node->op == &lnx_op_loop && node->attrs.group)
            node->out[0]->index = LNX_TIPS;
        has_break |= is_within;
        for (size_t i = 0; !has_break && i < node->input_count; i++)
            has_break = breaks_in(node, i, breaks);
    }
    return has_break;
}

static void spread(lnx_graph *graph, lnx_breaks breaks);

/* Any carried value may feed any other in a later turn, so they are marked together. */
static void spread_through_regions(const lnx_node *node, bool tips, lnx_breaks breaks)
{
    bool is_loop = node->op == &lnx_op_loop;
    size_t carried = is_loop ? (size_t)node->attrs.group : 0;
    for (size_t r = 0; r < node->region_count; r++) {
        lnx_graph *region = node->regions[r];
        for (size_t i = 0; i < node->output_count; i++)
            if (i < carried ? tips : node->out[i]->index & LNX_TIPS)
                mark(region->outputs[i + is_loop]);
        spread(region, breaks);
        for (size_t i = 1; i < node->input_count; i++)
            if (region->inputs[i - 1]->index & LNX_TIPS || (tips && i < 2 + carried))
                mark(node->in[i]);
    }
}

static void spread(lnx_graph *graph, lnx_breaks breaks)
{
    for (const lnx_node *node = graph->last; node; node = node->previous) {
        bool tips = false;
        for (size_t i = 0; i < node->output_count; i++)
            tips |= node->out[i]->index & LNX_TIPS;
        if (node->region_count) {
            spread_through_regions(node, tips, breaks);
            continue;
        }
        if (is_leaky(node))
            node->in[0]->index |= SEAMLESS;
        bool passes_on = tips && node->op != &lnx_op_choose_qparams &&
                         !(lnx_is_layer(node->op) && has_trained_weights(node));
        for (size_t i = 0; i < node->input_count; i++)
            if (passes_on || breaks_in(node, i, breaks))
                mark(node->in[i]);
        if (node->op == &lnx_op_compare)
            node->out[0]->index = 0;
    }
}

void lnx_mark_tipping(lnx_graph *graph, lnx_breaks breaks)
{
    if (start(graph, breaks))
        spread(graph, breaks);
}
