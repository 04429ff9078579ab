/* The type lonnx._core.State: a context with state slots. */
#include "core.h"

typedef struct state_object {
    PyObject_HEAD
    PyObject *model;
    const lnx_model *compiled;
    lnx_context *context;
    bool is_busy; /* A run releases the GIL, and must have the context to itself. */
} state_object;

static bool add_slots(lnx_context *context, PyObject *pairs)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(pairs); i++) {
        const char *input;
        Py_ssize_t output;
        lnx_error error;
        if (!PyArg_Parse(PyTuple_GetItem(pairs, i), "(yn)", &input, &output) ||
            !core_check(lnx_context_add_state(context, input, output, &error), &error))
            return false;
    }
    return true;
}

PyObject *core_state_create(PyObject *model, const lnx_model *compiled, PyObject *pairs)
{
    PyObject *self = PyType_GenericAlloc((PyTypeObject *)core_state_type, 0);
    state_object *state = (state_object *)self;
    if (!self)
        return NULL;
    state->model = Py_NewRef(model);
    state->compiled = compiled;
    lnx_error error;
    if (!core_check(lnx_context_create(compiled, &state->context, &error), &error) ||
        !add_slots(state->context, pairs))
        Py_CLEAR(self);
    return self;
}

static void state_dealloc(PyObject *self)
{
    lnx_context_destroy(((state_object *)self)->context);
    Py_DECREF(((state_object *)self)->model);
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

static PyObject *set(state_object *state, PyObject *args)
{
    const char *name;
    PyObject *description;
    core_input input = {0};
    lnx_error error;
    bool done =
        PyArg_ParseTuple(args, "yO", &name, &description) &&
        core_input_borrow(&input, description) &&
        core_check(lnx_context_set_input(state->context, name, input.tensor, &error), &error);
    core_input_release(&input);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *get(state_object *state, PyObject *args)
{
    const char *name;
    PyObject *allocate;
    const lnx_tensor *value;
    lnx_error error;
    bool done = PyArg_ParseTuple(args, "yO", &name, &allocate) &&
                core_check(lnx_context_state(state->context, name, &value, &error), &error);
    return done ? core_output_copy(value, allocate) : NULL;
}

static PyObject *shorten(state_object *state, PyObject *args)
{
    const char *name;
    Py_ssize_t axis, length;
    lnx_error error;
    bool done =
        PyArg_ParseTuple(args, "ynn", &name, &axis, &length) &&
        core_check(lnx_context_rewind_state(state->context, name, axis, length, &error), &error);
    return done ? Py_NewRef(Py_None) : NULL;
}

static PyObject *run(state_object *state, PyObject *args)
{
    return core_run_on_values(state->compiled, state->context, args);
}

static PyObject *call_alone(PyObject *self, PyObject *args,
                            PyObject *(*method)(state_object *state, PyObject *args))
{
    state_object *state = (state_object *)self;
    if (state->is_busy) {
        core_check(LNX_INVALID_ARGUMENT, &(lnx_error){"the state is in use by another thread"});
        return NULL;
    }
    state->is_busy = true;
    PyObject *result = method(state, args);
    state->is_busy = false;
    return result;
}

static PyObject *state_set(PyObject *self, PyObject *args)
{
    return call_alone(self, args, set);
}

static PyObject *state_get(PyObject *self, PyObject *args)
{
    return call_alone(self, args, get);
}

static PyObject *state_rewind(PyObject *self, PyObject *args)
{
    return call_alone(self, args, shorten);
}

static PyObject *state_run(PyObject *self, PyObject *args)
{
    return call_alone(self, args, run);
}

static PyMethodDef methods[] = {
    {"set", state_set, METH_VARARGS, NULL},
    {"get", state_get, METH_VARARGS, NULL},
    {"rewind", state_rewind, METH_VARARGS, NULL},
    {"run", state_run, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_dealloc, state_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec core_state_spec = {
    .name = "lonnx._core.State",
    .basicsize = sizeof(state_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE | Py_TPFLAGS_DISALLOW_INSTANTIATION,
    .slots = slots,
};

PyObject *core_state_type;
