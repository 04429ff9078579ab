/* Outputs that the caller takes, shrinking a context, and fixing a dimension. */
#include <string.h>

#include "api/context.h"
#include "check.h"

#define REQUIRE(call) CHECK((call) == LNX_OK, "%s", error.message)

/* y = Neg(x) and z = Identity(y). x is float[n], whose denotation is DATA_BATCH. */
static const char negation[] =
    "\x08\x08\x3a\x64\x0a\x0b\x0a\x01\x78\x12\x01\x79\x22\x03\x4e\x65\x67\x0a\x10\x0a\x01\x79\x12"
    "\x01\x7a\x22\x08\x49\x64\x65\x6e\x74\x69\x74\x79\x12\x01\x67\x5a\x1c\x0a\x01\x78\x12\x17\x0a"
    "\x15\x08\x01\x12\x11\x0a\x0f\x12\x01\x6e\x1a\x0a\x44\x41\x54\x41\x5f\x42\x41\x54\x43\x48\x62"
    "\x10\x0a\x01\x79\x12\x0b\x0a\x09\x08\x01\x12\x05\x0a\x03\x12\x01\x6e\x62\x10\x0a\x01\x7a\x12"
    "\x0b\x0a\x09\x08\x01\x12\x05\x0a\x03\x12\x01\x6e\x42\x04\x0a\x00\x10\x11";

enum { LARGE = 100000 };

static lnx_error error;
static float x[LARGE];

static void run(lnx_context *context, int64_t count, float value)
{
    for (int64_t i = 0; i < count; i++)
        x[i] = value;
    lnx_tensor *input;
    REQUIRE(lnx_tensor_wrap(LNX_FLOAT32, 1, &count, x, &input, &error));
    REQUIRE(lnx_context_set_input(context, "x", input, &error));
    lnx_tensor_destroy(input);
    REQUIRE(lnx_context_run(context, &error));
}

static lnx_tensor *take(lnx_context *context, size_t index)
{
    lnx_tensor *taken, *again;
    REQUIRE(lnx_context_take_output(context, index, &taken, &error));
    CHECK(lnx_context_take_output(context, index, &again, &error) == LNX_INVALID_ARGUMENT,
          "an output is taken twice");
    return taken;
}

static void check_and_destroy(lnx_tensor *tensor, size_t count, float value)
{
    CHECK(lnx_tensor_count(tensor) == count, "%zu elements", lnx_tensor_count(tensor));
    for (size_t i = 0; i < count; i++)
        CHECK(lnx_tensor_number(tensor, i) == value, "element %zu is not %g", i, value);
    lnx_tensor_destroy(tensor);
}

static void test_recycling(lnx_context *context)
{
    REQUIRE(lnx_context_select_outputs(context, &(size_t){0}, 1, &error));
    run(context, LARGE, 1);
    const void *data = lnx_tensor_data(lnx_context_output(context, 0));
    lnx_tensor *first = take(context, 0);
    CHECK(lnx_tensor_data(first) == data, "the output is copied");
    run(context, LARGE, 2);
    lnx_tensor *second = take(context, 0);
    check_and_destroy(first, LARGE, -1);
    run(context, LARGE, 3);
    CHECK(lnx_tensor_data(lnx_context_output(context, 0)) == data, "the memory is not reused");
    check_and_destroy(second, LARGE, -2);
    REQUIRE(lnx_context_select_outputs(context, NULL, 0, &error));
}

/* The two outputs share their memory until they are taken. */
static void test_taking(const lnx_model *model)
{
    lnx_context *context;
    REQUIRE(lnx_context_create(model, &context, &error));
    test_recycling(context);
    lnx_tensor *kept[40];
    for (size_t turn = 0; turn < LNX_COUNT_OF(kept); turn++) {
        const int64_t count = ONE_OF(0, 3, LARGE / 5, LARGE - 9, LARGE);
        run(context, count, (float)turn);
        kept[turn] = take(context, turn % 2);
        lnx_tensor *other = take(context, !(turn % 2));
        CHECK(lnx_tensor_data(other) != lnx_tensor_data(kept[turn]), "two tensors share memory");
        check_and_destroy(other, (size_t)count, -(float)turn);
        if (one_in(4)) {
            lnx_context_shrink(context);
            CHECK(context->budget.held < LARGE, "%zu bytes are held", context->budget.held);
        }
    }
    lnx_context_destroy(context);
    for (size_t turn = 0; turn < LNX_COUNT_OF(kept); turn++)
        check_and_destroy(kept[turn], lnx_tensor_count(kept[turn]), -(float)turn);
}

/* The output's size with a name and a denotation fixed, or 0 if the two conflict. */
static int64_t fixed_size(const char *path, const char *name, const char *denotation)
{
    lnx_options *options;
    lnx_model *model;
    REQUIRE(lnx_options_create(&options, &error));
    REQUIRE(lnx_options_fix_dim(options, LNX_DIM_NAME, name, 9, &error));
    REQUIRE(lnx_options_fix_dim(options, LNX_DIM_NAME, name, 3, &error));
    REQUIRE(lnx_options_fix_dim(options, LNX_DIM_DENOTATION, denotation, 5, &error));
    const lnx_status status = lnx_model_open(path, options, &model, &error);
    const int64_t size = status == LNX_OK ? lnx_port_dim(lnx_model_output(model, 0), 0) : 0;
    lnx_model_close(model);
    lnx_options_destroy(options);
    return size;
}

static void test_fixing(const char *path)
{
    CHECK(fixed_size(path, "n", "DATA_TIME") == 3, "the name is ignored");
    CHECK(fixed_size(path, "N", "data_batch") == 5, "the denotation is ignored");
    CHECK(fixed_size(path, "DATA_BATCH", "n") == -1, "the labels are confused");
    CHECK(fixed_size(path, "n", "DATA_BATCH") == 0 && strstr(error.message, "cannot be fixed"),
          "%s", error.message);
}

int main(void)
{
    const char *path = scratch_file("negation.onnx", negation, sizeof negation - 1);
    const char *compiled = scratch_path("negation.lnx");
    REQUIRE(lnx_compile_file(path, compiled, NULL, &error));
    test_fixing(path);
    test_fixing(compiled);
    lnx_model *model;
    REQUIRE(lnx_model_open(path, NULL, &model, &error));
    test_taking(model);
    lnx_model_close(model);
    return 0;
}
