#include "exercise.h"

#include <math.h>

#include "base/container.h"
#include "base/element.h"
#include "base/map.h"
#include "check.h"

enum { MAX_ELEMENTS = 1 << 16, MAX_BLOCKS = 1024 };

typedef struct maker {
    made_inputs *inputs;
    unsigned seed, state;
} maker;

static size_t below(maker *m, size_t limit)
{
    return random_below(&m->state, limit);
}

static void *new_block(maker *m, size_t bytes)
{
    if (m->inputs->block_count == MAX_BLOCKS)
        return NULL;
    return m->inputs->blocks[m->inputs->block_count++] = calloc(lnx_max(bytes, 1), 1);
}

static void fill(maker *m, lnx_tensor *x)
{
    static const char *const words[] = {"a",   "", "1", "-2.5", "the cat", "\xc3\x89t\xc3\xa9",
                                        "\xff"};
    static const int64_t integers[] = {
        -1, -2, 5, 255, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN, LNX_UNKNOWN, (int64_t)1 << 32};
    static const double reals[] = {-1, -0.0, 0.5, 1e-30, 3e9, -3e38, INFINITY, -INFINITY, NAN};
    for (size_t i = 0; i < lnx_tensor_count(x); i++) {
        bool is_extreme = m->seed % 2 && !below(m, 3) && x->dtype != LNX_BOOL;
        size_t plain = m->seed ? below(m, x->dtype == LNX_BOOL ? 2 : 3) : 1;
        const char *word = words[below(m, LNX_COUNT_OF(words))];
        if (x->dtype == LNX_STRING)
            ((lnx_string *)x->data)[i] = (lnx_string){word, strlen(word)};
        else if (lnx_dtype_in(x->dtype, LNX_FLOATS))
            lnx_set_real(x, i, is_extreme ? reals[below(m, LNX_COUNT_OF(reals))] : (double)plain);
        else if (lnx_dtype_in(x->dtype, LNX_SCALARS))
            lnx_set_bits(x, i,
                         is_extreme ? (uint64_t)integers[below(m, LNX_COUNT_OF(integers))] : plain);
    }
}

/* Free sizes are mostly equal, since most models need that. */
static const lnx_tensor *make_tensor(maker *m, const lnx_port *port)
{
    lnx_tensor *x = new_block(m, sizeof *x);
    if (!x)
        return NULL;
    *x = (lnx_tensor){.dtype = lnx_port_dtype(port), .rank = lnx_port_rank(port)};
    if (x->rank < 0)
        x->rank = (int)below(m, 5);
    for (int axis = 0; axis < x->rank; axis++) {
        int64_t free_size = m->seed % 4 == 3 ? (int64_t)below(m, 5) : 1 + m->seed / 2 % 8;
        x->dims[axis] =
            lnx_port_dim(port, (size_t)axis) < 0 ? free_size : lnx_port_dim(port, (size_t)axis);
    }
    bool is_map = x->dtype == LNX_MAP;
    if (lnx_is_container(x->dtype))
        *x = (lnx_tensor){
            x->dtype, 1, {is_map ? 2 : (int64_t)below(m, x->dtype == LNX_SEQUENCE ? 4 : 2)}};
    if (lnx_tensor_check_size(x, NULL) || lnx_tensor_count(x) > MAX_ELEMENTS ||
        !(x->data = new_block(m, lnx_tensor_bytes(x))))
        return NULL;
    fill(m, x);
    for (size_t i = 0; lnx_is_container(x->dtype) && i < lnx_tensor_count(x); i++)
        if (!(lnx_items(x)[i] = make_tensor(m, lnx_port_item(port, is_map ? i : 0))))
            return NULL;
    return x;
}

bool make_inputs(made_inputs *inputs, const lnx_model *model, unsigned seed)
{
    size_t count = lnx_model_input_count(model);
    *inputs = (made_inputs){.blocks = malloc(MAX_BLOCKS * sizeof(void *))};
    CHECK(inputs->blocks, "out of memory");
    maker m = {inputs, seed, seed};
    inputs->tensors = new_block(&m, count * sizeof(lnx_tensor *));
    for (size_t i = 0; inputs->tensors && i < count; i++)
        if (!(inputs->tensors[i] = make_tensor(&m, lnx_model_input(model, i))))
            return false;
    return inputs->tensors;
}

void free_inputs(made_inputs *inputs)
{
    for (size_t i = 0; i < inputs->block_count; i++)
        free(inputs->blocks[i]);
    free(inputs->blocks);
}

static uint64_t mix(uint64_t digest, uint64_t more)
{
    return digest * 31 + more;
}

uint64_t digest_of(const lnx_tensor *x)
{
    uint64_t digest = mix(x->dtype, lnx_hash(x->dims, (size_t)x->rank * sizeof *x->dims));
    size_t count = lnx_tensor_count(x);
    if (!lnx_is_indirect(x->dtype)) /* The unused bits of a last byte mean nothing. */
        return mix(digest, lnx_hash(x->data, count * lnx_dtype_bits(x->dtype) / 8));
    const lnx_string *strings = x->data;
    for (size_t i = 0; i < count; i++)
        digest = mix(digest, x->dtype == LNX_STRING ? lnx_hash(strings[i].data, strings[i].size)
                                                    : digest_of(lnx_items(x)[i]));
    return digest;
}

lnx_status run_on(lnx_context *context, const lnx_model *model, const made_inputs *inputs,
                  uint64_t *digest, lnx_error *error)
{
    for (size_t i = 0; i < lnx_model_input_count(model); i++)
        LNX_TRY(lnx_context_set_input(context, lnx_port_name(lnx_model_input(model, i)),
                                      inputs->tensors[i], error));
    LNX_TRY(lnx_context_run(context, error));
    *digest = 0;
    for (size_t i = 0; i < lnx_model_output_count(model); i++)
        if (lnx_context_output(context, i))
            *digest = mix(*digest, digest_of(lnx_context_output(context, i)));
    return LNX_OK;
}

bool is_random(const lnx_model *model)
{
    for (size_t i = 0; i < lnx_model_step_count(model); i++)
        if (strstr(lnx_model_step_kernel(model, i), "random"))
            return true;
    return false;
}

lnx_options *tight_options(void)
{
    lnx_options *options;
    CHECK(!lnx_options_create(&options, NULL), "out of memory");
    lnx_options_set_threads(options, 1);
    lnx_options_set_limit(options, LNX_LIMIT_MEMORY, 8e6, NULL);
    lnx_options_set_limit(options, LNX_LIMIT_TIME, 0.02, NULL);
    lnx_options_set_limit(options, LNX_LIMIT_EXPANSION, 1000, NULL);
    lnx_options_set_limit(options, LNX_LIMIT_FOLDING, 1e5, NULL);
    return options;
}

bool is_success(lnx_status status, const lnx_error *error)
{
    if (status == LNX_OK)
        return true;
    CHECK(status != LNX_INTERNAL_ERROR, "%s", error->message);
    size_t length = strlen(error->message);
    CHECK(length && error->message[length - 1] != ' ', "no cause is given: %s", error->message);
    return false;
}

size_t exercise(const lnx_model *model, unsigned seed)
{
    const unsigned seeds[] = {0, seed | 1, seed & ~1U};
    lnx_error error = {""};
    lnx_context *context;
    size_t successes = 0;
    if (!is_success(lnx_context_create(model, &context, &error), &error))
        return 0;
    for (size_t i = 0; i < LNX_COUNT_OF(seeds); i++) {
        made_inputs inputs;
        uint64_t digest;
        lnx_context_select_outputs(context, &(size_t){0}, i == 2, NULL);
        if (make_inputs(&inputs, model, seeds[i]))
            successes += is_success(run_on(context, model, &inputs, &digest, &error), &error);
        free_inputs(&inputs);
    }
    lnx_context_destroy(context);
    return successes;
}
