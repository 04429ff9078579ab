/* What the files of the extension lonnx._core share. A function that fails sets a Python exception
 * and returns NULL or false. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <lonnx/lonnx.h>
#include <stdbool.h>

/* Raises lonnx.Error unless the status is LNX_OK. */
bool core_check(lnx_status status, const lnx_error *error);

/* PyMem_Calloc, which raises MemoryError. */
void *core_calloc(size_t count, size_t size);

/* A list of make_item(owner, 0) to make_item(owner, count - 1). */
PyObject *core_list(const void *owner, size_t count,
                    PyObject *(*make_item)(const void *owner, size_t index));

/* Decodes UTF-8. Other bytes become surrogates, so that they survive a round trip. */
PyObject *core_text(const char *data, size_t size);

/* Makes options from a tuple (threads, reference, mapping, plugins, outputs, limits). The caller
 * destroys them. */
lnx_options *core_options_create(PyObject *settings);

/* The module's functions. _core.pyi has their signatures. */
PyObject *core_export(PyObject *module, PyObject *args);
PyObject *core_compile(PyObject *module, PyObject *args);
PyObject *core_inspect(PyObject *module, PyObject *args);
PyObject *core_diff(PyObject *module, PyObject *args);

/* Releases the GIL for the run. Only in the main thread does Ctrl-C stop it. options is a
 * RunOptions or None. */
bool core_run(lnx_context *context, PyObject *options, bool is_main_thread);

/* Cancels the runs in the set that core_run keeps in a RunOptions. */
PyObject *core_cancel(PyObject *module, PyObject *running);

extern PyType_Spec core_model_spec, core_state_spec;
extern PyObject *core_state_type;

/* Makes a State for a Model, from a tuple of pairs (input's name, output's index). */
PyObject *core_state_create(PyObject *model, const lnx_model *compiled, PyObject *pairs);

/* A tensor over a Python object's elements. */
typedef struct core_input {
    lnx_tensor *tensor;
    Py_buffer view;
    void *converted;          /* Packed elements or lnx_strings, where C's layout is not NumPy's. */
    struct core_input *items; /* A container's items, whose tensors converted then lists. */
    size_t item_count;
} core_input;

/* Fills a zeroed input from a tuple (element type, shape, elements), which must outlive it.
 * Release it whether or not this succeeds. */
bool core_input_borrow(core_input *input, PyObject *description);
/* Fills only the items and their list, from a tuple of such descriptions. */
bool core_input_borrow_items(core_input *input, PyObject *descriptions);
void core_input_release(core_input *input);

/* Copies a tensor into the array that allocate(element type, shape) returns. A sequence becomes
 * a list, a map a dict, and an optional its item or None. */
PyObject *core_output_copy(const lnx_tensor *tensor, PyObject *allocate);

PyObject *core_shape_of(const lnx_tensor *tensor);

/* Calls make(element type, (count,)) for an array, which may get the memory of one that was made
 * with the same capsule and has been freed. *capsule starts as NULL, and the caller releases it. */
PyObject *core_recycled_array(PyObject **capsule, PyObject *make, lnx_dtype dtype,
                              Py_ssize_t count);

/* The state of one output of one context, by which a run writes straight into an array. It starts
 * zeroed. */
typedef struct core_output {
    PyObject *array; /* The flat array that is offered to the run, or NULL. */
    void *data;      /* The array's memory. */
    PyObject *recycler;
    lnx_dtype dtype;
    size_t count;     /* The number of elements in the last run. */
    Py_ssize_t guess; /* The number expected in the next run, or 0 to offer no array. */
} core_output;

/* Call offer before a run, take once after a run that succeeded, and withdraw after every run. */
bool core_output_offer(core_output *output, lnx_context *context, size_t index, PyObject *allocate);
PyObject *core_output_take(core_output *output, const lnx_tensor *tensor, PyObject *allocate);
void core_output_withdraw(core_output *output, lnx_context *context, size_t index);

/* A context, and the state of each of its outputs. */
typedef struct core_runner {
    const lnx_model *model;
    lnx_context *context;
    struct core_runner *next; /* In a model's list of idle ones. */
    core_output outputs[];
} core_runner;

core_runner *core_runner_create(const lnx_model *model);
void core_runner_destroy(core_runner *runner);

/* Takes the arguments of Model.run. A state slot's output gives None. */
PyObject *core_runner_run(core_runner *runner, PyObject *args);
