/* lonnx inspect: describes a model without running it. */
#include "command.h"
#include "print.h"
#include "progress.h"
#include "synthetic.h"

#include <stdlib.h>
#include <string.h>

static const cli_help help = {
    "Usage: lonnx inspect MODEL [--shape NAME=DIMS]... [--json] [--ir STAGE] [--dot]\n"
    "                     [--plugin FILE]... [--limit NAME=N]... [--map]\n"
    "\n"
    "Prints a model's inputs, outputs, opsets, parameters, multiply-adds, kind of quantization\n"
    "and operators, and how many of its layers will run in integers. [!] marks a layer that is\n"
    "quantized but will run in float.\n"
    "\n"
    "  --shape NAME=DIMS  fix an input's shape, such as pixels=1x3x224x224\n"
    "  --json             print JSON, which lists every layer\n"
    "  --ir STAGE         print the IR instead: imported (before fusion) or optimized\n"
    "  --dot              print that IR's graph for Graphviz (default stage: optimized)\n",
    .width = 19, .example = "lonnx inspect net.onnx --ir imported --dot | dot -Tsvg > net.svg"};

/* parsed and shapes each have room for a shape from every argument. */
static int parse_and_inspect(int argc, char **argv, lnx_options *settings, cli_shape *parsed,
                             lnx_input_shape *shapes)
{
    static const struct option options[] = {
        {"shape", required_argument, NULL, 's'},
        {"json", no_argument, NULL, 'j'},
        {"ir", required_argument, NULL, 'i'},
        {"dot", no_argument, NULL, 'd'},
        CLI_SHARED_OPTIONS,
        {0},
    };
    lnx_view view = LNX_VIEW_SUMMARY;
    bool json = false, dot = false;
    size_t count = 0;
    for (int option, outcome; (option = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
        switch (option) {
        case 's':
            if (!cli_parse_shape(optarg, &parsed[count]))
                return cli_wrong_usage(argv[0], "--shape needs NAME=1x2x3, not '%s'", optarg);
            optarg[parsed[count].name_length] = '\0';
            shapes[count] = (lnx_input_shape){optarg, parsed[count].rank, parsed[count].dims};
            count++;
            break;
        case 'j':
            json = true;
            break;
        case 'i':
            view = strcmp(optarg, "imported") == 0 ? LNX_VIEW_IMPORTED_IR : LNX_VIEW_OPTIMIZED_IR;
            if (view == LNX_VIEW_OPTIMIZED_IR && strcmp(optarg, "optimized") != 0)
                return cli_wrong_usage(argv[0], "--ir needs imported or optimized, not '%s'",
                                       optarg);
            break;
        case 'd':
            dot = true;
            break;
        default:
            if ((outcome = cli_shared_option(option, argv[0], &help, settings)) != CLI_GO_ON)
                return outcome;
        }
    }
    if (dot)
        view = view == LNX_VIEW_IMPORTED_IR ? LNX_VIEW_IMPORTED_DOT : LNX_VIEW_OPTIMIZED_DOT;
    if (json && view != LNX_VIEW_SUMMARY)
        return cli_wrong_usage(argv[0], "--json goes with neither --ir nor --dot");
    if (argc - optind != 1)
        return cli_wrong_usage(argv[0], "it takes one model");

    lnx_error error;
    lnx_report report;
    cli_progress("compiling");
    if (!cli_check(lnx_inspect(argv[optind], settings, view, shapes, count, &report, &error),
                   &error))
        return CLI_REFUSED;
    cli_print_report(&report, json);
    return CLI_DONE;
}

static int inspect_main(int argc, char **argv, lnx_options *settings)
{
    cli_shape *parsed = calloc((size_t)argc, sizeof *parsed);
    lnx_input_shape *shapes = calloc((size_t)argc, sizeof *shapes);
    int status = CLI_REFUSED;
    if (parsed && shapes)
        status = parse_and_inspect(argc, argv, settings, parsed, shapes);
    else
        cli_refuse("out of memory");
    free(parsed);
    free(shapes);
    return status;
}

const cli_command cli_inspect_command = {"inspect", "describe a model, or draw its graph",
                                         inspect_main};
