/* The summary of a model: what the file holds, and how its layers will run. */
#include <inttypes.h>
#include <stdlib.h>

#include "ops/ops.h"
#include "tools/inspect.h"

/* ---- The file ---- */

typedef struct op_count {
    const char *op;
    size_t count;
    struct op_count *next;
} op_count;

typedef struct graph_counts {
    lnx_writer *w;
    lnx_map op_counts; /* From an operator's name to its op_count. */
    lnx_map stored;    /* The names of constants. */
    op_count *first;
    size_t nodes, parameters, bytes;
    bool dequantizes_weights;
} graph_counts;

static void count_stored(graph_counts *c, const char *name, const lnx_tensor *tensor)
{
    c->w->lacks_memory |= !lnx_map_put_name(&c->stored, name, tensor);
    c->parameters += lnx_tensor_count(tensor);
    c->bytes += lnx_tensor_bytes(tensor);
}

static void count_node(graph_counts *c, const lnx_onnx_node *node)
{
    if (strcmp(node->op, "DequantizeLinear") == 0 && node->input_count)
        c->dequantizes_weights |= lnx_map_get_name(&c->stored, node->inputs[0]) != NULL;
    const char *op =
        *node->domain ? lnx_arena_format(&c->w->arena, "%s.%s", node->domain, node->op) : node->op;
    op_count *entry = op ? lnx_map_get_name(&c->op_counts, op) : NULL;
    if (op && !entry && (entry = lnx_arena_alloc(&c->w->arena, 1, sizeof *entry))) {
        *entry = (op_count){.op = op, .next = c->first};
        c->first = entry;
        c->w->lacks_memory |= !lnx_map_put_name(&c->op_counts, op, entry);
    }
    c->w->lacks_memory |= !entry;
    if (entry)
        entry->count++;
    c->nodes++;
}

static void count_graph(graph_counts *c, const lnx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->initializer_count; i++)
        count_stored(c, graph->initializers[i].name, &graph->initializers[i].tensor);
    for (const lnx_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count;
         node++) {
        count_node(c, node);
        for (size_t i = 0; i < node->attribute_count; i++) {
            const lnx_onnx_attribute *attribute = &node->attributes[i];
            if (attribute->graph)
                count_graph(c, attribute->graph);
            else if (attribute->tensor && node->output_count)
                count_stored(c, node->outputs[0], &attribute->tensor->tensor);
        }
    }
}

static int commonest_first(const void *left, const void *right)
{
    const op_count *a = left, *b = right;
    return a->count == b->count ? strcmp(a->op, b->op) : a->count < b->count ? 1 : -1;
}

static void write_operators(lnx_writer *w, const graph_counts *c)
{
    size_t count = 0;
    op_count *sorted = lnx_arena_alloc(&w->arena, c->op_counts.count + 1, sizeof *sorted);
    w->lacks_memory |= !sorted;
    if (!sorted || w->lacks_memory)
        return;
    for (const op_count *entry = c->first; entry; entry = entry->next)
        sorted[count++] = *entry;
    qsort(sorted, count, sizeof *sorted, commonest_first);
    fputs(",\n \"operators\": {", w->json);
    fprintf(w->text, "\n%zu nodes\n", c->nodes);
    for (size_t i = 0; i < count; i++) {
        fprintf(w->json, "%s%s: %zu", i ? ", " : "", lnx_for_json(w, sorted[i].op),
                sorted[i].count);
        fprintf(w->text, "%6zu  %s\n", sorted[i].count, lnx_for_text(w, sorted[i].op));
    }
    fputc('}', w->json);
}

static bool has_operator(const graph_counts *c, const char *part)
{
    const op_count *entry = c->first;
    while (entry && !strstr(entry->op, part))
        entry = entry->next;
    return entry;
}

static void write_quantization(lnx_writer *w, const graph_counts *c)
{
    bool is_dynamic = has_operator(c, "DynamicQuantize");
    bool is_qoperator = has_operator(c, "QLinear") || has_operator(c, "QGemm");
    bool is_static = lnx_map_get_name(&c->op_counts, "QuantizeLinear") ||
                     lnx_map_get_name(&c->op_counts, "com.microsoft.QuantizeLinear");
    bool has_weights = c->dequantizes_weights && !is_static && !is_dynamic && !is_qoperator;
    const struct {
        const char *name;
        bool applies;
    } kinds[] = {
        {"QDQ", is_static && (c->dequantizes_weights || !is_qoperator)},
        {"QOperator", is_qoperator || (has_operator(c, "Integer") && !is_dynamic)},
        {"dynamic", is_dynamic},
        {"weights only", has_weights || has_operator(c, "MatMulNBits")},
        {"Ascend", has_operator(c, "Ascend")},
        {"Caffe2", has_operator(c, "Int8")},
    };
    size_t count = 0;
    fputs(",\n \"quantization\": [", w->json);
    fputs("quantization  ", w->text);
    for (size_t i = 0; i < LNX_COUNT_OF(kinds); i++) {
        if (!kinds[i].applies)
            continue;
        fprintf(w->json, "%s\"%s\"", count ? ", " : "", kinds[i].name);
        fprintf(w->text, "%s%s", count++ ? ", " : "", kinds[i].name);
    }
    fputc(']', w->json);
    fputs(count ? "\n" : "none\n", w->text);
}

static void write_opsets(lnx_writer *w, const lnx_onnx_model *onnx)
{
    fputs(",\n \"opsets\": {", w->json);
    fputs("opsets        ", w->text);
    for (size_t i = 0; i < onnx->opset_count; i++) {
        const lnx_onnx_opset *opset = &onnx->opsets[i];
        const char *domain = *opset->domain ? opset->domain : "ai.onnx", *comma = i ? ", " : "";
        fprintf(w->json, "%s%s: %" PRId64, comma, lnx_for_json(w, domain), opset->version);
        fprintf(w->text, "%s%s %" PRId64, comma, lnx_for_text(w, domain), opset->version);
    }
    fputc('}', w->json);
    fputc('\n', w->text);
}

/* ---- Inputs and outputs ---- */

static void write_shape(lnx_writer *w, const lnx_port *port)
{
    if (port->type.rank < 0 || port->items) {
        fputs("null", w->json);
        return;
    }
    fputc('[', w->json);
    fputc('[', w->text);
    for (int axis = 0; axis < port->type.rank; axis++) {
        const char *name = port->dim_names[axis], *comma = axis ? ", " : "";
        if (port->type.dims[axis] >= 0) {
            fprintf(w->json, "%s%" PRId64, comma, port->type.dims[axis]);
            fprintf(w->text, "%s%" PRId64, comma, port->type.dims[axis]);
        } else {
            fprintf(w->json, "%s%s", comma, name ? lnx_for_json(w, name) : "null");
            fprintf(w->text, "%s%s", comma, name ? lnx_for_text(w, name) : "?");
        }
    }
    fputc(']', w->json);
    fputc(']', w->text);
}

static void write_ports(lnx_writer *w, const char *kind, const lnx_port *ports, size_t count)
{
    fprintf(w->json, "\"%ss\": [", kind);
    for (size_t i = 0; i < count; i++) {
        const char *type = lnx_dtype_name(ports[i].type.dtype);
        fprintf(w->json, "%s\n  {\"name\": %s, \"type\": \"%s\", \"shape\": ", i ? "," : "",
                lnx_for_json(w, ports[i].name), type);
        fprintf(w->text, "%-13s %s: %s", kind, lnx_for_text(w, ports[i].name), type);
        write_shape(w, &ports[i]);
        fputc('}', w->json);
        fputc('\n', w->text);
    }
    fputc(']', w->json);
}

/* ---- Arithmetic ---- */

typedef struct work {
    double all, in_integers;
    bool is_partial; /* Whether some work is not counted, being in a region or of unknown size. */
} work;

static void count_work(lnx_writer *w, const lnx_graph *graph, work *total)
{
    LNX_FOR_EACH_NODE (node, graph) {
        for (size_t r = 0; r < node->region_count; r++) {
            work inner = {0};
            count_work(w, node->regions[r], &inner);
            total->is_partial |= inner.all > 0 || inner.is_partial;
        }
        if (!node->op->multiply_adds)
            continue;
        size_t count = node->input_count + node->output_count;
        lnx_tensor **tensors = lnx_arena_alloc(&w->arena, count, sizeof(lnx_tensor *));
        w->lacks_memory |= !tensors;
        if (!tensors)
            return;
        bool is_known = true;
        for (size_t i = 0; i < count; i++) {
            lnx_value *value =
                i < node->input_count ? node->in[i] : node->out[i - node->input_count];
            tensors[i] = value ? &value->type : NULL;
            is_known &= !value || lnx_shape_known(&value->type);
        }
        lnx_call call = lnx_node_call(node, tensors, NULL);
        double products = is_known ? node->op->multiply_adds(&call) : 0;
        total->all += products;
        bool has_blocks = node->op == &lnx_op_lowbit_matmul && node->attrs.kind == LNX_LOWBIT_INT8;
        total->in_integers += lnx_is_integer_layer(node->op) || has_blocks ? products : 0;
        total->is_partial |= !is_known;
    }
}

/* Sets each free size of the inputs to 1. Gives whether there was any. */
static bool fix_free_sizes(lnx_onnx_graph *graph)
{
    bool any = false;
    for (lnx_port *port = graph->inputs; port < graph->inputs + graph->input_count; port++)
        for (int axis = 0; !port->items && axis < port->type.rank; axis++)
            if (port->type.dims[axis] < 0) {
                port->type.dims[axis] = 1;
                any = true;
            }
    return any;
}

static void write_work(lnx_writer *w, const lnx_inspection *request, const lnx_model *model)
{
    work total = {0};
    lnx_module fixed = {0};
    bool had_free_sizes = fix_free_sizes(&request->onnx->graph);
    lnx_status status = had_free_sizes ? lnx_inspect_module(request, true, &fixed, NULL) : LNX_OK;
    w->lacks_memory |= status == LNX_OUT_OF_MEMORY;
    count_work(w, had_free_sizes && status == LNX_OK ? &fixed.graph : &model->module.graph, &total);
    lnx_module_free(&fixed);
    fprintf(w->json, ",\n \"macs\": %.0f, \"integer_macs\": %.0f, \"macs_complete\": %s", total.all,
            total.in_integers, total.is_partial ? "false" : "true");
    if (total.is_partial && total.all == 0)
        fputs("MACs          unknown until the run", w->text);
    else
        fprintf(w->text, "MACs          %s%.0f, %.1f%% in integers%s",
                total.is_partial ? "at least " : "", total.all,
                total.all > 0 ? 100 * total.in_integers / total.all : 0,
                had_free_sizes ? ", with 1 for each free size" : "");
    fputc('\n', w->text);
}

typedef enum arithmetic {
    INTEGER,
    INTEGER_BLOCKS,
    FLOAT,
    PACKED_WEIGHTS,
    FALLBACK,
    ARITHMETICS
} arithmetic;

static arithmetic arithmetic_of(const lnx_node *node)
{
    if (lnx_is_integer_layer(node->op))
        return INTEGER;
    if (node->op == &lnx_op_lowbit_matmul)
        return node->attrs.kind == LNX_LOWBIT_INT8 ? INTEGER_BLOCKS : PACKED_WEIGHTS;
    return lnx_falls_back_to_float(node) ? FALLBACK : FLOAT;
}

static void write_layers(lnx_writer *w, const lnx_model *model)
{
    static const char *const keys[] = {"integer", "integer blocks", "float", "packed weights",
                                       "fallback"};
    static const char *const words[] = {"in integers", "in blocks of integers", "in float",
                                        "in float on packed weights",
                                        "in float although quantized"};
    size_t counts[ARITHMETICS] = {0}, total = 0;
    fputs(",\n \"layers\": [", w->json);
    for (size_t s = 0; s < model->step_count; s++) {
        const lnx_step *step = model->steps[s];
        if (!step->node->op->multiply_adds)
            continue;
        counts[arithmetic_of(step->node)]++;
        fprintf(w->json, "%s\n  {\"source\": %s, \"kernel\": \"%s\", \"arithmetic\": \"%s\"}",
                total++ ? "," : "", lnx_for_json(w, step->node->origin ? step->node->origin : ""),
                step->kernel, keys[arithmetic_of(step->node)]);
    }
    fputc(']', w->json);
    fprintf(w->text, "layers        %zu", total);
    for (size_t i = 0, shown = 0; i < ARITHMETICS; i++)
        if (counts[i])
            fprintf(w->text, "%s %zu %s", shown++ ? "," : ":", counts[i], words[i]);
    fputc('\n', w->text);
    for (size_t s = 0; s < model->step_count; s++) {
        const lnx_node *node = model->steps[s]->node;
        bool stands_out =
            node->op->multiply_adds &&
            (arithmetic_of(node) == FALLBACK || (arithmetic_of(node) == FLOAT && counts[INTEGER]));
        if (stands_out && node->origin)
            fprintf(w->text, "  %-11s %s\n",
                    arithmetic_of(node) == FALLBACK ? "[!] float" : "float",
                    lnx_for_text(w, node->origin));
    }
}

lnx_status lnx_write_summary(lnx_writer *w, const void *argument, lnx_error *error)
{
    const lnx_inspection *request = argument;
    lnx_options options = *request->options;
    options.reference = false;
    lnx_model *model;
    LNX_TRY(lnx_model_from_onnx(request->onnx, "", &options, &model, error));
    graph_counts c = {.w = w, .op_counts.arena = &w->arena, .stored.arena = &w->arena};
    count_graph(&c, &request->onnx->graph);
    for (size_t i = 0; i < request->onnx->function_count; i++)
        count_graph(&c, &request->onnx->functions[i].body);

    fputc('{', w->json);
    write_ports(w, "input", model->inputs, model->input_count);
    fputs(",\n ", w->json);
    write_ports(w, "output", model->outputs, model->output_count);
    write_opsets(w, request->onnx);
    fprintf(w->json, ",\n \"parameters\": %zu, \"parameter_bytes\": %zu", c.parameters, c.bytes);
    fprintf(w->text, "parameters    %zu, in %.2f MB\n", c.parameters, (double)c.bytes / 1e6);
    write_work(w, request, model);
    write_quantization(w, &c);
    write_layers(w, model);
    write_operators(w, &c);
    fputs("}\n", w->json);
    lnx_model_close(model);
    return LNX_OK;
}
