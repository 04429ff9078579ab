/* lonnx._core.inspect, diff and quantize. Each returns a report's text and JSON. */
#include "core.h"

#include <lonnx/quantize.h>
#include <stdlib.h>
#include <string.h>

static PyObject *take_report(lnx_status status, const lnx_report *report, const lnx_error *error)
{
    PyObject *pair = NULL;
    if (!PyErr_Occurred() && core_check(status, error))
        pair = Py_BuildValue("NN", core_text(report->text, strlen(report->text)),
                             core_text(report->json, strlen(report->json)));
    free(report->text);
    free(report->json);
    return pair;
}

/* Reads pairs of a name and packed int64 sizes, which must outlive the result. */
static lnx_input_shape *borrow_shapes(PyObject *pairs)
{
    lnx_input_shape *shapes = core_calloc(PyTuple_Size(pairs), sizeof *shapes);
    for (Py_ssize_t i = 0; shapes && i < PyTuple_Size(pairs); i++) {
        Py_ssize_t bytes;
        if (!PyArg_ParseTuple(PyTuple_GetItem(pairs, i), "yy#", &shapes[i].name, &shapes[i].dims,
                              &bytes)) {
            PyMem_Free(shapes);
            return NULL;
        }
        shapes[i].rank = bytes / sizeof(int64_t);
    }
    return shapes;
}

PyObject *core_inspect(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path;
    int view;
    PyObject *settings, *pairs, *result = NULL;
    if (!PyArg_ParseTuple(args, "yO!iO!", &path, &PyTuple_Type, &settings, &view, &PyTuple_Type,
                          &pairs))
        return NULL;
    lnx_options *options = core_options_create(settings);
    lnx_input_shape *shapes = options ? borrow_shapes(pairs) : NULL;
    if (shapes) {
        size_t count = PyTuple_Size(pairs);
        lnx_error error;
        lnx_report report;
        lnx_status status;
        Py_BEGIN_ALLOW_THREADS
        status = lnx_inspect(path, options, view, shapes, count, &report, &error);
        Py_END_ALLOW_THREADS
        result = take_report(status, &report, &error);
    }
    PyMem_Free(shapes);
    lnx_options_destroy(options);
    return result;
}

/* An exception, such as that of Ctrl-C, ends the work and stays set. */
static int report_stage(void *callable, const char *stage)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(callable, "s", stage);
    bool failed = !result;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return failed;
}

PyObject *core_diff(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path;
    PyObject *other, *settings, *descriptions, *progress, *result = NULL;
    if (!PyArg_ParseTuple(args, "yOO!O!O", &path, &other, &PyTuple_Type, &settings, &PyTuple_Type,
                          &descriptions, &progress))
        return NULL;
    const char *other_path = NULL;
    if (other != Py_None && !PyArg_Parse(other, "y", &other_path))
        return NULL;
    core_input inputs = {0};
    lnx_options *options = core_options_create(settings);
    if (options && core_input_borrow_items(&inputs, descriptions)) {
        lnx_error error;
        lnx_report report;
        lnx_status status;
        Py_BEGIN_ALLOW_THREADS
        status = lnx_diff(path, other_path, options, inputs.converted, inputs.item_count,
                          report_stage, progress, &report, &error);
        Py_END_ALLOW_THREADS
        result = take_report(status, &report, &error);
    }
    core_input_release(&inputs);
    lnx_options_destroy(options);
    return result;
}

typedef struct quantize_callables {
    PyObject *progress, *exclude;
} quantize_callables;

/* An exception, that of is_excluded too, ends the work and stays set. */
static int report_fraction(void *user, const char *stage, double done)
{
    PyObject *progress = ((quantize_callables *)user)->progress;
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = PyErr_Occurred() ? NULL : PyObject_CallFunction(progress, "sd", stage, done);
    bool failed = !result;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return failed;
}

static int is_excluded(void *user, const char *name, const char *op)
{
    PyGILState_STATE state = PyGILState_Ensure();
    PyObject *result = NULL;
    if (!PyErr_Occurred())
        result = PyObject_CallFunction(((quantize_callables *)user)->exclude, "NN",
                                       core_text(name, strlen(name)), core_text(op, strlen(op)));
    bool excluded = result && PyObject_IsTrue(result) > 0;
    Py_XDECREF(result);
    PyGILState_Release(state);
    return excluded;
}

/* The package takes the warning from the report. */
static void accept_warning(void *Py_UNUSED(user), const char *Py_UNUSED(message))
{
}

static int optional_path(PyObject *path, void *out)
{
    return path == Py_None || PyArg_Parse(path, "y", out);
}

PyObject *core_quantize(PyObject *Py_UNUSED(module), PyObject *args)
{
    const char *path, *out_path;
    PyObject *chosen;
    quantize_callables callables;
    lnx_quantize_settings s = {.size = sizeof s,
                               .warn = accept_warning,
                               .progress = report_fraction,
                               .exclude = is_excluded,
                               .user = &callables};
    if (!PyArg_ParseTuple(args, "yyO!O&idO&OO", &path, &out_path, &PyTuple_Type, &chosen,
                          optional_path, &s.data, &s.weight_bits, &s.min_sqnr, optional_path,
                          &s.report, &callables.progress, &callables.exclude))
        return NULL;
    lnx_options *options = core_options_create(chosen);
    if (!options)
        return NULL;
    lnx_error error;
    lnx_report report;
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = lnx_quantize(path, out_path, options, &s, &report, &error);
    Py_END_ALLOW_THREADS
    lnx_options_destroy(options);
    return take_report(status, &report, &error);
}
