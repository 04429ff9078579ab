/* Makes a NumPy array the owner of a tensor's memory, with no copy. NumPy has no call for that, so
 * the array is made under a memory handler of its own (NEP 49), which hands out the tensor's data
 * and later destroys the tensor. */
#include "core.h"

#include <string.h>

#define HANDLER "mem_handler"

enum { SET_HANDLER = 304, DEFAULT_HANDLER = 306 }; /* Places in NumPy's table of its C API. */

/* NumPy's PyDataMem_Handler, version 1. */
typedef struct handler {
    char name[127];
    uint8_t version;
    void *context;
    void *(*allocate)(void *context, size_t bytes);
    void *(*allocate_zeroed)(void *context, size_t count, size_t size);
    void *(*reallocate)(void *context, void *data, size_t bytes);
    void (*release)(void *context, void *data, size_t bytes);
} handler;

/* An array keeps its handler's capsule alive. Any memory but the tensor's is NumPy's own. */
typedef struct adoption {
    handler handler;
    lnx_tensor *tensor; /* NULL once the array has let go of it. */
    bool is_handed_out;
} adoption;

static PyObject *(*set_handler)(PyObject *capsule);
static const handler *numpy_handler;

static bool is_tensors(const adoption *a, const void *data)
{
    return a->tensor && data == lnx_tensor_data(a->tensor);
}

static void *allocate(void *context, size_t bytes)
{
    adoption *a = context;
    if (a->is_handed_out || bytes != lnx_tensor_bytes(a->tensor))
        return numpy_handler->allocate(numpy_handler->context, bytes);
    a->is_handed_out = true;
    return (void *)lnx_tensor_data(a->tensor);
}

static void *allocate_zeroed(void *Py_UNUSED(context), size_t count, size_t size)
{
    return numpy_handler->allocate_zeroed(numpy_handler->context, count, size);
}

static void release(void *context, void *data, size_t bytes)
{
    adoption *a = context;
    if (!is_tensors(a, data)) {
        numpy_handler->release(numpy_handler->context, data, bytes);
        return;
    }
    lnx_tensor_destroy(a->tensor);
    a->tensor = NULL;
}

static void *reallocate(void *context, void *data, size_t bytes)
{
    adoption *a = context;
    if (!is_tensors(a, data))
        return numpy_handler->reallocate(numpy_handler->context, data, bytes);
    void *moved = numpy_handler->allocate(numpy_handler->context, bytes);
    if (moved) {
        memcpy(moved, data, Py_MIN(bytes, lnx_tensor_bytes(a->tensor)));
        release(a, data, 0);
    }
    return moved;
}

static void destroy(PyObject *capsule)
{
    adoption *a = PyCapsule_GetPointer(capsule, HANDLER);
    lnx_tensor_destroy(a->tensor);
    PyMem_Free(a);
}

static bool import_numpy(void)
{
    PyObject *module = PyImport_ImportModule("numpy._core._multiarray_umath");
    PyObject *capsule = module ? PyObject_GetAttrString(module, "_ARRAY_API") : NULL;
    void **table = capsule ? PyCapsule_GetPointer(capsule, NULL) : NULL;
    if (table) {
        memcpy(&set_handler, &table[SET_HANDLER], sizeof set_handler);
        numpy_handler = PyCapsule_GetPointer(*(PyObject **)table[DEFAULT_HANDLER], HANDLER);
    }
    Py_XDECREF(capsule);
    Py_XDECREF(module);
    return numpy_handler;
}

/* The capsule owns the tensor. A failure destroys it. */
static PyObject *create_handler(lnx_tensor *tensor)
{
    adoption *a = numpy_handler || import_numpy() ? core_calloc(1, sizeof *a) : NULL;
    PyObject *capsule = a ? PyCapsule_New(a, HANDLER, destroy) : NULL;
    if (capsule) {
        *a = (adoption){.handler = {"lonnx", 1, a, allocate, allocate_zeroed, reallocate, release},
                        .tensor = tensor};
        return capsule;
    }
    PyMem_Free(a);
    lnx_tensor_destroy(tensor);
    return NULL;
}

PyObject *core_output_adopt(lnx_tensor *tensor, PyObject *make)
{
    PyObject *capsule = create_handler(tensor);
    PyObject *former = capsule ? set_handler(capsule) : NULL, *array = NULL;
    if (former) {
        array =
            PyObject_CallFunction(make, "iN", (int)lnx_tensor_dtype(tensor), core_shape_of(tensor));
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        Py_XDECREF(set_handler(former));
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(former);
    Py_XDECREF(capsule);
    return array;
}
