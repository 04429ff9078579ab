/* The text form:
 *
 *     graph(%0: float32[s1,8]) {
 *       %1: float32[s1,4] = matmul(%0, float32[8,4])
 *       %2: float32[s1,4] = binary.add(%1, float32[]{0.5})
 *       return %2
 *     }
 *
 * A node's attributes follow its operands. One that is 0, or the first of its choices, is left out.
 */
#include <inttypes.h>
#include <string.h>

#include "base/element.h"
#include "ir/graph.h"

enum { MAX_SHOWN = 8 }; /* The most elements of a constant that are printed: a line's worth. */

typedef struct printer {
    FILE *stream;
    uint32_t value_count;
} printer;

static void print_constant(const printer *p, const lnx_tensor *tensor)
{
    fputs(LNX_TYPE(tensor), p->stream);
    size_t count = lnx_tensor_count(tensor);
    if (count > MAX_SHOWN || !tensor->data || !lnx_dtype_in(tensor->dtype, LNX_SCALARS))
        return;
    fputc('{', p->stream);
    for (size_t i = 0; i < count; i++) {
        if (lnx_dtype_in(tensor->dtype, LNX_FLOATS))
            fprintf(p->stream, "%s%g", i ? "," : "", lnx_get_real(tensor, i));
        else
            fprintf(p->stream, "%s%" PRId64, i ? "," : "", lnx_get_int(tensor, i));
    }
    fputc('}', p->stream);
}

static void print_operands(const printer *p, lnx_value *const *values, size_t count)
{
    while (count && !values[count - 1])
        count--;
    for (size_t i = 0; i < count; i++) {
        fputs(i ? ", " : "", p->stream);
        if (!values[i])
            fputc('_', p->stream);
        else if (lnx_is_constant(values[i]))
            print_constant(p, &values[i]->type);
        else
            fprintf(p->stream, "%%%u", values[i]->scratch);
    }
}

static void print_definitions(printer *p, lnx_value *const *values, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        values[i]->scratch = p->value_count++;
        fprintf(p->stream, "%s%%%u: %s", i ? ", " : "", values[i]->scratch,
                lnx_describe(&values[i]->type, true).text);
    }
}

static bool is_zero(const void *field, size_t size)
{
    static const lnx_attrs zeros;
    return memcmp(field, &zeros, size) == 0;
}

static void print_list(FILE *stream, const char *name, const int32_t *items, int count)
{
    if (is_zero(items, (size_t)count * sizeof *items))
        return;
    fprintf(stream, " %s=[", name);
    for (int i = 0; i < count; i++)
        fprintf(stream, "%" PRId32 "%c", items[i], i + 1 < count ? ',' : ']');
}

static void print_window(FILE *stream, const lnx_window *w)
{
    print_list(stream, "kernel", w->kernel, w->rank);
    print_list(stream, "stride", w->stride, w->rank);
    print_list(stream, "dilation", w->dilation, w->rank);
    print_list(stream, "pad_before", w->pad_before, w->rank);
    print_list(stream, "pad_after", w->pad_after, w->rank);
    if (w->padding != LNX_PAD_EXPLICIT)
        fprintf(stream, " padding=same_%s", w->padding == LNX_PAD_SAME_UPPER ? "upper" : "lower");
    fputs(w->ceil_mode ? " ceil_mode" : "", stream);
    fputs(w->planar_input ? " planar_input" : "", stream);
    fputs(w->planar_result ? " planar_result" : "", stream);
}

static void print_attr(FILE *stream, const lnx_attr_spec *spec, const void *field)
{
    const int32_t *number = field;
    const lnx_permutation *permutation = field;
    const lnx_bounds *bounds = field;
    const lnx_qadd *add = field;
    switch (spec->type) {
    case LNX_SPEC_FLAG:
        fprintf(stream, " %s", spec->name);
        break;
    case LNX_SPEC_INT:
        fprintf(stream, " %s=%" PRId32, spec->name, *number);
        break;
    case LNX_SPEC_CHOICE:
        fprintf(stream, " %s=\"%s\"", spec->name, spec->choices[*number]);
        break;
    case LNX_SPEC_REAL:
        fprintf(stream, " %s=%g", spec->name, *(const float *)field);
        break;
    case LNX_SPEC_DTYPE:
        fprintf(stream, " %s=%s", spec->name, lnx_dtype_name((lnx_dtype)*number));
        break;
    case LNX_SPEC_WINDOW:
        print_window(stream, field);
        break;
    case LNX_SPEC_PERMUTATION:
        print_list(stream, spec->name, permutation->perm, permutation->rank);
        break;
    case LNX_SPEC_BOUNDS:
        fprintf(stream, " %s=[%g,%g]", spec->name, bounds->low, bounds->high);
        break;
    case LNX_SPEC_QADD:
        fprintf(stream, " %s=clamp((a-%d)*%g+(b-%d)*%g,%g,%g)+%d", spec->name, add->a_zero,
                add->a_scale, add->b_zero, add->b_scale, add->low, add->high, add->zero);
        break;
    }
}

static void print_graph(printer *p, const lnx_graph *graph, int indent)
{
    fprintf(p->stream, "%*sgraph(", indent, "");
    print_definitions(p, graph->inputs, graph->input_count);
    fputs(") {\n", p->stream);
    LNX_FOR_EACH_NODE (node, graph) {
        fprintf(p->stream, "%*s", indent + 2, "");
        print_definitions(p, node->out, node->output_count);
        fprintf(p->stream, " = %s%s%s(", node->op->name, node->op->kinds ? "." : "",
                node->op->kinds ? node->op->kinds[node->attrs.kind] : "");
        print_operands(p, node->in, node->input_count);
        fputc(')', p->stream);
        for (const lnx_attr_spec *spec = node->op->attrs; spec && spec->size; spec++)
            if (spec->name && !is_zero(lnx_attr_field(&node->attrs, spec), spec->size))
                print_attr(p->stream, spec, lnx_attr_field(&node->attrs, spec));
        fputc('\n', p->stream);
        for (size_t r = 0; r < node->region_count; r++)
            print_graph(p, node->regions[r], indent + 4);
    }
    fprintf(p->stream, "%*sreturn ", indent + 2, "");
    print_operands(p, graph->outputs, graph->output_count);
    fprintf(p->stream, "\n%*s}\n", indent, "");
}

void lnx_print(lnx_module *module, FILE *stream)
{
    print_graph(&(printer){.stream = stream}, &module->graph, 0);
}
