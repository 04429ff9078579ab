#include "import/expand.h"

#include "import/attributes.h"
#include "import/importer.h"

void *lnx_rule_alloc(const lnx_node_context *n, size_t count, size_t size)
{
    return lnx_importer_alloc(n->importer, count, size);
}

lnx_term *lnx_term_constant(lnx_node_context *n, const lnx_tensor *tensor)
{
    return lnx_new_term(n->importer, lnx_constant(n->b, tensor));
}

lnx_term *lnx_term_borrowed(lnx_node_context *n, const lnx_tensor *tensor)
{
    return lnx_new_term(n->importer, lnx_borrowed_constant(n->b, tensor, false));
}

lnx_term *lnx_term_view(lnx_node_context *n, const lnx_tensor *type, const lnx_term *constant)
{
    if (n->b->status)
        return &n->importer->placeholder;
    return lnx_new_term(n->importer, lnx_constant_view(n->b, type, constant->value));
}

lnx_term *lnx_term_scalar(lnx_node_context *n, lnx_dtype dtype, double number)
{
    return lnx_new_term(n->importer, lnx_scalar(n->b, dtype, number));
}

lnx_term *lnx_term_ints(lnx_node_context *n, const int64_t *items, size_t count)
{
    return lnx_new_term(n->importer, lnx_ints(n->b, items, count));
}

/* Names for an applied node's inputs or outputs. Rules only ask whether a name is empty. */
static const char **placeholder_names(lnx_node_context *n, lnx_term *const *terms, size_t count)
{
    const char **names = lnx_rule_alloc(n, count, sizeof(char *));
    for (size_t i = 0; names && i < count; i++)
        names[i] = !terms || terms[i] ? "?" : "";
    return names;
}

static lnx_term **run_standard(lnx_node_context *n, const lnx_onnx_node *node,
                               lnx_term *const *inputs)
{
    lnx_importer *importer = n->importer;
    const lnx_rule *rule =
        lnx_registry_standard(&importer->registry, "", node->op, n->applied_opset);
    if (!rule || rule->refusal) {
        lnx_unsupported(n->b, "it expands to %.200s of opset %d, which is not supported", node->op,
                        n->applied_opset);
        return NULL;
    }
    int opset = rule->first > n->applied_opset ? rule->first : n->applied_opset;
    if (importer->recording && importer->recording->records_applied(importer))
        return importer->recording->run_applied(importer, rule, node, opset, inputs);
    return lnx_run_rule(importer, rule, node, opset, inputs);
}

void lnx_apply_all(lnx_node_context *n, const char *op, const lnx_onnx_attribute *attributes,
                   lnx_term *const *inputs, size_t input_count, lnx_term **outputs,
                   size_t output_count)
{
    while (input_count && !inputs[input_count - 1])
        input_count--;
    lnx_onnx_node node = {.name = "",
                          .op = op,
                          .domain = "",
                          .inputs = placeholder_names(n, inputs, input_count),
                          .outputs = placeholder_names(n, NULL, output_count),
                          .attributes = (lnx_onnx_attribute *)attributes,
                          .input_count = input_count,
                          .output_count = output_count};
    while (attributes && attributes[node.attribute_count].name)
        node.attribute_count++;
    lnx_term **results = n->b->status ? NULL : run_standard(n, &node, inputs);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = results ? results[i] : &n->importer->placeholder;
}

lnx_term *lnx_apply(lnx_node_context *n, const char *op, const lnx_onnx_attribute *attributes,
                    lnx_term *const *inputs, size_t input_count)
{
    lnx_term *output;
    lnx_apply_all(n, op, attributes, inputs, input_count, &output, 1);
    return output;
}

lnx_onnx_attribute *lnx_own_attributes(const lnx_node_context *n, const char *except)
{
    lnx_onnx_attribute *kept = lnx_rule_alloc(n, n->node->attribute_count + 1, sizeof *kept);
    for (size_t i = 0, count = 0; kept && i < n->node->attribute_count; i++) {
        const char *name = n->node->attributes[i].name;
        if (!lnx_is_ignored_attribute(name) &&
            lnx_find_word(except, (lnx_string){name, strlen(name)}) < 0)
            kept[count++] = n->node->attributes[i];
    }
    return kept;
}

lnx_term *lnx_apply_cast(lnx_node_context *n, lnx_term *x, lnx_dtype dtype)
{
    if (lnx_term_type(x)->dtype == dtype)
        return x;
    return LNX_APPLY(n, "Cast", LNX_WITH(LNX_INT("to", dtype)), x);
}

void lnx_set_noted_result(lnx_node_context *n, lnx_term *term, const lnx_note *note, size_t size)
{
    lnx_term *noted = lnx_rule_alloc(n, 1, sizeof *noted);
    void *kept = lnx_rule_alloc(n, 1, size);
    if (!noted || !kept)
        return;
    *noted = (lnx_term){term->value, memcpy(kept, note, size),
                        .original = term->original ? term->original : term};
    n->results[0] = noted;
}

void lnx_warn(const lnx_node_context *n, const char *text)
{
    if (n->importer->recording)
        n->importer->recording->warn(n->importer, n->rule->op, text);
}
