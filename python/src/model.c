/* The type lonnx._core.Model: a compiled model and its idle contexts. */
#include "core.h"

#include <string.h>

typedef struct pooled_context {
    lnx_context *context;
    struct pooled_context *next;
} pooled_context;

typedef struct model_object {
    PyObject_HEAD
    lnx_model *model;
    PyObject *arguments;  /* Keeps alive any bytes and arrays that the model borrows. */
    pooled_context *idle; /* Guarded by the GIL. */
} model_object;

static lnx_model *model_of(PyObject *self)
{
    return ((model_object *)self)->model;
}

/* ---- Opening and closing ---- */

/* source is a path as a str, a model's content as bytes, or a Model to reopen. */
static bool open_model(PyObject *source, PyTypeObject *type, const lnx_options *options,
                       lnx_model **model)
{
    const lnx_model *other = Py_IS_TYPE(source, type) ? model_of(source) : NULL;
    bool is_content = PyBytes_Check(source);
    PyObject *path = NULL;
    if (!other && !is_content && !PyUnicode_FSConverter(source, &path))
        return false;
    const char *data = other ? NULL : PyBytes_AsString(path ? path : source);
    size_t size = is_content ? PyBytes_Size(source) : 0;

    lnx_error error;
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = other        ? lnx_model_reopen(other, options, model, &error)
             : is_content ? lnx_model_open_borrowed(data, size, options, model, &error)
                          : lnx_model_open(data, options, model, &error);
    Py_END_ALLOW_THREADS
    Py_XDECREF(path);
    return core_check(status, &error);
}

static PyObject *model_new(PyTypeObject *type, PyObject *args, PyObject *Py_UNUSED(keywords))
{
    PyObject *source, *settings;
    if (!PyArg_ParseTuple(args, "OO!", &source, &PyTuple_Type, &settings))
        return NULL;
    lnx_options *options = core_options_create(settings);
    if (!options)
        return NULL;
    PyObject *self = PyType_GenericAlloc(type, 0);
    if (self)
        ((model_object *)self)->arguments = Py_NewRef(args);
    if (self && !open_model(source, type, options, &((model_object *)self)->model))
        Py_CLEAR(self);
    lnx_options_destroy(options);
    return self;
}

static void model_dealloc(PyObject *self)
{
    for (pooled_context *entry = ((model_object *)self)->idle, *next; entry; entry = next) {
        next = entry->next;
        lnx_context_destroy(entry->context);
        PyMem_Free(entry);
    }
    lnx_model_close(model_of(self));
    Py_DECREF(((model_object *)self)->arguments);
    PyObject *type = (PyObject *)Py_TYPE(self);
    PyObject_Free(self);
    Py_DECREF(type);
}

/* ---- Describing ---- */

static PyObject *text(const char *string)
{
    return core_text(string, strlen(string));
}

static PyObject *describe_dim(const void *port, size_t axis)
{
    if (lnx_port_dim(port, axis) >= 0)
        return PyLong_FromLongLong(lnx_port_dim(port, axis));
    const char *name = lnx_port_dim_name(port, axis);
    return name ? text(name) : Py_NewRef(Py_None);
}

static PyObject *describe_type(const lnx_port *port);

static PyObject *describe_item(const void *port, size_t index)
{
    return describe_type(lnx_port_item(port, index));
}

static PyObject *describe_type(const lnx_port *port)
{
    size_t items = lnx_port_item(port, 1) ? 2 : lnx_port_item(port, 0) != NULL;
    return Py_BuildValue("iN", (int)lnx_port_dtype(port), core_list(port, items, describe_item));
}

static PyObject *describe_port(const lnx_port *port)
{
    const lnx_port *shaped = lnx_port_dtype(port) == LNX_OPTIONAL ? lnx_port_item(port, 0) : port;
    int rank = lnx_port_item(shaped, 0) ? 0 : lnx_port_rank(shaped);
    return Py_BuildValue("NNN", text(lnx_port_name(port)), describe_type(port),
                         core_list(shaped, rank < 0 ? 0 : rank, describe_dim));
}

static PyObject *describe_input(const void *model, size_t index)
{
    return describe_port(lnx_model_input(model, index));
}

static PyObject *describe_overridable(const void *model, size_t index)
{
    return describe_port(lnx_model_overridable(model, index));
}

static PyObject *describe_output(const void *model, size_t index)
{
    return describe_port(lnx_model_output(model, index));
}

static PyObject *describe_step(const void *model, size_t index)
{
    return Py_BuildValue("NN", text(lnx_model_step_kernel(model, index)),
                         text(lnx_model_step_source(model, index)));
}

static PyObject *model_inputs(PyObject *self, PyObject *Py_UNUSED(args))
{
    return core_list(model_of(self), lnx_model_input_count(model_of(self)), describe_input);
}

static PyObject *model_overridables(PyObject *self, PyObject *Py_UNUSED(args))
{
    return core_list(model_of(self), lnx_model_overridable_count(model_of(self)),
                     describe_overridable);
}

static PyObject *model_outputs(PyObject *self, PyObject *Py_UNUSED(args))
{
    return core_list(model_of(self), lnx_model_output_count(model_of(self)), describe_output);
}

static PyObject *model_steps(PyObject *self, PyObject *Py_UNUSED(args))
{
    return core_list(model_of(self), lnx_model_step_count(model_of(self)), describe_step);
}

static PyObject *describe_entry(const void *owner, size_t index)
{
    const lnx_metadata *metadata = owner;
    return Py_BuildValue("NN", text(metadata->keys[index]), text(metadata->values[index]));
}

static PyObject *model_metadata(PyObject *self, PyObject *Py_UNUSED(args))
{
    const lnx_metadata *m = lnx_model_metadata(model_of(self));
    return Py_BuildValue("(NNNNNL)N", text(m->producer), text(m->domain), text(m->description),
                         text(m->graph_name), text(m->graph_description), (long long)m->version,
                         core_list(m, m->count, describe_entry));
}

static PyObject *model_isa(PyObject *self, PyObject *Py_UNUSED(args))
{
    return text(lnx_model_isa(model_of(self)));
}

static PyObject *model_recompiled(PyObject *self, PyObject *Py_UNUSED(args))
{
    const char *reason = lnx_model_recompiled(model_of(self));
    return reason ? text(reason) : Py_NewRef(Py_None);
}

static PyObject *model_save(PyObject *self, PyObject *args)
{
    const char *path;
    if (!PyArg_ParseTuple(args, "y", &path))
        return NULL;
    lnx_error error;
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = lnx_model_save(model_of(self), path, &error);
    Py_END_ALLOW_THREADS
    return core_check(status, &error) ? Py_NewRef(Py_None) : NULL;
}

static PyObject *model_checksum(PyObject *self, PyObject *Py_UNUSED(args))
{
    uint64_t checksum;
    lnx_error error;
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = lnx_model_checksum(model_of(self), &checksum, &error);
    Py_END_ALLOW_THREADS
    return core_check(status, &error) ? PyLong_FromUnsignedLongLong(checksum) : NULL;
}

/* ---- Running ---- */

static pooled_context *take_context(model_object *object)
{
    pooled_context *entry = object->idle;
    if (entry) {
        object->idle = entry->next;
        return entry;
    }
    lnx_error error;
    entry = core_calloc(1, sizeof *entry);
    if (!entry || core_check(lnx_context_create(object->model, &entry->context, &error), &error))
        return entry;
    PyMem_Free(entry);
    return NULL;
}

static PyObject *model_run(PyObject *self, PyObject *args)
{
    model_object *object = (model_object *)self;
    pooled_context *entry = take_context(object);
    if (!entry)
        return NULL;
    PyObject *outputs = core_run_on_values(object->model, entry->context, args);
    entry->next = object->idle;
    object->idle = entry;
    return outputs;
}

static PyObject *model_shrink(PyObject *self, PyObject *Py_UNUSED(args))
{
    for (pooled_context *entry = ((model_object *)self)->idle; entry; entry = entry->next)
        lnx_context_shrink(entry->context);
    return Py_NewRef(Py_None);
}

static PyObject *model_start(PyObject *self, PyObject *args)
{
    PyObject *pairs;
    return PyArg_ParseTuple(args, "O!", &PyTuple_Type, &pairs)
               ? core_state_create(self, model_of(self), pairs)
               : NULL;
}

static PyMethodDef methods[] = {
    {"metadata", model_metadata, METH_NOARGS, NULL},
    {"inputs", model_inputs, METH_NOARGS, NULL},
    {"overridables", model_overridables, METH_NOARGS, NULL},
    {"checksum", model_checksum, METH_NOARGS, NULL},
    {"outputs", model_outputs, METH_NOARGS, NULL},
    {"steps", model_steps, METH_NOARGS, NULL},
    {"isa", model_isa, METH_NOARGS, NULL},
    {"recompiled", model_recompiled, METH_NOARGS, NULL},
    {"save", model_save, METH_VARARGS, NULL},
    {"run", model_run, METH_VARARGS, NULL},
    {"shrink", model_shrink, METH_NOARGS, NULL},
    {"start", model_start, METH_VARARGS, NULL},
    {0},
};

static PyType_Slot slots[] = {
    {Py_tp_new, model_new},
    {Py_tp_dealloc, model_dealloc},
    {Py_tp_methods, methods},
    {0},
};

PyType_Spec core_model_spec = {
    .name = "lonnx._core.Model",
    .basicsize = sizeof(model_object),
    .flags = Py_TPFLAGS_DEFAULT | Py_TPFLAGS_IMMUTABLETYPE,
    .slots = slots,
};
