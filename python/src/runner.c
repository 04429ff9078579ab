/* A context's runs on Python's values. */
#include "core.h"

#include <string.h>

enum { MIN_ADOPTED_BYTES = 1 << 15 }; /* A round figure, below which a copy is cheaper. */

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

typedef struct run_request {
    lnx_context *context;
    PyObject *indices; /* A tuple of the wanted outputs' indices, without repeats. */
    PyObject *allocate, *run_options;
    int is_main_thread;
    PyObject *bound;     /* None, or for each index None or the description of its buffer. */
    core_input *buffers; /* By position among the indices. Only a bound one has a tensor. */
    PyObject *profile;   /* None, or a list that gets the steps and their times. */
} run_request;

static size_t index_at(const run_request *request, size_t position)
{
    return PyLong_AsSize_t(PyTuple_GetItem(request->indices, position));
}

static bool select_outputs(const run_request *request, size_t count)
{
    size_t *indices = core_calloc(count, sizeof *indices);
    if (!indices)
        return false;
    for (size_t i = 0; i < count; i++)
        indices[i] = index_at(request, i);
    lnx_error error;
    lnx_status status = lnx_context_select_outputs(request->context, indices, count, &error);
    PyMem_Free(indices);
    return core_check(status, &error);
}

static bool bind_output(const run_request *request, size_t position)
{
    PyObject *description = PyTuple_GetItem(request->bound, position);
    core_input *buffer = &request->buffers[position];
    lnx_error error;
    return description == Py_None ||
           (description && core_input_borrow(buffer, description) &&
            core_check(lnx_context_set_output(request->context, index_at(request, position),
                                              buffer->view.buf, lnx_tensor_bytes(buffer->tensor),
                                              &error),
                       &error));
}

static bool is_same_type(const lnx_tensor *a, const lnx_tensor *b)
{
    return lnx_tensor_dtype(a) == lnx_tensor_dtype(b) && lnx_tensor_rank(a) == lnx_tensor_rank(b) &&
           !memcmp(lnx_tensor_dims(a), lnx_tensor_dims(b), lnx_tensor_rank(a) * sizeof(int64_t));
}

/* Whether NumPy lays out the elements as C does, and they are too many to copy. */
static bool suits_adoption(const lnx_tensor *tensor)
{
    const lnx_dtype dtype = lnx_tensor_dtype(tensor);
    const size_t bytes = lnx_tensor_bytes(tensor);
    return bytes >= MIN_ADOPTED_BYTES && bytes >= lnx_tensor_count(tensor) && dtype != LNX_STRING &&
           dtype < LNX_SEQUENCE;
}

static PyObject *take_output(const void *owner, size_t position)
{
    const run_request *request = owner;
    const size_t index = index_at(request, position);
    const lnx_tensor *output = lnx_context_output(request->context, index);
    const lnx_tensor *buffer = request->buffers ? request->buffers[position].tensor : NULL;
    if (!output || (buffer && is_same_type(output, buffer)))
        return Py_NewRef(Py_None);
    if (buffer)
        return Py_BuildValue("iN", (int)lnx_tensor_dtype(output), core_shape_of(output));
    if (!suits_adoption(output))
        return core_output_copy(output, request->allocate);
    lnx_tensor *taken;
    lnx_error error;
    return core_check(lnx_context_take_output(request->context, index, &taken, &error), &error)
               ? core_output_adopt(taken, request->allocate)
               : NULL;
}

static PyObject *describe_time(const void *context, size_t index)
{
    const lnx_model *model = lnx_context_model(context);
    const char *source = lnx_model_step_source(model, index);
    return Py_BuildValue("sNd", lnx_model_step_kernel(model, index),
                         core_text(source, strlen(source)),
                         lnx_context_step_seconds(context, index));
}

static bool run_and_profile(const run_request *request)
{
    lnx_context *context = request->context;
    lnx_context_set_profiling(context, request->profile != Py_None);
    if (!core_run(context, request->run_options, request->is_main_thread))
        return false;
    if (request->profile == Py_None)
        return true;
    const size_t count = lnx_model_step_count(lnx_context_model(context));
    PyObject *times = core_list(context, count, describe_time);
    const bool done = times && PyList_SetSlice(request->profile, 0, 0, times) == 0;
    Py_XDECREF(times);
    return done;
}

static PyObject *run_for_outputs(run_request *request)
{
    const size_t count = PyTuple_Size(request->indices);
    const size_t bound_count = request->bound == Py_None ? 0 : count;
    if (bound_count && !(request->buffers = core_calloc(count, sizeof(core_input))))
        return NULL;
    bool done = select_outputs(request, count);
    for (size_t i = 0; done && i < bound_count; i++)
        done = bind_output(request, i);
    done = done && run_and_profile(request);
    PyObject *outputs = done ? core_list(request, count, take_output) : NULL;
    for (size_t i = 0; i < bound_count; i++) {
        lnx_context_set_output(request->context, index_at(request, i), NULL, 0, NULL);
        core_input_release(&request->buffers[i]);
    }
    PyMem_Free(request->buffers);
    return outputs;
}

PyObject *core_run_on_values(const lnx_model *model, lnx_context *context, PyObject *args)
{
    PyObject *descriptions, *outputs = NULL;
    run_request request = {.context = context, .bound = Py_None, .profile = Py_None};
    if (!PyArg_ParseTuple(args, "O!O!OOp|OO", &PyTuple_Type, &descriptions, &PyTuple_Type,
                          &request.indices, &request.allocate, &request.run_options,
                          &request.is_main_thread, &request.bound, &request.profile))
        return NULL;

    const size_t count = PyTuple_Size(descriptions);
    core_input inputs = {.items = core_calloc(count, sizeof(core_input)), .item_count = count};
    if (!inputs.items)
        return NULL;
    if (set_inputs(model, context, descriptions, inputs.items))
        outputs = run_for_outputs(&request);
    unset_overrides(model, context, count);
    core_input_release(&inputs);
    return outputs;
}
