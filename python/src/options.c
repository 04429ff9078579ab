/* Options, and the functions that write a model's file again. */
#include "core.h"

#include <lonnx/plugin.h>
#include <string.h>

/* plugin is a tuple of a library's path as bytes, or of a name and an entry point's address. */
static bool add_plugin(lnx_options *options, PyObject *plugin)
{
    const char *name;
    PyObject *address = NULL;
    if (!PyArg_ParseTuple(plugin, "y|O!", &name, &PyLong_Type, &address))
        return false;
    lnx_error error;
    if (!address)
        return core_check(lnx_options_load_plugin(options, name, &error), &error);
    lnx_plugin_fn *entry = (lnx_plugin_fn *)PyLong_AsVoidPtr(address);
    return entry && core_check(lnx_options_add_plugin(options, name, entry, &error), &error);
}

static bool add_output(lnx_options *options, PyObject *output)
{
    const char *name;
    lnx_error error;
    return PyArg_Parse(output, "y", &name) &&
           core_check(lnx_options_add_output(options, name, &error), &error);
}

static bool set_limit(lnx_options *options, PyObject *pair)
{
    int limit;
    double value;
    lnx_error error;
    return PyArg_ParseTuple(pair, "id", &limit, &value) &&
           core_check(lnx_options_set_limit(options, limit, value, &error), &error);
}

static bool fix_dim(lnx_options *options, PyObject *dim)
{
    int label;
    const char *text;
    long long size;
    lnx_error error;
    return PyArg_ParseTuple(dim, "iyL", &label, &text, &size) &&
           core_check(lnx_options_fix_dim(options, label, text, size, &error), &error);
}

/* The description needs no conversion, so its elements outlive the tensor over them. */
static bool set_initializer(lnx_options *options, PyObject *pair)
{
    const char *name;
    PyObject *description;
    core_input value = {0};
    lnx_error error;
    const bool done =
        PyArg_ParseTuple(pair, "yO", &name, &description) &&
        core_input_borrow(&value, description) &&
        core_check(lnx_options_set_initializer(options, name, value.tensor, &error), &error);
    core_input_release(&value);
    return done;
}

static bool add_external_file(lnx_options *options, PyObject *pair)
{
    const char *location;
    Py_buffer view;
    if (!PyArg_ParseTuple(pair, "yy*", &location, &view))
        return false;
    lnx_error error;
    lnx_status status =
        lnx_options_add_external_file(options, location, view.buf, view.len, &error);
    PyBuffer_Release(&view);
    return core_check(status, &error);
}

static bool set_external_folder(lnx_options *options, PyObject *folder)
{
    const char *path;
    lnx_error error;
    return PyArg_Parse(folder, "y", &path) &&
           core_check(lnx_options_set_external_folder(options, path, &error), &error);
}

static bool set_seed(lnx_options *options, PyObject *seed)
{
    lnx_options_set_seed(options, PyLong_AsUnsignedLongLongMask(seed));
    return !PyErr_Occurred();
}

/* What to do with the items of each of the tuples that follow the flags in the settings. */
static bool (*const setters[])(lnx_options *options, PyObject *item) = {
    add_plugin,      add_output,        set_limit,           fix_dim,
    set_initializer, add_external_file, set_external_folder, set_seed};

static bool apply_lists(lnx_options *options, PyObject *lists)
{
    for (size_t s = 0; s < sizeof setters / sizeof *setters; s++) {
        PyObject *items = PyTuple_GetItem(lists, s);
        for (Py_ssize_t i = 0; items && i < PyTuple_Size(items); i++)
            if (!setters[s](options, PyTuple_GetItem(items, i)))
                return false;
    }
    return !PyErr_Occurred();
}

lnx_options *core_options_create(PyObject *settings)
{
    Py_ssize_t threads;
    int reference, maps, last_row;
    PyObject *lists;
    lnx_error error;
    lnx_options *options;
    if (!PyArg_ParseTuple(settings, "npppO!", &threads, &reference, &maps, &last_row, &PyTuple_Type,
                          &lists) ||
        !core_check(lnx_options_create(&options, &error), &error))
        return NULL;
    lnx_options_set_threads(options, threads);
    lnx_options_set_reference(options, reference);
    lnx_options_set_mapping(options, maps);
    lnx_options_set_last_row(options, last_row);
    if (apply_lists(options, lists))
        return options;
    lnx_options_destroy(options);
    return NULL;
}

/* A failure leaves its exception set, for core_export to find. */
static void collect_warning(void *list, const char *message)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *text = PyErr_Occurred() ? NULL : core_text(message, strlen(message));
    if (text)
        PyList_Append(list, text);
    Py_XDECREF(text);
    PyGILState_Release(state);
}

PyObject *core_export(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path, *out_path;
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "yyO!", &path, &out_path, &PyTuple_Type, &settings))
        return NULL;
    lnx_options *options = core_options_create(settings);
    PyObject *warnings = options ? PyList_New(0) : NULL;
    if (warnings) {
        lnx_error error;
        lnx_status status;
        Py_BEGIN_ALLOW_THREADS
        status = lnx_export(path, out_path, options, collect_warning, warnings, &error);
        Py_END_ALLOW_THREADS
        if (PyErr_Occurred() || !core_check(status, &error))
            Py_CLEAR(warnings);
    }
    lnx_options_destroy(options);
    return warnings;
}

PyObject *core_compile(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path, *out_path;
    PyObject *settings;
    if (!PyArg_ParseTuple(args, "yyO!", &path, &out_path, &PyTuple_Type, &settings))
        return NULL;
    lnx_options *options = core_options_create(settings);
    if (!options)
        return NULL;
    lnx_error error;
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = lnx_compile_file(path, out_path, options, &error);
    Py_END_ALLOW_THREADS
    lnx_options_destroy(options);
    return core_check(status, &error) ? Py_NewRef(Py_None) : NULL;
}
