/* A subcommand is one file that defines a cli_command, and one row in main.c. */
#ifndef LONNX_CLI_COMMAND_H
#define LONNX_CLI_COMMAND_H

#include <getopt.h>
#include <lonnx/lonnx.h>
#include <stdbool.h>
#include <stddef.h>

enum { CLI_GO_ON = -1, CLI_DONE = 0, CLI_REFUSED = 1, CLI_WRONG_USAGE = 2 };

typedef struct cli_command {
    const char *name;
    const char *summary;
    /* argv[0] is "lonnx NAME". settings start as the defaults. Returns the exit status. */
    int (*main)(int argc, char **argv, lnx_options *settings);
} cli_command;

#define CLI_LIMIT_HELP "set memory (bytes), time (seconds of a run), expansion or folding\n"

#define CLI_MAP_HELP "map the model's files; nothing may then write into them\n"

/* Prints the message and where to find help. Returns CLI_WRONG_USAGE. The format is NULL where
 * getopt_long has said what is wrong. */
int cli_wrong_usage(const char *program, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Acts on what getopt_long gave, unless it is a command's own option: 't' for --threads, 'P' for
 * --plugin, 'L' for --limit, 'M' for --map, 'h', or a mistake. Returns CLI_GO_ON, or the exit
 * status. */
int cli_shared_option(int option, const char *program, const char *help, lnx_options *settings);

/* Parses "MODEL -o FILE" with those options, and leaves optind at the model. Returns the same. */
int cli_parse_conversion(int argc, char **argv, const char *help, lnx_options *settings,
                         const char **output);

#endif
