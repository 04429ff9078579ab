/* lonnx compile: writes a file that opens without compiling. */
#include "command.h"
#include "print.h"
#include "progress.h"

static const char help[] =
    "Usage: lonnx compile MODEL -o OUT.lnx [--plugin FILE]...\n"
    "\n"
    "Writes one file that every command takes in place of the model, and that opens without\n"
    "compiling. On another instruction set or release of lonnx it still opens, as slowly as the\n"
    "model itself; compiling OUT.lnx again there makes it fast. LONNX_ISA picks a lower set.\n"
    "\n"
    "  -o, --output FILE  the file to write; a failure leaves an existing one whole\n"
    "  --plugin FILE      load a shared library that adds operators; the file then has no plan\n"
    "  -h, --help         print this help\n"
    "\n"
    "Example:\n"
    "  lonnx compile net.onnx -o net.lnx\n";

static int compile_main(int argc, char **argv, lnx_options *settings)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'},
        {"plugin", required_argument, NULL, 'P'},
        {"help", no_argument, NULL, 'h'},
        {0},
    };
    const char *output = "";
    for (int option; (option = getopt_long(argc, argv, "o:h", options, NULL)) != -1;) {
        switch (option) {
        case 'o':
            output = optarg;
            break;
        case 'P':
            if (!cli_load_plugin(settings, optarg))
                return CLI_REFUSED;
            break;
        case 'h':
            fputs(help, stdout);
            return CLI_DONE;
        default:
            return cli_wrong_usage(argv[0], NULL);
        }
    }
    if (argc - optind != 1)
        return cli_wrong_usage(argv[0], "it takes one model");
    if (!*output)
        return cli_wrong_usage(argv[0], "-o needs the file to write");
    lnx_error error;
    cli_progress("compiling");
    lnx_status status = lnx_compile_file(argv[optind], output, settings, &error);
    return cli_check(status, &error) ? CLI_DONE : CLI_REFUSED;
}

const cli_command cli_compile_command = {"compile", "write a file that opens without compiling",
                                         compile_main};
