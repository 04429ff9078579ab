/* The functions that a plugin calls, and the conversion of tensors and attributes for it. */
#include "plugin/host.h"

#include "import/attributes.h"

_Static_assert((int)LNX_ARRAY_MAX_RANK == (int)LNX_MAX_RANK, "an array must hold any tensor");

lnx_array lnx_array_like(const lnx_tensor *tensor)
{
    lnx_array array = {0};
    if (tensor)
        array = (lnx_array){.dtype = tensor->dtype, .rank = tensor->rank};
    for (int axis = 0; axis < array.rank; axis++)
        array.dims[axis] = tensor->dims[axis] < 0 ? -1 : tensor->dims[axis];
    return array;
}

lnx_status lnx_read_array(const lnx_array *array, lnx_tensor *out, lnx_error *error)
{
    bool is_valid =
        lnx_dtype_valid(array->dtype) && array->rank >= -1 && array->rank <= LNX_MAX_RANK;
    *out = (lnx_tensor){.dtype = array->dtype, .rank = array->rank, .data = array->data};
    for (int axis = 0; is_valid && axis < array->rank; axis++) {
        is_valid = array->dims[axis] >= -1;
        out->dims[axis] = array->dims[axis] < 0 ? LNX_UNKNOWN : array->dims[axis];
    }
    if (!is_valid)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "the plugin gave no valid type and shape");
    return lnx_tensor_check_size(out, error);
}

/* Copies items into the module, and adds a zeroed one that terminates a string. */
static void *copy_items(lnx_builder *b, const void *data, size_t count, size_t size)
{
    void *copy = data ? lnx_builder_alloc(b, count + 1, size) : NULL;
    return copy ? memcpy(copy, data, count * size) : NULL;
}

static lnx_string *copy_strings(lnx_builder *b, const lnx_string *strings, size_t count)
{
    lnx_string *copies = copy_items(b, strings, count, sizeof *copies);
    for (size_t i = 0; copies && i < count; i++)
        copies[i].data = copy_items(b, copies[i].data, copies[i].size, 1);
    return copies;
}

/* An aligned copy that lives as long as the module. Its data is NULL after a failure. */
static lnx_tensor copy_to_module(lnx_builder *b, const lnx_tensor *tensor)
{
    lnx_tensor copy = *tensor;
    copy.data = tensor->dtype == LNX_STRING
                    ? copy_strings(b, tensor->data, lnx_tensor_count(tensor))
                    : copy_items(b, tensor->data, lnx_tensor_bytes(tensor), 1);
    return copy;
}

static lnx_attribute copy_attribute(lnx_builder *b, const lnx_onnx_attribute *given)
{
    lnx_array *tensor = given->tensor ? lnx_builder_alloc(b, 1, sizeof *tensor) : NULL;
    if (tensor) {
        *tensor = lnx_array_like(&given->tensor->tensor);
        tensor->data = copy_to_module(b, &given->tensor->tensor).data;
    }
    return (lnx_attribute){.name = copy_items(b, given->name, strlen(given->name), 1),
                           .type = LNX_ATTRIBUTE_LETTERS[given->type],
                           .count = tensor ? 1 : given->count,
                           .floats = copy_items(b, given->floats, given->count, sizeof(float)),
                           .ints = copy_items(b, given->ints, given->count, sizeof(int64_t)),
                           .strings = copy_strings(b, given->strings, given->count),
                           .tensor = tensor};
}

static lnx_attribute default_attribute(const lnx_node_context *n, const char *name)
{
    lnx_onnx_attribute given = {name, lnx_declared_type(n->rule, name), .count = 1};
    float real = lnx_attr_float(n, name);
    int64_t integer = lnx_attr_int(n, name);
    lnx_string text = lnx_attr_string(n, name);
    given.floats = given.type == LNX_ATTRIBUTE_FLOAT ? &real : NULL;
    given.ints = given.type == LNX_ATTRIBUTE_INT ? &integer : NULL;
    given.strings = given.type == LNX_ATTRIBUTE_STRING ? &text : NULL;
    return copy_attribute(n->b, &given);
}

lnx_invocation lnx_invocation_for(const lnx_node_context *n)
{
    size_t capacity = n->node->attribute_count, count = 0;
    lnx_string declared;
    for (const char *position = NULL; lnx_next_default(n->rule, &position, &declared);)
        capacity++;
    lnx_attribute *attributes = lnx_builder_alloc(n->b, capacity, sizeof *attributes);
    for (size_t i = 0; attributes && i < n->node->attribute_count; i++) {
        const lnx_onnx_attribute *given = &n->node->attributes[i];
        if (!given->type || given->type > LNX_ATTRIBUTE_STRINGS || given->graph)
            lnx_unsupported(n->b, "a plugin cannot take the attribute \"%.200s\"", given->name);
        else if (!lnx_is_ignored_attribute(given->name))
            attributes[count++] = copy_attribute(n->b, given);
    }
    for (const char *position = NULL;
         attributes && lnx_next_default(n->rule, &position, &declared);) {
        const char *name = copy_items(n->b, declared.data, declared.size, 1);
        if (name && !lnx_attr(n, name))
            attributes[count++] = default_attribute(n, name);
    }
    return (lnx_invocation){
        &lnx_the_host, lnx_definition_of(n)->user, n->opset, n->input_count, n->output_count,
        count,         .attributes = attributes};
}

static const lnx_attribute *find_attribute(const lnx_invocation *call, const char *name)
{
    for (size_t i = 0; i < call->attribute_count; i++)
        if (strcmp(call->attributes[i].name, name) == 0)
            return &call->attributes[i];
    return NULL;
}

static void fail(lnx_invocation *invocation, const char *message)
{
    lnx_host_call *call = (lnx_host_call *)invocation;
    if (call->expansion)
        lnx_invalid(call->expansion->b, "%s", message);
    else if (call->status == LNX_OK)
        call->status = lnx_fail(call->error, LNX_INVALID_MODEL, "%s", message);
}

/* ---- An operator that expands into standard ones ---- */

/* The node that is being expanded. Outside an expansion, fails the call and gives NULL. */
static lnx_node_context *expansion_of(lnx_invocation *call)
{
    lnx_node_context *n = ((lnx_host_call *)call)->expansion;
    if (!n)
        fail(call, "the plugin builds a graph outside its expand function");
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

static lnx_term *host_constant(lnx_invocation *call, const lnx_array *array)
{
    lnx_node_context *n = expansion_of(call);
    if (!n)
        return NULL;
    lnx_tensor tensor = read_constant(n, array);
    return lnx_term_constant(n, &tensor);
}

static lnx_term *host_scalar(lnx_invocation *call, lnx_dtype dtype, double number)
{
    lnx_node_context *n = expansion_of(call);
    return n ? lnx_term_scalar(n, dtype, number) : NULL;
}

static void host_describe(lnx_invocation *call, const lnx_term *term, lnx_array *out)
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
        tensor->tensor = copy_to_module(n->b, &contents);
    }
    bool is_list = type == 'F' || type == 'I' || type == 'S',
         has_items = a.floats || a.ints || a.strings;
    if (!a.name || !(tensor || (is_list ? has_items || !a.count : has_items && a.count == 1)))
        lnx_reject(n->b, LNX_INVALID_ARGUMENT, "the plugin gave an attribute that is not valid");
    a.tensor = tensor;
    return a;
}

static void host_apply(lnx_invocation *call, const char *name, int opset,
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
        host_describe(&call.invocation, n->arguments[i], &inputs[i]);
    call.invocation.inputs = inputs;
    call.invocation.arguments = n->arguments;
    call.invocation.results = n->results;
    if (n->b->status == LNX_OK)
        lnx_definition_of(n)->expand(&call.invocation);
}

const lnx_host lnx_the_host = {.size = sizeof(lnx_host),
                               .add_operator = lnx_host_add_operator,
                               .attribute = find_attribute,
                               .fail = fail,
                               .apply = host_apply,
                               .constant = host_constant,
                               .scalar = host_scalar,
                               .describe = host_describe};
