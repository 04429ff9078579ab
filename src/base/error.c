#include "base/error.h"

#include <stdio.h>

#include "base/escape.h"

enum { CAPACITY = sizeof(((lnx_error *)0)->message) };

LNX_PRINTF(2, 0) static void append(lnx_error *error, const char *format, va_list arguments)
{
    char text[CAPACITY] = {0};
    vsnprintf(text, sizeof text, format, arguments);
    char *end = error->message + strlen(error->message);
    const char *last = error->message + CAPACITY - sizeof(lnx_escaped);
    for (lnx_string rest = {text, strlen(text)}; rest.size && end <= last;) {
        lnx_escaped next = lnx_take_escaped(&rest, LNX_SYNTAX_TERMINAL);
        end = lnx_stpcpy(end, next.text);
    }
}

void lnx_error_setv(lnx_error *error, const char *format, va_list arguments)
{
    if (!error)
        return;
    error->message[0] = '\0';
    append(error, format, arguments);
}

void lnx_error_set(lnx_error *error, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    lnx_error_setv(error, format, arguments);
    va_end(arguments);
}

void lnx_error_append(lnx_error *error, const char *format, ...)
{
    if (!error)
        return;
    va_list arguments;
    va_start(arguments, format);
    append(error, format, arguments);
    va_end(arguments);
}

void lnx_error_prefix(lnx_error *error, const char *format, ...)
{
    if (!error)
        return;
    lnx_error cause = *error;
    va_list arguments;
    va_start(arguments, format);
    lnx_error_setv(error, format, arguments);
    va_end(arguments);
    lnx_error_append(error, ": %s", cause.message);
}
