/* A tensor at a glance. */
#include "print.h"

#include <inttypes.h>
#include <math.h>

#define SHOWN_ELEMENTS 10

static void print_elements(const lnx_tensor *tensor);

static void print_element(const lnx_tensor *tensor, size_t index)
{
    const void *data = lnx_tensor_data(tensor);
    switch (lnx_tensor_dtype(tensor)) {
    case LNX_STRING: {
        lnx_string string = ((const lnx_string *)data)[index];
        putchar('"');
        lnx_write_escaped(stdout, string.data, string.size, LNX_SYNTAX_TERMINAL);
        putchar('"');
        break;
    }
    case LNX_SEQUENCE:
    case LNX_OPTIONAL:
    case LNX_MAP:
        putchar('[');
        print_elements(((const lnx_tensor *const *)data)[index]);
        putchar(']');
        break;
    case LNX_COMPLEX64:
        printf("%g%+gi", ((const float *)data)[2 * index], ((const float *)data)[2 * index + 1]);
        break;
    case LNX_COMPLEX128:
        printf("%g%+gi", ((const double *)data)[2 * index], ((const double *)data)[2 * index + 1]);
        break;
    case LNX_INT64:
        printf("%" PRId64, ((const int64_t *)data)[index]);
        break;
    case LNX_UINT64:
        printf("%" PRIu64, ((const uint64_t *)data)[index]);
        break;
    case LNX_INT32:
    case LNX_UINT32:
        printf("%.0f", lnx_tensor_number(tensor, index));
        break;
    default:
        printf("%g", lnx_tensor_number(tensor, index));
    }
}

static void print_elements(const lnx_tensor *tensor)
{
    size_t count = lnx_tensor_count(tensor);
    for (size_t i = 0; i < count && i < SHOWN_ELEMENTS; i++) {
        fputs(i ? " " : "", stdout);
        print_element(tensor, i);
    }
    fputs(count > SHOWN_ELEMENTS ? " ..." : "", stdout);
}

/* Prints nothing for a tensor without real numbers. */
static void print_statistics(const lnx_tensor *tensor)
{
    double min = INFINITY, max = -INFINITY, sum = 0;
    size_t count = lnx_tensor_count(tensor), numbers = 0, max_index = 0;
    for (size_t i = 0; i < count; i++) {
        double value = lnx_tensor_number(tensor, i);
        if (isnan(value))
            continue;
        if (value < min)
            min = value;
        if (value > max || !numbers) {
            max = value;
            max_index = i;
        }
        sum += value;
        numbers++;
    }
    if (!numbers)
        return;
    printf("  min %g, mean %g, max %g at index %zu", min, sum / (double)numbers, max, max_index);
    if (numbers < count)
        printf(", %zu NaN", count - numbers);
    putchar('\n');
}

void cli_print_summary(const lnx_port *port, const lnx_tensor *tensor)
{
    size_t count = lnx_tensor_count(tensor);
    cli_print_signature(port, tensor);
    fputs(count ? "\n  " : "", stdout);
    print_elements(tensor);
    putchar('\n');
    if (count > SHOWN_ELEMENTS)
        print_statistics(tensor);
}
