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

static void print_warning(void *user, const char *message)
{
    (void)user;
    cli_refuse("warning: %s", message);
}

static int export_main(int argc, char **argv, lnx_options *settings)
{
    const char *output;
    int parsed = cli_parse_conversion(argc, argv, &help, settings, &output);
    if (parsed != CLI_GO_ON)
        return parsed;
    lnx_error error;
    cli_progress("exporting");
    lnx_status status = lnx_export(argv[optind], output, settings, print_warning, NULL, &error);
    return cli_check(status, &error) ? CLI_DONE : CLI_REFUSED;
}

const cli_command cli_export_command = {"export", "convert a model to standard ONNX", export_main};
