/* A NumPy memory handler (NEP 49) that keeps the memory of the last array to be freed, for the next
 * one. A decoder's caches are large, and are replaced in every run by slightly larger ones, for
 * which malloc would map new pages. Each array still owns its memory for as long as it lives. */
#include "core.h"

#include <string.h>

#define HANDLER "mem_handler"

enum { ALIGNMENT = 64 };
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

/* NumPy calls a handler with the GIL held, and each array keeps its handler's capsule alive. */
typedef struct recycler {
    handler handler;
    void *spare;
} recycler;

/* It lies before an array's data, within a block from NumPy's own handler. */
typedef struct header {
    size_t offset, capacity;
} header;

static PyObject *(*set_handler)(PyObject *capsule);
static const handler *numpy_handler;

static header *header_of(void *data)
{
    return (header *)data - 1;
}

/* An array that is kept must not hold much more memory than it needs. */
static bool suits(void *data, size_t bytes)
{
    const size_t capacity = header_of(data)->capacity;
    return bytes <= capacity && bytes >= capacity - capacity / 4;
}

static void discard(void *data)
{
    if (data)
        numpy_handler->release(numpy_handler->context, (char *)data - header_of(data)->offset,
                               header_of(data)->capacity + ALIGNMENT);
}

static void *allocate(void *context, size_t bytes)
{
    recycler *r = context;
    void *data = r->spare;
    r->spare = NULL;
    if (data && suits(data, bytes))
        return data;
    discard(data);
    const size_t capacity = bytes + bytes / 8;
    char *block = numpy_handler->allocate(numpy_handler->context, capacity + ALIGNMENT);
    if (!block)
        return NULL;
    const size_t offset =
        ALIGNMENT - (uintptr_t)block % ALIGNMENT / sizeof(header) * sizeof(header);
    *header_of(block + offset) = (header){offset, capacity};
    return block + offset;
}

static void *allocate_zeroed(void *context, size_t count, size_t size)
{
    void *data = allocate(context, count * size);
    return data ? memset(data, 0, count * size) : NULL;
}

static void *reallocate(void *context, void *data, size_t bytes)
{
    if (!data)
        return allocate(context, bytes);
    if (suits(data, bytes))
        return data;
    const size_t offset = header_of(data)->offset;
    char *block =
        numpy_handler->reallocate(numpy_handler->context, (char *)data - offset, bytes + ALIGNMENT);
    if (!block)
        return NULL;
    header_of(block + offset)->capacity = bytes;
    return block + offset;
}

static void release(void *context, void *data, size_t Py_UNUSED(bytes))
{
    recycler *r = context;
    discard(r->spare);
    r->spare = data;
}

static void destroy(PyObject *capsule)
{
    recycler *r = PyCapsule_GetPointer(capsule, HANDLER);
    discard(r->spare);
    PyMem_Free(r);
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

static PyObject *create_recycler(void)
{
    recycler *r = numpy_handler || import_numpy() ? core_calloc(1, sizeof *r) : NULL;
    if (!r)
        return NULL;
    r->handler = (handler){"lonnx", 1, r, allocate, allocate_zeroed, reallocate, release};
    PyObject *capsule = PyCapsule_New(r, HANDLER, destroy);
    if (!capsule)
        PyMem_Free(r);
    return capsule;
}

PyObject *core_recycled_array(PyObject **capsule, PyObject *make, lnx_dtype dtype, Py_ssize_t count)
{
    if (!*capsule && !(*capsule = create_recycler()))
        return NULL;
    PyObject *former = set_handler(*capsule), *type, *error, *traceback;
    if (!former)
        return NULL;
    PyObject *array = PyObject_CallFunction(make, "i(n)", (int)dtype, count);
    PyErr_Fetch(&type, &error, &traceback);
    Py_XDECREF(set_handler(former));
    PyErr_Restore(type, error, traceback);
    Py_DECREF(former);
    return array;
}
