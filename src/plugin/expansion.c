/* A plugin's operator that expands into standard ones. */
#include "import/attributes.h"
#include "plugin/host.h"

/* The node that is being expanded. Outside an expansion, fails the call and gives NULL. */
static lnx_node_context *expansion_of(lnx_invocation *call)
{
    lnx_node_context *n = ((lnx_host_call *)call)->expansion;
    if (!n)
        call->host->fail(call, "the plugin builds a graph outside its expand function");
    return n;
}

static lnx_tensor read_constant(lnx_node_context *n, const lnx_array *array)
{
    lnx_tensor tensor = {0};
    if (n->b->status == LNX_OK)
        lnx_builder_accept(n->b, lnx_read_array(array, &tensor, n->b->error));
    if (n->b->status == LNX_OK &&
        (!lnx_shape_known(&tensor) || (lnx_tensor_count(&tensor) && !tensor.data)))
        lnx_reject(n->b, LNX_INVALID_ARGUMENT, "the plugin gave a constant with no shape or data");
    return n->b->status ? (lnx_tensor){0} : tensor;
}

lnx_term *lnx_host_constant(lnx_invocation *call, const lnx_array *array)
{
    lnx_node_context *n = expansion_of(call);
    if (!n)
        return NULL;
    lnx_tensor tensor = read_constant(n, array);
    return lnx_term_constant(n, &tensor);
}

lnx_term *lnx_host_scalar(lnx_invocation *call, lnx_dtype dtype, double number)
{
    lnx_node_context *n = expansion_of(call);
    return n ? lnx_term_scalar(n, dtype, number) : NULL;
}

void lnx_host_describe(lnx_invocation *call, const lnx_term *term, lnx_array *out)
{
    lnx_node_context *n = expansion_of(call);
    *out = lnx_array_like(n && term ? lnx_term_type(term) : NULL);
    if (!n || !term || !lnx_is_constant(term->value))
        return;
    const lnx_tensor *tensor = lnx_term_type(term);
    out->data = tensor->data;
    if (!lnx_is_aligned(tensor)) {
        void *copy = lnx_rule_alloc(n, lnx_tensor_bytes(tensor), 1);
        out->data = copy ? memcpy(copy, tensor->data, lnx_tensor_bytes(tensor)) : NULL;
    }
}

static lnx_onnx_attribute read_attribute(lnx_node_context *n, const lnx_attribute *given)
{
    char type = given->type;
    lnx_onnx_attribute a = {given->name, lnx_attribute_type_of(type), .count = given->count};
    a.floats = type == 'f' || type == 'F' ? given->floats : NULL;
    a.ints = type == 'i' || type == 'I' ? given->ints : NULL;
    a.strings = type == 's' || type == 'S' ? given->strings : NULL;
    lnx_onnx_tensor *tensor =
        type == 't' && given->tensor ? lnx_rule_alloc(n, 1, sizeof *tensor) : NULL;
    if (tensor) {
        lnx_tensor contents = read_constant(n, given->tensor);
        tensor->tensor = lnx_copy_to_module(n->b, &contents);
    }
    bool is_list = type == 'F' || type == 'I' || type == 'S',
         has_items = a.floats || a.ints || a.strings;
    if (!a.name || !(tensor || (is_list ? has_items || !a.count : has_items && a.count == 1)))
        lnx_reject(n->b, LNX_INVALID_ARGUMENT, "the plugin gave an attribute that is not valid");
    a.tensor = tensor;
    return a;
}

void lnx_host_apply(lnx_invocation *call, const char *name, int opset,
                    const lnx_attribute *attributes, size_t attribute_count,
                    lnx_term *const *inputs, size_t input_count, lnx_term **outputs,
                    size_t output_count)
{
    lnx_node_context *n = expansion_of(call);
    for (size_t i = 0; i < output_count; i++)
        outputs[i] = NULL;
    if (!n)
        return;
    lnx_onnx_attribute *list = lnx_rule_alloc(n, attribute_count + 1, sizeof *list);
    for (size_t i = 0; list && i < attribute_count; i++)
        list[i] = read_attribute(n, &attributes[i]);
    bool was_ok = n->b->status == LNX_OK;
    n->applied_opset = opset;
    lnx_apply_all(n, name, list, inputs, input_count, outputs, output_count);
    if (was_ok && n->b->status)
        lnx_error_append(n->b->error, " (in the plugin's %.200s)", name);
}

void lnx_expand_by_plugin(lnx_node_context *n)
{
    lnx_host_call call = {lnx_invocation_for(n), .expansion = n};
    lnx_array *inputs = lnx_rule_alloc(n, n->input_count, sizeof *inputs);
    for (size_t i = 0; inputs && i < n->input_count; i++)
        lnx_host_describe(&call.invocation, n->arguments[i], &inputs[i]);
    call.invocation.inputs = inputs;
    call.invocation.arguments = n->arguments;
    call.invocation.results = n->results;
    if (n->b->status == LNX_OK)
        lnx_definition_of(n)->expand(&call.invocation);
}
