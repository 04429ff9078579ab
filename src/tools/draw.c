/* The graph for Graphviz, without constants. value->scratch is the box that makes a value. */
#include "ops/ops.h"
#include "tools/inspect.h"

typedef struct drawing {
    lnx_writer *w;
    size_t box_count;
} drawing;

static size_t draw_port(drawing *d, const char *name)
{
    fprintf(d->w->text, "  n%zu [shape=ellipse, label=\"%s\"];\n", d->box_count,
            lnx_for_dot(d->w, name));
    return d->box_count++;
}

static void draw_edge(const drawing *d, const lnx_value *value, size_t box)
{
    if (value && !lnx_is_constant(value))
        fprintf(d->w->text, "  n%u -> n%zu [label=\" %s\"];\n", value->scratch, box,
                LNX_TYPE(&value->type));
}

static const char *colour(const lnx_op *op)
{
    if (lnx_is_layer(op))
        return lnx_is_integer_layer(op) ? "palegreen" : "lightblue";
    return op == &lnx_op_quantize || op == &lnx_op_dequantize ? "khaki" : "white";
}

/* Draws a graph and its regions, and gives the number of its first box. */
static size_t draw_graph(drawing *d, const lnx_graph *graph, const char *const *input_names,
                         const lnx_port *outputs)
{
    FILE *stream = d->w->text;
    size_t first = d->box_count;
    for (size_t i = 0; i < graph->input_count; i++)
        graph->inputs[i]->scratch = draw_port(d, input_names ? input_names[i] : "in");
    LNX_FOR_EACH_NODE (node, graph) {
        size_t box = d->box_count++;
        const lnx_op *op = node->op;
        fprintf(stream, "  n%zu [fillcolor=%s, label=\"%s%s%s\\n%s\"];\n", box, colour(op),
                op->name, op->kinds ? "." : "", op->kinds ? op->kinds[node->attrs.kind] : "",
                lnx_for_dot(d->w, node->origin ? node->origin : ""));
        for (size_t i = 0; i < node->input_count; i++)
            draw_edge(d, node->in[i], box);
        for (size_t i = 0; i < node->output_count; i++)
            node->out[i]->scratch = box;
        for (size_t r = 0; r < node->region_count; r++) {
            fprintf(stream, "  subgraph cluster_%zu_%zu {\n", box, r);
            size_t inner = draw_graph(d, node->regions[r], NULL, NULL);
            fprintf(stream, "  }\n  n%zu -> n%zu [style=dashed];\n", box, inner);
        }
    }
    for (size_t i = 0; i < graph->output_count; i++)
        draw_edge(d, graph->outputs[i], draw_port(d, outputs ? outputs[i].name : "out"));
    return first;
}

void lnx_draw(lnx_writer *w, const lnx_onnx_graph *declared, lnx_module *module)
{
    const char **names = lnx_arena_alloc(&w->arena, declared->input_count, sizeof *names);
    lnx_map initialized = {.arena = &w->arena};
    w->lacks_memory |= !names;
    for (size_t i = 0; i < declared->initializer_count; i++)
        w->lacks_memory |= !lnx_map_put_name(&initialized, declared->initializers[i].name, w);
    if (!names || w->lacks_memory)
        return;
    for (size_t i = 0, count = 0; i < declared->input_count; i++)
        if (!lnx_map_get_name(&initialized, declared->inputs[i].name))
            names[count++] = declared->inputs[i].name;
    fputs("digraph model {\n"
          "  node [shape=box, style=filled, fillcolor=white, fontname=Helvetica, fontsize=10];\n"
          "  edge [fontname=Helvetica, fontsize=9];\n",
          w->text);
    draw_graph(&(drawing){.w = w}, &module->graph, names, declared->outputs);
    fputs("}\n", w->text);
}
