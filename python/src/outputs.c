/* Lets a run write large outputs straight into NumPy arrays. Their sizes are not known before the
 * run, so each is guessed from the runs before, and the array is cut to size afterwards. */
#include "core.h"

enum { MIN_BYTES = 1 << 15 }; /* A round figure, below which copying is cheaper than offering. */

bool core_output_offer(core_output *output, lnx_context *context, size_t index, PyObject *allocate)
{
    if (!output->guess)
        return true;
    output->array = core_recycled_array(&output->recycler, allocate, output->dtype, output->guess);
    output->guess = 0;
    Py_buffer view;
    if (!output->array || PyObject_GetBuffer(output->array, &view, PyBUF_WRITABLE) < 0)
        return false;
    lnx_context_offer_output(context, index, output->data = view.buf, view.len);
    PyBuffer_Release(&view); /* Nothing else holds the array, so its memory does not move. */
    return true;
}

void core_output_withdraw(core_output *output, lnx_context *context, size_t index)
{
    if (output->data)
        lnx_context_offer_output(context, index, output->data = NULL, 0);
    Py_CLEAR(output->array);
}

/* An output that has grown, as a KV cache does, gets room to grow as much again. */
static void guess_next(core_output *output, const lnx_tensor *tensor)
{
    size_t count = lnx_tensor_count(tensor), bytes = lnx_tensor_bytes(tensor);
    size_t room = output->count && count > output->count ? count - output->count : 0;
    output->dtype = lnx_tensor_dtype(tensor);
    output->count = count;
    bool is_plain = output->dtype != LNX_STRING && output->dtype < LNX_SEQUENCE && bytes >= count;
    output->guess = is_plain && bytes >= MIN_BYTES ? (Py_ssize_t)(count + room) : 0;
}

PyObject *core_output_take(core_output *output, const lnx_tensor *tensor, PyObject *allocate)
{
    guess_next(output, tensor);
    if (!output->array || output->data != lnx_tensor_data(tensor))
        return core_output_copy(tensor, allocate);
    PyObject *array = output->array, *result = NULL;
    output->array = NULL;
    PyObject *resize = PyObject_GetAttrString(array, "resize");
    PyObject *arguments = resize ? Py_BuildValue("(N)", core_shape_of(tensor)) : NULL;
    PyObject *keywords = arguments ? Py_BuildValue("{sO}", "refcheck", Py_False) : NULL;
    if (keywords)
        result = PyObject_Call(resize, arguments, keywords);
    Py_XDECREF(keywords);
    Py_XDECREF(arguments);
    Py_XDECREF(resize);
    if (!result)
        Py_CLEAR(array);
    Py_XDECREF(result);
    return array;
}
