#include "trace.h"

#include "print.h"

#include <stdlib.h>

/* Steps follow each other without a gap, so their times add up to where each begins. */
static bool write_events(FILE *file, const cli_session *session)
{
    double start = 0;
    fputs("{\"traceEvents\": [", file);
    for (size_t step = 0; step < lnx_model_step_count(lnx_context_model(session->context));
         step++) {
        double microseconds = 1e6 * lnx_context_step_seconds(session->context, step);
        const char *warning = lnx_context_step_warning(session->context, step);
        fprintf(
            file,
            "%s\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f, \"name\": ",
            step ? "," : "", start, microseconds);
        cli_print_json(file, lnx_model_step_kernel(lnx_context_model(session->context), step));
        fprintf(file, ", \"args\": {\"multiply_adds\": %.0f, \"source\": ",
                lnx_context_step_multiply_adds(session->context, step));
        cli_print_json(file, lnx_model_step_source(lnx_context_model(session->context), step));
        if (warning) {
            fputs(", \"warning\": ", file);
            cli_print_json(file, warning);
        }
        fputs("}}", file);
        start += microseconds + 0.002; /* Rounding must not make two events overlap. */
    }
    return fputs("\n]}\n", file) != EOF && !ferror(file);
}

bool cli_trace_run(cli_session *session, const char *path)
{
    lnx_context_set_profiling(session->context, true);
    if (!cli_session_run(session))
        return false;
    char *text = NULL;
    size_t size = 0;
    FILE *stream = open_memstream(&text, &size);
    bool is_whole = stream && write_events(stream, session);
    is_whole = stream && fclose(stream) == 0 && is_whole && text;
    lnx_error error;
    fflush(stdout); /* The path may be /dev/stdout. */
    bool is_written = is_whole ? cli_check(lnx_write_file(path, text, size, &error), &error)
                               : cli_refuse("out of memory");
    free(text);
    return is_written;
}
