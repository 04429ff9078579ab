/* A context, and its runs on Python's values. */
#include "core.h"

core_runner *core_runner_create(const lnx_model *model)
{
    core_runner *runner =
        core_calloc(1, sizeof *runner + lnx_model_output_count(model) * sizeof(core_output));
    if (!runner)
        return NULL;
    runner->model = model;
    lnx_error error;
    if (core_check(lnx_context_create(model, &runner->context, &error), &error))
        return runner;
    PyMem_Free(runner);
    return NULL;
}

void core_runner_destroy(core_runner *runner)
{
    if (!runner)
        return;
    for (size_t i = 0; i < lnx_model_output_count(runner->model); i++)
        Py_XDECREF(runner->outputs[i].recycler);
    lnx_context_destroy(runner->context);
    PyMem_Free(runner);
}

/* The name at an index into the inputs and then the overridable initializers, or NULL beyond
 * them. */
static const char *input_name(const lnx_model *model, size_t index)
{
    size_t count = lnx_model_input_count(model);
    const lnx_port *port =
        index < count ? lnx_model_input(model, index) : lnx_model_overridable(model, index - count);
    return port ? lnx_port_name(port) : NULL;
}

/* Sets every input, so that no pointer from the context's last run is read. None stands for a state
 * slot, or for an initializer's default. */
static bool set_inputs(const lnx_model *model, lnx_context *context, PyObject *descriptions,
                       core_input *inputs)
{
    size_t required = lnx_model_input_count(model), given = PyTuple_Size(descriptions);
    for (size_t i = 0; i < required || (i < given && input_name(model, i)); i++) {
        PyObject *description = PyTuple_GetItem(descriptions, i);
        if (description == Py_None)
            continue;
        lnx_error error;
        if (!description || !core_input_borrow(&inputs[i], description) ||
            !core_check(
                lnx_context_set_input(context, input_name(model, i), inputs[i].tensor, &error),
                &error))
            return false;
    }
    return true;
}

static void unset_overrides(const lnx_model *model, lnx_context *context, size_t given)
{
    for (size_t i = lnx_model_input_count(model); i < given && input_name(model, i); i++)
        lnx_context_set_input(context, input_name(model, i), NULL, NULL);
}

typedef struct output_request {
    core_runner *runner;
    PyObject *indices; /* A tuple of the wanted outputs' indices, without repeats. */
    PyObject *allocate, *run_options;
} output_request;

static size_t index_at(const output_request *request, size_t position)
{
    return PyLong_AsSize_t(PyTuple_GetItem(request->indices, position));
}

static PyObject *take_output(const void *owner, size_t position)
{
    const output_request *request = owner;
    size_t index = index_at(request, position);
    const lnx_tensor *output = lnx_context_output(request->runner->context, index);
    return output ? core_output_take(&request->runner->outputs[index], output, request->allocate)
                  : Py_NewRef(Py_None);
}

static bool select_outputs(const output_request *request, size_t count)
{
    size_t *indices = core_calloc(count, sizeof *indices);
    if (!indices)
        return false;
    for (size_t i = 0; i < count; i++)
        indices[i] = index_at(request, i);
    lnx_error error;
    lnx_status status =
        lnx_context_select_outputs(request->runner->context, indices, count, &error);
    PyMem_Free(indices);
    return core_check(status, &error);
}

static PyObject *run_for_outputs(const lnx_model *model, const output_request *request,
                                 bool is_main_thread)
{
    core_runner *runner = request->runner;
    size_t count = PyTuple_Size(request->indices), output_count = lnx_model_output_count(model);
    bool done = select_outputs(request, count);
    for (size_t i = 0; done && i < count; i++) {
        size_t index = index_at(request, i);
        done =
            core_output_offer(&runner->outputs[index], runner->context, index, request->allocate);
    }
    done = done && core_run(runner->context, request->run_options, is_main_thread);
    PyObject *outputs = done ? core_list(request, count, take_output) : NULL;
    for (size_t index = 0; index < output_count; index++)
        core_output_withdraw(&runner->outputs[index], runner->context, index);
    return outputs;
}

PyObject *core_runner_run(core_runner *runner, PyObject *args)
{
    PyObject *descriptions, *outputs = NULL;
    output_request request = {.runner = runner};
    int is_main_thread;
    if (!PyArg_ParseTuple(args, "O!O!OOp", &PyTuple_Type, &descriptions, &PyTuple_Type,
                          &request.indices, &request.allocate, &request.run_options,
                          &is_main_thread))
        return NULL;

    const size_t count = PyTuple_Size(descriptions);
    core_input inputs = {.items = core_calloc(count, sizeof(core_input)), .item_count = count};
    if (!inputs.items)
        return NULL;
    if (set_inputs(runner->model, runner->context, descriptions, inputs.items))
        outputs = run_for_outputs(runner->model, &request, is_main_thread);
    unset_overrides(runner->model, runner->context, count);
    core_input_release(&inputs);
    return outputs;
}
