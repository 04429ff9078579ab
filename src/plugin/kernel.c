/* A plugin's operator with shape and run functions. Each node gets its own core operator. */
#include "base/element.h"
#include "plugin/host.h"

/* The most inputs and outputs together. They fit on the stack, and in a mask of 64 bits. */
enum { MAX_TENSORS = 64 };

typedef struct kernel {
    lnx_op op;
    lnx_invocation node;
    lnx_invocation_fn *shape, *run;
    const lnx_tensor *declared; /* The results' types, which the graph after them relies on. */
} kernel;

/* Whether the data is known. While the model is compiled, a shape's may hold symbols. */
static bool has_contents(const lnx_tensor *tensor)
{
    bool may_hold_symbols = tensor->dtype == LNX_INT64 && tensor->rank <= 1;
    for (size_t i = 0; tensor->data && may_hold_symbols && i < lnx_tensor_count(tensor); i++)
        if (lnx_is_unknown(lnx_get_int(tensor, i)))
            return false;
    return tensor->data;
}

/* Calls a plugin's function. arrays has room for the inputs, and holds the outputs after them.
 * with_data has a bit for each input whose data the function gets. */
static lnx_status invoke(const lnx_call *call, lnx_invocation_fn *function, uint64_t with_data,
                         lnx_array *arrays)
{
    lnx_arena copies = {0}; /* Constants can be misaligned while the model is compiled. */
    lnx_host_call hosted = {((const kernel *)call->op)->node, .error = call->error};
    for (size_t i = 0; i < call->input_count; i++) {
        const lnx_tensor *input = call->in[i];
        arrays[i] = lnx_array_like(input);
        if (!input || !(with_data >> i & 1))
            continue;
        arrays[i].data = lnx_is_aligned(input)
                             ? input->data
                             : lnx_arena_copy(&copies, input->data, lnx_tensor_bytes(input));
        if (input->data && !arrays[i].data)
            hosted.status = lnx_no_memory(call->error);
    }
    hosted.invocation.inputs = arrays;
    hosted.invocation.outputs = arrays + call->input_count;
    if (hosted.status == LNX_OK)
        function(&hosted.invocation);
    lnx_arena_free(&copies);
    return hosted.status;
}

static lnx_status check_result(const lnx_call *call, size_t index, bool is_decided)
{
    const kernel *k = (const kernel *)call->op;
    const lnx_tensor *y = call->out[index], *declared = k->declared ? &k->declared[index] : y;
    if (lnx_types_conflict(y, declared))
        return lnx_refuse(call, "the plugin made output %zu %s, after it had made it %s", index,
                          LNX_TYPE(y), LNX_TYPE(declared));
    if (is_decided && !lnx_shape_known(y))
        return lnx_refuse(call, "the plugin left the shape of output %zu unknown", index);
    if (y->dtype == LNX_STRING)
        return lnx_fail(call->error, LNX_UNSUPPORTED, "a plugin's kernel cannot make strings");
    return LNX_OK;
}

static lnx_status infer_kernel(const lnx_call *call)
{
    uint64_t with_data = 0;
    bool is_decided = true;
    for (size_t i = 0; i < call->input_count; i++) {
        const lnx_tensor *input = call->in[i];
        bool is_read = input && i < 32 && call->op->shape_operands >> i & 1;
        with_data |= (uint64_t)(is_read && has_contents(input)) << i;
        is_decided &= !input || (lnx_shape_known(input) &&
                                 (!is_read || with_data >> i & 1 || !lnx_tensor_count(input)));
    }
    lnx_array arrays[MAX_TENSORS], *outputs = arrays + call->input_count;
    memset(outputs, 0, call->output_count * sizeof *outputs);
    LNX_TRY(invoke(call, ((const kernel *)call->op)->shape, with_data, arrays));
    for (size_t i = 0; i < call->output_count; i++) {
        outputs[i].data = call->out[i]->data;
        lnx_tensor type;
        LNX_TRY(lnx_read_array(&outputs[i], &type, call->error));
        *call->out[i] = type;
        LNX_TRY(check_result(call, i, is_decided));
    }
    return LNX_OK;
}

static lnx_status evaluate_kernel(const lnx_call *call)
{
    lnx_array arrays[MAX_TENSORS], *outputs = arrays + call->input_count;
    for (size_t i = 0; i < call->output_count; i++) {
        outputs[i] = lnx_array_like(call->out[i]);
        outputs[i].data = call->out[i]->data;
    }
    return invoke(call, ((const kernel *)call->op)->run, UINT64_MAX, arrays);
}

void lnx_lower_to_plugin(lnx_builder *b, lnx_node_context *n)
{
    if (n->input_count + n->output_count > MAX_TENSORS)
        lnx_unsupported(b, "a plugin's kernel takes at most %d inputs and outputs", MAX_TENSORS);
    const lnx_operator *definition = lnx_definition_of(n);
    lnx_invocation node = lnx_invocation_for(n);
    kernel *k = lnx_builder_alloc(b, 1, sizeof *k);
    lnx_tensor *declared = lnx_builder_alloc(b, n->output_count, sizeof *declared);
    if (!k || !declared)
        return;
    *k = (kernel){.op = {.name = "plugin",
                         .optional = (uint8_t)n->input_count,
                         .results = LNX_ANY_RESULTS,
                         .shape_operands = definition->shape_inputs,
                         .infer = infer_kernel,
                         .evaluate = evaluate_kernel},
                  .node = node,
                  .shape = definition->shape,
                  .run = definition->run};
    lnx_emit_all(b, &k->op, NULL, n->in, n->input_count, n->out, n->output_count);
    for (size_t i = 0; i < n->output_count; i++)
        declared[i] = n->out[i]->type;
    k->declared = declared;
}
