#include "profile.h"

#include "print.h"

#include <stdlib.h>
#include <string.h>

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

static void print_step(const cli_session *session, size_t step, double milliseconds)
{
    const char *source = lnx_model_step_source(lnx_context_model(session->context), step);
    const char *warning = lnx_context_step_warning(session->context, step);
    double work = lnx_context_step_multiply_adds(session->context, step);
    printf("%5zu %10.4f ", step, milliseconds);
    if (work > 0 && milliseconds > 0)
        printf("%8.1f", work / milliseconds / 1e6);
    else
        printf("%8s", "");
    printf("  %-24s ", lnx_model_step_kernel(lnx_context_model(session->context), step));
    cli_print_escaped(stdout, source, strlen(source));
    if (warning)
        printf("  [!] %s", warning);
    putchar('\n');
}

bool cli_print_profile(const cli_session *session, size_t runs)
{
    size_t step_count = lnx_model_step_count(lnx_context_model(session->context)), kernel_count = 0;
    if (!step_count)
        return true;
    kernel_total *totals = calloc(step_count, sizeof *totals);
    if (!totals)
        return cli_refuse("out of memory");

    printf("\n%5s %10s %8s  %-24s %s\n", "step", "ms", "GMAC/s", "kernel", "source");
    for (size_t step = 0; step < step_count; step++) {
        const char *kernel = lnx_model_step_kernel(lnx_context_model(session->context), step);
        double milliseconds = 1e3 * lnx_context_step_seconds(session->context, step) / (double)runs;
        print_step(session, step, milliseconds);

        size_t i = 0;
        while (i < kernel_count && strcmp(totals[i].kernel, kernel) != 0)
            i++;
        if (i == kernel_count)
            totals[kernel_count++].kernel = kernel;
        totals[i].steps++;
        totals[i].milliseconds += milliseconds;
    }
    print_totals(totals, kernel_count);
    free(totals);
    return true;
}

void cli_print_profile_json(const cli_session *session, size_t runs)
{
    putchar('[');
    for (size_t step = 0; step < lnx_model_step_count(lnx_context_model(session->context));
         step++) {
        printf("%s\n  {\"kernel\": \"%s\", \"ms\": %.6g, \"macs\": %.0f, \"source\": ",
               step ? "," : "", lnx_model_step_kernel(lnx_context_model(session->context), step),
               1e3 * lnx_context_step_seconds(session->context, step) / (double)runs,
               lnx_context_step_multiply_adds(session->context, step));
        cli_print_json(stdout, lnx_model_step_source(lnx_context_model(session->context), step));
        fputs(", \"warning\": ", stdout);
        cli_print_json(stdout, lnx_context_step_warning(session->context, step));
        putchar('}');
    }
    putchar(']');
}
