#include "base/error.h"

#include <stdio.h>
#include <string.h>

enum { CAPACITY = sizeof(((lnx_error *)0)->message) };

/* C0 controls and DEL, and both bytes of the C1 controls in UTF-8. */
static bool is_control(const unsigned char *text, size_t at)
{
    size_t lead = at > 0 && text[at - 1] == 0xC2 ? at - 1 : at;
    bool is_c1 = text[lead] == 0xC2 && text[lead + 1] >= 0x80 && text[lead + 1] <= 0x9F;
    return text[at] < 0x20 || text[at] == 0x7F || is_c1;
}

LNX_PRINTF(2, 0) static void append(lnx_error *error, const char *format, va_list arguments)
{
    unsigned char text[CAPACITY] = {0};
    vsnprintf((char *)text, sizeof text, format, arguments);
    size_t length = strlen(error->message);
    for (size_t i = 0; text[i] && length + sizeof "\\xff" < CAPACITY; i++) {
        if (is_control(text, i))
            length += (size_t)snprintf(error->message + length, sizeof "\\xff", "\\x%02x", text[i]);
        else
            error->message[length++] = (char)text[i];
    }
    error->message[length] = '\0';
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
