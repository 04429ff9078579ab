/* lonnx bench: times a model. */
#include "command.h"
#include "print.h"
#include "profile.h"
#include "progress.h"
#include "session.h"
#include "system.h"

#include <stdlib.h>

#define MAX_RUNS 1000000 /* A round figure, which keeps the list of times to 8 MB. */

static const cli_help help = {
    "Usage: lonnx bench MODEL [[NAME=]FILE...] [--shape NAME=DIMS]... [--threads N]\n"
    "                   [--seconds S] [--profile] [--json] [--trace FILE] [--plugin FILE]...\n"
    "                   [--output NAME]... [--limit NAME=N]... [--map]\n"
    "\n"
    "Times a model. Files are as for 'lonnx run'. Other inputs are made up: seeded values for\n"
    "floats and zeros for integers, with size 1 in each free dimension.\n"
    "\n"
    "  --shape NAME=DIMS  the shape of a made-up input, such as pixels=1x3x224x224\n"
    "  --output NAME      compute this tensor in place of the outputs, as for 'lonnx run'\n"
    "  --threads N        threads to use (default: 0, the cores that the process may use)\n"
    "  --seconds S        how long to repeat the run (default: 2), up to a million runs\n"
    "  --profile          also list each step's mean time and rate, and each kernel's total.\n"
    "                     [!] marks a step that missed its fast kernel\n"
    "  --json             print JSON\n"
    "  --trace FILE       write the steps of one more run as JSON, for ui.perfetto.dev\n",
    .width = 19,
    .example = "lonnx bench resnet50.onnx --shape pixels=8x3x224x224 --threads 2 --profile"};

/* What a benchmark measured. Times are in milliseconds. */
typedef struct timings {
    double load, first_run, median, min;
    size_t runs;
} timings;

static int ascending(const void *a, const void *b)
{
    double x = *(const double *)a, y = *(const double *)b;
    return (x > y) - (x < y);
}

static bool time_run(cli_session *session, double *milliseconds)
{
    double start = cli_now_ms();
    bool ran = cli_session_run(session);
    *milliseconds = cli_now_ms() - start;
    return ran;
}

static bool time_repeated_runs(cli_session *session, const cli_arguments *a, timings *t)
{
    double *times = malloc(MAX_RUNS * sizeof *times);
    if (!times)
        return cli_refuse("out of memory");
    lnx_context_set_profiling(session->context, a->profile);
    double deadline = cli_now_ms() + 1e3 * a->seconds;
    bool ran;
    do
        ran = time_run(session, &times[t->runs++]);
    while (ran && t->runs < MAX_RUNS && cli_now_ms() < deadline);
    qsort(times, t->runs, sizeof *times, ascending);
    t->median = (times[(t->runs - 1) / 2] + times[t->runs / 2]) / 2;
    t->min = times[0];
    free(times);
    return ran;
}

static bool print_text(const cli_session *session, const timings *t, bool profile)
{
    for (size_t i = 0; i < session->port_count; i++) {
        if (!session->inputs[i].tensor)
            continue;
        fputs("input      ", stdout);
        cli_print_signature(cli_session_port(session, i), session->inputs[i].tensor);
        putchar('\n');
    }
    printf("isa        %s\n", lnx_model_isa(session->model));
    printf("threads    %zu\n", lnx_model_threads(session->model));
    printf("load       %.3f ms\n", t->load);
    printf("first run  %.3f ms\n", t->first_run);
    printf("runs       %zu\n", t->runs);
    printf("median     %.3f ms\n", t->median);
    printf("min        %.3f ms\n", t->min);
    return !profile || cli_print_profile(session->context, t->runs);
}

static bool print_json(const cli_session *session, const timings *t, bool profile)
{
    printf("{\"isa\": \"%s\", \"threads\": %zu, \"load_ms\": %.6g, \"first_run_ms\": %.6g, "
           "\"runs\": %zu, \"median_ms\": %.6g, \"min_ms\": %.6g",
           lnx_model_isa(session->model), lnx_model_threads(session->model), t->load, t->first_run,
           t->runs, t->median, t->min);
    if (profile) {
        fputs(",\n \"steps\": ", stdout);
        cli_print_profile_json(session->context, t->runs);
    }
    puts("}");
    return true;
}

static bool bench(const cli_arguments *a)
{
    cli_session session;
    double start = cli_now_ms();
    bool done = cli_session_open(&session, a->model, a->settings);
    timings t = {.load = cli_now_ms() - start};
    cli_progress("timing");
    done = done && cli_session_load_inputs(&session, a->files, a->file_count) &&
           (!a->trace || cli_may_write(&session, a->trace)) &&
           cli_make_up_inputs(&session, a->shapes, a->shape_count) &&
           time_run(&session, &t.first_run) && time_repeated_runs(&session, a, &t);
    cli_progress_end();
    done = done && (a->json ? print_json : print_text)(&session, &t, a->profile) &&
           (!a->trace || cli_trace_run(&session, a->trace));
    cli_session_close(&session);
    return done;
}

static const struct option options[] = {
    {"shape", required_argument, NULL, 'S'},
    {"output", required_argument, NULL, 'O'},
    {"threads", required_argument, NULL, 't'},
    {"seconds", required_argument, NULL, 's'},
    {"profile", no_argument, NULL, 'p'},
    {"trace", required_argument, NULL, 'T'},
    {"json", no_argument, NULL, 'j'},
    CLI_SHARED_OPTIONS,
    {0},
};

const cli_command cli_bench_command = {
    "bench", "time a model, and each of its steps", &help, "h", options, CLI_MODEL_AND_FILES,
    bench};
