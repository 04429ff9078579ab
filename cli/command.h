/* A subcommand is one file that defines a cli_command, and one row in main.c. An option means the
 * same to every command that takes it, so command.c parses them all. */
#pragma once

#include <getopt.h>
#include <lonnx/tools.h>
#include <stdbool.h>

/* Exit statuses, and CLI_GO_ON for a command that has not finished. */
enum { CLI_GO_ON = -1, CLI_DONE = 0, CLI_REFUSED = 1, CLI_WRONG_USAGE = 2 };

#define CLI_MAX_RANK 64 /* Above the library's limit, which gives the better message. */

/* A parsed command line. The text of an option that was not given is NULL. */
typedef struct cli_arguments {
    const char *model;
    char **files; /* What follows the model. */
    size_t file_count;
    lnx_options *settings;
    lnx_input_shape *shapes;
    int64_t (*dims)[CLI_MAX_RANK]; /* What the shapes point to. */
    size_t shape_count;
    const char *output, *format, *stage, *trace, *data, *report;
    double seconds, min_sqnr;
    int weight_bits;
    bool json, dot, profile;
} cli_arguments;

/* What --help prints: the text, the lines for the shared options, and the example. */
typedef struct cli_help {
    const char *text;        /* Ends with the command's own options. */
    int width;               /* The width of the column of option names. */
    const char *plugin_note; /* Added to the line about --plugin, or NULL. */
    const char *example;
} cli_help;

/* What a command needs beside its options. CLI_CONVERSION is "MODEL -o FILE". */
typedef enum cli_operands {
    CLI_NO_MODEL,
    CLI_MODEL,
    CLI_CONVERSION,
    CLI_MODEL_AND_FILES
} cli_operands;

typedef struct cli_command {
    const char *name, *summary;
    const cli_help *help;
    const char *short_options;    /* As for getopt_long. */
    const struct option *options; /* Each gives a letter that take_option in command.c knows. */
    cli_operands operands;
    bool (*run)(const cli_arguments *arguments); /* Prints why, if it returns false. */
} cli_command;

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

/* Parses the arguments that follow argv[0], and runs the command. Returns the exit status. */
int cli_run(const cli_command *command, int argc, char **argv);
