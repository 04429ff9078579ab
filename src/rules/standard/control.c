/* If. */
#include "base/element.h"
#include "import/rule.h"

/* What is known of a value that is one or the other. */
static lnx_tensor either_type(lnx_builder *b, const lnx_tensor *x, const lnx_tensor *y)
{
    if (x->dtype != y->dtype)
        lnx_invalid(b, "one branch gives %s where the other gives %s", LNX_TYPE(x), LNX_TYPE(y));
    lnx_tensor type = {.dtype = x->dtype, .rank = x->rank == y->rank ? x->rank : LNX_ANY_RANK};
    for (int axis = 0; axis < type.rank; axis++)
        type.dims[axis] = x->dims[axis] == y->dims[axis] ? x->dims[axis] : LNX_UNKNOWN;
    return type;
}

static void lower_if(lnx_builder *b, lnx_site *n)
{
    const lnx_tensor *condition = &n->in[0]->type;
    size_t count = n->output_count;
    if (condition->dtype != LNX_BOOL || (lnx_shape_known(condition) && !lnx_is_single(condition))) {
        lnx_invalid(b, "the condition must be one bool, but is %s", LNX_TYPE(condition));
        return;
    }
    if (lnx_is_constant(n->in[0])) {
        const char *taken = lnx_get_bits(condition, 0) ? "then_branch" : "else_branch";
        lnx_inline_subgraph(n, taken, NULL, 0, n->out, count);
        return;
    }
    lnx_graph *branches[2];
    branches[0] = lnx_import_region(n, "then_branch", NULL, 0, count);
    branches[1] = lnx_import_region(n, "else_branch", NULL, 0, count);
    lnx_tensor *types = lnx_builder_alloc(b, count, sizeof *types);
    if (!types)
        return;
    for (size_t i = 0; i < count; i++)
        types[i] = either_type(b, &branches[0]->outputs[i]->type, &branches[1]->outputs[i]->type);
    lnx_node *node = lnx_append(b, &lnx_op_if, NULL, n->in, 1, types, count);
    if (!node)
        return;
    lnx_attach_regions(b, node, branches, 2);
    memcpy(n->out, node->out, count * sizeof(lnx_value *));
}

const lnx_rule lnx_control_rules[] = {
    LNX_RULE("If", 1, LNX_LATEST, {1, 1}, {1, LNX_UNBOUNDED}, "else_branch:g! then_branch:g!",
             lower_if),
    {0},
};
