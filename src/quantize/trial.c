#include "quantize/trial.h"

#include <math.h>

#include "base/element.h"
#include "os/system.h"
#include "tools/writer.h"

/* Fewer values than this say too little about their mean, which then counts as signal. */
enum { MIN_CENTRED = 8 };

/* In each round of timing, each model has a turn of at least two runs, since the first has to get
 * memory. The best run counts. Counts bound the work for fast models, and seconds for slow ones. */
enum { MAX_ROUNDS = 3, MAX_RUNS = 10 };
#define TURN_SECONDS 0.1
#define TIMING_SECONDS 0.6

lnx_status lnx_running_open(lnx_running *r, const lnx_quantize_job *job, const lnx_onnx_model *onnx,
                            lnx_error *error)
{
    LNX_TRY(lnx_model_from_onnx(onnx, job->onnx->source.path, job->options, &r->model, error));
    return lnx_context_create(r->model, &r->context, error);
}

void lnx_running_close(lnx_running *r)
{
    lnx_context_destroy(r->context);
    lnx_model_close(r->model);
    *r = (lnx_running){0};
}

void lnx_trial_close(lnx_trial *t)
{
    lnx_running_close(&t->original);
    lnx_running_close(&t->quantized);
    lnx_arena_free(&t->arena);
}

/* An element that only one form has, as when they detect more or fewer objects, is 0 in the other.
 */
static double element(const lnx_tensor *x, size_t count, size_t index)
{
    return index >= count            ? 0
           : x->dtype == LNX_FLOAT32 ? ((const float *)x->data)[index]
                                     : lnx_get_real(x, index);
}

/* The mask whose zeros mark an output's rows as padding, or NULL. Nobody reads those rows, and a
 * model may be chaotic in them. Masks of other names may mean the opposite. */
static const lnx_tensor *padding_mask(const lnx_batches *batches, const lnx_tensor *output)
{
    const lnx_tensor *mask = lnx_map_get_name(&batches->values, "attention_mask");
    const bool fits = mask && lnx_dtype_in(mask->dtype, LNX_INTEGERS | LNX_BOOLS) &&
                      mask->rank == 2 && output->rank == 3 && lnx_tensor_count(output) &&
                      mask->dims[0] == output->dims[0] && mask->dims[1] == output->dims[1];
    return fits ? mask : NULL;
}

/* Infinities and NaNs count only where the two forms differ in them. */
static void add_values(lnx_fidelity *f, const lnx_tensor *wanted, const lnx_tensor *found,
                       const lnx_tensor *mask)
{
    const size_t counts[] = {lnx_tensor_count(wanted), lnx_tensor_count(found)};
    const size_t width = wanted->rank ? (size_t)wanted->dims[wanted->rank - 1] : 0;
    double largest[2] = {0};
    size_t column = 0, best[2] = {0};
    for (size_t i = 0; i < lnx_max(counts[0], counts[1]); i++) {
        if (mask && !column && i < counts[0] && !lnx_get_int(mask, i / width))
            continue;
        const double x[] = {element(wanted, counts[0], i), element(found, counts[1], i)};
        if (isfinite(x[0])) {
            f->origin = f->count++ ? f->origin : x[0];
            f->sum += x[0] - f->origin;
            f->squares += (x[0] - f->origin) * (x[0] - f->origin);
        }
        if (x[0] != x[1] && !(isnan(x[0]) && isnan(x[1])))
            f->noise += isnan(x[0] - x[1]) ? INFINITY : (x[0] - x[1]) * (x[0] - x[1]);
        for (size_t side = 0; side < 2; side++)
            if (!column || x[side] > largest[side]) {
                largest[side] = x[side];
                best[side] = column;
            }
        if (++column == width) {
            column = 0;
            f->rows += width > 1;
            f->agreeing += width > 1 && best[0] == best[1];
        }
    }
}

double lnx_sqnr(const lnx_fidelity *f)
{
    if (!f->count)
        return NAN;
    const double shift = f->sum / f->count, mean = f->origin + shift;
    double signal = f->squares - f->sum * shift;
    if (f->count < MIN_CENTRED || signal <= 0)
        signal += f->count * mean * mean;
    return lnx_decibels(signal, f->noise);
}

/* Integers, such as labels, are compared only where the model gives no floats. */
static unsigned compared_types(const lnx_model *model)
{
    for (size_t i = 0; i < model->output_count; i++)
        if (lnx_dtype_in(model->outputs[i].type.dtype, LNX_FLOATS))
            return LNX_FLOATS;
    return LNX_SCALARS;
}

/* Only one of the two models has its working memory at a time. */
static lnx_status compare_batch(lnx_trial *t, size_t batch, lnx_tensor **wanted, lnx_error *error)
{
    const lnx_model *model = t->original.model;
    const unsigned compared = compared_types(model);
    lnx_status status = lnx_run_batch(t->job->batches, batch, t->original.context, error);
    for (size_t i = 0; status == LNX_OK && i < model->output_count; i++)
        if (lnx_dtype_in(model->outputs[i].type.dtype, compared))
            status = lnx_context_take_output(t->original.context, i, &wanted[i], error);
    lnx_context_shrink(t->original.context);
    if (status == LNX_OK)
        status = lnx_run_batch(t->job->batches, batch, t->quantized.context, error);
    for (size_t i = 0; i < model->output_count; i++) {
        if (status == LNX_OK && wanted[i])
            add_values(&t->outputs[i], wanted[i], lnx_context_output(t->quantized.context, i),
                       padding_mask(t->job->batches, wanted[i]));
        lnx_tensor_destroy(wanted[i]);
        wanted[i] = NULL;
    }
    lnx_context_shrink(t->quantized.context);
    return status;
}

lnx_status lnx_try(lnx_trial *t, size_t first, size_t end, const char *stage, lnx_error *error)
{
    lnx_quantize_job *job = t->job;
    lnx_running_close(&t->quantized);
    lnx_arena_free(&t->arena);
    t->rewritten = *job->onnx;
    LNX_TRY(t->method->rewrite(job, &t->arena, &t->rewritten, error));
    if (stage)
        LNX_TRY(lnx_report_progress(job, stage, 0, 1, error));
    LNX_TRY(lnx_running_open(&t->quantized, job, &t->rewritten, error));
    if (!t->original.model)
        LNX_TRY(lnx_running_open(&t->original, job, job->onnx, error));
    const size_t count = t->original.model->output_count;
    lnx_tensor **wanted = lnx_arena_alloc(&t->arena, count, sizeof(lnx_tensor *));
    t->outputs = lnx_arena_alloc(&t->arena, count, sizeof *t->outputs);
    if (!wanted || !t->outputs)
        return lnx_no_memory(error);
    for (size_t batch = first; batch < end; batch++) {
        LNX_TRY(compare_batch(t, batch, wanted, error));
        if (stage)
            LNX_TRY(lnx_report_progress(job, stage, batch + 1 - first, end - first, error));
    }
    t->sqnr = NAN;
    for (size_t i = 0; i < count; i++) {
        const double sqnr = lnx_sqnr(&t->outputs[i]);
        if (isnan(t->sqnr) || sqnr < t->sqnr) {
            t->sqnr = sqnr;
            t->worst = i;
        }
    }
    return LNX_OK;
}

lnx_status lnx_time_both(lnx_trial *t, size_t batch, double seconds[2], lnx_error *error)
{
    lnx_context *const contexts[] = {t->original.context, t->quantized.context};
    seconds[0] = seconds[1] = INFINITY;
    const double end = lnx_now() + TIMING_SECONDS;
    for (size_t round = 0; round < MAX_ROUNDS && (!round || lnx_now() < end); round++) {
        LNX_TRY(lnx_report_progress(t->job, "timing", round, MAX_ROUNDS, error));
        for (size_t side = 0; side < 2; side++) {
            for (size_t run = 0;
                 run < 2 || (run < MAX_RUNS && (double)run * seconds[side] < TURN_SECONDS); run++) {
                const double start = lnx_now();
                LNX_TRY(lnx_run_batch(t->job->batches, batch, contexts[side], error));
                seconds[side] = fmin(seconds[side], lnx_now() - start);
            }
            lnx_context_shrink(contexts[side]);
        }
    }
    return LNX_OK;
}
