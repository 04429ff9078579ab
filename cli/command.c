#include "command.h"

#include "print.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

int cli_wrong_usage(const char *program, const char *format, ...)
{
    if (format) {
        va_list arguments;
        va_start(arguments, format);
        fprintf(stderr, "%s: ", program);
        vfprintf(stderr, format, arguments);
        fputc('\n', stderr);
        va_end(arguments);
    }
    fprintf(stderr, "Try '%s --help'.\n", program);
    return CLI_WRONG_USAGE;
}

static int set_threads(lnx_options *settings, const char *program, const char *text)
{
    char *end;
    errno = 0;
    lnx_options_set_threads(settings, strtoul(text, &end, 10));
    if (isdigit((unsigned char)*text) && !*end && !errno)
        return CLI_GO_ON;
    return cli_wrong_usage(program, "--threads needs a whole number, not '%s'", text);
}

static int set_limit(lnx_options *settings, const char *program, const char *text)
{
    static const char *const names[] = {[LNX_LIMIT_MEMORY] = "memory=",
                                        [LNX_LIMIT_TIME] = "time=",
                                        [LNX_LIMIT_EXPANSION] = "expansion=",
                                        [LNX_LIMIT_FOLDING] = "folding="};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        size_t length = strlen(names[i]);
        if (strncmp(text, names[i], length) != 0)
            continue;
        char *end;
        double value = strtod(text + length, &end);
        if (text[length] && !*end && !lnx_options_set_limit(settings, (lnx_limit)i, value, NULL))
            return CLI_GO_ON;
    }
    return cli_wrong_usage(program,
                           "--limit needs memory, time, expansion or folding, and a number, as in "
                           "memory=2e9, not '%s'",
                           text);
}

static void print_help(const cli_help *help)
{
    printf("%s  %-*sload a shared library that adds operators%s\n", help->text, help->width,
           "--plugin FILE", help->plugin_note ? help->plugin_note : "");
    if (!help->reads_no_model)
        printf("  %-*smap the model's files; nothing may then write into them\n"
               "  %-*sset memory (bytes), time (seconds of a run), expansion or folding\n",
               help->width, "--map", help->width, "--limit NAME=N");
    printf("  %-*sprint this help\n\nExample:\n  %s\n", help->width, "-h, --help", help->example);
}

int cli_shared_option(int option, const char *program, const cli_help *help, lnx_options *settings)
{
    lnx_error error;
    switch (option) {
    case 't':
        return set_threads(settings, program, optarg);
    case 'L':
        return set_limit(settings, program, optarg);
    case 'M':
        lnx_options_set_mapping(settings, true);
        return CLI_GO_ON;
    case 'P':
        return cli_check(lnx_options_load_plugin(settings, optarg, &error), &error) ? CLI_GO_ON
                                                                                    : CLI_REFUSED;
    case 'h':
        print_help(help);
        return CLI_DONE;
    default:
        return cli_wrong_usage(program, NULL);
    }
}

int cli_parse_conversion(int argc, char **argv, const cli_help *help, lnx_options *settings,
                         const char **output)
{
    static const struct option options[] = {
        {"output", required_argument, NULL, 'o'}, CLI_SHARED_OPTIONS, {0}};
    *output = "";
    for (int option, status; (option = getopt_long(argc, argv, "o:h", options, NULL)) != -1;) {
        if (option == 'o')
            *output = optarg;
        else if ((status = cli_shared_option(option, argv[0], help, settings)) != CLI_GO_ON)
            return status;
    }
    if (argc - optind != 1)
        return cli_wrong_usage(argv[0], "it takes one model");
    return **output ? CLI_GO_ON : cli_wrong_usage(argv[0], "-o needs the file to write");
}
