/* The public API: a repeated run allocates nothing, and threads can share a model. The linker sends
 * the library's allocations through the wrappers here. */
#include <stdatomic.h>
#include <string.h>

#include "check.h"
#include "os/native_threads.h"

enum { IMAGES = 16, PIXELS = 64, CLASSES = 10, CALLERS = 4 };

static atomic_size_t allocations;

#define COUNTED(name, parameters, arguments) \
    void *__real_##name parameters;          \
    void *__wrap_##name parameters           \
    {                                        \
        allocations++;                       \
        return __real_##name arguments;      \
    }

/* NOLINTBEGIN(*-reserved-identifier,cert-dcl*) */
COUNTED(malloc, (size_t size), (size))
COUNTED(calloc, (size_t count, size_t size), (count, size))
COUNTED(realloc, (void *old, size_t size), (old, size))
COUNTED(lnx_aligned_alloc, (size_t size), (size))
COUNTED(lnx_pages_map, (size_t size), (size))
/* NOLINTEND(*-reserved-identifier,cert-dcl*) */

#define REQUIRE(call) CHECK((call) == LNX_OK, "%s", error.message)

static _Thread_local lnx_error error;
static float pixels[IMAGES * PIXELS], expected[IMAGES * CLASSES];

static lnx_context *start(const lnx_model *model)
{
    lnx_context *context;
    lnx_tensor *input;
    REQUIRE(lnx_context_create(model, &context, &error));
    REQUIRE(lnx_tensor_wrap(LNX_FLOAT32, 4, (int64_t[]){IMAGES, 1, 8, 8}, pixels, &input, &error));
    REQUIRE(
        lnx_context_set_input(context, lnx_port_name(lnx_model_input(model, 0)), input, &error));
    lnx_tensor_destroy(input);
    return context;
}

static void run_and_compare(lnx_context *context, int runs)
{
    for (int run = 0; run < runs; run++) {
        REQUIRE(lnx_context_run(context, &error));
        const float *scores = lnx_tensor_data(lnx_context_output(context, 0));
        for (size_t i = 0; i < LNX_COUNT_OF(expected); i++)
            CHECK(scores[i] == expected[i], "score %zu differs", i);
    }
}

static void test_repeated_runs(const lnx_model *model)
{
    lnx_context *context = start(model);
    size_t before = allocations;
    REQUIRE(lnx_context_run(context, &error));
    CHECK(allocations > before, "the wrappers see nothing");
    memcpy(expected, lnx_tensor_data(lnx_context_output(context, 0)), sizeof expected);
    before = allocations;
    run_and_compare(context, 3);
    float scores[IMAGES * CLASSES];
    REQUIRE(lnx_context_set_output(context, 0, scores, sizeof scores, &error));
    run_and_compare(context, 3);
    CHECK(lnx_tensor_data(lnx_context_output(context, 0)) == scores, "the buffer is not used");
    CHECK(allocations == before, "repeated runs made %zu allocations", allocations - before);
    lnx_context_destroy(context);
}

static void call_model(void *model)
{
    lnx_context *context = start(model);
    run_and_compare(context, 20);
    lnx_context_destroy(context);
}

static void test_model(const char *path)
{
    lnx_model *model;
    REQUIRE(lnx_model_open(path, NULL, &model, &error));
    CHECK(!lnx_model_recompiled(model), "%s", lnx_model_recompiled(model));
    test_repeated_runs(model);
    lnx_thread callers[CALLERS];
    for (size_t i = 0; i < CALLERS; i++)
        CHECK(lnx_thread_start(&callers[i], call_model, model), "no thread");
    for (size_t i = 0; i < CALLERS; i++)
        lnx_thread_join(&callers[i]);
    lnx_model_close(model);
}

int main(void)
{
    for (size_t i = 0; i < LNX_COUNT_OF(pixels); i++)
        pixels[i] = random_real(0, 1);
    test_model(DIGITS_MODEL);
    REQUIRE(lnx_compile_file(DIGITS_MODEL, "digits.lnx", NULL, &error));
    test_model("digits.lnx");
    return remove("digits.lnx");
}
