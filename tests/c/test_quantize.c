/* The quantizer can be cancelled at any point, and writes no poor result unless it can say so. */
#include <lonnx/quantize.h>

#include "check.h"
#include "dense_model.h"
#include "os/path.h"

static lnx_error error;

static bool exists(const char *path)
{
    return lnx_get_file_id(path, &(lnx_file_id){0});
}

static int count_down(void *left, const char *stage, double done)
{
    CHECK(done >= 0 && done <= 1, "%s is %g done", stage, done);
    return (*(int *)left)-- == 0;
}

static void note_warning(void *is_warned, const char *message)
{
    *(bool *)is_warned = strstr(message, "below 10 dB");
}

static void cancel_each(const char *model, const char *out, lnx_quantize_settings settings)
{
    int left;
    settings.size = sizeof settings;
    settings.progress = count_down;
    settings.user = &left;
    for (int turn = 0;; turn++) {
        left = turn;
        lnx_report report;
        const lnx_status status = lnx_quantize(model, out, NULL, &settings, &report, &error);
        if (left >= 0) {
            CHECK(status == LNX_OK && turn > 3 && !remove(out), "%s", error.message);
            free(report.text);
            free(report.json);
            return;
        }
        CHECK(status == LNX_CANCELLED && left == -1 && !report.text && !exists(out),
              "call %d did not cancel", turn);
    }
}

int main(void)
{
    const char *model = scratch_path("m.onnx"), *data = scratch_path("x.npy");
    const char *out = scratch_path("q.onnx");
    write_dense_model(model, data, 0);
    cancel_each(model, out, (lnx_quantize_settings){0});
    cancel_each(model, out, (lnx_quantize_settings){.data = data});
    cancel_each(model, out,
                (lnx_quantize_settings){.data = data, .weight_bits = 4, .min_sqnr = 35});

    write_dense_model(model, data, 1000);
    bool is_warned = false;
    lnx_quantize_settings settings = {sizeof settings, data, .user = &is_warned};
    CHECK(lnx_quantize(model, out, NULL, &settings, NULL, &error) == LNX_UNSUPPORTED &&
              strstr(error.message, "below 10 dB") && !exists(out),
          "a poor result passed in silence");
    settings.warn = note_warning;
    CHECK(!lnx_quantize(model, out, NULL, &settings, NULL, &error) && is_warned && exists(out),
          "a poor result was not written with a warning");
    return 0;
}
