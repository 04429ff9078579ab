/* The text form:
 *
 *     graph(%0: float32[s1,8]) {
 *       %1: float32[s1,4] = matmul(%0, float32[8,4])
 *       %2: float32[s1,4] = binary.add(%1, float32[]{0.5})
 *       return %2
 *     }
 */
#include <inttypes.h>

#include "base/element.h"
#include "ir/graph.h"

enum { MAX_SHOWN = 8 }; /* Elements of a constant. */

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

/* Leaves out an attribute that is all zeros. */
static void print_ints(const printer *p, const char *name, const int32_t *ints, int count)
{
    bool is_set = false;
    for (int i = 0; i < count; i++)
        is_set |= ints[i] != 0;
    for (int i = 0; is_set && i < count; i++) {
        if (i == 0)
            fprintf(p->stream, " %s=", name);
        fprintf(p->stream, "%s%" PRId32, i ? "," : "", ints[i]);
    }
}

static void print_real(const printer *p, const char *name, float value)
{
    if (value != 0)
        fprintf(p->stream, " %s=%g", name, value);
}

static void print_attrs(const printer *p, const lnx_node *node)
{
    const lnx_attrs *attrs = &node->attrs;
    const lnx_window *window = &attrs->window;
    print_ints(p, "flags", &attrs->flags, 1);
    print_ints(p, "axis", &attrs->axis, 1);
    print_ints(p, "group", &attrs->group, 1);
    print_ints(p, "block", &attrs->block, 1);
    print_ints(p, "zero", &attrs->zero, 1);
    if (attrs->precision)
        fprintf(p->stream, " precision=%s", lnx_dtype_name(attrs->precision));
    print_real(p, "epsilon", attrs->epsilon);
    print_real(p, "scale", attrs->scale);
    print_real(p, "low", attrs->low);
    print_real(p, "high", attrs->high);
    print_ints(p, "perm", attrs->perm, node->out[0]->type.rank);
    print_ints(p, "kernel", window->kernel, window->rank);
    print_ints(p, "stride", window->stride, window->rank);
    print_ints(p, "dilation", window->dilation, window->rank);
    print_ints(p, "pad_before", window->pad_before, window->rank);
    print_ints(p, "pad_after", window->pad_after, window->rank);
    print_ints(p, "padding", &window->padding, 1);
    print_ints(p, "ceil_mode", &window->ceil_mode, 1);
    const lnx_resampling *how = &attrs->resampling;
    print_ints(p, "coordinates", &how->coordinates, 1);
    print_ints(p, "rounding", &how->rounding, 1);
    print_ints(p, "aspect", &how->aspect, 1);
    print_ints(p, "antialias", &how->antialias, 1);
    print_ints(p, "exclude_outside", &how->exclude_outside, 1);
    print_real(p, "cubic_a", how->cubic_a);
    print_real(p, "extrapolation", how->extrapolation);
    const lnx_qadd *add = &attrs->add;
    if (add->a_scale != 0)
        fprintf(p->stream, " add=clamp((a-%d)*%g+(b-%d)*%g,%g,%g)+%d", add->a_zero, add->a_scale,
                add->b_zero, add->b_scale, add->low, add->high, add->zero);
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
        print_attrs(p, node);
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
