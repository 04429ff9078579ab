/* The lonnx command: picks a subcommand. */
#include "command.h"
#include "print.h"
#include "system.h"

#include <errno.h>
#include <string.h>

extern const cli_command cli_run_command, cli_bench_command, cli_compile_command,
    cli_export_command, cli_check_command, cli_ops_command, cli_inspect_command, cli_diff_command,
    cli_quantize_command;

static const cli_command *const commands[] = {
    &cli_run_command,      &cli_bench_command,
    &cli_inspect_command,  &cli_diff_command,
    &cli_compile_command,  &cli_export_command,
    &cli_quantize_command, &cli_check_command,
    &cli_ops_command,      NULL,
};

static void print_help(void)
{
    puts("Usage: lonnx COMMAND [ARGUMENT...]\n"
         "       lonnx --help | --version\n"
         "\n"
         "Compiles and runs ONNX models.\n"
         "\n"
         "Commands:");
    for (size_t i = 0; commands[i]; i++)
        printf("  %-8s %s\n", commands[i]->name, commands[i]->summary);
    puts("\n"
         "'lonnx COMMAND --help' describes a command.\n"
         "LONNX_ISA=NAME caps the instruction set; a wrong name lists the right ones.\n"
         "Exit status: 0 done, 1 the model or an input was refused, 2 wrong usage.\n"
         "\n"
         "Example:\n"
         "  lonnx run net.onnx image.npy -o results");
}

static int dispatch(int argc, char **argv)
{
    static const struct option options[] = {
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'V'},
        {0},
    };
    switch (getopt_long(argc, argv, "+h", options, NULL)) {
    case -1:
        break;
    case 'h':
        print_help();
        return CLI_DONE;
    case 'V':
        printf("lonnx %s\n", lnx_version());
        return CLI_DONE;
    default:
        return cli_wrong_usage("lonnx", NULL);
    }
    if (optind >= argc)
        return cli_wrong_usage("lonnx", "no command given");
    for (size_t i = 0; commands[i]; i++) {
        if (strcmp(argv[optind], commands[i]->name) == 0)
            return cli_run(commands[i], argc - optind, argv + optind);
    }
    return cli_wrong_usage("lonnx", "unknown command '%s'", argv[optind]);
}

int cli_main(int argc, char **argv)
{
    int status = dispatch(argc, argv);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        cli_refuse("cannot write to standard output: %s", strerror(errno));
        return CLI_REFUSED;
    }
    return status;
}
