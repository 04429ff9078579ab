/* lonnx run: runs a model once, and writes or summarises its outputs. */
#include "command.h"
#include "folder.h"
#include "print.h"
#include "progress.h"
#include "session.h"
#include "summary.h"

#include <string.h>

static const cli_help help = {
    "Usage: lonnx run MODEL [[NAME=]FILE...] [-o DIR] [--format npy|pb] [--threads N]\n"
    "                 [--output NAME]... [--reference] [--plugin FILE]... [--limit NAME=N]... "
    "[--map]\n"
    "\n"
    "Runs a model once. Each FILE is a NumPy .npy file or an ONNX TensorProto. Without NAME=,\n"
    "it goes to the input whose name it holds, or else to input N if it is called input_N. The\n"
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

static void summarise_outputs(const cli_session *session)
{
    for (size_t i = 0; i < lnx_model_output_count(session->model); i++)
        cli_print_summary(lnx_model_output(session->model, i),
                          lnx_context_output(session->context, i));
}

static int run_main(int argc, char **argv, lnx_options *settings)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'O'},
        {"format", required_argument, NULL, 'f'},
        {"threads", required_argument, NULL, 't'},
        {"reference", no_argument, NULL, 'r'},
        CLI_SHARED_OPTIONS,
        {0},
    };
    const char *directory = NULL, *format = "npy";
    lnx_error error;
    for (int option, outcome; (option = getopt_long(argc, argv, "o:h", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            directory = optarg;
            if (!*directory)
                return cli_wrong_usage(argv[0], "-o needs a directory");
            break;
        case 'O':
            if (!cli_check(lnx_options_add_output(settings, optarg, &error), &error))
                return CLI_REFUSED;
            break;
        case 'f':
            format = optarg;
            if (strcmp(format, "npy") != 0 && strcmp(format, "pb") != 0)
                return cli_wrong_usage(argv[0], "--format needs npy or pb, not '%s'", format);
            break;
        case 'r':
            lnx_options_set_reference(settings, true);
            break;
        default:
            if ((outcome = cli_shared_option(option, argv[0], &help, settings)) != CLI_GO_ON)
                return outcome;
        }
    }
    if (optind == argc)
        return cli_wrong_usage(argv[0], "no model given");

    cli_session session;
    bool done = cli_session_open(&session, argv[optind], settings);
    const cli_sources sources = {session.model, argv + optind + 1, (size_t)(argc - optind - 1)};
    const cli_folder folder = {directory, strcmp(format, "pb") == 0, &sources};
    done = done && cli_session_load_inputs(&session, sources.arguments, sources.argument_count) &&
           (!directory || cli_folder_check(&folder));
    cli_progress("running");
    done = done && cli_session_run(&session);
    cli_progress_end();
    if (done && directory)
        done = cli_folder_save(&folder, session.context);
    else if (done)
        summarise_outputs(&session);
    cli_session_close(&session);
    return done ? CLI_DONE : CLI_REFUSED;
}

const cli_command cli_run_command = {"run", "run a model once, on inputs from files", run_main};
