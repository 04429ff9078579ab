#include "tools/layers.h"

#include <stdlib.h>

/* What a graph says about one name. */
typedef struct fact {
    const char *name;
    const lnx_onnx_node *producer, *reader; /* reader is the last of them. */
    const lnx_tensor *stored;               /* A constant's contents, if the file has them. */
    const lnx_tensor *scale, *zero;         /* As the readers take it to be quantized. */
    size_t reader_count;
    const struct fact *match; /* In the other graph, if a layer ends here. */
    bool is_constant, is_output;
} fact;

typedef struct facts {
    const lnx_onnx_graph *graph;
    lnx_map by_name;
    fact spare; /* Stands in when memory runs out. */
    bool lacks_memory;
} facts;

static fact *find(const facts *f, const char *name)
{
    return lnx_map_get_name(&f->by_name, name);
}

static fact *about(facts *f, const char *name)
{
    fact *entry = find(f, name);
    if (entry)
        return entry;
    entry = lnx_arena_alloc(f->by_name.arena, 1, sizeof *entry);
    if (!entry || !lnx_map_put_name(&f->by_name, name, entry)) {
        f->lacks_memory = true;
        entry = &f->spare;
    }
    entry->name = name;
    return entry;
}

static bool is(const lnx_onnx_node *node, const char *op)
{
    return node && node->input_count && node->output_count && strcmp(node->op, op) == 0;
}

static void learn_node(facts *f, const lnx_onnx_node *node)
{
    bool is_constant = true;
    const lnx_tensor *stored = is(node, "Identity") ? about(f, node->inputs[0])->stored : NULL;
    for (size_t i = 0; i < node->input_count; i++) {
        fact *input = about(f, node->inputs[i]);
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
        fact *output = about(f, node->outputs[i]);
        output->producer = node;
        output->is_constant = is_constant;
        output->stored = stored;
    }
}

static const lnx_tensor *stored_number(facts *f, const lnx_onnx_node *node, size_t input)
{
    const lnx_tensor *stored =
        input < node->input_count ? about(f, node->inputs[input])->stored : NULL;
    return stored && lnx_is_single(stored) ? stored : NULL;
}

/* An operator that dequantizes takes a tensor, its scale and its zero point in a row. Any other
 * between two of those, such as MaxPool, hands them on. Readers must be learnt first. */
static void learn_scales(facts *f, const lnx_onnx_node *node)
{
    if (is(node, "DequantizeLinear") || is(node, "QGemm") || strstr(node->op, "QLinear")) {
        for (size_t i = 0; i < node->input_count; i++) {
            fact *input = about(f, node->inputs[i]);
            const lnx_tensor *scale = stored_number(f, node, i + 1);
            if (input->is_constant || !scale || !lnx_dtype_in(scale->dtype, LNX_FLOATS))
                continue;
            input->scale = scale;
            input->zero = stored_number(f, node, i + 2);
        }
    } else if (node->input_count && node->output_count && !strstr(node->op, "Quantize")) {
        fact *input = about(f, node->inputs[0]), *output = about(f, node->outputs[0]);
        if (!input->scale && !input->is_constant && !is(node, "Cast")) {
            input->scale = output->scale;
            input->zero = output->zero;
        }
    }
}

static void learn(facts *f)
{
    const lnx_onnx_graph *graph = f->graph;
    about(f, "")->is_constant = true;
    for (size_t i = 0; i < graph->initializer_count; i++) {
        fact *constant = about(f, graph->initializers[i].name);
        constant->is_constant = true;
        constant->stored = &graph->initializers[i].tensor;
    }
    for (size_t i = 0; i < graph->output_count; i++)
        about(f, graph->outputs[i].name)->is_output = true;
    for (size_t i = 0; i < graph->node_count; i++)
        learn_node(f, &graph->nodes[i]);
    for (size_t i = graph->node_count; i--;)
        learn_scales(f, &graph->nodes[i]);
}

/* ---- Matching ---- */

static const char suffix[] = "_quantized";

static bool keeps(facts *second, const char *name)
{
    const char *longer = lnx_arena_format(second->by_name.arena, "%s%s", name, suffix);
    second->lacks_memory |= !longer;
    return find(second, name) || (longer && find(second, longer));
}

/* The float tensor that a quantized one stands for, or NULL. */
static fact *original_of(const facts *first, facts *second, const fact *quantized)
{
    fact *original = NULL;
    size_t length = strlen(quantized->name), stem = length - strlen(suffix);
    if (is(quantized->reader, "DequantizeLinear"))
        original = find(first, quantized->reader->outputs[0]);
    if (!original && is(quantized->producer, "QuantizeLinear"))
        original = find(first, quantized->producer->inputs[0]);
    if (!original && stem < length && strcmp(quantized->name + stem, suffix) == 0)
        original = lnx_map_get(&first->by_name, quantized->name, stem);
    if (!original)
        return NULL;
    /* A quantizer drops an activation whose work the range does, and may keep the earlier name. */
    const lnx_onnx_node *next = original->reader_count == 1 ? original->reader : NULL;
    if ((is(next, "Relu") || is(next, "Clip")) && !keeps(second, next->outputs[0]))
        return find(first, next->outputs[0]);
    return original;
}

/* The index of the model's node that an origin starts with. */
static size_t node_index(const char *origin)
{
    bool is_top = origin && strncmp(origin, "node ", strlen("node ")) == 0;
    return is_top ? strtoul(origin + strlen("node "), NULL, 10) : SIZE_MAX;
}

/* By node: whether it is the last that some step stands for, and inside no other step. */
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

/* Walks back to the layer's start. Prefers a product, and then whatever does more than convert. */
static const lnx_onnx_node *main_node(const facts *f, const fact *end)
{
    const lnx_onnx_node *best = end->producer, *node = best;
    for (size_t steps = 0; node && steps < f->graph->node_count; steps++) {
        if (strstr(node->op, "Conv") || strstr(node->op, "MatMul") || strstr(node->op, "Gemm"))
            return node;
        if (strstr(best->op, "uantizeLinear") && !strstr(node->op, "uantizeLinear"))
            best = node;
        const fact *input = NULL;
        for (size_t i = 0; i < node->input_count && (!input || input->is_constant); i++)
            input = find(f, node->inputs[i]);
        node = input && !input->is_constant && !input->match ? input->producer : NULL;
    }
    return best;
}

/* Quantized tensors claim their originals before float tensors do. */
static void pair_up(facts *first, facts *second, const bool *step_ends, bool takes_quantized)
{
    const lnx_onnx_graph *graph = second->graph;
    for (size_t n = 0; n < graph->node_count; n++) {
        const lnx_onnx_node *node = &graph->nodes[n];
        for (size_t i = 0; i < node->output_count; i++) {
            fact *end = about(second, node->outputs[i]);
            if (end->is_constant || !end->scale == takes_quantized ||
                (step_ends && !step_ends[n] && !end->is_output))
                continue;
            fact *original = find(first, end->name);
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
    facts a = {first, {.arena = arena}, {0}, false}, b = {second, {.arena = arena}, {0}, false};
    learn(&a);
    learn(&b);
    const bool *step_ends = compiled ? find_step_ends(compiled, second->node_count, arena) : NULL;
    pair_up(&a, &b, step_ends, true);
    pair_up(&a, &b, step_ends, false);
    *out = (lnx_matching){lnx_arena_alloc(arena, b.by_name.count, sizeof *out->layers), 0};
    if (!out->layers || a.lacks_memory || b.lacks_memory || (compiled && !step_ends))
        return lnx_no_memory(error);
    for (size_t n = 0; n < second->node_count; n++) {
        for (size_t i = 0; i < second->nodes[n].output_count; i++) {
            const fact *end = find(&b, second->nodes[n].outputs[i]);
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
