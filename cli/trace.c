#include "trace.h"

#include "print.h"

#include <errno.h>
#include <string.h>

/* Steps follow each other without a gap, so their times add up to where each begins. */
static void write_events(FILE *file, const cli_session *session)
{
    double start = 0;
    fputs("{\"traceEvents\": [", file);
    for (size_t step = 0; step < lnx_model_step_count(session->model); step++) {
        double microseconds = 1e6 * lnx_context_step_seconds(session->context, step);
        const char *warning = lnx_context_step_warning(session->context, step);
        fprintf(
            file,
            "%s\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, \"ts\": %.3f, \"dur\": %.3f, \"name\": ",
            step ? "," : "", start, microseconds);
        cli_print_json(file, lnx_model_step_kernel(session->model, step));
        fprintf(file, ", \"args\": {\"multiply_adds\": %.0f, \"source\": ",
                lnx_context_step_multiply_adds(session->context, step));
        cli_print_json(file, lnx_model_step_source(session->model, step));
        if (warning) {
            fputs(", \"warning\": ", file);
            cli_print_json(file, warning);
        }
        fputs("}}", file);
        start += microseconds + 0.002; /* Rounding must not make two events overlap. */
    }
    fputs("\n]}\n", file);
}

bool cli_trace_run(cli_session *session, const char *path)
{
    lnx_context_set_profiling(session->context, true);
    if (!cli_session_run(session))
        return false;
    FILE *file = fopen(path, "w");
    if (file) {
        write_events(file, session);
        bool failed = ferror(file);
        if (fclose(file) == 0 && !failed)
            return true;
    }
    return cli_refuse("cannot write %s: %s", path, strerror(errno));
}
