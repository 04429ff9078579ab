#include "quantize/report.h"

#include <math.h>

enum { WORST_SHOWN = 5 };

/* The bits of a layer's operands, or 0 for float. */
static int bits_of(const lnx_quantize_job *job, const lnx_quantized_layer *layer)
{
    const int narrow = layer->bits                 ? layer->bits
                       : job->settings.weight_bits ? job->settings.weight_bits
                                                   : 8;
    return layer->precision == LNX_PRECISION_FLOAT ? 0 : narrow << layer->precision;
}

static void write_layers(lnx_writer *w, const lnx_quantize_job *job)
{
    size_t counts[LNX_PRECISION_FLOAT + 1] = {0};
    double cost = 0, float_cost = 0;
    bool has_costs = true;
    fputs(",\n \"layers\": [", w->json);
    for (const lnx_quantized_layer *l = job->layers; l < job->layers + job->layer_count; l++) {
        counts[l->precision]++;
        cost += l->cost;
        has_costs &= l->cost > 0 || l->precision != LNX_PRECISION_FLOAT;
        float_cost += l->precision == LNX_PRECISION_FLOAT ? l->cost : 0;
        fprintf(w->json, "%s\n  {\"name\": %s, \"operator\": %s", l == job->layers ? "" : ",",
                lnx_for_json(w, l->name), lnx_for_json(w, l->op));
        lnx_write_number(w, "bits", bits_of(job, l) ? (double)bits_of(job, l) : NAN);
        lnx_write_number(w, "sqnr", l->is_excluded ? NAN : lnx_decibels(1, l->noise));
        fputc('}', w->json);
    }
    fputc(']', w->json);
    fprintf(w->text, "Layers     %zu quantized", counts[LNX_PRECISION_NARROW]);
    if (counts[LNX_PRECISION_WIDE])
        fprintf(w->text, ", %zu with twice the bits", counts[LNX_PRECISION_WIDE]);
    if (counts[LNX_PRECISION_FLOAT])
        fprintf(w->text, ", %zu in float", counts[LNX_PRECISION_FLOAT]);
    if (float_cost > 0 && has_costs)
        fprintf(w->text, " (%.1f%% of the layers' multiply-adds)", 100 * float_cost / cost);
    fputc('\n', w->text);
}

/* The noisiest layer after a former one in the order of noise, or NULL. */
static const lnx_quantized_layer *next_worst(const lnx_quantize_job *job,
                                             const lnx_quantized_layer *former)
{
    const lnx_quantized_layer *worst = NULL;
    for (const lnx_quantized_layer *l = job->layers; l < job->layers + job->layer_count; l++) {
        const bool follows =
            !former || l->noise < former->noise || (l->noise == former->noise && l > former);
        if (follows && !l->is_excluded && l->noise > (worst ? worst->noise : 0))
            worst = l;
    }
    return worst;
}

static void write_worst(lnx_writer *w, const lnx_quantize_job *job)
{
    const lnx_quantized_layer *l = next_worst(job, NULL);
    if (l)
        fprintf(w->text, "\nThe worst layers, by the estimated SQNR of %s:\n",
                job->batch_count ? "each alone" : "their weights");
    for (size_t row = 0; l && row < WORST_SHOWN; row++, l = next_worst(job, l)) {
        fprintf(w->text, "%6.1f dB  %-8s %s", lnx_decibels(1, l->noise), lnx_for_text(w, l->op),
                lnx_for_text(w, l->name));
        if (l->precision == LNX_PRECISION_WIDE)
            fprintf(w->text, ", so it has %d bits", bits_of(job, l));
        fputs(l->precision == LNX_PRECISION_FLOAT ? ", so it stays in float\n" : "\n", w->text);
    }
}

/* Writes the sqnr and top1 of an output. */
static void write_measures(lnx_writer *w, const lnx_fidelity *f)
{
    lnx_write_number(w, "sqnr", lnx_sqnr(f));
    lnx_write_number(w, "top1", f->rows ? f->agreeing / f->rows : NAN);
}

static void write_fidelity(lnx_writer *w, const lnx_trial *t)
{
    const lnx_batches *b = t->job->batches;
    const lnx_model *model = t->original.model;
    const size_t held = b->count - b->calibration_count;
    const char *basis = !b->files ? "made-up" : held ? "held-back" : "calibration";
    const bool is_measured = !isnan(t->sqnr);
    const lnx_fidelity *worst = is_measured ? &t->outputs[t->worst] : &(lnx_fidelity){0};
    fprintf(w->json,
            ", \"measured_on\": %s, \"calibration_batches\": %zu, \"held_back_batches\": %zu",
            b->count ? lnx_for_json(w, basis) : "null", b->calibration_count, b->files ? held : 0);
    write_measures(w, worst);
    fputs(",\n \"outputs\": [", w->json);
    for (size_t i = 0; i < model->output_count; i++) {
        fprintf(w->json, "%s\n  {\"name\": %s", i ? "," : "",
                lnx_for_json(w, model->outputs[i].name));
        write_measures(w, &t->outputs[i]);
        fputc('}', w->json);
    }
    fputc(']', w->json);

    fputs(b->files ? "Fidelity   " : "Fidelity   not measured, since there is no data", w->text);
    if (!is_measured) {
        fputs(b->files ? "not measured, since no output holds numbers\n" : "\n", w->text);
        return;
    }
    if (!b->files)
        fprintf(w->text, "\n           (%.1f dB on made-up inputs, which may say little)\n",
                t->sqnr);
    else if (!held)
        fprintf(w->text, "%.1f dB SQNR on the batch calibrated on: none could be held back\n",
                t->sqnr);
    else if (b->list->end)
        fprintf(w->text, "%.1f dB SQNR on the last %zu of the %zu rows, which were held back\n",
                t->sqnr, (size_t)(b->list[1].end - b->list[1].start), (size_t)b->list[1].end);
    else
        fprintf(w->text, "%.1f dB SQNR on %zu of the %zu batches, which were held back\n", t->sqnr,
                held, b->count);
    if (b->files && model->output_count > 1)
        fprintf(w->text, "           in the worst output, \"%s\"\n",
                lnx_for_text(w, model->outputs[t->worst].name));
    if (b->files && worst->rows)
        fprintf(w->text, "Top-1      the same largest element in %.0f of %.0f rows\n",
                worst->agreeing, worst->rows);
}

lnx_status lnx_write_outcome(lnx_writer *w, const void *argument, lnx_error *error)
{
    (void)error;
    const lnx_outcome *o = argument;
    const lnx_quantize_job *job = o->trial->job;
    const char *mode = job->settings.weight_bits == 4 ? "int4 weights"
                       : job->settings.weight_bits    ? "int8 weights"
                       : job->batch_count             ? "static int8"
                                                      : "dynamic int8";
    fprintf(w->text, "Method     %s\n", mode);
    fprintf(w->json, "{\"method\": \"%s\", \"warning\": %s", mode,
            o->warning ? lnx_for_json(w, o->warning) : "null");
    write_fidelity(w, o->trial);

    const size_t original = lnx_model_bytes(job->onnx);
    fprintf(w->text, "Size       %.4g MB, from %.4g MB\n", (double)o->bytes / 1e6,
            (double)original / 1e6);
    fprintf(w->json, ",\n \"bytes\": %zu, \"original_bytes\": %zu", o->bytes, original);

    const lnx_model *model = o->trial->quantized.model;
    const double speedup = o->seconds[0] / o->seconds[1];
    lnx_write_number(w, "speedup", speedup);
    lnx_write_number(w, "seconds", o->seconds[1]);
    lnx_write_number(w, "original_seconds", o->seconds[0]);
    if (isnan(speedup))
        fputs("Speed-up   not measured, since the model does not run on made-up inputs\n", w->text);
    else
        fprintf(w->text, "Speed-up   %.2fx: %.4g ms a batch, from %.4g ms (%s, %zu threads)\n",
                speedup, 1e3 * o->seconds[1], 1e3 * o->seconds[0], lnx_model_isa(model),
                lnx_model_threads(model));
    write_layers(w, job);
    write_worst(w, job);
    fputs("}\n", w->json);
    return LNX_OK;
}
