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

lnx_options *core_options_create(PyObject *settings)
{
    Py_ssize_t threads;
    int reference, maps, last_row;
    PyObject *plugins, *outputs, *limits;
    lnx_error error;
    lnx_options *options;
    if (!PyArg_ParseTuple(settings, "npppO!O!O!", &threads, &reference, &maps, &last_row,
                          &PyTuple_Type, &plugins, &PyTuple_Type, &outputs, &PyTuple_Type,
                          &limits) ||
        !core_check(lnx_options_create(&options, &error), &error))
        return NULL;
    lnx_options_set_threads(options, threads);
    lnx_options_set_reference(options, reference);
    lnx_options_set_mapping(options, maps);
    lnx_options_set_last_row(options, last_row);
    bool added = true;
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(plugins); i++)
        added = add_plugin(options, PyTuple_GetItem(plugins, i));
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(outputs); i++) {
        const char *name;
        added = PyArg_Parse(PyTuple_GetItem(outputs, i), "y", &name) &&
                core_check(lnx_options_add_output(options, name, &error), &error);
    }
    for (Py_ssize_t i = 0; added && i < PyTuple_Size(limits); i++) {
        double value;
        added = PyArg_Parse(PyTuple_GetItem(limits, i), "d", &value) &&
                core_check(lnx_options_set_limit(options, (lnx_limit)i, value, &error), &error);
    }
    if (added)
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
