/* Compares two forms of a model, layer by layer.
 *
 * Both run whole, which gives each layer's error with all that it inherited. Then both run cut
 * apart: every layer reads the first model's tensors, rounded to what the second model can hold.
 * The two forms of a layer then have equal inputs, so they differ by what it loses by itself. */
#include <math.h>

#include "api/source.h"
#include "base/element.h"
#include "tools/layers.h"
#include "tools/writer.h"

enum { FIRST, SECOND, SIDES };

/* When two models are compared, a float layer whose own SNR is above this gets no row. It is a
 * round figure: an error of 1e-5, which reordered float32 sums can cause. */
#define NEGLIGIBLE_DB 100

typedef struct layer {
    lnx_matched_layer match;
    lnx_tensor fed[SIDES]; /* What its readers get in the cut models. Unused if it has no data. */
    double signal, noise, own_noise; /* Sums of squares. */
    double clipped;                  /* The share of values outside the quantized range, or NaN. */
} layer;

typedef struct side {
    lnx_onnx_model onnx;
    const char *path;
    lnx_options options;
    lnx_model *model;
    lnx_context *context;
} side;

typedef struct comparison {
    lnx_arena arena;
    side sides[SIDES];
    bool is_one_model;
    const lnx_tensor *const *inputs;
    size_t input_count;
    lnx_map inputs_by_name;
    layer *layers;
    size_t layer_count;
    lnx_progress_fn *progress;
    void *user;
} comparison;

/* ---- Running ---- */

static void close_run(side *s)
{
    lnx_context_destroy(s->context);
    lnx_model_close(s->model);
    s->context = NULL;
    s->model = NULL;
}

/* Makes the readers of each layer's end read a new input. */
static bool cut(comparison *c, size_t which, lnx_onnx_graph *graph)
{
    lnx_arena *arena = &c->arena;
    lnx_map renamed = {.arena = arena};
    lnx_port *inputs = lnx_arena_alloc(arena, graph->input_count + c->layer_count, sizeof *inputs);
    if (!inputs)
        return false;
    graph->inputs = memcpy(inputs, graph->inputs, graph->input_count * sizeof *inputs);
    for (const layer *l = c->layers; l < c->layers + c->layer_count; l++) {
        if (!l->fed[which].data)
            continue;
        lnx_port *port = &inputs[graph->input_count++];
        port->name = lnx_arena_format(arena, "%s (as fed, %zu)", l->match.names[which], which);
        port->type = l->fed[which];
        port->type.data = NULL;
        if (!port->name || !lnx_map_put_name(&renamed, l->match.names[which], port->name) ||
            !lnx_map_put_name(&c->inputs_by_name, port->name, &l->fed[which]))
            return false;
    }
    for (lnx_onnx_node *node = graph->nodes; node < graph->nodes + graph->node_count; node++)
        for (size_t i = 0; i < node->input_count; i++) {
            const char *name = lnx_map_get_name(&renamed, node->inputs[i]);
            node->inputs[i] = name ? name : node->inputs[i];
        }
    return true;
}

/* Compiles and runs one side, so that output i of its context is the end of layer i. */
static lnx_status run(comparison *c, size_t which, const char *stage, lnx_error *error)
{
    side *s = &c->sides[which];
    close_run(s);
    if (c->progress && c->progress(c->user, stage))
        return lnx_fail(error, LNX_CANCELLED, "the comparison was cancelled");
    lnx_onnx_graph *graph = &s->onnx.graph;
    graph->outputs = lnx_arena_alloc(&c->arena, c->layer_count, sizeof *graph->outputs);
    if (!graph->outputs)
        return lnx_no_memory(error);
    graph->output_count = c->layer_count;
    for (size_t i = 0; i < c->layer_count; i++)
        graph->outputs[i].name = c->layers[i].match.names[which];
    lnx_status status = lnx_model_from_onnx(&s->onnx, s->path, &s->options, &s->model, error);
    if (status != LNX_OK)
        return lnx_fail_within(error, status, "%s", s->path);
    LNX_TRY(lnx_context_create(s->model, &s->context, error));
    for (size_t i = 0; i < s->model->input_count; i++) {
        const char *name = s->model->inputs[i].name;
        const lnx_tensor *input = lnx_map_get_name(&c->inputs_by_name, name);
        if (input)
            LNX_TRY(lnx_context_set_input(s->context, name, input, error));
    }
    return lnx_context_run(s->context, error);
}

static const lnx_tensor *result(const comparison *c, size_t which, size_t index)
{
    return lnx_context_output(c->sides[which].context, index);
}

/* ---- Measuring ---- */

/* How a tensor's elements stand for real numbers. */
typedef struct quantization {
    double scale, zero;
    bool is_quantized;
} quantization;

static quantization quantization_of(const layer *l, const lnx_tensor *tensor)
{
    bool is_real = lnx_dtype_in(tensor->dtype, LNX_FLOATS) && lnx_dtype_bits(tensor->dtype) > 8;
    if (!l->match.scale || is_real)
        return (quantization){.scale = 1};
    return (quantization){lnx_get_real(l->match.scale, 0),
                          l->match.zero ? lnx_get_real(l->match.zero, 0) : 0, true};
}

static double dequantize(quantization k, const lnx_tensor *tensor, size_t index)
{
    return (lnx_get_real(tensor, index) - k.zero) * k.scale;
}

static bool are_comparable(const lnx_tensor *a, const lnx_tensor *b)
{
    return lnx_dtype_in(a->dtype, LNX_SCALARS) && lnx_dtype_in(b->dtype, LNX_SCALARS) &&
           lnx_shapes_equal(a, b);
}

/* The sum of squared differences. Infinities and NaNs count only where one side lacks them. */
static double noise_between(const layer *l, const lnx_tensor *a, const lnx_tensor *b)
{
    if (!are_comparable(a, b))
        return INFINITY;
    quantization a_quantization = quantization_of(l, a), b_quantization = quantization_of(l, b);
    double sum = 0;
    for (size_t i = 0, count = lnx_tensor_count(a); i < count; i++) {
        double x = dequantize(a_quantization, a, i), y = dequantize(b_quantization, b, i);
        if (x != y && !(isnan(x) && isnan(y)))
            sum += (x - y) * (x - y);
    }
    return isnan(sum) ? INFINITY : sum;
}

static double signal_of(const layer *l, const lnx_tensor *tensor)
{
    quantization k = quantization_of(l, tensor);
    double sum = 0;
    for (size_t i = 0, count = lnx_tensor_count(tensor); i < count; i++) {
        double x = dequantize(k, tensor, i);
        sum += isfinite(x) ? x * x : 0;
    }
    return sum;
}

/* Rounds the first model's tensor as the second model would, and gives both sides the result. */
static bool prepare_feeds(comparison *c, layer *l, const lnx_tensor *a, const lnx_tensor *b)
{
    quantization from = quantization_of(l, a), to = quantization_of(l, b);
    bool is_integer = !lnx_dtype_in(b->dtype, LNX_FLOATS);
    if (is_integer && !to.is_quantized)
        return true; /* Plain integers may decide shapes, so the model is not cut there. */
    l->fed[FIRST] = *a;
    l->fed[SECOND] = *b;
    for (size_t which = 0; which < SIDES; which++)
        if (!(l->fed[which].data = lnx_arena_alloc(&c->arena, lnx_tensor_bytes(&l->fed[which]), 1)))
            return false;
    double lowest = is_integer ? (double)lnx_dtype_lowest(b->dtype) : 0;
    double highest = is_integer ? (double)lnx_dtype_highest(b->dtype) : 0;
    size_t count = lnx_tensor_count(a), clipped = 0;
    for (size_t i = 0; i < count; i++) {
        double x = dequantize(from, a, i) / to.scale;
        if (is_integer) {
            x = nearbyint(x) + to.zero;
            clipped += x < lowest || x > highest;
            x = fmin(fmax(x, lowest), highest);
        }
        lnx_set_real(&l->fed[SECOND], i, x);
        lnx_set_real(&l->fed[FIRST], i, from.is_quantized ? x : dequantize(to, &l->fed[SECOND], i));
    }
    if (is_integer && !from.is_quantized && count)
        l->clipped = (double)clipped / (double)count;
    return true;
}

/* Drops the layers whose ends are not numbers of one shape, and inner ones that count or index. */
static lnx_status measure_whole(comparison *c, lnx_error *error)
{
    size_t kept = 0;
    for (size_t i = 0; i < c->layer_count; i++) {
        const lnx_tensor *a = result(c, FIRST, i), *b = result(c, SECOND, i);
        layer l = {.match = c->layers[i].match, .clipped = NAN};
        if (are_comparable(a, b) && !prepare_feeds(c, &l, a, b))
            return lnx_no_memory(error);
        if (!l.fed[FIRST].data && !(l.match.is_output && lnx_dtype_in(a->dtype, LNX_SCALARS)))
            continue;
        l.signal = signal_of(&l, a);
        l.noise = noise_between(&l, a, b);
        c->layers[kept++] = l;
    }
    c->layer_count = kept;
    return LNX_OK;
}

/* ---- Reporting ---- */

static const char *name_of(const layer *l)
{
    return *l->match.node->name ? l->match.node->name : l->match.names[FIRST];
}

static void write_json(lnx_writer *w, const layer *l)
{
    fprintf(w->json, "{\"name\": %s, \"operator\": %s, \"tensor\": %s", lnx_for_json(w, name_of(l)),
            lnx_for_json(w, l->match.node->op), lnx_for_json(w, l->match.names[FIRST]));
    lnx_write_number(w, "snr", lnx_decibels(l->signal, l->noise));
    lnx_write_number(w, "own_snr", lnx_decibels(l->signal, l->own_noise));
    lnx_write_number(w, "clipped", l->clipped);
    fputc('}', w->json);
}

static void write_row(lnx_writer *w, const layer *l)
{
    fprintf(w->text, "%7.1f %7.1f ", lnx_decibels(l->signal, l->noise),
            lnx_decibels(l->signal, l->own_noise));
    if (isnan(l->clipped))
        fprintf(w->text, "%8s", "");
    else
        fprintf(w->text, "%7.2f%%", 100 * l->clipped);
    fprintf(w->text, "  %-16s %s\n", lnx_for_text(w, l->match.node->op),
            lnx_for_text(w, name_of(l)));
}

static lnx_status write_comparison(lnx_writer *w, const void *argument, lnx_error *error)
{
    (void)error;
    const comparison *c = argument;
    const layer *worst = NULL;
    double worst_db = INFINITY;
    size_t rows = 0;
    fputs("{\"layers\": [", w->json);
    fprintf(w->text, "%7s %7s %8s  %-16s %s\n", "SNR dB", "own dB", "clipped", "operator", "layer");
    for (const layer *l = c->layers; l < c->layers + c->layer_count; l++) {
        double own = lnx_decibels(l->signal, l->own_noise);
        if (own > NEGLIGIBLE_DB && !c->is_one_model && !l->match.is_output && isnan(l->clipped))
            continue;
        fputs(rows++ ? ",\n  " : "\n  ", w->json);
        write_json(w, l);
        write_row(w, l);
        if (own < worst_db) {
            worst_db = own;
            worst = l;
        }
    }
    fputs("],\n \"worst\": ", w->json);
    if (worst) {
        write_json(w, worst);
        fprintf(w->text, "\nLoses the most by itself: %s (%s), at %.1f dB, in tensor \"%s\"\n",
                lnx_for_text(w, name_of(worst)), lnx_for_text(w, worst->match.node->op), worst_db,
                lnx_for_text(w, worst->match.names[FIRST]));
    } else {
        fputs("null", w->json);
        fputs("\nNo layer loses anything by itself.\n", w->text);
    }
    fputs("}\n", w->json);
    return LNX_OK;
}

/* ---- Comparing ---- */

/* The first model, compiled as it is, names the inputs and shows what is fused. */
static lnx_status find_layers(comparison *c, lnx_error *error)
{
    side *first = &c->sides[FIRST], *second = &c->sides[SECOND];
    lnx_model *model;
    lnx_status status =
        lnx_model_from_onnx(&first->onnx, first->path, &second->options, &model, error);
    if (status != LNX_OK)
        return lnx_fail_within(error, status, "%s", first->path);
    first->model = model;
    if (first->model->input_count != c->input_count)
        return lnx_fail(error, LNX_INVALID_INPUT, "%s: it takes %zu inputs, not %zu", first->path,
                        first->model->input_count, c->input_count);
    for (size_t i = 0; i < c->input_count; i++) {
        const char *name = lnx_arena_format(&c->arena, "%s", first->model->inputs[i].name);
        if (!name || !lnx_map_put_name(&c->inputs_by_name, name, c->inputs[i]))
            return lnx_no_memory(error);
    }
    lnx_matching found;
    LNX_TRY(lnx_match_layers(&first->onnx.graph, &second->onnx.graph,
                             c->is_one_model ? first->model : NULL, &c->arena, &found, error));
    if (!found.count)
        return lnx_fail(error, LNX_INVALID_MODEL, "%s: no tensor's name matches one in %s",
                        second->path, first->path);
    c->layers = lnx_arena_alloc(&c->arena, found.count, sizeof *c->layers);
    if (!c->layers)
        return lnx_no_memory(error);
    for (; c->layer_count < found.count; c->layer_count++)
        c->layers[c->layer_count].match = found.layers[c->layer_count];
    return LNX_OK;
}

static lnx_status compare(comparison *c, lnx_report *out, lnx_error *error)
{
    for (side *s = c->sides; s < c->sides + SIDES; s++) {
        lnx_status status = lnx_read_file(&s->onnx, s->path, &s->options, error);
        if (status != LNX_OK)
            return lnx_fail_within(error, status, "%s", s->path);
    }
    LNX_TRY(find_layers(c, error));
    LNX_TRY(run(c, FIRST, "run 1 of 4: the baseline", error));
    LNX_TRY(run(c, SECOND, "run 2 of 4: the other", error));
    LNX_TRY(measure_whole(c, error));
    for (size_t which = 0; which < SIDES; which++) {
        close_run(&c->sides[which]);
        if (!cut(c, which, &c->sides[which].onnx.graph))
            return lnx_no_memory(error);
    }
    LNX_TRY(run(c, FIRST, "run 3 of 4: the baseline, layer by layer", error));
    LNX_TRY(run(c, SECOND, "run 4 of 4: the other, layer by layer", error));
    for (size_t i = 0; i < c->layer_count; i++)
        c->layers[i].own_noise =
            noise_between(&c->layers[i], result(c, FIRST, i), result(c, SECOND, i));
    return lnx_write_report(write_comparison, c, out, error);
}

lnx_status lnx_diff(const char *path, const char *other_path, const lnx_options *options,
                    const lnx_tensor *const *inputs, size_t input_count, lnx_progress_fn *progress,
                    void *user, lnx_report *out, lnx_error *error)
{
    *out = (lnx_report){0};
    lnx_options chosen = *lnx_or_defaults(options);
    comparison c = {.sides = {{.path = path, .options = chosen},
                              {.path = other_path ? other_path : path, .options = chosen}},
                    .is_one_model = !other_path,
                    .inputs = inputs,
                    .input_count = input_count,
                    .inputs_by_name.arena = &c.arena,
                    .progress = progress,
                    .user = user};
    if (c.is_one_model) {
        c.sides[FIRST].options.reference = true;
        c.sides[SECOND].options.reference = false;
    }
    lnx_budget budget = {.limits = chosen.limits};
    lnx_status status = lnx_budget_enter(&budget, error);
    if (status == LNX_OK)
        status = compare(&c, out, error);
    status = lnx_budget_leave(&budget, status, error);
    for (side *s = c.sides; s < c.sides + SIDES; s++) {
        close_run(s);
        lnx_onnx_source_close(&s->onnx.source);
    }
    lnx_arena_free(&c.arena);
    return status;
}
