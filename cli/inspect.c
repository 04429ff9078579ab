/* lonnx inspect: describes a model without running it. */
#include "command.h"
#include "print.h"
#include "progress.h"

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

static lnx_view view_for(const cli_arguments *a)
{
    if (a->stage && strcmp(a->stage, "imported") == 0)
        return a->dot ? LNX_VIEW_IMPORTED_DOT : LNX_VIEW_IMPORTED_IR;
    return a->dot ? LNX_VIEW_OPTIMIZED_DOT : a->stage ? LNX_VIEW_OPTIMIZED_IR : LNX_VIEW_SUMMARY;
}

static bool inspect(const cli_arguments *a)
{
    lnx_error error;
    lnx_report report;
    cli_progress("compiling");
    lnx_status status =
        lnx_inspect(a->model, a->settings, view_for(a), a->shapes, a->shape_count, &report, &error);
    if (status == LNX_OK)
        cli_print_report(&report, a->json);
    return cli_check(status, &error);
}

static const struct option options[] = {
    {"shape", required_argument, NULL, 'S'},
    {"json", no_argument, NULL, 'j'},
    {"ir", required_argument, NULL, 'i'},
    {"dot", no_argument, NULL, 'd'},
    CLI_SHARED_OPTIONS,
    {0},
};

const cli_command cli_inspect_command = {
    "inspect", "describe a model, or draw its graph", &help, "h", options, CLI_MODEL, inspect};
