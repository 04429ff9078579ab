#include "profile.h"

#include "print.h"
#include "system.h"

#include <stdlib.h>
#include <string.h>

typedef struct step_profile {
    const char *kernel, *source, *warning;
    double seconds, multiply_adds;
} step_profile;

static size_t step_count(const lnx_context *context)
{
    return lnx_model_step_count(lnx_context_model(context));
}

static step_profile profile_of(const lnx_context *context, size_t step)
{
    const lnx_model *model = lnx_context_model(context);
    return (step_profile){lnx_model_step_kernel(model, step), lnx_model_step_source(model, step),
                          lnx_context_step_warning(context, step),
                          lnx_context_step_seconds(context, step),
                          lnx_context_step_multiply_adds(context, step)};
}

typedef struct kernel_total {
    const char *kernel;
    size_t steps;
    double milliseconds;
} kernel_total;

static int slowest_first(const void *a, const void *b)
{
    const kernel_total *x = a, *y = b;
    return (x->milliseconds < y->milliseconds) - (x->milliseconds > y->milliseconds);
}

static void print_totals(kernel_total *totals, size_t count)
{
    double sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += totals[i].milliseconds;
    qsort(totals, count, sizeof *totals, slowest_first);
    printf("\n%5s %10s %6s  %s\n", "steps", "ms", "share", "kernel");
    for (size_t i = 0; i < count; i++)
        printf("%5zu %10.4f %5.1f%%  %s\n", totals[i].steps, totals[i].milliseconds,
               sum > 0 ? 100 * totals[i].milliseconds / sum : 0, totals[i].kernel);
}

static void print_step(size_t step, step_profile p, double milliseconds)
{
    printf("%5zu %10.4f ", step, milliseconds);
    if (p.multiply_adds > 0 && milliseconds > 0)
        printf("%8.1f", p.multiply_adds / milliseconds / 1e6);
    else
        printf("%8s", "");
    printf("  %-24s ", p.kernel);
    cli_print_text(stdout, p.source);
    if (p.warning)
        printf("  [!] %s", p.warning);
    putchar('\n');
}

bool cli_print_profile(const lnx_context *context, size_t runs)
{
    if (!step_count(context))
        return true;
    kernel_total *totals = calloc(step_count(context), sizeof *totals);
    if (!totals)
        return cli_refuse("out of memory");

    size_t kernel_count = 0;
    printf("\n%5s %10s %8s  %-24s %s\n", "step", "ms", "GMAC/s", "kernel", "source");
    for (size_t step = 0; step < step_count(context); step++) {
        step_profile p = profile_of(context, step);
        double milliseconds = 1e3 * p.seconds / (double)runs;
        print_step(step, p, milliseconds);

        size_t i = 0;
        while (i < kernel_count && strcmp(totals[i].kernel, p.kernel) != 0)
            i++;
        if (i == kernel_count)
            totals[kernel_count++].kernel = p.kernel;
        totals[i].steps++;
        totals[i].milliseconds += milliseconds;
    }
    print_totals(totals, kernel_count);
    free(totals);
    return true;
}

void cli_print_profile_json(const lnx_context *context, size_t runs)
{
    putchar('[');
    for (size_t step = 0; step < step_count(context); step++) {
        step_profile p = profile_of(context, step);
        printf("%s\n  {\"kernel\": \"%s\", \"ms\": %.6g, \"macs\": %.0f, \"source\": ",
               step ? "," : "", p.kernel, 1e3 * p.seconds / (double)runs, p.multiply_adds);
        cli_print_json(stdout, p.source);
        fputs(", \"warning\": ", stdout);
        cli_print_json(stdout, p.warning);
        putchar('}');
    }
    putchar(']');
}

/* Steps follow each other without a gap, so their times add up to where each begins. */
static void write_events(FILE *file, const void *context)
{
    double start = 0;
    fputs("{\"traceEvents\": [", file);
    for (size_t step = 0; step < step_count(context); step++) {
        step_profile p = profile_of(context, step);
        double microseconds = 1e6 * p.seconds;
        fprintf(file, "%s\n{\"ph\": \"X\", \"pid\": 1, \"tid\": 1, ", step ? "," : "");
        fprintf(file, "\"ts\": %.3f, \"dur\": %.3f, \"name\": ", start, microseconds);
        cli_print_json(file, p.kernel);
        fprintf(file, ", \"args\": {\"multiply_adds\": %.0f, \"source\": ", p.multiply_adds);
        cli_print_json(file, p.source);
        if (p.warning) {
            fputs(", \"warning\": ", file);
            cli_print_json(file, p.warning);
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
    size_t size;
    char *text = cli_capture(write_events, session->context, &size);
    lnx_error error;
    fflush(stdout); /* The path may be /dev/stdout. */
    bool is_written = text ? cli_check(lnx_write_file(path, text, size, &error), &error)
                           : cli_refuse("out of memory");
    free(text);
    return is_written;
}
