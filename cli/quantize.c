/* lonnx quantize: writes a model again with integer weights, and says what that cost. */
#include "command.h"
#include "print.h"
#include "progress.h"

#include <lonnx/quantize.h>

static const cli_help help = {
    "Usage: lonnx quantize MODEL -o OUT.onnx [--data DIR] [--weights int4|int8] [--min-sqnr DB]\n"
    "                      [--report FILE] [--threads N] [--plugin FILE]... [--limit NAME=N]... "
    "[--map]\n"
    "\n"
    "Quantizes a model to int8: statically with data, and dynamically without. It holds some of "
    "the\n"
    "data back, and prints the fidelity on that, the size, the speed-up and the worst layers.\n"
    "\n"
    "  -o, --output FILE    the file to write; a failure leaves an existing one whole\n"
    "  --data DIR           an .npz file for each batch, as numpy.savez writes it, with arrays\n"
    "                       named as the inputs. For one input, .npy files serve too\n"
    "  --weights int4|int8  quantize only the weights, as for a language model\n"
    "  --min-sqnr DB        keep the fewest layers wider that reach this fidelity, or fail\n"
    "  --report FILE        write the results as JSON too\n"
    "  --threads N          threads to use (default: 0, the cores that the process may use)\n",
    .width = 21, .example = "lonnx quantize net.onnx --data batches -o net_int8.onnx"};

static int show_progress(void *user, const char *stage, double done)
{
    (void)user;
    cli_progress_bar(stage, done);
    return 0;
}

static bool quantize(const cli_arguments *a)
{
    const lnx_quantize_settings settings = {.size = sizeof settings,
                                            .data = a->data,
                                            .weight_bits = a->weight_bits,
                                            .min_sqnr = a->min_sqnr,
                                            .report = a->report,
                                            .warn = cli_print_warning,
                                            .progress = show_progress};
    lnx_error error;
    lnx_report report;
    const lnx_status status =
        lnx_quantize(a->model, a->output, a->settings, &settings, &report, &error);
    if (status == LNX_OK)
        cli_print_report(&report, false);
    return cli_check(status, &error);
}

static const struct option options[] = {
    {"output", required_argument, NULL, 'o'},
    {"data", required_argument, NULL, 'D'},
    {"weights", required_argument, NULL, 'W'},
    {"min-sqnr", required_argument, NULL, 'Q'},
    {"report", required_argument, NULL, 'R'},
    {"threads", required_argument, NULL, 't'},
    CLI_SHARED_OPTIONS,
    {0},
};

const cli_command cli_quantize_command = {
    "quantize", "quantize a model to 8 or 4 bits", &help, "o:h", options, CLI_CONVERSION, quantize};
