/* What the files of the extension lonnx._core share. A function that fails sets a Python exception
 * and returns NULL or false. */
#pragma once

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include <lonnx/lonnx.h>
#include <stdbool.h>

/* Raises one of lonnx.Error's subclasses unless the status is LNX_OK. */
bool core_check(lnx_status status, const lnx_error *error);

/* PyMem_Calloc, which raises MemoryError. */
void *core_calloc(size_t count, size_t size);

/* A list of make_item(owner, 0) to make_item(owner, count - 1). */
PyObject *core_list(const void *owner, size_t count,
                    PyObject *(*make_item)(const void *owner, size_t index));

/* Decodes UTF-8. Other bytes become surrogates, so that they survive a round trip. */
PyObject *core_text(const char *data, size_t size);

/* Makes options from the Settings that _core.pyi describes, and that they point into. The caller
 * destroys them. */
lnx_options *core_options_create(PyObject *settings);

/* The module's functions. _core.pyi has their signatures. */
PyObject *core_export(PyObject *module, PyObject *args);
PyObject *core_compile(PyObject *module, PyObject *args);
PyObject *core_inspect(PyObject *module, PyObject *args);
PyObject *core_diff(PyObject *module, PyObject *args);
PyObject *core_quantize(PyObject *module, PyObject *args);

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
 * Elements that come as an address or a memoryview are laid out as C's already.
 * Release it whether or not this succeeds. */
bool core_input_borrow(core_input *input, PyObject *description);
/* Fills only the items and their list, from a tuple of such descriptions. */
bool core_input_borrow_items(core_input *input, PyObject *descriptions);
void core_input_release(core_input *input);

/* Copies a tensor into the array that allocate(element type, shape) returns. A sequence becomes
 * a list, a map a dict, and an optional its item or None. */
PyObject *core_output_copy(const lnx_tensor *tensor, PyObject *allocate);

PyObject *core_shape_of(const lnx_tensor *tensor);

/* Gives a taken output to the array that make(element type, shape) returns, whose elements must be
 * laid out as the tensor's are. A failure destroys the tensor. */
PyObject *core_output_adopt(lnx_tensor *tensor, PyObject *make);

/* Runs a context of the model, with the arguments of Model.run. A state slot's output gives None.
 */
PyObject *core_run_on_values(const lnx_model *model, lnx_context *context, PyObject *args);
