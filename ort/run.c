#include "run.h"

#include <stdlib.h>
#include <string.h>

/* One call's use of a runner. */
typedef struct run {
    const ort_call *call;
    const lnx_model *model;
    lnx_context *context;
    const lnx_tensor **given; /* By input: the caller's tensor or NULL, which an optional lists. */
    size_t *indices;          /* By requested output: its index in the model. */
    OrtValue **made;          /* By requested output: a new value for the caller, or NULL. */
    bool has_overrides;
} run;

/* ---- Inputs ---- */

/* onnxruntime's callers give an optional's item in its place, or leave it out. */
static lnx_status set_input(const run *r, size_t index, lnx_error *error)
{
    const lnx_port *port = lnx_model_input(r->model, index);
    if (lnx_port_dtype(port) != LNX_OPTIONAL)
        return lnx_context_set_input(r->context, lnx_port_name(port), r->given[index], error);
    lnx_tensor *optional;
    const int64_t count = r->given[index] != NULL;
    lnx_status status =
        lnx_tensor_wrap(LNX_OPTIONAL, 1, &count, &r->given[index], &optional, error);
    if (status == LNX_OK)
        status = lnx_context_set_input(r->context, lnx_port_name(port), optional, error);
    lnx_tensor_destroy(optional);
    return status;
}

/* Sets or unsets every input, so that no pointer of the context's last run is read. */
static OrtStatus *set_inputs(run *r)
{
    const ort_call *call = r->call;
    const size_t count = lnx_model_input_count(r->model);
    lnx_error error;
    for (size_t i = 0, index; i < call->input_count; i++) {
        const char *name = call->input_names[i];
        ORT_TRY(ort_find_input(r->model, name, i, &index));
        if (!call->inputs[i])
            return ort_fail(ORT_INVALID_ARGUMENT, "input \"%s\" is NULL", name);
        const lnx_tensor *tensor = call->inputs[i]->tensor;
        if (index < count) {
            r->given[index] = tensor;
            continue;
        }
        r->has_overrides = true;
        ORT_TRY(ort_check(lnx_context_set_input(r->context, name, tensor, &error), &error));
    }
    for (size_t i = 0; i < count; i++)
        ORT_TRY(ort_check(set_input(r, i, &error), &error));
    return NULL;
}

/* ---- Outputs ---- */

bool ort_are_alike(const lnx_tensor *a, const lnx_tensor *b)
{
    const size_t rank = lnx_tensor_rank(a);
    return lnx_tensor_dtype(a) == lnx_tensor_dtype(b) && rank == lnx_tensor_rank(b) &&
           memcmp(lnx_tensor_dims(a), lnx_tensor_dims(b), rank * sizeof(int64_t)) == 0;
}

static OrtStatus *refuse_output(const run *r, size_t position, const char *property)
{
    return ort_fail(ORT_INVALID_ARGUMENT,
                    "the value that is given for output \"%s\" has another %s",
                    r->call->output_names[position], property);
}

static OrtStatus *choose_outputs(const run *r)
{
    const ort_call *call = r->call;
    lnx_error error;
    if (!call->output_count)
        return ort_fail(ORT_INVALID_ARGUMENT, "no output is asked for");
    for (size_t i = 0; i < call->output_count; i++) {
        ORT_TRY(ort_find_output(r->model, call->output_names[i], i, &r->indices[i]));
        const OrtValue *value = call->outputs[i];
        const lnx_dtype dtype = lnx_port_dtype(lnx_model_output(r->model, r->indices[i]));
        if (ort_value_dtype(value) && dtype != LNX_OPTIONAL && ort_value_dtype(value) != dtype)
            return refuse_output(r, i, "type");
        if (ort_value_dtype(value) && ort_is_plain(dtype))
            ORT_TRY(
                ort_check(lnx_context_set_output(r->context, r->indices[i], ort_value_data(value),
                                                 lnx_tensor_bytes(value->tensor), &error),
                          &error));
    }
    return ort_check(lnx_context_select_outputs(r->context, r->indices, call->output_count, &error),
                     &error);
}

/* The output at a position of the request, or an optional's item, which may be NULL. */
static const lnx_tensor *output_at(const run *r, size_t position)
{
    const lnx_tensor *output = lnx_context_output(r->context, r->indices[position]);
    if (lnx_tensor_dtype(output) != LNX_OPTIONAL)
        return output;
    return lnx_tensor_count(output) ? *(const lnx_tensor *const *)lnx_tensor_data(output) : NULL;
}

static bool is_preallocated(const OrtValue *value)
{
    return ort_value_dtype(value) && ort_value_dtype(value) < LNX_SEQUENCE;
}

/* Numbers have mostly been written in place already. */
static OrtStatus *finish_preallocated(const run *r, size_t position)
{
    OrtValue *value = r->call->outputs[position];
    const lnx_tensor *output = output_at(r, position);
    if (!output || !ort_are_alike(output, value->tensor))
        return refuse_output(r, position, "shape");
    if (lnx_tensor_data(output) == ort_value_data(value))
        return NULL;
    return ort_copy_elements(value, 0, output, 0, lnx_tensor_count(output));
}

static OrtStatus *make_output(const run *r, size_t position)
{
    const size_t index = r->indices[position];
    OrtValue **out = &r->made[position];
    if (!lnx_context_output(r->context, index)) { /* It was asked for twice, and has been taken. */
        size_t first = 0;
        while (r->indices[first] != index || !r->made[first])
            first++;
        return ort_value_copy(&ort_default_allocator, r->made[first]->tensor, out);
    }
    const lnx_tensor *output = output_at(r, position);
    if (!output)
        return ort_value_adopt(NULL, out);
    if (lnx_tensor_dtype(output) == LNX_STRING || output != lnx_context_output(r->context, index))
        return ort_value_copy(&ort_default_allocator, output, out);
    lnx_tensor *taken;
    lnx_error error;
    ORT_TRY(ort_check(lnx_context_take_output(r->context, index, &taken, &error), &error));
    return ort_value_adopt(taken, out);
}

/* A caller's container, or a value that has nothing, keeps its address and gets new contents. */
static void hand_over(OrtValue **made, OrtValue **target)
{
    if (*target) {
        OrtValue *a = *made, *b = *target;
        const OrtValue former = {.tensor = b->tensor, .allocator = b->allocator, .items = b->items};
        b->tensor = a->tensor;
        b->allocator = a->allocator;
        b->items = a->items;
        a->tensor = former.tensor;
        a->allocator = former.allocator;
        a->items = former.items;
    } else {
        *target = *made;
        *made = NULL;
    }
}

static OrtStatus *collect_outputs(const run *r)
{
    const ort_call *call = r->call;
    for (size_t i = 0; i < call->output_count; i++)
        if (is_preallocated(call->outputs[i]))
            ORT_TRY(finish_preallocated(r, i));
    for (size_t i = 0; i < call->output_count; i++)
        if (!is_preallocated(call->outputs[i]))
            ORT_TRY(make_output(r, i));
    for (size_t i = 0; i < call->output_count; i++)
        if (r->made[i])
            hand_over(&r->made[i], &call->outputs[i]);
    return NULL;
}

/* ---- Running ---- */

static OrtStatus *save_own_profile(const run *r, uint64_t start, uint64_t end)
{
    ort_profile profile = {0};
    OrtStatus *status = ort_profile_open(&profile, r->call->options->profile_prefix,
                                         "SequentialExecutor::Execute", start);
    if (!status) {
        ort_profile_add_run(&profile, r->context, start, end);
        status = ort_profile_close(&profile);
    }
    free(profile.path);
    return status;
}

static OrtStatus *compute(const run *r, ort_runner *runner)
{
    OrtRunOptions *options = (OrtRunOptions *)r->call->options;
    ort_profile *profile = &r->call->session->profile;
    const bool has_own_profile = options && options->profile_prefix;
    const bool is_profiled = has_own_profile || profile->is_open;
    lnx_context_set_profiling(r->context, is_profiled);
    const uint64_t start = is_profiled ? ort_now() : 0;
    lnx_error error;
    if (options)
        ort_run_options_enter(options, runner);
    const lnx_status status = lnx_context_run(r->context, &error);
    if (options)
        ort_run_options_leave(options, runner);
    if (status == LNX_CANCELLED) /* Programs look for these words. */
        return ort_fail(ORT_FAIL, "Exiting due to terminate flag being set to true.");
    if (status == LNX_INVALID_INPUT) /* One is missing, or a node cannot take it. */
        return ort_fail(ORT_FAIL, "%s", error.message);
    ORT_TRY(ort_check(status, &error));
    if (!is_profiled)
        return NULL;
    const uint64_t end = ort_now();
    ort_profile_add_run(profile, r->context, start, end);
    return has_own_profile ? save_own_profile(r, start, end) : NULL;
}

static OrtStatus *run_on(run *r, ort_runner *runner)
{
    r->context = runner->context;
    ORT_TRY(set_inputs(r));
    ORT_TRY(choose_outputs(r));
    ORT_TRY(compute(r, runner));
    return collect_outputs(r);
}

/* Takes back what the context would use in its next run. */
static void withdraw(const run *r)
{
    for (size_t i = 0; i < r->call->output_count; i++) {
        lnx_context_set_output(r->context, r->indices[i], NULL, 0, NULL);
        ReleaseValue(r->made[i]);
    }
    for (size_t i = 0; r->has_overrides && i < lnx_model_overridable_count(r->model); i++)
        lnx_context_set_input(r->context, lnx_port_name(lnx_model_overridable(r->model, i)), NULL,
                              NULL);
}

static bool asks_to_shrink(const OrtRunOptions *options)
{
    const char *arenas =
        options ? GetRunConfigEntry(options, "memory.enable_memory_arena_shrinkage") : NULL;
    return arenas && *arenas;
}

OrtStatus *ort_run(const ort_call *call)
{
    const lnx_model *model = call->session->model;
    run r = {.call = call,
             .model = model,
             .given = calloc(lnx_model_input_count(model) + 1, sizeof *r.given),
             .indices = calloc(call->output_count + 1, sizeof *r.indices),
             .made = calloc(call->output_count + 1, sizeof *r.made)};
    ort_runner *runner = NULL;
    OrtStatus *status = r.given && r.indices && r.made ? ort_runner_acquire(call->session, &runner)
                                                       : ort_no_memory();
    if (!status) {
        status = run_on(&r, runner);
        withdraw(&r);
        ort_runner_release(call->session, runner, asks_to_shrink(call->options));
    }
    free(r.given);
    free(r.indices);
    free(r.made);
    return status;
}

OrtStatus *Run(OrtSession *session, const OrtRunOptions *options, const char *const *input_names,
               const OrtValue *const *inputs, size_t input_count, const char *const *output_names,
               size_t output_count, OrtValue **outputs)
{
    return ort_run(&(ort_call){session, options, input_names, inputs, input_count, output_names,
                               output_count, outputs});
}
