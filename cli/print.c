#include "print.h"

#include "progress.h"

#include <inttypes.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

void cli_print_text(FILE *stream, const char *text)
{
    lnx_write_escaped(stream, text, strlen(text), LNX_SYNTAX_TERMINAL);
}

void cli_print_json(FILE *stream, const char *text)
{
    if (!text) {
        fputs("null", stream);
        return;
    }
    fputc('"', stream);
    lnx_write_escaped(stream, text, strlen(text), LNX_SYNTAX_JSON);
    fputc('"', stream);
}

void cli_print_signature(const lnx_port *port, const lnx_tensor *tensor)
{
    cli_print_text(stdout, lnx_port_name(port));
    printf(": %s[", lnx_dtype_name(lnx_tensor_dtype(tensor)));
    for (size_t axis = 0; axis < lnx_tensor_rank(tensor); axis++)
        printf("%s%" PRId64, axis ? ", " : "", lnx_tensor_dims(tensor)[axis]);
    putchar(']');
}

void cli_print_report(const lnx_report *report, bool json)
{
    cli_progress_end();
    fputs(json ? report->json : report->text, stdout);
    free(report->text);
    free(report->json);
}

bool cli_refuse(const char *format, ...)
{
    char message[2 * sizeof(lnx_error)];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);

    cli_progress_end();
    fputs("lonnx: ", stderr);
    cli_print_text(stderr, message);
    fputc('\n', stderr);
    return false;
}

bool cli_check(lnx_status status, const lnx_error *error)
{
    return status == LNX_OK || cli_refuse("%s", error->message);
}

void cli_print_warning(void *user, const char *message)
{
    (void)user;
    cli_refuse("warning: %s", message);
}
