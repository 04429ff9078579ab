#include "trial.h"

#include <math.h>

#include "base/element.h"
#include "compile/compile.h"
#include "cpu/kernels/kernels.h"
#include "ir/builder.h"
#include "os/pages.h"
#include "plain_configs.h"
#include "runtime/frame.h"

static struct {
    char *start;
    size_t size;
} mappings[64];
static size_t mapping_count;

static void *guarded(size_t bytes)
{
    size_t page = lnx_page_size(), size = lnx_round_up(bytes, page) + page;
    char *start = lnx_pages_reserve(size);
    CHECK(start && (bytes == 0 || lnx_pages_commit(start, size - page)) &&
              mapping_count < LNX_COUNT_OF(mappings),
          "out of memory");
    mappings[mapping_count].start = start;
    mappings[mapping_count++].size = size;
    return start + size - page - bytes;
}

lnx_tensor random_tensor(lnx_dtype dtype, int rank, const int64_t *dims, double low, double high)
{
    lnx_tensor tensor = {.dtype = dtype, .rank = rank};
    for (int axis = 0; axis < rank; axis++)
        tensor.dims[axis] = dims[axis];
    tensor.data = guarded(lnx_tensor_bytes(&tensor));
    for (size_t i = 0, count = lnx_tensor_count(&tensor); i < count; i++) {
        if (lnx_dtype_in(dtype, LNX_FLOATS))
            lnx_set_real(&tensor, i, random_real((float)low, (float)high));
        else
            lnx_set_int(&tensor, i, random_int((int64_t)low, (int64_t)high));
    }
    return tensor;
}

lnx_tensor int_list(int count, const int64_t *items)
{
    lnx_tensor list = RANDOM(LNX_INT64, 0, 0, count);
    memcpy(list.data, items, lnx_tensor_bytes(&list));
    return list;
}

int64_t awkward_size(int64_t limit)
{
    int64_t unit = ONE_OF(1, 4, 8, 16, 64);
    int64_t size = random_int(1, limit) / unit * unit + random_int(-1, 1);
    return size < 1 ? random_int(1, 3) : size;
}

size_t result_count(const trial *t)
{
    if (t->op == &lnx_op_rnn)
        return t->attrs.kind >= LNX_LSTM ? 3 : 2;
    if (t->op == &lnx_op_text)
        return t->attrs.kind == LNX_SPLIT_TEXT ? 2 : 1;
    return t->op == &lnx_op_split ? 2 : t->op->results;
}

bool infer_trial(const trial *t, lnx_tensor *result)
{
    const lnx_tensor *in[TRIAL_OPERANDS];
    for (size_t i = 0; i < TRIAL_OPERANDS; i++)
        in[i] = t->in[i].dtype ? &t->in[i] : NULL;
    *result = (lnx_tensor){0};
    lnx_call call = {t->op, &t->attrs, in,  &result, (size_t)t->op->required + t->op->optional,
                     1,     NULL,      NULL};
    return lnx_infer(&call) == LNX_OK;
}

typedef struct machine {
    lnx_module module;
    lnx_plan plan;
    lnx_workspace workspace;
    lnx_frame frame;
    lnx_value *inputs[TRIAL_OPERANDS], *outputs[3];
} machine;

static void start(machine *m, const trial *t, const lnx_kernels *kernels, lnx_threads *threads)
{
    lnx_error error;
    lnx_builder b;
    *m = (machine){.workspace = {.kernels = kernels, .threads = threads}};
    lnx_builder_init(&b, &m->module, &error);
    lnx_graph *graph = &m->module.graph;
    *graph =
        (lnx_graph){.inputs = m->inputs, .outputs = m->outputs, .output_count = result_count(t)};
    lnx_value *operands[TRIAL_OPERANDS] = {0};
    for (size_t i = 0; i < TRIAL_OPERANDS; i++) {
        lnx_tensor type = t->in[i];
        type.data = NULL;
        if (type.dtype && t->constants >> i & 1)
            operands[i] = lnx_constant(&b, &t->in[i]);
        else if (type.dtype)
            operands[i] = m->inputs[graph->input_count++] = lnx_new_value(&b, &type);
    }
    size_t given = TRIAL_OPERANDS;
    while (given && !operands[given - 1])
        given--;
    lnx_emit_all(&b, t->op, &t->attrs, operands, given, m->outputs, result_count(t));
    for (size_t i = 0; i < result_count(t); i++)
        m->outputs[i]->uses++;
    CHECK(b.status == LNX_OK &&
              lnx_compile_as_is(&m->module, kernels, NULL, &m->plan, &error) == LNX_OK &&
              lnx_frame_init(&m->frame, &m->plan, &m->workspace, &m->module.arena, &error) ==
                  LNX_OK,
          "%s", error.message);
    for (size_t i = 0, input = 0; i < TRIAL_OPERANDS; i++)
        if (t->in[i].dtype && !(t->constants >> i & 1))
            lnx_frame_set_input(&m->frame, input++, &t->in[i]);
    CHECK(lnx_frame_run(&m->frame, &error) == LNX_OK, "%s", error.message);
}

static void stop(machine *m)
{
    lnx_frame_free(&m->frame);
    lnx_buffer_free(&m->workspace.scratch);
    lnx_plan_free(&m->plan);
    lnx_module_free(&m->module);
}

static void compare(const trial *t, machine *m, const lnx_tensor *got, const lnx_tensor *expected)
{
    CHECK(lnx_shapes_equal(got, expected), "%s, not %s", LNX_TYPE(got), LNX_TYPE(expected));
    for (size_t i = 0, count = lnx_tensor_count(got); i < count; i++) {
        double a = lnx_get_real(got, i), b = lnx_get_real(expected, i);
        double allowed = lnx_dtype_in(got->dtype, LNX_FLOATS) && isfinite(b)
                             ? t->absolute + t->relative * fabs(b)
                             : 0;
        bool agrees = a == b || fabs(a - b) <= allowed || (isnan(a) && isnan(b));
        if (!agrees)
            lnx_print(&m->module, stderr);
        CHECK(agrees, "%s on %s with %zu threads: element %zu is %.9g, not %.9g",
              m->plan.steps[0].kernel, m->workspace.kernels->name,
              lnx_threads_count(m->workspace.threads), i, a, b);
    }
}

static void compare_bytes(machine *m, const machine *model, size_t result)
{
    const lnx_tensor *got = &m->frame.outputs[result], *expected = &model->frame.outputs[result];
    if (!lnx_dtype_in(got->dtype, LNX_FLOATS))
        return;
    for (size_t i = 0, count = lnx_tensor_count(got); i < count; i++) {
        double a = lnx_get_real(got, i), b = lnx_get_real(expected, i);
        CHECK(isnan(a) ? isnan(b) : a == b && !signbit(a) == !signbit(b),
              "%s on %s with %zu threads: element %zu is %a, but %a in the first run",
              m->plan.steps[0].kernel, m->workspace.kernels->name,
              lnx_threads_count(m->workspace.threads), i, a, b);
    }
}

static void check_run(const trial *t, machine *m, const machine *reference, const machine *model)
{
    CHECK(strstr(t->executor, m->plan.steps[0].executor->name), "%s was chosen",
          m->plan.steps[0].kernel);
    for (size_t i = 0; i < result_count(t); i++) {
        compare(t, m, &m->frame.outputs[i], &reference->frame.outputs[i]);
        compare_bytes(m, model, i);
    }
    if (m != model)
        stop(m);
}

void run_trial(const trial *t)
{
    static lnx_threads *pool;
    if (!pool)
        CHECK(lnx_threads_create(3, &pool, NULL) == LNX_OK, "no threads");
    machine reference, models[2] = {0}, other; /* The first runs without and with FMA are models. */
    CHECK(lnx_usable_kernels(0), "no kernels are usable");
    start(&reference, t, NULL, NULL);
    for (size_t run = 0; lnx_usable_kernels(run / 2); run++) {
        machine *model = &models[run >= 2], *fast = run == 0 || run == 2 ? model : &other;
        start(fast, t, lnx_usable_kernels(run / 2), run % 2 ? pool : NULL);
        check_run(t, fast, &reference, model);
    }
    if (lnx_is_layer(t->op) || t->op == &lnx_op_attention) {
        start(&other, t, next_plain_kernels(lnx_is_integer_layer(t->op)), pool);
        check_run(t, &other, &reference, &models[0]);
    }
    for (size_t i = 0; i < LNX_COUNT_OF(models) && lnx_usable_kernels(i); i++)
        stop(&models[i]);
    stop(&reference);
    for (; mapping_count; mapping_count--)
        lnx_pages_unmap(mappings[mapping_count - 1].start, mappings[mapping_count - 1].size);
}
