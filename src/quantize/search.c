/* The layers are ranked by the harm that each does alone, on batches that were calibrated on. The
 * held-back ones then decide how many of the worst stay in float, and which of those can be wide or
 * narrow after all. */
#include "quantize/search.h"

#include <math.h>
#include <stdlib.h>

/* A trial for each layer is made while the layers times the model's bytes stay below this, which
 * takes about a minute. Beyond it, the method's estimates rank the layers. */
#define MAX_EXHAUSTIVE_WORK 1e10

enum { RANKING_BATCHES = 2 };

typedef struct candidate {
    lnx_quantized_layer *layer;
    double harm;
} candidate;

typedef struct search {
    lnx_trial *trial;
    candidate *ranked; /* The layers that are not excluded, the most harmful first. */
    size_t count;
    size_t trials, expected_trials;
    bool can_widen; /* Whether any layer can. */
} search;

static lnx_status try_on(search *s, size_t first, size_t end, lnx_error *error)
{
    LNX_TRY(lnx_report_progress(s->trial->job, "searching", s->trials,
                                lnx_max(s->expected_trials, s->trials + 1), error));
    s->trials++;
    return lnx_try(s->trial, first, end, NULL, error);
}

static lnx_status check(search *s, bool *reaches, lnx_error *error)
{
    const lnx_quantize_job *job = s->trial->job;
    LNX_TRY(try_on(s, lnx_first_measured(job->batches), job->batches->count, error));
    *reaches = s->trial->sqnr >= job->settings.min_sqnr;
    return LNX_OK;
}

/* The worst layers are in float, the next are wide up to kept, and the rest are narrow. */
static void assign(search *s, size_t in_float, size_t kept)
{
    for (size_t i = 0; i < s->count; i++) {
        lnx_quantized_layer *layer = s->ranked[i].layer;
        layer->precision = i >= kept                           ? LNX_PRECISION_NARROW
                           : i < in_float || !layer->can_widen ? LNX_PRECISION_FLOAT
                                                               : LNX_PRECISION_WIDE;
    }
}

static int by_harm(const void *first, const void *second)
{
    const candidate *a = first, *b = second;
    return a->harm != b->harm ? (a->harm < b->harm ? 1 : -1) : a->layer < b->layer ? -1 : 1;
}

static lnx_status rank(search *s, bool is_exhaustive, lnx_error *error)
{
    const size_t batches = lnx_min(s->trial->job->batch_count, RANKING_BATCHES);
    for (candidate *c = s->ranked; c < s->ranked + s->count; c++) {
        if (is_exhaustive) {
            assign(s, s->count, s->count);
            c->layer->precision = LNX_PRECISION_NARROW;
            LNX_TRY(try_on(s, 0, batches, error));
        }
        c->harm = is_exhaustive ? -s->trial->sqnr : c->layer->noise;
        c->harm = isnan(c->harm) ? INFINITY : c->harm;
    }
    qsort(s->ranked, s->count, sizeof *s->ranked, by_harm);
    return LNX_OK;
}

/* Lowers *in_float, which reaches the target, as far as that holds and no further than least. The
 * layers that it frees become wide up to kept. */
static lnx_status bisect(search *s, size_t least, size_t *in_float, size_t kept, lnx_error *error)
{
    while (least < *in_float) {
        const size_t middle = least + (*in_float - least) / 2;
        assign(s, middle, lnx_max(middle, kept));
        bool reaches;
        LNX_TRY(check(s, &reaches, error));
        if (reaches)
            *in_float = middle;
        else
            least = middle + 1;
    }
    assign(s, *in_float, lnx_max(*in_float, kept));
    return LNX_OK;
}

/* Gives each of the worst layers that has more than a precision that one, if the target holds. */
static lnx_status lower_each(search *s, size_t kept, lnx_precision precision, lnx_error *error)
{
    while (kept-- > 0) {
        lnx_quantized_layer *layer = s->ranked[kept].layer;
        const lnx_precision former = layer->precision;
        if (former <= precision || (precision == LNX_PRECISION_WIDE && !layer->can_widen))
            continue;
        layer->precision = precision;
        bool reaches;
        LNX_TRY(check(s, &reaches, error));
        layer->precision = reaches ? precision : former;
    }
    return LNX_OK;
}

/* A model that is all in float is no result, so the best has its least harmful layer quantized. */
static lnx_status search_ranked(search *s, bool is_exhaustive, double narrow_sqnr, lnx_error *error)
{
    size_t kept = s->count - 1;
    bool reaches;
    assign(s, kept, kept);
    LNX_TRY(check(s, &reaches, error));
    if (reaches) {
        LNX_TRY(bisect(s, 1, &kept, 0, error));
    } else if (s->ranked[kept].layer->can_widen) {
        assign(s, kept++, s->count);
        LNX_TRY(check(s, &reaches, error));
    }
    if (!reaches)
        return lnx_fail(error, LNX_UNSUPPORTED,
                        "cannot reach %g dB: it reached %.1f dB with every layer quantized, and "
                        "%.1f dB with all but one in float",
                        s->trial->job->settings.min_sqnr, narrow_sqnr, s->trial->sqnr);
    if (!is_exhaustive) {
        size_t in_float = lnx_min(kept, s->count - 1);
        return s->can_widen ? bisect(s, 0, &in_float, kept, error) : LNX_OK;
    }
    s->expected_trials = s->trials + 2 * kept;
    LNX_TRY(lower_each(s, kept, LNX_PRECISION_NARROW, error));
    return lower_each(s, kept, LNX_PRECISION_WIDE, error);
}

lnx_status lnx_search_precisions(lnx_trial *t, lnx_error *error)
{
    lnx_quantize_job *job = t->job;
    const double narrow_sqnr = t->sqnr;
    search s = {t, .ranked = lnx_arena_alloc(&job->arena, job->layer_count, sizeof *s.ranked)};
    if (!s.ranked)
        return lnx_no_memory(error);
    for (size_t i = 0; i < job->layer_count; i++) {
        if (!job->layers[i].is_excluded)
            s.ranked[s.count++].layer = &job->layers[i];
        s.can_widen |= job->layers[i].can_widen;
    }
    if (!s.count || isnan(narrow_sqnr))
        return lnx_fail(error, LNX_UNSUPPORTED, "cannot reach %g dB: it has no %s",
                        job->settings.min_sqnr,
                        s.count ? "output that can be compared" : "layer to quantize");
    const bool is_exhaustive =
        (double)s.count * (double)lnx_model_bytes(job->onnx) < MAX_EXHAUSTIVE_WORK;
    s.expected_trials = is_exhaustive ? 2 * s.count : 0;
    for (size_t left = s.count; left; left /= 2)
        s.expected_trials += 2;
    LNX_TRY(rank(&s, is_exhaustive, error));
    return search_ranked(&s, is_exhaustive, narrow_sqnr, error);
}
