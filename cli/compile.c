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

static bool compile(const cli_arguments *a)
{
    lnx_error error;
    cli_progress("compiling");
    return cli_check(lnx_compile_file(a->model, a->output, a->settings, &error), &error);
}

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'}, CLI_SHARED_OPTIONS, {0}};

const cli_command cli_compile_command = {
    "compile", "write a file that opens without compiling", &help, "o:h", options, CLI_CONVERSION,
    compile};
