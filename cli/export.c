/* lonnx export: writes a model again with only standard operators. */
#include "command.h"
#include "print.h"
#include "progress.h"

static const cli_help help = {
    "Usage: lonnx export MODEL -o OUT.onnx [--plugin FILE]... [--limit NAME=N]... [--map]\n"
    "\n"
    "Writes the model with only standard ONNX operators, so that other runtimes can load it.\n"
    "Inputs, outputs and metadata stay as they are, and 8-bit weights stay 8-bit. Above 2 GB, the\n"
    "weights go to OUT.onnx.data. It warns where a rounding has no exact equivalent.\n"
    "\n"
    "  -o, --output FILE  the file to write; a failure leaves an existing one whole\n",
    .width = 19, .example = "lonnx export resnet_ascend.onnx -o resnet.onnx"};

static bool export_model(const cli_arguments *a)
{
    lnx_error error;
    cli_progress("exporting");
    return cli_check(lnx_export(a->model, a->output, a->settings, cli_print_warning, NULL, &error),
                     &error);
}

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'}, CLI_SHARED_OPTIONS, {0}};

const cli_command cli_export_command = {
    "export",    "convert a model to standard ONNX", &help, "o:h", options, CLI_CONVERSION,
    export_model};
