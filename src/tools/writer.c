#include "tools/writer.h"

#include <stdlib.h>
#include <string.h>

#include "base/error.h"
#include "base/locales.h"
#include "base/text_stream.h"

lnx_status lnx_write_report(lnx_report_fn *write, const void *argument, lnx_report *out,
                            lnx_error *error)
{
    lnx_writer w = {0};
    lnx_text_stream text, json;
    locale_t plain;
    LNX_TRY(lnx_plain_locale(&plain, error));
    locale_t former = uselocale(plain);
    w.text = lnx_text_stream_open(&text);
    w.json = lnx_text_stream_open(&json);
    lnx_status status = w.text && w.json ? write(&w, argument, error) : LNX_OK;
    lnx_report report = {lnx_text_stream_close(&text), lnx_text_stream_close(&json)};
    uselocale(former);
    lnx_arena_free(&w.arena);
    if (status == LNX_OK && !w.lacks_memory && report.text && report.json) {
        *out = report;
        return LNX_OK;
    }
    free(report.text);
    free(report.json);
    return status == LNX_OK ? lnx_no_memory(error) : status;
}

/* Terminals also obey U+0080 to U+009F, which count as control characters here. */
static const char *escape(lnx_writer *w, const char *name, const char *quote, const char *special,
                          const char *special_form, const char *control_form)
{
    enum { LONGEST = 8 };
    char *start = lnx_arena_alloc(&w->arena, strlen(name) + 1, LONGEST);
    w->lacks_memory |= !start;
    if (!start)
        return "";
    char *end = stpcpy(start, quote);
    for (const unsigned char *at = (const unsigned char *)name; *at; at++) {
        if (*at == 0xc2 && at[1] >= 0x80 && at[1] < 0xa0)
            end += snprintf(end, LONGEST, control_form, *++at);
        else if (*at < 0x20 || *at == 0x7f)
            end += snprintf(end, LONGEST, control_form, *at);
        else
            end += snprintf(end, LONGEST, strchr(special, *at) ? special_form : "%c", *at);
    }
    stpcpy(end, quote);
    return start;
}

const char *lnx_for_text(lnx_writer *w, const char *name)
{
    return escape(w, name, "", "", "", "\\x%02x");
}

const char *lnx_for_json(lnx_writer *w, const char *name)
{
    return escape(w, name, "\"", "\"\\", "\\%c", "\\u%04x");
}

const char *lnx_for_dot(lnx_writer *w, const char *name)
{
    const char *without_entities = escape(w, name, "", "&", "&#%d;", "\\x%02x");
    return escape(w, without_entities, "", "\"\\", "\\%c", "");
}
