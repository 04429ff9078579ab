/* lonnx diff: finds the layer where a model loses its accuracy. */
#include "command.h"
#include "print.h"
#include "progress.h"
#include "session.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

static const cli_help help = {
    "Usage: lonnx diff MODEL [QUANTIZED] [[NAME=]FILE...] [--json] [--threads N]\n"
    "                  [--plugin FILE]... [--limit NAME=N]... [--map]\n"
    "\n"
    "Compares a model with its quantized form, layer by layer, and names the layer that loses\n"
    "the most by itself. With one model, compares the optimized run with the reference evaluator.\n"
    "Files are as for 'lonnx run'. QUANTIZED is known by ending in .onnx or .lnx.\n"
    "\n"
    "  SNR dB   the signal-to-noise ratio at the layer's end, with all that it inherited\n"
    "  own dB   the same when both forms of the layer are given equal inputs\n"
    "  clipped  the share of the float values that lie outside the quantized range\n"
    "\n"
    "  --json         print JSON\n"
    "  --threads N    threads to use (default: 0, the cores that the process may use)\n",
    .width = 15, .example = "lonnx diff net.onnx net_int8.onnx photos.npy"};

/* The extension is in lower case, and the path's may be in any. */
static bool has_extension(const char *path, const char *extension)
{
    const char *own = strrchr(path, '.');
    while (own && *own && tolower((unsigned char)*own) == *extension)
        own++, extension++;
    return own && !*own && !*extension;
}

static bool names_model(const char *path)
{
    return has_extension(path, ".onnx") || has_extension(path, ".lnx");
}

static int show_stage(void *user, const char *stage)
{
    (void)user;
    cli_progress(stage);
    return 0;
}

static bool compare(const cli_session *session, const cli_arguments *a, const char *other)
{
    for (size_t i = 0; i < session->input_count; i++)
        if (!session->inputs[i].tensor)
            return cli_refuse("%s: missing input \"%s\"", a->model, cli_session_name(session, i));
    for (size_t i = session->input_count; i < session->port_count; i++)
        if (session->inputs[i].tensor)
            return cli_refuse("%s: diff cannot override the initializer \"%s\"", a->model,
                              cli_session_name(session, i));
    const lnx_tensor **inputs = calloc(session->input_count + 1, sizeof(lnx_tensor *));
    if (!inputs)
        return cli_refuse("out of memory");
    for (size_t i = 0; i < session->input_count; i++)
        inputs[i] = session->inputs[i].tensor;
    lnx_error error;
    lnx_report report;
    cli_progress("matching layers");
    lnx_status status = lnx_diff(a->model, other, a->settings, inputs, session->input_count,
                                 show_stage, NULL, &report, &error);
    free(inputs);
    if (status == LNX_OK)
        cli_print_report(&report, a->json);
    return cli_check(status, &error);
}

static bool diff(const cli_arguments *a)
{
    const bool has_other = a->file_count && names_model(a->files[0]);
    cli_session session;
    bool done =
        cli_session_open(&session, a->model, a->settings) &&
        cli_session_load_inputs(&session, a->files + has_other, a->file_count - has_other) &&
        compare(&session, a, has_other ? a->files[0] : NULL);
    cli_session_close(&session);
    return done;
}

static const struct option options[] = {{"json", no_argument, NULL, 'j'},
                                        {"threads", required_argument, NULL, 't'},
                                        CLI_SHARED_OPTIONS,
                                        {0}};

const cli_command cli_diff_command = {
    "diff", "find the layer that loses the most accuracy", &help, "h", options, CLI_MODEL_AND_FILES,
    diff};
