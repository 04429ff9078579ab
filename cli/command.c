#include "command.h"

#include "print.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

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

bool cli_set_threads(lnx_options *settings, const char *program, const char *text)
{
    char *end;
    errno = 0;
    lnx_options_set_threads(settings, strtoul(text, &end, 10));
    if (isdigit((unsigned char)*text) && !*end && !errno)
        return true;
    cli_wrong_usage(program, "--threads needs a whole number, not '%s'", text);
    return false;
}

bool cli_load_plugin(lnx_options *settings, const char *path)
{
    lnx_error error;
    return cli_check(lnx_options_load_plugin(settings, path, &error), &error);
}
