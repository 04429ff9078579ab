#include "tools/layers.h"

#include <stdlib.h>

/* What a graph says about one name. */
typedef struct value_info {
    const char *name;
    const lnx_onnx_node *producer, *reader; /* reader is the last of its readers. */
    const lnx_tensor *stored;               /* A constant's contents, if the file has them. */
    const lnx_tensor *scale, *zero;         /* The quantization that its readers assume. */
    size_t reader_count;
    const struct value_info *match; /* Its counterpart in the other graph, if a layer ends here. */
    bool is_constant, is_output;
} value_info;

typedef struct graph_index {
    const lnx_onnx_graph *graph;
    lnx_map by_name;
    value_info placeholder; /* Stands in when memory runs out. */
    bool lacks_memory;
} graph_index;

static value_info *find(const graph_index *f, const char *name)
{
    return lnx_map_get_name(&f->by_name, name);
}

static value_info *find_or_add(graph_index *f, const char *name)
{
    value_info *entry = find(f, name);
    if (entry)
        return entry;
    entry = lnx_arena_alloc(f->by_name.arena, 1, sizeof *entry);
    if (!entry || !lnx_map_put_name(&f->by_name, name, entry)) {
        f->lacks_memory = true;
        entry = &f->placeholder;
    }
    entry->name = name;
    return entry;
}

static bool is_op(const lnx_onnx_node *node, const char *op)
{
    return node && node->input_count && node->output_count && strcmp(node->op, op) == 0;
}

static void index_node(graph_index *f, const lnx_onnx_node *node)
{
    bool is_constant = true;
    const lnx_tensor *stored =
        is_op(node, "Identity") ? find_or_add(f, node->inputs[0])->stored : NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        value_info *input = find_or_add(f, node->inputs[i]);
        input->reader = node;
        input->reader_count++;
        is_constant &= input->is_constant;
    }
    for (size_t i = 0; i < node->attribute_count; i++) {
        is_constant &= !node->attributes[i].graph;
        if (node->attributes[i].tensor && strcmp(node->op, "Constant") == 0)
            stored = &node->attributes[i].tensor->tensor;
    }
    for (size_t i = 0; i < node->output_count; i++) {
        if (!*node->outputs[i])
            continue;
        value_info *output = find_or_add(f, node->outputs[i]);
        output->producer = node;
        output->is_constant = is_constant;
        output->stored = stored;
    }
}

static const lnx_tensor *stored_number(graph_index *f, const lnx_onnx_node *node, size_t input)
{
    const lnx_tensor *stored =
        input < node->input_count ? find_or_add(f, node->inputs[input])->stored : NULL;
    return stored && lnx_is_single(stored) ? stored : NULL;
}

/* Notes the quantization of a node's inputs. An operator that dequantizes takes a tensor, its scale
 * and its zero point in a row. Another operator, such as MaxPool, passes its output's back to its
 * input, so nodes must be visited last to first. */
static void index_scales(graph_index *f, const lnx_onnx_node *node)
{
    if (is_op(node, "DequantizeLinear") || is_op(node, "QGemm") || strstr(node->op, "QLinear")) {
        for (size_t i = 0; i < node->input_count; i++) {
            value_info *input = find_or_add(f, node->inputs[i]);
            const lnx_tensor *scale = stored_number(f, node, i + 1);
            if (input->is_constant || !scale || !lnx_dtype_in(scale->dtype, LNX_FLOATS))
                continue;
            input->scale = scale;
            input->zero = stored_number(f, node, i + 2);
        }
    } else if (node->input_count && node->output_count && !strstr(node->op, "Quantize")) {
        value_info *input = find_or_add(f, node->inputs[0]),
                   *output = find_or_add(f, node->outputs[0]);
        if (!input->scale && !input->is_constant && !is_op(node, "Cast")) {
            input->scale = output->scale;
            input->zero = output->zero;
        }
    }
}

static void index_graph(graph_index *f)
{
    const lnx_onnx_graph *graph = f->graph;
    find_or_add(f, "")->is_constant = true;
    for (size_t i = 0; i < graph->initializer_count; i++) {
        value_info *constant = find_or_add(f, graph->initializers[i].name);
        constant->is_constant = true;
        constant->stored = &graph->initializers[i].tensor;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        find_or_add(f, graph->outputs[i].name)->is_output = true;
    for (size_t i = 0; i < graph->node_count; i++)
        index_node(f, &graph->nodes[i]);
    for (size_t i = graph->node_count; i--;)
        index_scales(f, &graph->nodes[i]);
}

/* ---- Matching ---- */

static const char suffix[] = "_quantized";

static bool has_tensor(graph_index *second, const char *name)
{
    const char *longer = lnx_arena_format(second->by_name.arena, "%s%s", name, suffix);
    second->lacks_memory |= !longer;
    return find(second, name) || (longer && find(second, longer));
}

/* The float tensor that a quantized one stands for, or NULL. */
static value_info *original_of(const graph_index *first, graph_index *second,
                               const value_info *quantized)
{
    value_info *original = NULL;
    size_t length = strlen(quantized->name), stem = length - strlen(suffix);
    if (is_op(quantized->reader, "DequantizeLinear"))
        original = find(first, quantized->reader->outputs[0]);
    if (!original && is_op(quantized->producer, "QuantizeLinear"))
        original = find(first, quantized->producer->inputs[0]);
    if (!original && stem < length && strcmp(quantized->name + stem, suffix) == 0)
        original = lnx_map_get(&first->by_name, quantized->name, stem);
    if (!original)
        return NULL;
    /* A quantizer drops an activation that the quantized range makes redundant, and may keep the
     * name of the activation's input. */
    const lnx_onnx_node *next = original->reader_count == 1 ? original->reader : NULL;
    if ((is_op(next, "Relu") || is_op(next, "Clip")) && !has_tensor(second, next->outputs[0]))
        return find(first, next->outputs[0]);
    return original;
}

/* The index of the ONNX node that an origin names, or SIZE_MAX if it names none. */
static size_t node_index(const char *origin)
{
    bool is_top = origin && strncmp(origin, "node ", strlen("node ")) == 0;
    return is_top ? strtoul(origin + strlen("node "), NULL, 10) : SIZE_MAX;
}

/* For each ONNX node, whether it is the last that some step stands for, and inside no other. */
static bool *find_step_ends(const lnx_model *compiled, size_t count, lnx_arena *arena)
{
    bool *ends = lnx_arena_alloc(arena, 2 * count, sizeof *ends);
    if (!ends)
        return NULL;
    bool *is_inside = ends + count;
    LNX_FOR_EACH_NODE (node, &compiled->module.graph) {
        size_t last = node_index(node->origin);
        for (const lnx_node *fused = node->first_fused; fused; fused = fused->next_fused) {
            size_t other = node_index(fused->origin);
            if (last >= count || other >= count || other == last)
                continue;
            is_inside[lnx_min(last, other)] = true;
            last = lnx_max(last, other);
        }
        if (last < count)
            ends[last] = true;
    }
    for (size_t i = 0; i < count; i++)
        ends[i] &= !is_inside[i];
    return ends;
}

/* Picks the node that names a layer, walking back from its end. Prefers a convolution or a matrix
 * product, and then any node that neither quantizes nor dequantizes. */
static const lnx_onnx_node *main_node(const graph_index *f, const value_info *end)
{
    const lnx_onnx_node *best = end->producer, *node = best;
    for (size_t steps = 0; node && steps < f->graph->node_count; steps++) {
        if (strstr(node->op, "Conv") || strstr(node->op, "MatMul") || strstr(node->op, "Gemm"))
            return node;
        if (strstr(best->op, "uantizeLinear") && !strstr(node->op, "uantizeLinear"))
            best = node;
        const value_info *input = NULL;
        for (size_t i = 0; i < node->input_count && (!input || input->is_constant); i++)
            input = find(f, node->inputs[i]);
        node = input && !input->is_constant && !input->match ? input->producer : NULL;
    }
    return best;
}

/* Matches the second graph's quantized tensors, or its others, with the first graph's. The
 * quantized ones go first, since an original is matched only once. */
static void pair_up(graph_index *first, graph_index *second, const bool *step_ends,
                    bool takes_quantized)
{
    const lnx_onnx_graph *graph = second->graph;
    for (size_t n = 0; n < graph->node_count; n++) {
        const lnx_onnx_node *node = &graph->nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            value_info *end = find_or_add(second, node->outputs[i]);
            if (end->is_constant || !end->scale == takes_quantized ||
                (step_ends && !step_ends[n] && !end->is_output))
                continue;
            value_info *original = find(first, end->name);
            if (!original && end->scale)
                original = original_of(first, second, end);
            if (!original || original->match)
                continue;
            original->match = end;
            end->match = original;
        }
    }
}

lnx_status lnx_match_layers(const lnx_onnx_graph *first, const lnx_onnx_graph *second,
                            const lnx_model *compiled, lnx_arena *arena, lnx_matching *out,
                            lnx_error *error)
{
    graph_index a = {first, {.arena = arena}, {0}, false},
                b = {second, {.arena = arena}, {0}, false};
    index_graph(&a);
    index_graph(&b);
    const bool *step_ends = compiled ? find_step_ends(compiled, second->node_count, arena) : NULL;
    pair_up(&a, &b, step_ends, true);
    pair_up(&a, &b, step_ends, false);
    *out = (lnx_matching){lnx_arena_alloc(arena, b.by_name.count, sizeof *out->layers), 0};
    if (!out->layers || a.lacks_memory || b.lacks_memory || (compiled && !step_ends))
        return lnx_no_memory(error);
    for (size_t n = 0; n < second->node_count; n++) {
        for (size_t i = 0; i < second->nodes[n].output_count; i++) {
            const value_info *end = find(&b, second->nodes[n].outputs[i]);
            if (end->match && end->producer == &second->nodes[n] && out->count < b.by_name.count)
                out->layers[out->count++] = (lnx_matched_layer){{end->match->name, end->name},
                                                                main_node(&b, end),
                                                                end->scale,
                                                                end->zero,
                                                                end->match->is_output};
        }
    }
    return LNX_OK;
}
