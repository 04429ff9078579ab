#include "rules/microsoft/block_size.h"

#include <math.h>

#include "base/element.h"
#include "base/elementary.h"
#include "import/expand.h"
#include "import/importer.h"
#include "os/cpu_features.h"

enum { NARROW = 8, WIDE = 16 };

typedef struct evidence {
    lnx_importer *importer;
    lnx_map initializers, blocked; /* Both are by name. */
    int certain;                   /* The only size that the shapes allow, or 0. */
    double log_odds;               /* How much likelier the weights are with wide blocks. */
    size_t filters, weights;       /* How many the odds are of. */
} evidence;

/* The filters of a trained layer differ in scale, and those that pad it are zeros. In each block
 * they take turns, so only the right size gathers the weights of one filter, and no others. This is
 * the log-likelihood of Laplace distributions with a scale for each filter. */
static void weigh(evidence *e, const lnx_tensor *w)
{
    const size_t length = lnx_tensor_count(w) / (size_t)w->dims[0];
    for (size_t at = 0; at < lnx_tensor_count(w); at += WIDE * length) {
        double narrow[WIDE] = {0}, wide[WIDE] = {0}, total = 0;
        for (size_t i = 0; i < WIDE * length; i++) {
            const double size = fabs(lnx_get_real(w, at + i));
            narrow[i % NARROW + (i < NARROW * length ? 0 : NARROW)] += size;
            wide[i % WIDE] += size;
            total += size;
        }
        const double least = total * 1e-4; /* A round figure, which keeps a zero's odds finite. */
        for (size_t i = 0; total > 0 && isfinite(total) && i < WIDE; i++)
            e->log_odds += (double)length * lnx_log((narrow[i] + least) / (wide[i] + least));
    }
    e->filters += (size_t)w->dims[0];
    e->weights += lnx_tensor_count(w);
}

/* Filters are padded to whole blocks. So are channels, except that a convolution of fewer than a
 * block reads a plain image. */
static void examine_conv(evidence *e, const lnx_tensor *w, bool reads_blocks)
{
    enum { ENOUGH_WEIGHTS = 1 << 20 }; /* A round figure. */
    const int64_t channels = w->dims[1];
    if (w->dims[0] % WIDE || (reads_blocks && channels % WIDE == NARROW))
        e->certain = NARROW;
    else if (!reads_blocks && channels >= NARROW && channels < WIDE)
        e->certain = WIDE;
    else if (e->weights < ENOUGH_WEIGHTS)
        weigh(e, w);
}

static void examine_node(evidence *e, const lnx_onnx_node *node)
{
    const bool is_nchwc = strcmp(node->domain, "com.microsoft.nchwc") == 0;
    const bool reads_blocks = node->input_count && lnx_map_get_name(&e->blocked, node->inputs[0]);
    const lnx_tensor *operand =
        node->input_count > 1 ? lnx_map_get_name(&e->initializers, node->inputs[1]) : NULL;
    if ((is_nchwc || reads_blocks) && strcmp(node->op, "ReorderOutput") != 0 && node->output_count)
        lnx_importer_put_name(e->importer, &e->blocked, node->outputs[0], node);
    if (!operand || !lnx_tensor_count(operand))
        return;
    if (is_nchwc && operand->rank == 4 && operand->dtype == LNX_FLOAT32)
        examine_conv(e, operand, reads_blocks);
    if (reads_blocks && strcmp(node->op, "Reshape") == 0 && operand->dtype == LNX_INT64 &&
        lnx_tensor_count(operand) == 5) {
        const int64_t last = lnx_get_int(operand, 4);
        e->certain = last == NARROW || last == WIDE ? (int)last : 0;
    }
}

static void examine_graph(evidence *e, const lnx_onnx_graph *graph)
{
    for (size_t i = 0; i < graph->initializer_count; i++)
        lnx_importer_put_name(e->importer, &e->initializers, graph->initializers[i].name,
                              &graph->initializers[i].tensor);
    const lnx_order *order = lnx_order_of(e->importer, graph, NULL);
    for (size_t i = 0; order && i < graph->node_count && !e->certain; i++) {
        const lnx_onnx_node *node = &graph->nodes[order->nodes[i]];
        examine_node(e, node);
        for (size_t a = 0; a < node->attribute_count; a++)
            if (node->attributes[a].graph)
                examine_graph(e, node->attributes[a].graph);
    }
}

int lnx_block_size(lnx_node_context *n)
{
    lnx_importer *importer = n->importer;
    if (importer->channel_block)
        return importer->channel_block;
    evidence e = {.importer = importer,
                  .initializers.arena = &importer->arena,
                  .blocked.arena = &importer->arena};
    examine_graph(&e, importer->main_graph);
    /* By chance, the odds deviate by up to the square root of the number of filters. */
    if (!e.certain && fabs(e.log_odds) > 4 * sqrt((double)e.filters))
        e.certain = e.log_odds > 0 ? WIDE : NARROW;
    if (!e.certain && e.filters)
        lnx_warn(n, "the model does not show its block size, so that of this processor is taken");
    const int native = lnx_is_x86_without_avx512() ? NARROW : WIDE;
    return importer->channel_block = e.certain ? e.certain : native;
}
