#include "base/escape.h"

#include "base/utf8.h"

lnx_escaped lnx_take_escaped(lnx_string *text, lnx_syntax syntax)
{
    const char *bytes = text->data;
    const uint32_t character = lnx_take_character(text);
    const size_t size = (size_t)(text->data - bytes);
    /* Terminals also obey U+0080 to U+009F. */
    const bool is_control = character < 0x20 || (character >= 0x7F && character < 0xA0);
    const bool is_stray = size == 1 && character >= 0x80, is_quoted = syntax != LNX_SYNTAX_TERMINAL;
    lnx_escaped out = {""};
    if (is_control && syntax == LNX_SYNTAX_JSON) {
        snprintf(out.text, sizeof out.text, "\\u%04x", (unsigned)character);
    } else if (is_control || is_stray) {
        for (size_t i = 0, at = 0; i < size; i++)
            at += (size_t)snprintf(out.text + at, sizeof out.text - at, "%s\\x%02x",
                                   is_quoted ? "\\" : "", (uint8_t)bytes[i]);
    } else if (is_quoted && (character == '"' || character == '\\')) {
        out = (lnx_escaped){{'\\', *bytes}};
    } else if (syntax == LNX_SYNTAX_DOT && character == '&') {
        out = (lnx_escaped){"&#38;"};
    } else {
        memcpy(out.text, bytes, size);
    }
    return out;
}

void lnx_write_escaped(FILE *stream, const char *text, size_t size, lnx_syntax syntax)
{
    for (lnx_string rest = {text, size}; rest.size;) {
        lnx_escaped next = lnx_take_escaped(&rest, syntax);
        fputs(next.text, stream);
    }
}
