/* Moves elements between NumPy arrays and tensors. */
#include "core.h"

#include <string.h>

#define MAX_RANK 64 /* NumPy's limit. */

/* The bits of an element, or 0 if the type is not packed. In an array each element has the low bits
 * of a byte of its own. */
static size_t packed_bits(lnx_dtype dtype)
{
    if (dtype == LNX_FLOAT6_E2M3 || dtype == LNX_FLOAT6_E3M2)
        return 6;
    if (dtype == LNX_UINT4 || dtype == LNX_INT4 || dtype == LNX_FLOAT4_E2M1)
        return 4;
    return dtype == LNX_UINT2 || dtype == LNX_INT2 ? 2 : 0;
}

static void pack(const uint8_t *unpacked, size_t count, size_t bits, uint8_t *zeroed)
{
    for (size_t i = 0, at = 0; i < count; i++, at += bits) {
        unsigned placed = (unpacked[i] & ((1u << bits) - 1)) << at % 8;
        zeroed[at / 8] |= placed;
        if (at % 8 + bits > 8)
            zeroed[at / 8 + 1] |= placed >> 8;
    }
}

static void unpack(const uint8_t *packed, size_t count, size_t bits, uint8_t *unpacked)
{
    for (size_t i = 0, at = 0; i < count; i++, at += bits) {
        unsigned pair = packed[at / 8] | (at % 8 + bits > 8 ? packed[at / 8 + 1] << 8 : 0);
        unpacked[i] = pair >> at % 8 & ((1u << bits) - 1);
    }
}

static bool borrow_strings(core_input *input, PyObject *strings)
{
    Py_ssize_t count = PyTuple_Size(strings);
    if (count < 0)
        return false;
    lnx_string *elements = input->converted = core_calloc(count, sizeof *elements);
    if (!elements)
        return false;
    for (Py_ssize_t i = 0; i < count; i++) {
        PyObject *item = PyTuple_GetItem(strings, i);
        Py_ssize_t size = 0;
        char *data = NULL;
        if (PyUnicode_Check(item))
            data = (char *)PyUnicode_AsUTF8AndSize(item, &size);
        else
            PyBytes_AsStringAndSize(item, &data, &size);
        if (!data)
            return false;
        elements[i] = (lnx_string){data, size};
    }
    return true;
}

static bool borrow_numbers(core_input *input, lnx_dtype dtype, PyObject *array)
{
    if (PyLong_Check(array)) {
        input->view.buf = PyLong_AsVoidPtr(array);
        return !PyErr_Occurred();
    }
    /* Asks for no format, since the types of ml_dtypes have none. */
    if (PyObject_GetBuffer(array, &input->view, PyBUF_SIMPLE) < 0)
        return false;
    size_t bits = packed_bits(dtype);
    if (!bits || PyMemoryView_Check(array))
        return true;
    input->converted = core_calloc((input->view.len * bits + 7) / 8, 1);
    if (!input->converted)
        return false;
    pack(input->view.buf, input->view.len, bits, input->converted);
    return true;
}

bool core_input_borrow_items(core_input *input, PyObject *descriptions)
{
    Py_ssize_t count = PyTuple_Size(descriptions);
    if (count < 0)
        return false;
    const lnx_tensor **tensors = input->converted = core_calloc(count, sizeof *tensors);
    input->items = core_calloc(count, sizeof *input->items);
    if (!tensors || !input->items)
        return false;
    input->item_count = count;
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!core_input_borrow(&input->items[i], PyTuple_GetItem(descriptions, i)))
            return false;
        tensors[i] = input->items[i].tensor;
    }
    return true;
}

bool core_input_borrow(core_input *input, PyObject *description)
{
    int dtype;
    PyObject *shape, *elements;
    if (!PyArg_ParseTuple(description, "iO!O", &dtype, &PyTuple_Type, &shape, &elements))
        return false;

    int64_t dims[MAX_RANK];
    Py_ssize_t rank = PyTuple_Size(shape);
    if (rank > MAX_RANK) {
        PyErr_SetString(PyExc_ValueError, "too many dimensions");
        return false;
    }
    for (Py_ssize_t axis = 0; axis < rank; axis++) {
        dims[axis] = PyLong_AsLongLong(PyTuple_GetItem(shape, axis));
        if (PyErr_Occurred())
            return false;
    }

    bool borrowed = dtype >= LNX_SEQUENCE ? core_input_borrow_items(input, elements)
                    : dtype == LNX_STRING ? borrow_strings(input, elements)
                                          : borrow_numbers(input, dtype, elements);
    const void *data = input->converted ? input->converted : input->view.buf;
    lnx_error error;
    return borrowed &&
           core_check(lnx_tensor_wrap(dtype, rank, dims, data, &input->tensor, &error), &error);
}

void core_input_release(core_input *input)
{
    for (size_t i = 0; i < input->item_count; i++)
        core_input_release(&input->items[i]);
    PyMem_Free(input->items);
    lnx_tensor_destroy(input->tensor);
    PyBuffer_Release(&input->view);
    PyMem_Free(input->converted);
}

/* The buffer of an array of objects holds their references. */
static bool copy_strings(const lnx_tensor *tensor, PyObject *array)
{
    const lnx_string *strings = lnx_tensor_data(tensor);
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_WRITABLE | PyBUF_C_CONTIGUOUS) < 0)
        return false;
    PyObject **items = view.buf;
    size_t done = 0, count = lnx_tensor_count(tensor);
    for (PyObject *text; done < count && (text = core_text(strings[done].data, strings[done].size));
         done++) {
        Py_XDECREF(items[done]);
        items[done] = text;
    }
    PyBuffer_Release(&view);
    return done == count;
}

static bool copy_numbers(const lnx_tensor *tensor, PyObject *array)
{
    Py_buffer view;
    if (PyObject_GetBuffer(array, &view, PyBUF_WRITABLE) < 0)
        return false;
    size_t bits = packed_bits(lnx_tensor_dtype(tensor));
    if (bits)
        unpack(lnx_tensor_data(tensor), view.len, bits, view.buf);
    else if (view.len)
        memcpy(view.buf, lnx_tensor_data(tensor), view.len);
    PyBuffer_Release(&view);
    return true;
}

PyObject *core_shape_of(const lnx_tensor *tensor)
{
    PyObject *shape = PyTuple_New(lnx_tensor_rank(tensor));
    for (size_t axis = 0; shape && axis < lnx_tensor_rank(tensor); axis++) {
        PyObject *size = PyLong_FromLongLong(lnx_tensor_dims(tensor)[axis]);
        if (!size || PyTuple_SetItem(shape, axis, size) < 0)
            Py_CLEAR(shape);
    }
    return shape;
}

static PyObject *copy_array(const lnx_tensor *tensor, PyObject *allocate)
{
    lnx_dtype dtype = lnx_tensor_dtype(tensor);
    PyObject *array = PyObject_CallFunction(allocate, "iN", (int)dtype, core_shape_of(tensor));
    if (array && !(dtype == LNX_STRING ? copy_strings(tensor, array) : copy_numbers(tensor, array)))
        Py_CLEAR(array);
    return array;
}

/* Consecutive maps mostly share their keys, so the copier keeps the list of the last keys. */
typedef struct output_copier {
    PyObject *allocate;
    const lnx_tensor *keys;
    PyObject *key_list;
} output_copier;

static PyObject *scalar_at(const lnx_tensor *vector, size_t index)
{
    const lnx_string *strings = lnx_tensor_data(vector);
    switch (lnx_tensor_dtype(vector)) {
    case LNX_STRING:
        return core_text(strings[index].data, strings[index].size);
    case LNX_INT64:
        return PyLong_FromLongLong(((const int64_t *)lnx_tensor_data(vector))[index]);
    default:
        return PyFloat_FromDouble(lnx_tensor_number(vector, index));
    }
}

static PyObject *copy_map(output_copier *copier, const lnx_tensor *keys, const lnx_tensor *values)
{
    if (copier->keys != keys) {
        PyObject *array = copy_array(keys, copier->allocate);
        Py_CLEAR(copier->key_list);
        copier->key_list = array ? PyObject_CallMethod(array, "tolist", NULL) : NULL;
        copier->keys = keys;
        Py_XDECREF(array);
    }
    PyObject *dict = copier->key_list ? PyDict_New() : NULL;
    for (size_t i = 0, count = lnx_tensor_count(keys); dict && i < count; i++) {
        PyObject *value = scalar_at(values, i);
        if (!value || PyDict_SetItem(dict, PyList_GetItem(copier->key_list, i), value) < 0)
            Py_CLEAR(dict);
        Py_XDECREF(value);
    }
    return dict;
}

static PyObject *copy_value(output_copier *copier, const lnx_tensor *tensor)
{
    const lnx_tensor *const *items = lnx_tensor_data(tensor);
    size_t count = lnx_tensor_count(tensor);
    if (lnx_tensor_dtype(tensor) == LNX_MAP)
        return copy_map(copier, items[0], items[1]);
    if (lnx_tensor_dtype(tensor) == LNX_OPTIONAL)
        return count ? copy_value(copier, items[0]) : Py_NewRef(Py_None);
    if (lnx_tensor_dtype(tensor) != LNX_SEQUENCE)
        return copy_array(tensor, copier->allocate);
    PyObject *list = PyList_New(count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = copy_value(copier, items[i]);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *core_output_copy(const lnx_tensor *tensor, PyObject *allocate)
{
    output_copier copier = {.allocate = allocate};
    PyObject *value = copy_value(&copier, tensor);
    Py_XDECREF(copier.key_list);
    return value;
}
