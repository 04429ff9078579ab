#include "tools/writer.h"

#include <math.h>
#include <stdlib.h>

#include "base/elementary.h"
#include "base/error.h"
#include "base/escape.h"
#include "os/locales.h"
#include "os/text_stream.h"

lnx_status lnx_write_report(lnx_report_fn *write, const void *argument, lnx_report *out,
                            lnx_error *error)
{
    lnx_writer w = {0};
    lnx_text_stream text, json;
    lnx_host_locale host;
    LNX_TRY(lnx_enter_plain_locale(&host, error));
    w.text = lnx_text_stream_open(&text);
    w.json = lnx_text_stream_open(&json);
    lnx_status status = w.text && w.json ? write(&w, argument, error) : LNX_OK;
    lnx_report report = {lnx_text_stream_close(&text), lnx_text_stream_close(&json)};
    lnx_leave_plain_locale(&host);
    lnx_arena_free(&w.arena);
    if (status == LNX_OK && !w.lacks_memory && report.text && report.json) {
        *out = report;
        return LNX_OK;
    }
    free(report.text);
    free(report.json);
    return status == LNX_OK ? lnx_no_memory(error) : status;
}

static const char *escape(lnx_writer *w, const char *name, lnx_syntax syntax, const char *quote)
{
    lnx_string rest = {name, strlen(name)};
    char *start = lnx_arena_alloc(&w->arena, rest.size + 1, sizeof(lnx_escaped));
    w->lacks_memory |= !start;
    if (!start)
        return "";
    char *end = lnx_stpcpy(start, quote);
    while (rest.size) {
        lnx_escaped next = lnx_take_escaped(&rest, syntax);
        end = lnx_stpcpy(end, next.text);
    }
    lnx_stpcpy(end, quote);
    return start;
}

const char *lnx_for_text(lnx_writer *w, const char *name)
{
    return escape(w, name, LNX_SYNTAX_TERMINAL, "");
}

const char *lnx_for_json(lnx_writer *w, const char *name)
{
    return escape(w, name, LNX_SYNTAX_JSON, "\"");
}

const char *lnx_for_dot(lnx_writer *w, const char *name)
{
    return escape(w, name, LNX_SYNTAX_DOT, "");
}

double lnx_decibels(double signal, double noise)
{
    return noise == 0     ? INFINITY
           : isinf(noise) ? -INFINITY
                          : 10 * LNX_LOG10E * lnx_log(signal / noise);
}

void lnx_write_number(lnx_writer *w, const char *key, double number)
{
    if (isfinite(number))
        fprintf(w->json, ", \"%s\": %.6g", key, number);
    else /* JSON has no infinity, but readers take a number that is too large as one. */
        fprintf(w->json, ", \"%s\": %s", key,
                isnan(number) ? "null"
                : number > 0  ? "1e999"
                              : "-1e999");
}
