/* An ONNX file, through to its runs. Some also go through the other functions that take a model. */
#include <lonnx/tools.h>

#include "check.h"
#include "cpu/kernels/kernels.h"
#include "exercise.h"
#include "fuzz.h"

static void open_and_run(const char *path, const lnx_options *options, unsigned seed)
{
    lnx_error error = {""};
    lnx_model *model;
    if (is_success(lnx_model_open(path, options, &model, &error), &error))
        exercise(model, seed);
    lnx_model_close(model);
}

static void inspect(const char *path, const lnx_options *options, lnx_view view)
{
    lnx_error error = {""};
    lnx_report report;
    is_success(lnx_inspect(path, options, view, NULL, 0, &report, &error), &error);
    free(report.text);
    free(report.json);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    unsigned choice = choice_for(data, size), seed = choice >> 16;
    const char *path = scratch_file("model", data, size), *written = scratch_path("written");
    lnx_options *options = tight_options();
    lnx_error error = {""};
    /* Half of the inputs get the best instruction set, and the others one of the first two. */
    const lnx_kernels *cap = choice & 32 ? lnx_usable_kernels(choice / 16 % 2) : NULL;
    setenv("LONNX_ISA", cap ? cap->name : "", 1);
    lnx_options_set_reference(options, choice % 16 < 3);
    if (choice % 16 == 3) /* No rule or pass may count on folding. */
        lnx_options_set_limit(options, LNX_LIMIT_FOLDING, 1, NULL);
    open_and_run(path, options, seed);

    if (choice % 16 == 4)
        inspect(path, options, (lnx_view)(seed % (LNX_VIEW_OPTIMIZED_DOT + 1)));
    if (choice % 16 == 5 &&
        is_success(lnx_export(path, written, options, NULL, NULL, &error), &error))
        open_and_run(written, options, seed);
    if (choice % 16 == 6 && is_success(lnx_compile_file(path, written, options, &error), &error))
        open_and_run(written, options, seed);
    remove(written);
    lnx_options_destroy(options);
    return 0;
}
