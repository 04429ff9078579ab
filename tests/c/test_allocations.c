/* Fails each allocation in turn while a model is opened, run, converted and inspected.
 * Each time there must be a clean error or else the right result, and nothing left allocated.
 *
 *     test_allocations [MODEL...] */
#include <lonnx/quantize.h>
#include <string.h>

#include "base/tensor.h"
#include "check.h"
#include "dense_model.h"
#include "exercise.h"
#include "shortage/shortage.h"
#include "sum_model.h"

typedef struct subject {
    const char *path, *written;
    lnx_options *options;
    lnx_quantize_settings quantizing;
    made_inputs inputs[2];
    lnx_model *model;
    uint64_t expected; /* Of both runs. */
    bool runs[2], is_repeatable;
    long skipped; /* The turns that are left out after each, where all would take too long. */
} subject;

/* Gives a hash of its result. */
typedef lnx_status task(subject *s, uint64_t *digest, lnx_error *error);

static lnx_status run_both(subject *s, const lnx_model *model, lnx_context *context,
                           uint64_t *digest, lnx_error *error)
{
    for (size_t i = 0; i < 2; i++) {
        uint64_t own = 0;
        LNX_TRY(lnx_context_select_outputs(context, &(size_t){0}, i, error));
        if (s->runs[i])
            LNX_TRY(run_on(context, model, &s->inputs[i], &own, error));
        *digest = *digest * 31 + (s->is_repeatable ? own : 0);
    }
    return LNX_OK;
}

/* A context whose run has failed must work once there is memory again. */
static lnx_status run(subject *s, const lnx_model *model, uint64_t *digest, lnx_error *error)
{
    lnx_context *context;
    LNX_TRY(lnx_context_create(model, &context, error));
    lnx_status status = run_both(s, model, context, digest, error);
    if (status != LNX_OK) {
        lnx_error second;
        uint64_t again = 0;
        end_shortage();
        CHECK(!run_both(s, model, context, &again, &second), "%s", second.message);
        CHECK(again == s->expected, "%s gives another result after: %s", s->path, error->message);
    }
    lnx_context_destroy(context);
    return status;
}

static lnx_status open_and_run(subject *s, const char *path, uint64_t *digest, lnx_error *error)
{
    lnx_model *model;
    LNX_TRY(lnx_model_open(path, s->options, &model, error));
    lnx_status status = run(s, model, digest, error);
    lnx_model_close(model);
    return status;
}

static lnx_status run_model(subject *s, uint64_t *digest, lnx_error *error)
{
    return open_and_run(s, s->path, digest, error);
}

static lnx_status run_written(subject *s, uint64_t *digest, lnx_error *error)
{
    return open_and_run(s, s->written, digest, error);
}

/* Without a failure among its own allocations. */
static uint64_t digest_of_file(const char *path)
{
    uint64_t digest = 0;
    end_shortage();
    FILE *file = fopen(path, "rb");
    CHECK(file, "%s is missing", path);
    uint8_t bytes[4096];
    for (size_t count; (count = fread(bytes, 1, sizeof bytes, file));)
        for (size_t i = 0; i < count; i++)
            digest = digest * 31 + bytes[i];
    fclose(file);
    return digest;
}

static lnx_status compile(subject *s, uint64_t *digest, lnx_error *error)
{
    LNX_TRY(lnx_compile_file(s->path, s->written, s->options, error));
    *digest = digest_of_file(s->written);
    return LNX_OK;
}

static lnx_status export(subject *s, uint64_t *digest, lnx_error *error)
{
    LNX_TRY(lnx_export(s->path, s->written, s->options, NULL, NULL, error));
    *digest = digest_of_file(s->written);
    return LNX_OK;
}

static lnx_status quantize(subject *s, uint64_t *digest, lnx_error *error)
{
    LNX_TRY(lnx_quantize(s->path, s->written, s->options, &s->quantizing, NULL, error));
    *digest = digest_of_file(s->written);
    return LNX_OK;
}

static lnx_status inspect(subject *s, uint64_t *digest, lnx_error *error)
{
    lnx_report report;
    LNX_TRY(lnx_inspect(s->path, s->options, LNX_VIEW_SUMMARY, NULL, 0, &report, error));
    for (const char *c = report.json; *c; c++)
        *digest = *digest * 31 + (uint64_t)*c;
    free(report.text);
    free(report.json);
    return LNX_OK;
}

static lnx_status save_and_load(subject *s, uint64_t *digest, lnx_error *error)
{
    for (size_t i = 0; s->runs[0] && i < lnx_model_input_count(s->model); i++) {
        const lnx_tensor *input = s->inputs[0].tensors[i];
        lnx_tensor *loaded;
        LNX_TRY(lnx_tensor_save(
            input, s->written,
            lnx_tensor_dtype(input) == LNX_FLOAT32 ? LNX_FORMAT_NPY : LNX_FORMAT_PB, error));
        LNX_TRY(lnx_port_load(lnx_model_input(s->model, i), s->written, &loaded, error));
        *digest = *digest * 31 + digest_of(loaded);
        lnx_tensor_destroy(loaded);
    }
    return LNX_OK;
}

/* Overrides one more initializer of sum_model in each run. */
static lnx_status override(subject *s, uint64_t *digest, lnx_error *error)
{
    static const float value = 2;
    const lnx_tensor two = {.dtype = LNX_FLOAT32, .rank = 1, .dims = {1}, .data = (void *)&value};
    lnx_model *model;
    lnx_context *context;
    LNX_TRY(lnx_model_open(s->path, s->options, &model, error));
    lnx_status status = lnx_context_create(model, &context, error);
    for (const char *name = "xabc"; *name && status == LNX_OK; name++) {
        status = lnx_context_set_input(context, (char[]){*name, '\0'}, &two, error);
        status = status == LNX_OK ? lnx_context_run(context, error) : status;
    }
    *digest = status == LNX_OK ? digest_of(lnx_context_output(context, 0)) : 0;
    lnx_context_destroy(context);
    lnx_model_close(model);
    return status;
}

/* Makes a slot of each input "pastX", with the output "presentX". */
static lnx_status add_states(const subject *s, lnx_context *context, lnx_error *error)
{
    for (size_t i = 0; i < lnx_model_input_count(s->model); i++) {
        const char *name = lnx_port_name(lnx_model_input(s->model, i));
        for (size_t o = 0; !strncmp(name, "past", 4) && o < lnx_model_output_count(s->model); o++) {
            const char *output = lnx_port_name(lnx_model_output(s->model, o));
            if (!strncmp(output, "present", 7) && !strcmp(output + 7, name + 4))
                LNX_TRY(lnx_context_add_state(context, name, o, error));
        }
        LNX_TRY(lnx_context_set_input(context, name, s->inputs[0].tensors[i], error));
    }
    return LNX_OK;
}

/* A run that fails must change no slot, so running it again must lead to the same result. */
static lnx_status keep_states(subject *s, uint64_t *digest, lnx_error *error)
{
    lnx_context *context;
    LNX_TRY(lnx_context_create(s->model, &context, error));
    const lnx_status status = add_states(s, context, error);
    for (int turn = 0; status == LNX_OK && turn < 5; turn++) {
        if (lnx_context_run(context, error) == LNX_OK)
            continue;
        end_shortage();
        CHECK(!lnx_context_run(context, error), "%s", error->message);
    }
    *digest = status == LNX_OK ? digest_of(lnx_context_output(context, 0)) : 0;
    lnx_context_destroy(context);
    return status;
}

static bool has_states(const subject *s)
{
    const size_t count = lnx_model_input_count(s->model);
    return count && !strncmp(lnx_port_name(lnx_model_input(s->model, count - 1)), "past", 4) &&
           s->runs[0];
}

static size_t failure_count;

static void fail_each(subject *s, task *attempt, const char *name)
{
    lnx_error error;
    uint64_t expected = 0;
    if (attempt(s, &expected, &error) != LNX_OK) /* Not every model can be exported. */
        return;
    for (long turn = 0;; turn += 1 + s->skipped) {
        uint64_t digest = 0;
        long before = live_allocations();
        start_shortage(turn / 2, turn % 2);
        lnx_status status = attempt(s, &digest, &error);
        bool was_short = end_shortage();
        CHECK(live_allocations() <= before, "%s: %s leaks when allocation %ld fails", s->path, name,
              turn / 2);
        CHECK(status == LNX_OK
                  ? digest == expected
                  : status == LNX_OUT_OF_MEMORY && strstr(error.message, "memory") &&
                        (strstr(error.message, s->path) || strstr(error.message, s->written)),
              "%s: %s gives \"%s\" when allocation %ld fails", s->path, name,
              status ? error.message : "another result", turn / 2);
        failure_count += status != LNX_OK;
        if (!was_short)
            return;
    }
}

static void try_model(const char *path, lnx_options *options)
{
    subject s = {.path = path, .written = scratch_path("written"), .options = options};
    lnx_error error;
    lnx_context *context;
    CHECK(!lnx_model_open(path, options, &s.model, &error) &&
              !lnx_context_create(s.model, &context, &error),
          "%s", error.message);
    for (unsigned i = 0; i < 2; i++)
        s.runs[i] = make_inputs(&s.inputs[i], s.model, 4 * i) &&
                    !run_on(context, s.model, &s.inputs[i], &(uint64_t){0}, NULL);
    lnx_context_destroy(context);
    s.is_repeatable = !is_random(s.model);
    CHECK(!run_model(&s, &s.expected, &error), "%s", error.message);

    fail_each(&s, run_model, "opening and running");
    fail_each(&s, compile, "compiling");
    fail_each(&s, run_written, "running the compiled file");
    fail_each(&s, export, "exporting");
    fail_each(&s, inspect, "inspecting");
    fail_each(&s, save_and_load, "saving and loading");
    if (has_states(&s))
        fail_each(&s, keep_states, "keeping states");
    free_inputs(&s.inputs[0]);
    free_inputs(&s.inputs[1]);
    lnx_model_close(s.model);
}

static void try_quantizing(lnx_options *options)
{
    subject s = {scratch_path("dense.onnx"), scratch_path("written"), options, .skipped = 6};
    const char *data = scratch_path("dense.npy");
    write_dense_model(s.path, data, 0);
    for (int mode = 0; mode < 4; mode++) {
        s.quantizing =
            (lnx_quantize_settings){sizeof s.quantizing, mode % 2 ? data : NULL, mode / 2 * 4};
        fail_each(&s, quantize, "quantizing");
    }
}

int main(int argc, char **argv)
{
    lnx_options *options;
    CHECK(!lnx_options_create(&options, NULL), "out of memory");
    lnx_options_set_threads(options, 1);
    for (int i = 1; i < argc; i++)
        try_model(argv[i], options);
    if (argc == 1)
        try_quantizing(options);
    lnx_options_set_threads(options, 2);
    if (argc == 1) {
        const char *sum = scratch_file("sum.onnx", sum_model, sizeof sum_model - 1);
        fail_each(&(subject){.path = sum, .written = sum, .options = options}, override,
                  "overriding");
        try_model(DIGITS_MODEL, options);
    }
    lnx_options_destroy(options);
    printf("%zu failures were clean\n", failure_count);
    CHECK(failure_count > 100, "the wrappers see too little");
    return 0;
}
