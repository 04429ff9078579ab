#include "command.h"

#include "print.h"
#include "progress.h"

#include <ctype.h>
#include <errno.h>
#include <float.h>
#include <math.h>
#include <stdarg.h>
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
    lnx_options_set_threads(settings, strtoull(text, &end, 10));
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

static int set_seconds(cli_arguments *a, const char *program, const char *text)
{
    char *end;
    a->seconds = strtod(text, &end);
    if (end != text && !*end && isfinite(a->seconds) && a->seconds >= 0)
        return CLI_GO_ON;
    return cli_wrong_usage(program, "--seconds needs 0 or more, not '%s'", text);
}

static int set_min_sqnr(cli_arguments *a, const char *program, const char *text)
{
    char *end;
    a->min_sqnr = strtod(text, &end);
    if (end == text || *end || !isfinite(a->min_sqnr))
        return cli_wrong_usage(program, "--min-sqnr needs a number of dB, not '%s'", text);
    if (a->min_sqnr == 0) /* The library takes 0 for none. */
        a->min_sqnr = DBL_MIN;
    return CLI_GO_ON;
}

/* Reads NAME=1x3x224x224, or NAME= for a scalar, and cuts the text down to the name. */
static int add_shape(cli_arguments *a, const char *program, char *text)
{
    char *sign = strrchr(text, '='), *cursor = sign;
    int64_t *dims = a->dims[a->shape_count];
    size_t rank = 0;
    errno = 0;
    while (cursor && *cursor == (rank ? 'x' : '=') && isdigit((unsigned char)cursor[1]) &&
           rank < CLI_MAX_RANK)
        dims[rank++] = strtoll(cursor + 1, &cursor, 10);
    if (!cursor || errno || (rank ? *cursor : sign[1]))
        return cli_wrong_usage(program, "--shape needs NAME=1x2x3, not '%s'", text);
    *sign = '\0';
    a->shapes[a->shape_count++] = (lnx_input_shape){text, rank, dims};
    return CLI_GO_ON;
}

static void print_help(const cli_help *help, bool reads_model)
{
    printf("%s  %-*sload a shared library that adds operators%s\n", help->text, help->width,
           "--plugin FILE", help->plugin_note ? help->plugin_note : "");
    if (reads_model)
        printf("  %-*smap the model's files; nothing may then write into them\n"
               "  %-*sset memory (bytes), time (seconds of a run), expansion or folding\n",
               help->width, "--map", help->width, "--limit NAME=N");
    printf("  %-*sprint this help\n\nExample:\n  %s\n", help->width, "-h, --help", help->example);
}

static bool value_is(const char *word)
{
    return strcmp(optarg, word) == 0;
}

/* Acts on what getopt_long gave. Returns CLI_GO_ON, or the exit status. */
static int take_option(const cli_command *command, int option, const char *program,
                       cli_arguments *a)
{
    lnx_error error;
    lnx_status status = LNX_OK;
    switch (option) {
    case 't':
        return set_threads(a->settings, program, optarg);
    case 'L':
        return set_limit(a->settings, program, optarg);
    case 's':
        return set_seconds(a, program, optarg);
    case 'S':
        return add_shape(a, program, optarg);
    case 'Q':
        return set_min_sqnr(a, program, optarg);
    case 'W':
        if (!value_is("int4") && !value_is("int8"))
            return cli_wrong_usage(program, "--weights needs int4 or int8, not '%s'", optarg);
        a->weight_bits = value_is("int4") ? 4 : 8;
        break;
    case 'D':
        a->data = optarg;
        break;
    case 'R':
        a->report = optarg;
        break;
    case 'M':
        lnx_options_set_mapping(a->settings, true);
        break;
    case 'r':
        lnx_options_set_reference(a->settings, true);
        break;
    case 'P':
        status = lnx_options_load_plugin(a->settings, optarg, &error);
        break;
    case 'O':
        status = lnx_options_add_output(a->settings, optarg, &error);
        break;
    case 'o':
        if (value_is("") && command->operands != CLI_CONVERSION)
            return cli_wrong_usage(program, "-o needs a directory");
        a->output = optarg;
        break;
    case 'f':
        if (!value_is("npy") && !value_is("pb"))
            return cli_wrong_usage(program, "--format needs npy or pb, not '%s'", optarg);
        a->format = optarg;
        break;
    case 'F':
        if (!value_is("text") && !value_is("markdown") && !value_is("json"))
            return cli_wrong_usage(program, "--format needs text, markdown or json, not '%s'",
                                   optarg);
        a->format = optarg;
        a->json = value_is("json");
        break;
    case 'i':
        if (!value_is("imported") && !value_is("optimized"))
            return cli_wrong_usage(program, "--ir needs imported or optimized, not '%s'", optarg);
        a->stage = optarg;
        break;
    case 'T':
        a->trace = optarg;
        break;
    case 'j':
        a->json = true;
        break;
    case 'd':
        a->dot = true;
        break;
    case 'p':
        a->profile = true;
        break;
    case 'h':
        print_help(command->help, command->operands != CLI_NO_MODEL);
        return CLI_DONE;
    default:
        return cli_wrong_usage(program, NULL);
    }
    return cli_check(status, &error) ? CLI_GO_ON : CLI_REFUSED;
}

static int parse_and_run(const cli_command *command, int argc, char **argv, cli_arguments *a)
{
    optind = 0;
    for (int option, status;
         (option = getopt_long(argc, argv, command->short_options, command->options, NULL)) != -1;)
        if ((status = take_option(command, option, argv[0], a)) != CLI_GO_ON)
            return status;
    if (a->json && (a->stage || a->dot))
        return cli_wrong_usage(argv[0], "--json goes with neither --ir nor --dot");
    a->model = argv[optind];
    a->files = argv + optind + 1;
    a->file_count = a->model ? (size_t)(argc - optind - 1) : 0;
    const cli_operands needs = command->operands;
    if (needs == CLI_NO_MODEL && a->model)
        return cli_wrong_usage(argv[0], "unexpected argument '%s'", a->model);
    if (needs == CLI_MODEL_AND_FILES && !a->model)
        return cli_wrong_usage(argv[0], "no model given");
    if ((needs == CLI_MODEL || needs == CLI_CONVERSION) && (!a->model || a->file_count))
        return cli_wrong_usage(argv[0], "it takes one model");
    if (needs == CLI_CONVERSION && (!a->output || !*a->output))
        return cli_wrong_usage(argv[0], "-o needs the file to write");
    return command->run(a) ? CLI_DONE : CLI_REFUSED;
}

int cli_run(const cli_command *command, int argc, char **argv)
{
    /* getopt_long starts its messages with argv[0]. */
    char program[64];
    snprintf(program, sizeof program, "lonnx %s", command->name);
    argv[0] = program;
    cli_arguments a = {.shapes = calloc((size_t)argc, sizeof *a.shapes),
                       .dims = calloc((size_t)argc, sizeof *a.dims),
                       .seconds = 2};
    int status = CLI_REFUSED;
    if (a.shapes && a.dims && lnx_options_create(&a.settings, NULL) == LNX_OK)
        status = parse_and_run(command, argc, argv, &a);
    else
        cli_refuse("out of memory");
    cli_progress_end();
    lnx_options_destroy(a.settings);
    free(a.shapes);
    free(a.dims);
    return status;
}
