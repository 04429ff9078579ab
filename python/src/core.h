/* What the files of the extension lonnx._core share. A function that fails sets a Python exception
 * and returns NULL or false. */
#ifndef LONNX_PYTHON_CORE_H
#define LONNX_PYTHON_CORE_H

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <lonnx/lonnx.h>
#include <stdbool.h>

/* Raises lonnx.Error unless the status is LNX_OK. */
bool core_check(lnx_status status, const lnx_error *error);

/* Decodes UTF-8. Other bytes become surrogates, so that they survive a round trip. */
PyObject *core_text(const char *data, size_t size);

/* From a tuple (threads, reference, plugins). The caller destroys them. */
lnx_options *core_options_create(PyObject *settings);

/* export(path, out_path, settings), which returns its warnings. */
PyObject *core_export(PyObject *module, PyObject *args);

/* compile(path, out_path, settings) */
PyObject *core_compile(PyObject *module, PyObject *args);
PyObject *core_inspect(PyObject *module, PyObject *args);
PyObject *core_diff(PyObject *module, PyObject *args);

/* Releases the GIL for the run. Only in the main thread does Ctrl-C stop it. options is a
 * RunOptions or None. */
bool core_run(lnx_context *context, PyObject *options, bool is_main_thread);

/* Cancels the runs in the set that core_run keeps in a RunOptions. */
PyObject *core_cancel(PyObject *module, PyObject *running);

extern PyType_Spec core_model_spec;

/* A tensor over a Python object's elements. */
typedef struct core_input {
    lnx_tensor *tensor;
    Py_buffer view;
    void *converted;          /* Packed elements or lnx_strings, where C's layout is not NumPy's. */
    struct core_input *items; /* Of a container, whose list of them is in converted. */
    size_t item_count;
} core_input;

/* Fills a zeroed input from a tuple (element type, shape, elements), which must outlive it.
 * Release it whether or not this succeeds. */
bool core_input_borrow(core_input *input, PyObject *description);
/* The same for a tuple of such tuples, as items with no tensor around them. */
bool core_input_borrow_items(core_input *input, PyObject *descriptions);
void core_input_release(core_input *input);

/* Copies a tensor into the array that allocate(element type, shape) returns. A sequence becomes
 * a list, a map a dict, and an optional its item or None. */
PyObject *core_output_copy(const lnx_tensor *tensor, PyObject *allocate);

PyObject *core_shape_of(const lnx_tensor *tensor);

/* What one context has shown of one output. It starts zeroed. */
typedef struct core_output {
    PyObject *array; /* Flat, and offered to the run. */
    void *data;      /* The array's. */
    lnx_dtype dtype;
    size_t count;     /* Of the last run's elements. */
    Py_ssize_t guess; /* Of the next run's, or 0 to offer nothing. */
} core_output;

/* Before a run, after one that succeeded, and in the end, whatever happened. Take it only once. */
bool core_output_offer(core_output *output, lnx_context *context, size_t index, PyObject *allocate);
PyObject *core_output_take(core_output *output, const lnx_tensor *tensor, PyObject *allocate);
void core_output_withdraw(core_output *output, lnx_context *context, size_t index);

#endif
