/* The If operator. A constant condition inlines the branch that it picks. */
#include "base/element.h"
#include "rules/standard/deferred_error.h"

enum { THEN, ELSE };

/* Returns the branch as a region, or NULL if it has an error. The first branch with an error may
 * defer it to the run, and then sets *deferred to the message. */
static lnx_graph *try_branch(lnx_node_context *n, const char *name, lnx_value **deferred)
{
    lnx_builder *b = n->b;
    lnx_attempt attempt;
    lnx_begin_attempt(b, &attempt);
    lnx_graph *outer = lnx_open_region(b, NULL, 0, n->output_count), *branch = b->graph;
    if (!b->status)
        lnx_inline_subgraph(n, name, NULL, 0, branch->outputs, n->output_count);
    lnx_close_region(b, outer);
    lnx_value *message = lnx_end_attempt(b, &attempt, !*deferred);
    if (message)
        *deferred = message;
    return message || b->status ? NULL : branch;
}

static lnx_value_type result_type(lnx_builder *b, lnx_graph *const branches[2], size_t i)
{
    if (!branches[THEN] || !branches[ELSE])
        return lnx_type_of(branches[!branches[THEN]]->outputs[i]);
    return lnx_join_types(b, lnx_type_of(branches[THEN]->outputs[i]),
                          lnx_type_of(branches[ELSE]->outputs[i]));
}

static void lower_if(lnx_builder *b, lnx_node_context *n)
{
    static const char *const names[] = {"then_branch", "else_branch"};
    const lnx_tensor *condition = &n->in[0]->type;
    size_t count = n->output_count;
    if (condition->dtype != LNX_BOOL || (lnx_shape_known(condition) && !lnx_is_single(condition))) {
        lnx_invalid(b, "the condition must be one bool, but is %s", LNX_TYPE(condition));
        return;
    }
    if (lnx_is_constant(n->in[0])) {
        lnx_inline_subgraph(n, names[!lnx_get_bits(condition, 0)], NULL, 0, n->out, count);
        return;
    }
    lnx_value *deferred = NULL;
    lnx_graph *branches[2] = {0};
    for (int i = THEN; i <= ELSE && !b->status; i++)
        branches[i] = try_branch(n, names[i], &deferred);
    if (!branches[THEN] && !branches[ELSE])
        return;
    lnx_value_type *types = lnx_builder_alloc(b, count, sizeof *types);
    for (size_t i = 0; types && i < count; i++)
        types[i] = result_type(b, branches, i);
    if (deferred && !b->status)
        branches[branches[THEN] ? ELSE : THEN] =
            lnx_failing_region(b, deferred, NULL, 0, types, count);
    lnx_node *node = lnx_append_typed(b, &lnx_op_if, NULL, n->in, 1, types, n->out, count);
    if (node)
        lnx_attach_regions(b, node, branches, 2);
    for (int i = THEN; i <= ELSE && !node; i++)
        if (branches[i])
            lnx_discard_region(b, branches[i]);
}

const lnx_rule lnx_if_rules[] = {
    LNX_RULE("If", 1, LNX_LATEST, {1, 1}, {1, LNX_UNBOUNDED}, "else_branch:g! then_branch:g!",
             lower_if),
    {0},
};
