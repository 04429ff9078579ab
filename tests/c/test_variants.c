/* Overriding initializers and selecting outputs through the public API. */
#include <string.h>

#include "check.h"
#include "os/native_threads.h"
#include "sum_model.h"

#define REQUIRE(call) CHECK((call) == LNX_OK, "%s", error.message)

static const char *const names[] = {"a", "b", "c"};
static const float defaults[] = {1, 10, 100}, overrides[] = {2, 20, 200};

static _Thread_local lnx_error error;

/* NULL unsets the input. */
static void set(lnx_context *context, const char *name, const float *value)
{
    lnx_tensor *tensor = NULL;
    if (value)
        REQUIRE(lnx_tensor_wrap(LNX_FLOAT32, 1, (int64_t[]){1}, value, &tensor, &error));
    REQUIRE(lnx_context_set_input(context, name, tensor, &error));
    lnx_tensor_destroy(tensor);
}

/* Feeds each output back, while the variant changes and more are used than the model keeps. */
static void accumulate(void *model)
{
    lnx_context *context;
    REQUIRE(lnx_context_create(model, &context, &error));
    float start = 0, expected = 0, target = 0;
    set(context, "x", &start);
    for (unsigned turn = 0; turn < 60; turn++) {
        const unsigned overridden = turn * turn / 3 % 8;
        for (size_t i = 0; i < LNX_COUNT_OF(names); i++) {
            set(context, names[i], overridden >> i & 1 ? &overrides[i] : NULL);
            expected += overridden >> i & 1 ? overrides[i] : defaults[i];
        }
        const bool has_target = turn % 5 == 0;
        REQUIRE(
            lnx_context_set_output(context, 0, has_target ? &target : NULL, sizeof target, &error));
        REQUIRE(lnx_context_run(context, &error));
        const lnx_tensor *y = lnx_context_output(context, 0);
        CHECK(lnx_tensor_number(y, 0) == expected, "turn %u gives %g", turn,
              lnx_tensor_number(y, 0));
        CHECK(!has_target || target == expected, "turn %u misses the buffer", turn);
        CHECK((lnx_context_model(context) != model) == (overridden != 0),
              "turn %u has the wrong plan", turn);
        REQUIRE(lnx_context_set_input(context, "x", y, &error));
    }
    set(context, "x", NULL);
    CHECK(lnx_context_run(context, &error) == LNX_INVALID_INPUT, "x is still set");
    lnx_context_destroy(context);
}

/* Closes the model afterwards. */
static void run_in_two_threads(lnx_model *model, void (*work)(void *model))
{
    lnx_thread other;
    CHECK(lnx_thread_start(&other, work, model), "no thread");
    work(model);
    lnx_thread_join(&other);
    lnx_model_close(model);
}

static void test_model(lnx_model *model)
{
    CHECK(lnx_model_input_count(model) == 1 && lnx_model_overridable_count(model) == 3 &&
              strcmp(lnx_port_name(lnx_model_overridable(model, 2)), "c") == 0,
          "the ports are wrong");
    run_in_two_threads(model, accumulate);
}

static const char *const outputs[] = {"y", "x", "a", "b", "c"};

/* Goes through more subsets than the model keeps, with and without an override. */
static void select_in_turn(void *model)
{
    lnx_context *context;
    REQUIRE(lnx_context_create(model, &context, &error));
    float x = 0;
    set(context, "x", &x);
    for (unsigned turn = 0; turn < 100; turn++) {
        const unsigned selected = turn * 7 % 32 | 1U << turn % 2;
        size_t indices[LNX_COUNT_OF(outputs)], count = 0;
        for (size_t i = 0; i < LNX_COUNT_OF(outputs); i++)
            if (selected >> i & 1)
                indices[count++] = i;
        const float a = turn % 3 ? defaults[0] : overrides[0];
        set(context, "a", turn % 3 ? NULL : overrides);
        REQUIRE(lnx_context_select_outputs(context, indices, count, &error));
        REQUIRE(lnx_context_run(context, &error));
        const float expected[] = {x + a + 110, x, a, 10, 100};
        for (size_t i = 0; i < LNX_COUNT_OF(outputs); i++) {
            const lnx_tensor *output = lnx_context_output(context, i);
            CHECK(selected >> i & 1 ? output && lnx_tensor_number(output, 0) == expected[i]
                                    : !output,
                  "turn %u has the wrong %s", turn, outputs[i]);
        }
        CHECK(lnx_model_step_count(lnx_context_model(context)) == 0 || selected & 1,
              "turn %u computes the sum", turn);
        REQUIRE(lnx_context_set_input(context, "x", lnx_context_output(context, turn % 2), &error));
        x = expected[turn % 2];
    }
    CHECK(lnx_context_select_outputs(context, &(size_t){5}, 1, &error) == LNX_INVALID_ARGUMENT,
          "an output that does not exist is selected");
    REQUIRE(lnx_context_select_outputs(context, NULL, 0, &error));
    REQUIRE(lnx_context_run(context, &error));
    for (size_t i = 0; i < LNX_COUNT_OF(outputs); i++)
        CHECK(lnx_context_output(context, i), "%s is missing", outputs[i]);
    lnx_context_destroy(context);
}

static void test_selecting(void)
{
    lnx_options *options;
    lnx_model *model;
    REQUIRE(lnx_options_create(&options, &error));
    for (size_t i = 0; i < LNX_COUNT_OF(outputs); i++)
        REQUIRE(lnx_options_add_output(options, outputs[i], &error));
    REQUIRE(lnx_model_open_borrowed(sum_model, sizeof sum_model - 1, options, &model, &error));
    lnx_options_destroy(options);
    run_in_two_threads(model, select_in_turn);
}

/* x and y share one float, and b comes from the options, also in the variant that overrides a. */
static void test_shared_buffer_and_given_initializer(void)
{
    lnx_options *options;
    lnx_model *model;
    lnx_context *context;
    lnx_tensor *b;
    REQUIRE(lnx_options_create(&options, &error));
    REQUIRE(lnx_tensor_wrap(LNX_FLOAT32, 1, (int64_t[]){1}, &overrides[1], &b, &error));
    REQUIRE(lnx_options_set_initializer(options, "b", b, &error));
    lnx_tensor_destroy(b);
    REQUIRE(lnx_model_open_borrowed(sum_model, sizeof sum_model - 1, options, &model, &error));
    lnx_options_destroy(options);
    REQUIRE(lnx_context_create(model, &context, &error));
    float sum = 0;
    set(context, "x", &sum);
    REQUIRE(lnx_context_set_output(context, 0, &sum, sizeof sum, &error));
    for (int turn = 0; turn < 4; turn++) {
        set(context, "a", turn % 2 ? overrides : NULL);
        REQUIRE(lnx_context_run(context, &error));
    }
    CHECK(sum == 2 * (121 + 122), "the sum is %g", sum);
    lnx_context_destroy(context);
    lnx_model_close(model);
}

int main(void)
{
    const size_t size = sizeof sum_model - 1;
    char fleeting[sizeof sum_model];
    lnx_model *model, *reopened;
    REQUIRE(lnx_model_open_memory(memcpy(fleeting, sum_model, size), size, NULL, &model, &error));
    memset(fleeting, 0, size);
    test_model(model);

    REQUIRE(lnx_model_open_borrowed(sum_model, size, NULL, &model, &error));
    REQUIRE(lnx_model_reopen(model, NULL, &reopened, &error));
    lnx_model_close(model);
    test_model(reopened);

    const char *path = scratch_path("sum.lnx");
    REQUIRE(lnx_compile_file(scratch_file("sum.onnx", sum_model, size), path, NULL, &error));
    REQUIRE(lnx_model_open(path, NULL, &model, &error));
    CHECK(remove(path) == 0, "the file stays");
    test_model(model);
    test_selecting();
    test_shared_buffer_and_given_initializer();
    return 0;
}
