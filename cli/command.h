/* A subcommand is one file that defines a cli_command, and one row in main.c. */
#pragma once

#include <getopt.h>
#include <lonnx/lonnx.h>
#include <stdbool.h>
#include <stddef.h>

/* Exit statuses, and CLI_GO_ON for a command that has not finished. */
enum { CLI_GO_ON = -1, CLI_DONE = 0, CLI_REFUSED = 1, CLI_WRONG_USAGE = 2 };

typedef struct cli_command {
    const char *name;
    const char *summary;
    /* argv[0] is "lonnx NAME". settings start as the defaults. Returns the exit status. */
    int (*main)(int argc, char **argv, lnx_options *settings);
} cli_command;

/* What --help prints: the text, the lines for the shared options, and the example. */
typedef struct cli_help {
    const char *text;        /* Ends with the command's own options. */
    int width;               /* The width of the column of option names. */
    const char *plugin_note; /* Added to the line about --plugin, or NULL. */
    bool reads_no_model;     /* Leaves out --map and --limit. */
    const char *example;
} cli_help;

/* The rows of getopt_long's table that every command that reads a model has. */
/* clang-format off */
#define CLI_SHARED_OPTIONS                                                             \
    {"plugin", required_argument, NULL, 'P'}, {"limit", required_argument, NULL, 'L'}, \
    {"map", no_argument, NULL, 'M'}, {"help", no_argument, NULL, 'h'}
/* clang-format on */

/* Prints the message and where to find help. Returns CLI_WRONG_USAGE. The format is NULL where
 * getopt_long has said what is wrong. */
int cli_wrong_usage(const char *program, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* Acts on what getopt_long gave, unless it is a command's own option: 't' for --threads, 'P' for
 * --plugin, 'L' for --limit, 'M' for --map, 'h', or a mistake. Returns CLI_GO_ON, or the exit
 * status. */
int cli_shared_option(int option, const char *program, const cli_help *help, lnx_options *settings);

/* Parses "MODEL -o FILE" with the shared options, and leaves optind at the model. Returns
 * CLI_GO_ON, or the exit status. */
int cli_parse_conversion(int argc, char **argv, const cli_help *help, lnx_options *settings,
                         const char **output);
