/* A forged plan can give an operator what no rule would. This takes each node of some models,
 * spoils its operands or attributes, and runs whatever a plan's reader would accept. It is mostly
 * of use under a sanitizer.
 *
 *     [TRIALS=N] test_crafted_nodes [MODEL...] */
#include <math.h>

#include "api/context.h"
#include "base/element.h"
#include "check.h"
#include "compile/compile.h"
#include "exercise.h"
#include "ir/builder.h"
#include "lnx/stored.h"
#include "ops/ops.h"

enum { MAX_OPERANDS = 16, MAX_RESULTS = 8, MAX_ELEMENTS = 1 << 14 };

typedef struct sketch {
    const lnx_op *op;
    lnx_attrs attrs;
    size_t input_count, output_count;
    lnx_tensor in[MAX_OPERANDS]; /* No type if left out, and no data if that is to be made up. */
    bool is_constant[MAX_OPERANDS];
} sketch;

static size_t trial_count, run_count;

static sketch sketch_of(const lnx_node *node)
{
    sketch s = {node->op, node->attrs, node->input_count, node->output_count};
    for (size_t i = 0; i < s.input_count; i++) {
        if (!node->in[i])
            continue;
        lnx_tensor *x = &s.in[i];
        *x = node->in[i]->type;
        s.is_constant[i] = lnx_is_constant(node->in[i]);
        x->data = s.is_constant[i] ? x->data : NULL;
        if (x->rank < 0)
            lnx_set_unknown_shape(x, (int)random_int(0, 4));
        for (int axis = 0; axis < x->rank; axis++)
            x->dims[axis] = x->dims[axis] < 0 ? 2 : x->dims[axis];
    }
    return s;
}

static lnx_dtype other_dtype(void)
{
    int64_t dtype = one_in(2) ? random_int(1, 26) : ONE_OF(LNX_FLOAT32, LNX_UINT8, LNX_INT64);
    return lnx_dtype_valid(dtype) && dtype != LNX_STRING ? (lnx_dtype)dtype : LNX_INT8;
}

static void spoil_operand(lnx_tensor *x)
{
    int64_t way = random_int(0, 5);
    x->data = NULL;
    if (way == 0 || !x->dtype)
        x->dtype = other_dtype();
    else if (way == 1)
        x->rank = (int)random_int(0, x->rank);
    else if (way == 2 && x->rank < LNX_MAX_RANK)
        x->dims[x->rank++] = random_int(0, 2);
    else if (way != 3 && x->rank)
        x->dims[random_int(0, x->rank - 1)] = ONE_OF(0, 1, 2, 3, 17);
}

/* Changes a size and a type wherever they stand, so that the operands still suit each other. */
static void spoil_alike(sketch *s, lnx_tensor example)
{
    int64_t old = example.rank && !one_in(3) ? example.dims[random_int(0, example.rank - 1)] : -1;
    int64_t size = ONE_OF(0, 0, 1, 2, 17);
    lnx_dtype dtype = other_dtype();
    for (lnx_tensor *x = s->in; x < s->in + s->input_count; x++) {
        if (old < 0 && x->dtype == example.dtype)
            x->dtype = dtype, x->data = NULL;
        for (int axis = 0; axis < x->rank; axis++)
            if (x->dims[axis] == old)
                x->dims[axis] = size, x->data = NULL;
    }
}

static float extreme_real(void)
{
    static const float reals[] = {0, -1, 0.5F, 1e-40F, 3e9F, -3e38F, INFINITY, -INFINITY, NAN};
    return reals[random_int(0, LNX_COUNT_OF(reals) - 1)];
}

/* Changes a word of the kind, or of an attribute that the operator declares. */
static void spoil_attribute(const lnx_op *op, lnx_attrs *attrs)
{
    int32_t words[sizeof *attrs / sizeof(int32_t)];
    memcpy(words, attrs, sizeof words);
    int64_t at = 0, seen = 1;
    for (const lnx_attr_spec *spec = op->attrs; spec && spec->size; spec++)
        if (one_in(++seen))
            at = (spec->offset + random_int(0, spec->size - 1)) / (int64_t)sizeof *words;
    if (one_in(6))
        memcpy(&words[at], &(float){extreme_real()}, sizeof *words);
    else
        words[at] = (int32_t)(one_in(4) ? ONE_OF(INT32_MAX, INT32_MIN, 1 << 16, 255, -300)
                                        : random_int(-2, one_in(2) ? 4 : 40));
    memcpy(attrs, words, sizeof words);
}

static void change_operator(sketch *s)
{
    const lnx_op *op = lnx_core_ops[random_int(0, LNX_CORE_OP_COUNT - 1)];
    if (op->storage != LNX_STORABLE || lnx_allocates_results(op))
        return;
    s->op = op;
    s->input_count = lnx_max((size_t)op->required + op->optional, 1);
    s->output_count = op->results == LNX_ANY_RESULTS ? (size_t)random_int(1, 4) : op->results;
}

static void spoil(sketch *s)
{
    int64_t last = (int64_t)s->input_count - 1, i = random_int(0, last), way = random_int(0, 11);
    if (way == 0)
        s->in[i] = one_in(2) ? (lnx_tensor){0} : s->in[random_int(0, last)];
    else if (way == 1)
        s->is_constant[i] = !s->is_constant[i];
    else if (way == 2)
        change_operator(s);
    else if (way <= 4)
        spoil_alike(s, s->in[i]);
    else if (way <= 7)
        spoil_attribute(s->op, &s->attrs);
    else
        spoil_operand(&s->in[i]);
}

/* In an allocation of just its size. NULL if it would be large. */
static void *new_data(lnx_tensor x)
{
    if (lnx_tensor_check_size(&x, NULL) || lnx_tensor_count(&x) > MAX_ELEMENTS)
        return NULL;
    const void *original = x.data;
    x.data = calloc(lnx_max(lnx_tensor_bytes(&x), 1), 1);
    CHECK(x.data, "out of memory");
    if (original)
        return memcpy(x.data, original, lnx_tensor_bytes(&x));
    bool has_extremes = one_in(3) && x.dtype != LNX_BOOL;
    int64_t least = random_int(0, 1), most = x.dtype == LNX_BOOL ? 1 : random_int(least, 3);
    for (size_t i = 0; lnx_dtype_in(x.dtype, LNX_SCALARS) && i < lnx_tensor_count(&x); i++) {
        bool is_extreme = has_extremes && one_in(2);
        int64_t plain = random_int(least, most);
        if (lnx_dtype_in(x.dtype, LNX_FLOATS))
            lnx_set_real(&x, i, is_extreme ? extreme_real() : (float)plain);
        else
            lnx_set_bits(&x, i,
                         (uint64_t)(is_extreme ? ONE_OF(-1, -3, 255, INT32_MAX, INT32_MIN,
                                                        INT64_MAX, INT64_MIN, LNX_UNKNOWN)
                                               : plain));
    }
    return x.data;
}

static lnx_tensor declared_type(lnx_tensor x)
{
    x.data = NULL;
    if (one_in(4))
        lnx_set_unknown_shape(&x, one_in(2) ? x.rank : LNX_ANY_RANK);
    return x;
}

typedef struct machine {
    lnx_module module;
    lnx_plan plan;
    lnx_workspace workspace;
    lnx_frame frame;
    lnx_value *inputs[MAX_OPERANDS], *outputs[MAX_RESULTS];
} machine;

/* As a plan's reader does. */
static lnx_status build(machine *m, const sketch *s, lnx_error *error)
{
    lnx_builder b;
    lnx_builder_init(&b, &m->module, error);
    b.keeps_nodes = true;
    lnx_graph *graph = &m->module.graph;
    *graph =
        (lnx_graph){.inputs = m->inputs, .outputs = m->outputs, .output_count = s->output_count};
    lnx_value *operands[MAX_OPERANDS] = {0};
    for (size_t i = 0; i < s->input_count; i++) {
        lnx_tensor type = declared_type(s->in[i]);
        if (type.dtype && s->is_constant[i])
            operands[i] = lnx_constant(&b, &s->in[i]);
        else if (type.dtype)
            operands[i] = m->inputs[graph->input_count++] = lnx_new_value(&b, &type);
    }
    lnx_node draft = {.op = s->op,
                      .attrs = s->attrs,
                      .in = operands,
                      .input_count = s->input_count,
                      .output_count = s->output_count};
    if (!lnx_is_well_formed(&draft))
        return lnx_fail(error, LNX_INVALID_MODEL, "malformed");
    lnx_emit_all(&b, s->op, &s->attrs, operands, s->input_count, m->outputs, s->output_count);
    for (size_t i = 0; !b.status && i < s->output_count; i++) {
        lnx_dtype dtype = m->outputs[i]->type.dtype;
        if (!lnx_dtype_valid(dtype) || dtype == LNX_STRING)
            return lnx_fail(error, LNX_INVALID_MODEL, "a result's type is invalid");
        m->outputs[i]->uses++;
    }
    return b.status;
}

static lnx_status run(machine *m, const sketch *s, lnx_budget *budget, lnx_error *error)
{
    LNX_TRY(lnx_budget_enter(budget, error));
    LNX_TRY(build(m, s, error));
    LNX_TRY(lnx_compile_as_is(&m->module, m->workspace.kernels, NULL, &m->plan, error));
    LNX_TRY(lnx_frame_init(&m->frame, &m->plan, &m->workspace, &m->module.arena, error));
    for (size_t i = 0, input = 0; i < s->input_count; i++)
        if (s->in[i].dtype && !s->is_constant[i])
            lnx_frame_set_input(&m->frame, input++, &s->in[i]);
    lnx_cancel_reset(&m->workspace.cancel);
    LNX_TRY(lnx_frame_run(&m->frame, error));
    for (size_t i = 0; i < s->output_count; i++)
        digest_of(&m->frame.outputs[i]);
    return LNX_OK;
}

static void try_sketch(sketch s)
{
    bool is_small = true;
    for (size_t i = 0; i < s.input_count; i++) {
        s.in[i].data = s.in[i].dtype ? new_data(s.in[i]) : NULL;
        is_small &= s.in[i].data || !s.in[i].dtype;
    }
    if (is_small) {
        int64_t sets = 0;
        while (lnx_usable_kernels((size_t)sets))
            sets++;
        /* A number beyond the instruction sets gives the reference evaluator. */
        machine m = {.workspace = {.kernels = lnx_usable_kernels((size_t)random_int(0, sets)),
                                   .cancel.seconds = 0.005}};
        lnx_budget budget = {.limits.values[LNX_LIMIT_MEMORY] = 2e6};
        lnx_error error = {""};
        lnx_status status = run(&m, &s, &budget, &error);
        lnx_frame_free(&m.frame);
        lnx_buffer_free(&m.workspace.scratch);
        lnx_plan_free(&m.plan);
        lnx_module_free(&m.module);
        run_count += is_success(lnx_budget_leave(&budget, status, &error), &error);
        trial_count++;
    }
    for (size_t i = 0; i < s.input_count; i++)
        free(s.in[i].data);
}

static void try_model(const char *path, bool is_reference, long trials)
{
    lnx_options *options = tight_options();
    lnx_options_set_reference(options, is_reference);
    lnx_model *model;
    lnx_error error;
    CHECK(!lnx_model_open(path, options, &model, &error), "%s", error.message);
    for (; model->step_count && lnx_can_store(&model->module.graph) && trials; trials--) {
        const lnx_node *node = model->steps[random_int(0, (int64_t)model->step_count - 1)]->node;
        if (lnx_allocates_results(node->op) || node->input_count > MAX_OPERANDS ||
            node->output_count > MAX_RESULTS)
            continue;
        sketch s = sketch_of(node);
        for (int64_t changes = random_int(1, 3); changes; changes--)
            spoil(&s);
        try_sketch(s);
    }
    lnx_model_close(model);
    lnx_options_destroy(options);
}

int main(int argc, char **argv)
{
    const char *asked = getenv("TRIALS");
    long trials = asked ? strtol(asked, NULL, 10) : 500;
    for (int is_reference = 0; is_reference < 2; is_reference++)
        for (int i = argc > 1; i < argc; i++)
            try_model(i ? argv[i] : DIGITS_MODEL, is_reference, trials);
    printf("%zu of %zu spoiled nodes ran\n", run_count, trial_count);
    CHECK(run_count && run_count < trial_count, "too few or too many ran");
    return 0;
}
