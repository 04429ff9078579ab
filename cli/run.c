/* lonnx run: runs a model once, and writes or summarises its outputs. */
#include "command.h"
#include "folder.h"
#include "print.h"
#include "progress.h"

#include <string.h>

static const cli_help help = {
    "Usage: lonnx run MODEL [[NAME=]FILE...] [-o DIR] [--format npy|pb] [--threads N]\n"
    "                 [--output NAME]... [--reference] [--plugin FILE]... [--limit NAME=N]... "
    "[--map]\n"
    "\n"
    "Runs a model once. Each FILE is NumPy's .npy or .npz, or an ONNX TensorProto. Without NAME=,\n"
    "it goes to the inputs whose names it holds, or else to input N if it is called input_N. The\n"
    "rest fill the other inputs in order, and then override the initializers that are inputs too.\n"
    "Write ./a=b.npy for a path that looks like a name.\n"
    "Sequences, optionals and maps are always SequenceProto, OptionalProto and MapProto files.\n"
    "\n"
    "  -o DIR            write output N to DIR/output_N.npy or .pb, and create DIR if need be.\n"
    "                    Other files there with such names are removed\n"
    "                    (default: print a summary of each output)\n"
    "  --output NAME     give this tensor, which may be an inner one, in place of the outputs\n"
    "  --format npy|pb   the files' format (default: npy, which cannot hold every type)\n"
    "  --threads N       threads to use (default: 0, the cores that the process may use)\n"
    "  --reference       use the slow reference evaluator, to check a result\n",
    .width = 18,
    .example = "lonnx run bert.onnx input_ids=ids.npy attention_mask=mask.npy -o results"};

static bool run(const cli_arguments *a)
{
    cli_session session;
    const cli_folder folder = {a->output, a->format && strcmp(a->format, "pb") == 0, &session};
    bool done = cli_session_open(&session, a->model, a->settings) &&
                cli_session_load_inputs(&session, a->files, a->file_count) &&
                (!a->output || cli_folder_check(&folder));
    cli_progress("running");
    done = done && cli_session_run(&session);
    cli_progress_end();
    if (done && a->output)
        done = cli_folder_save(&folder);
    else if (done)
        for (size_t i = 0; i < lnx_model_output_count(session.model); i++)
            cli_print_summary(lnx_model_output(session.model, i),
                              lnx_context_output(session.context, i));
    cli_session_close(&session);
    return done;
}

static const struct option options[] = {
    {"output", required_argument, NULL, 'O'},
    {"format", required_argument, NULL, 'f'},
    {"threads", required_argument, NULL, 't'},
    {"reference", no_argument, NULL, 'r'},
    CLI_SHARED_OPTIONS,
    {0},
};

const cli_command cli_run_command = {
    "run", "run a model once, on inputs from files", &help, "o:h", options, CLI_MODEL_AND_FILES,
    run};
