/* Runs one rule on one node. */
#include "import/attributes.h"
#include "import/expand.h"
#include "import/importer.h"

static void check_count(lnx_builder *b, size_t count, lnx_arity arity, const char *what)
{
    bool has_too_few = count < (size_t)arity.min;
    const char *bound = has_too_few ? "at least " : "at most ";
    if (has_too_few || count > (size_t)arity.max)
        lnx_invalid(b, "it has %zu %s%s, but takes %s%d", count, what, count == 1 ? "" : "s",
                    arity.min == arity.max ? "" : bound, has_too_few ? arity.min : arity.max);
}

static void check_node(const lnx_node_context *n, lnx_term *const *arguments)
{
    check_count(n->b, n->input_count, n->rule->inputs, "input");
    check_count(n->b, n->output_count, n->rule->outputs, "output");
    for (int i = 0; i < n->rule->inputs.min && !n->b->status; i++)
        if (!arguments[i] && !(i < 32 && n->rule->omissible >> i & 1))
            lnx_invalid(n->b, "input %d is left out, but is required", i);
    for (size_t i = 0; i < n->input_count && !n->rule->takes_containers; i++)
        if (arguments[i] && lnx_is_container(arguments[i]->value->type.dtype))
            lnx_invalid(n->b, "input %zu must be a tensor, but is %s", i,
                        LNX_TYPE(&arguments[i]->value->type));
    lnx_check_attributes(n);
}

static size_t slot_count(size_t count, lnx_arity arity)
{
    return arity.max == LNX_UNBOUNDED ? count : (size_t)arity.max;
}

/* Exporters pad lists with empty names, even beyond what the operator takes. */
static size_t count_without_padding(const char *const *names, size_t count, lnx_arity arity)
{
    while (count > (size_t)arity.max && !*names[count - 1])
        count--;
    return count;
}

lnx_term **lnx_run_rule_once(lnx_importer *importer, const lnx_rule *rule,
                             const lnx_onnx_node *node, int opset, lnx_term *const *arguments)
{
    lnx_builder *b = &importer->b;
    lnx_node_context n = {
        .b = b,
        .rule = rule,
        .node = node,
        .opset = opset,
        .input_count = count_without_padding(node->inputs, node->input_count, rule->inputs),
        .output_count = count_without_padding(node->outputs, node->output_count, rule->outputs),
        .applied_opset = LNX_EXPANSION_OPSET,
        .importer = importer};
    if (b->status)
        return NULL;
    check_node(&n, arguments);
    b->is_malformed = b->status;
    size_t inputs = slot_count(n.input_count, rule->inputs);
    size_t all = inputs + lnx_max(slot_count(n.output_count, rule->outputs), node->output_count);
    n.in = lnx_importer_alloc(importer, all, sizeof(lnx_value *));
    n.arguments = lnx_importer_alloc(importer, all, sizeof(lnx_term *));
    if (!n.in || !n.arguments)
        return NULL;
    n.out = n.in + inputs;
    n.results = n.arguments + inputs;
    for (size_t i = 0; i < n.input_count; i++) {
        n.arguments[i] = arguments[i];
        n.in[i] = arguments[i] ? arguments[i]->value : NULL;
    }

    if (rule->lower && !(rule->expand && importer->recording))
        rule->lower(b, &n);
    if (rule->expand && !b->status && !n.out[0] && !n.results[0])
        rule->expand(&n);

    for (size_t i = 0; i < n.output_count; i++) {
        if (n.out[i])
            n.results[i] = lnx_new_term(importer, n.out[i]);
        if (!n.results[i] && lnx_wants(&n, i))
            lnx_unsupported(b, "output %zu is not supported", i);
    }
    return b->status ? NULL : n.results;
}
