#include "passes/sensitivity.h"

#include "passes/match.h"

/* The scratch of a comparison whose only reader is continuous across it, as PRelu is at 0. */
enum { HARMLESS = 1 };

static bool is_float(const lnx_value *value)
{
    return value && lnx_dtype_in(value->type.dtype, LNX_FLOATS);
}

static bool is_hazard(const lnx_node *node, size_t operand, lnx_hazards hazards)
{
    if (!node->op->hazards || !is_float(node->in[operand]) ||
        (node->op == &lnx_op_compare && node->out[0]->scratch == HARMLESS))
        return false;
    return node->op->hazards(node, operand) & hazards;
}

/* Whether the node is select(x < 0, x * slope, x), as PRelu is lowered. */
static bool is_prelu(const lnx_node *node)
{
    if (node->op != &lnx_op_select)
        return false;
    const lnx_node *less =
        lnx_made_by_kind(lnx_if_unshared(node->in[0]), &lnx_op_compare, LNX_LESS);
    const lnx_node *mul = lnx_made_by_kind(node->in[1], &lnx_op_binary, LNX_MUL);
    return less && mul && less->in[0] == node->in[2] && mul->in[0] == node->in[2] &&
           lnx_number(less->in[1]) == 0;
}

/* Whether a layer's weights are dense and have many digits, judged by a sample. Its sums then round
 * in an order of the kernel's choosing, so nothing after it can rely on its input's last bits. */
static bool has_trained_weights(const lnx_node *layer)
{
    /* Round figures. SAMPLES is prime, so that it does not fall into step with the rows. */
    enum { SAMPLES = 61, MAX_DEPTH = 4 };
    const lnx_value *w = layer->in[LNX_LAYER_W];
    for (int i = 0; i < MAX_DEPTH && w->producer && lnx_only_moves(w->producer); i++)
        w = w->producer->in[0];
    if (layer->op == &lnx_op_lowbit_matmul || lnx_made_by(w, &lnx_op_dequantize))
        return true;
    size_t count = lnx_is_constant(w) && w->type.data ? lnx_tensor_count(&w->type) : 0, fine = 0;
    for (size_t i = 0; count >= SAMPLES && i < SAMPLES; i++) {
        double steps = 256 * lnx_get_real(&w->type, i * count / SAMPLES);
        fine += steps != floor(steps);
    }
    return fine > SAMPLES / 3;
}

/* An integer or a boolean is exact, or else comes from a hazard, which marks its own operands. */
static void mark(lnx_value *value)
{
    if (value && !lnx_is_constant(value) &&
        !lnx_dtype_in(value->type.dtype, LNX_INTEGERS | LNX_BOOLS))
        value->is_sensitive = true;
}

/* Clears the marks, and returns whether the graph has a hazard. One in a loop's body may see what
 * the trip before has carried, so the loop's carried values are marked at once. */
static bool clear_marks(lnx_graph *graph, lnx_hazards hazards)
{
    bool has_hazard = false;
    for (size_t i = 0; i < graph->input_count; i++)
        graph->inputs[i]->is_sensitive = false;
    LNX_FOR_EACH_NODE (node, graph) {
        bool is_in_region = false;
        for (size_t r = 0; r < node->region_count; r++)
            is_in_region |= clear_marks(node->regions[r], hazards);
        for (size_t i = 0; i < node->output_count; i++) {
            node->out[i]->is_sensitive = false;
            node->out[i]->scratch = 0;
        }
        if (is_in_region && node->op == &lnx_op_loop && node->attrs.loop.carried)
            node->out[0]->is_sensitive = true;
        has_hazard |= is_in_region;
        for (size_t i = 0; !has_hazard && i < node->input_count; i++)
            has_hazard = is_hazard(node, i, hazards);
    }
    return has_hazard;
}

static void propagate(lnx_graph *graph, lnx_hazards hazards);

/* Any carried value may feed any other in a later trip, so they are marked together. */
static void propagate_through_regions(const lnx_node *node, bool is_sensitive, lnx_hazards hazards)
{
    bool is_loop = node->op == &lnx_op_loop;
    size_t carried = is_loop ? (size_t)node->attrs.loop.carried : 0;
    for (size_t r = 0; r < node->region_count; r++) {
        lnx_graph *region = node->regions[r];
        for (size_t i = 0; i < node->output_count; i++)
            if (i < carried ? is_sensitive : node->out[i]->is_sensitive)
                mark(region->outputs[i + is_loop]);
        propagate(region, hazards);
        for (size_t i = 1; i < node->input_count; i++)
            if (region->inputs[i - 1]->is_sensitive || (is_sensitive && i < 2 + carried))
                mark(node->in[i]);
    }
}

static void propagate(lnx_graph *graph, lnx_hazards hazards)
{
    for (const lnx_node *node = graph->last; node; node = node->previous) {
        bool is_sensitive = false;
        for (size_t i = 0; i < node->output_count; i++)
            is_sensitive |= node->out[i]->is_sensitive;
        if (node->region_count) {
            propagate_through_regions(node, is_sensitive, hazards);
            continue;
        }
        if (is_prelu(node))
            node->in[0]->scratch = HARMLESS;
        bool passes_on = is_sensitive && node->op != &lnx_op_choose_qparams &&
                         !(lnx_is_layer(node->op) && has_trained_weights(node));
        for (size_t i = 0; i < node->input_count; i++)
            if (passes_on || is_hazard(node, i, hazards))
                mark(node->in[i]);
    }
}

void lnx_mark_sensitive(lnx_graph *graph, lnx_hazards hazards)
{
    if (clear_marks(graph, hazards))
        propagate(graph, hazards);
}
