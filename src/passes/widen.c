/* Computes float16 and bfloat16 in float32, between casts, since the kernels are float32's.
 *
 * A float16 result goes on unrounded to the next widened node, unless it leads to a discontinuity,
 * or another of its readers sees it rounded. bfloat16 has too few digits for its roundings to go
 * unnoticed, so they all stay. */
#include "passes/pass.h"

/* The bits of a result's scratch. */
enum {
    WIDE = 1,         /* The result's node is to be computed in float32. */
    SEEN_ROUNDED = 2, /* Some reader sees the result, or copies of its elements, rounded. */
    SKIPPABLE = 4 /* The result is a rounding cast whose readers may take its operand instead. */
};

static bool is_half(lnx_dtype dtype)
{
    return dtype == LNX_FLOAT16 || dtype == LNX_BFLOAT16;
}

/* The float32 value that this one is a rounding of, or NULL if its readers may not take that. */
static lnx_value *unrounded(const lnx_value *value)
{
    return value->producer && value->scratch & SKIPPABLE ? value->producer->in[0] : NULL;
}

/* A discontinuous operator, such as floor, has to see its operand rounded. */
static bool is_arithmetic(const lnx_node *node)
{
    const lnx_op *op = node->op;
    return (op->half == LNX_HALF_COMPUTES || op->half == LNX_HALF_SELECTS) &&
           !(op->hazards && op->hazards(node, 0) & LNX_DISCONTINUITIES);
}

/* Whether the node is computed in float32 between casts that all stay. */
static bool keeps_roundings(const lnx_node *node)
{
    return lnx_is_pure(node) && is_half(node->out[0]->type.dtype) &&
           (node->op->half == LNX_HALF_ROUNDS ||
            (node->op->half == LNX_HALF_COMPUTES && node->op->traits & LNX_ELEMENTWISE &&
             !is_arithmetic(node)));
}

/* Whether a rule has made this cast between the two types, to compute its operator in float32. */
static bool sets_precision(const lnx_node *node, lnx_dtype from, lnx_dtype to)
{
    return node->op == &lnx_op_cast && node->attrs.cast.for_precision &&
           node->in[0]->type.dtype == from && node->attrs.dtype == to;
}

/* Whether each element of the result is one of an operand's, but for its sign. */
static bool copies_elements(const lnx_node *node)
{
    const lnx_op *op = node->op;
    return op->half == LNX_HALF_MOVES || op->half == LNX_HALF_SELECTS ||
           op->selecting_kinds >> node->attrs.kind & 1;
}

/* Tables and caches are moved as they are, since widening them would only double the bytes. */
static bool moves_wide_data(const lnx_node *node)
{
    if (node->op->half != LNX_HALF_MOVES || node->out[0]->type.dtype != LNX_FLOAT16 ||
        lnx_is_sensitive(node))
        return false;
    bool is_wide = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const lnx_value *x = node->in[i];
        if (!x || !is_half(x->type.dtype) || lnx_is_constant(x))
            continue;
        if (!x->producer || !(x->scratch & WIDE))
            return false;
        is_wide = true;
    }
    return is_wide;
}

/* Whether the node needs its operands rounded. Its results' marks must be complete. */
static bool needs_rounded_operands(const lnx_node *node)
{
    uint32_t marks = 0;
    for (size_t i = 0; i < node->output_count; i++)
        marks |= node->out[i]->scratch | (node->out[i]->is_sensitive ? SEEN_ROUNDED : 0);
    if (marks & WIDE)
        return marks & SEEN_ROUNDED && copies_elements(node);
    return node->op != &lnx_op_shape && !sets_precision(node, LNX_FLOAT16, LNX_FLOAT32);
}

static void mark_seen_rounded(lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (values[i] && values[i]->producer)
            values[i]->scratch |= SEEN_ROUNDED;
}

/* Marks the wide nodes' results, and then what the others read. Returns whether any is wide. */
static bool mark_wide(const lnx_graph *graph)
{
    bool widens = false;
    LNX_FOR_EACH_NODE (node, graph) {
        for (size_t r = 0; r < node->region_count; r++)
            widens |= mark_wide(node->regions[r]);
        bool is_wide = lnx_is_pure(node) && is_half(node->out[0]->type.dtype) &&
                       (is_arithmetic(node) || moves_wide_data(node) ||
                        sets_precision(node, LNX_FLOAT32, LNX_FLOAT16));
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->scratch = is_wide ? WIDE : 0;
        widens |= is_wide || keeps_roundings(node);
    }
    mark_seen_rounded(graph->outputs, graph->output_count);
    for (const lnx_node *node = graph->last; widens && node; node = node->previous)
        if (needs_rounded_operands(node))
            mark_seen_rounded(node->in, node->input_count);
    return widens;
}

/* With one reader, rounding the elements after they are copied gives the same as before. */
static bool may_stay_wide(const lnx_value *result, size_t uses)
{
    return result->type.dtype == LNX_FLOAT16 && !result->is_sensitive &&
           !(result->scratch & SEEN_ROUNDED && uses > 1);
}

static lnx_value *widen_between_roundings(lnx_builder *b, lnx_node *node)
{
    lnx_value **in = lnx_copy_operands(b, node);
    lnx_value **results = lnx_builder_alloc(b, node->output_count, sizeof(lnx_value *));
    if (!in || !results)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        if (in[i] && is_half(in[i]->type.dtype))
            in[i] = lnx_cast(b, in[i], LNX_FLOAT32);
    lnx_emit_all(b, node->op, &node->attrs, in, node->input_count, results, node->output_count);
    results[0] = lnx_cast(b, results[0], node->out[0]->type.dtype);
    return lnx_replace_results(b, node, results);
}

static lnx_value *widen(lnx_builder *b, lnx_node *node)
{
    if (keeps_roundings(node))
        return widen_between_roundings(b, node);
    if (node->op == &lnx_op_shape && unrounded(node->in[0]))
        return lnx_reapply(b, node, unrounded(node->in[0]));
    if (sets_precision(node, LNX_FLOAT16, LNX_FLOAT32)) {
        node->attrs.cast.for_precision = false; /* So CSE can merge it with an equal cast. */
        return unrounded(node->in[0]);
    }
    if (sets_precision(node, LNX_FLOAT32, LNX_FLOAT16)) {
        node->out[0]->scratch = may_stay_wide(node->out[0], node->out[0]->uses) ? SKIPPABLE : 0;
        return NULL;
    }
    lnx_dtype dtype = node->out[0]->type.dtype;
    lnx_value **in = node->out[0]->scratch & WIDE ? lnx_copy_operands(b, node) : NULL;
    if (!in)
        return NULL;
    for (size_t i = 0; i < node->input_count; i++)
        if (in[i] && in[i]->type.dtype == dtype)
            in[i] = unrounded(in[i]) ? unrounded(in[i]) : lnx_cast(b, in[i], LNX_FLOAT32);
    lnx_attrs attrs = node->attrs;
    if (attrs.dtype == dtype)
        attrs.dtype = LNX_FLOAT32;
    const lnx_node rounding = {
        .op = &lnx_op_cast, .attrs.dtype = dtype, .in = in, .input_count = 1};
    lnx_remake(b, node, &attrs, in, &rounding);
    for (size_t i = 0; b->status == LNX_OK && i < node->output_count; i++) {
        lnx_value *rounded = node->out[i]->replacement;
        rounded->scratch = may_stay_wide(node->out[i], rounded->uses) ? SKIPPABLE : 0;
    }
    return NULL;
}

static void widen_halves(lnx_builder *b)
{
    if (mark_wide(b->graph))
        lnx_rewrite_all(b, widen);
}

const lnx_pass lnx_widen_halves = {.run = widen_halves, .hazards = LNX_DISCONTINUITIES};
