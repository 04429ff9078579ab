/* The quantizer's driver: checks the data, lets a method do its work, measures, and writes. */
#include <math.h>
#include <stdlib.h>

#include "api/source.h"
#include "onnx/write_model.h"
#include "os/folder.h"
#include "quantize/report.h"
#include "quantize/search.h"

enum { POOR_DB = 10 }; /* Below this, a model's answers often differ from the original's. */

typedef struct driver {
    const char *path, *out_path;
    lnx_onnx_model onnx;
    lnx_batches batches;
    lnx_quantize_job job;
    lnx_trial trial;
    lnx_error warning;
    lnx_report report;
} driver;

static lnx_status take_settings(lnx_quantize_settings *s, const lnx_quantize_settings *given,
                                lnx_error *error)
{
    if (given && given->size != sizeof *s)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "the settings' size must be %zu", sizeof *s);
    if (given)
        *s = *given;
    if (s->weight_bits && s->weight_bits != 4 && s->weight_bits != 8)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "weights take 4 or 8 bits, not %d",
                        s->weight_bits);
    if (!isfinite(s->min_sqnr))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "the least SQNR must be finite");
    if (s->min_sqnr != 0 && !s->data)
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "a least SQNR needs data to be measured on");
    return LNX_OK;
}

static lnx_status stop_listing(void *user, const char *name, lnx_error *error)
{
    (void)user, (void)name, (void)error;
    return LNX_CANCELLED;
}

/* A path that cannot be written is refused before the long work. */
static lnx_status check_target(const driver *d, const char *path, lnx_error *error)
{
    LNX_TRY(lnx_spare_inputs(d->onnx.source.paths, path, error));
    LNX_TRY(lnx_spare_inputs(d->batches.files, path, error));
    if (lnx_list_folder(path, stop_listing, NULL, NULL) == LNX_CANCELLED)
        return lnx_fail(error, LNX_IO_ERROR, "cannot write %s: it is a folder", path);
    char folder[LNX_MAX_PATH];
    snprintf(folder, sizeof folder, "%.*s.", lnx_folder_length(path), path);
    if (!lnx_get_file_id(folder, &(lnx_file_id){0}))
        return lnx_fail(error, LNX_IO_ERROR, "cannot write %s: there is no such folder", path);
    return LNX_OK;
}

static lnx_status spare_result(const driver *d, lnx_error *error)
{
    const char *report = d->job.settings.report;
    if (strcmp(report, d->out_path) == 0 ||
        lnx_find_file(&(lnx_path_list){d->out_path, NULL}, report))
        return lnx_fail(error, LNX_INVALID_ARGUMENT, "the report would overwrite %s", d->out_path);
    return LNX_OK;
}

/* The original is closed again afterwards, so that the method has its memory. */
static lnx_status prepare_data(driver *d, lnx_error *error)
{
    lnx_quantize_job *job = &d->job;
    lnx_batches *b = &d->batches;
    lnx_running *original = &d->trial.original;
    LNX_TRY(lnx_running_open(original, job, &d->onnx, error));
    LNX_TRY(lnx_batches_open(b, job->settings.data, original->context, error));
    LNX_TRY(check_target(d, d->out_path, error));
    if (job->settings.report) {
        LNX_TRY(check_target(d, job->settings.report, error));
        LNX_TRY(spare_result(d, error));
    }
    for (size_t i = 0; i < b->count; i++) {
        LNX_TRY(lnx_report_progress(job, "checking the data", i, b->count, error));
        LNX_TRY(lnx_read_batch(b, i, &(const lnx_map *){0}, error));
    }
    if (b->count)
        LNX_TRY(lnx_hold_back(b, original->context, error));
    else
        lnx_make_up_batch(b, original->context);
    job->batch_count = b->calibration_count;
    lnx_running_close(original);
    return LNX_OK;
}

/* Sets the warning, and fails if it is of a poor result that nobody would hear of. */
static lnx_status judge(driver *d, lnx_error *error)
{
    const lnx_quantize_settings *s = &d->job.settings;
    const double sqnr = d->trial.sqnr;
    bool is_changed = false;
    for (size_t i = 0; i < d->job.layer_count; i++)
        is_changed |= d->job.layers[i].precision != LNX_PRECISION_FLOAT;
    if (!is_changed)
        lnx_error_set(&d->warning, "the model has no float layer to quantize");
    if (!(sqnr < POOR_DB))
        return LNX_OK;
    if (!s->data) {
        lnx_error_set(&d->warning,
                      "the fidelity is %.1f dB on made-up inputs, below %d dB. That is only a weak "
                      "sign, since real inputs may fare better: give data to have it measured",
                      sqnr, POOR_DB);
        return LNX_OK;
    }
    lnx_error_set(
        &d->warning,
        "the fidelity is only %.1f dB, below %d dB: the model may be ruined. Ask for more "
        "with --min-sqnr",
        sqnr, POOR_DB);
    if (!s->warn && s->min_sqnr == 0)
        return lnx_fail(error, LNX_UNSUPPORTED, "%s", d->warning.message);
    return LNX_OK;
}

static lnx_status make_result(driver *d, lnx_error *error)
{
    lnx_quantize_job *job = &d->job;
    lnx_trial *t = &d->trial;
    LNX_TRY(lnx_report_progress(job, "reading", 0, 1, error));
    LNX_TRY(lnx_read_file(&d->onnx, d->path, job->options, error));
    job->threads = d->onnx.source.threads;
    LNX_TRY(prepare_data(d, error));
    LNX_TRY(t->method->prepare(job, error));
    const size_t first = lnx_first_measured(&d->batches), end = d->batches.count;
    LNX_TRY(lnx_try(t, first, end, "measuring", error));
    if (job->settings.min_sqnr != 0 && !(t->sqnr >= job->settings.min_sqnr)) {
        LNX_TRY(lnx_search_precisions(t, error));
        LNX_TRY(lnx_try(t, first, end, "measuring", error));
    }
    LNX_TRY(judge(d, error));
    lnx_outcome outcome = {t,
                           lnx_onnx_encoded_size(&t->rewritten),
                           {NAN, NAN},
                           *d->warning.message ? d->warning.message : NULL};
    if (end)
        LNX_TRY(lnx_time_both(t, end - 1, outcome.seconds, error));
    LNX_TRY(lnx_write_report(lnx_write_outcome, &outcome, &d->report, error));
    return lnx_report_progress(job, "writing", 0, 1, error);
}

static lnx_status quantize(driver *d, lnx_error *error)
{
    const lnx_quantize_settings *s = &d->job.settings;
    const lnx_status status = make_result(d, error);
    if (status == LNX_INVALID_INPUT) /* The message names the batch's file. */
        return status;
    if (status != LNX_OK)
        return lnx_fail_within(error, status, "%s", d->path);
    LNX_TRY(lnx_onnx_write_model(&d->trial.rewritten, d->out_path, LNX_PROTOBUF_LIMIT, error));
    if (*d->warning.message && s->warn)
        s->warn(s->user, d->warning.message);
    if (!s->report)
        return LNX_OK;
    LNX_TRY(spare_result(d, error)); /* Two spellings of a new file are only now seen to be one. */
    return lnx_write_file(s->report, d->report.json, strlen(d->report.json), error);
}

lnx_status lnx_quantize(const char *path, const char *out_path, const lnx_options *options,
                        const lnx_quantize_settings *settings, lnx_report *out, lnx_error *error)
{
    if (out)
        *out = (lnx_report){0};
    driver d = {
        .path = path,
        .out_path = out_path,
        .job = {.onnx = &d.onnx, .options = lnx_or_defaults(options), .batches = &d.batches},
        .trial.job = &d.job};
    LNX_TRY(take_settings(&d.job.settings, settings, error));
    d.trial.method = d.job.settings.weight_bits ? &lnx_weights_method : &lnx_int8_method;
    lnx_budget budget = {.limits = d.job.options->limits};
    lnx_status status = lnx_budget_enter(&budget, error);
    if (status == LNX_OK)
        status = quantize(&d, error);
    lnx_trial_close(&d.trial);
    if (d.trial.method->release)
        d.trial.method->release(&d.job);
    lnx_batches_close(&d.batches);
    lnx_arena_free(&d.job.arena);
    lnx_onnx_source_close(&d.onnx.source);
    if (status == LNX_OK && out) {
        *out = d.report;
    } else {
        free(d.report.text);
        free(d.report.json);
    }
    return lnx_budget_leave(&budget, status, error);
}
