/* lonnx compile: writes a file that opens without compiling. */
#include "command.h"
#include "print.h"
#include "progress.h"

static const cli_help help = {
    "Usage: lonnx compile MODEL -o OUT.lnx [--plugin FILE]... [--limit NAME=N]... [--map]\n"
    "\n"
    "Writes one file that every command takes in place of the model, and that opens without\n"
    "compiling. On another instruction set or release of lonnx it still opens, as slowly as the\n"
    "model itself; compiling OUT.lnx again there makes it fast. LONNX_ISA picks a lower set.\n"
    "\n"
    "  -o, --output FILE  the file to write; a failure leaves an existing one whole\n",
    .width = 19, .plugin_note = "; the file then has no plan",
    .example = "lonnx compile net.onnx -o net.lnx"};

static int compile_main(int argc, char **argv, lnx_options *settings)
{
    const char *output;
    int parsed = cli_parse_conversion(argc, argv, &help, settings, &output);
    if (parsed != CLI_GO_ON)
        return parsed;
    lnx_error error;
    cli_progress("compiling");
    lnx_status status = lnx_compile_file(argv[optind], output, settings, &error);
    return cli_check(status, &error) ? CLI_DONE : CLI_REFUSED;
}

const cli_command cli_compile_command = {"compile", "write a file that opens without compiling",
                                         compile_main};
