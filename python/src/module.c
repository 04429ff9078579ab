/* The module lonnx._core, its exception, and the helpers that its files share. */
#include "core.h"

bool core_check(lnx_status status, const lnx_error *error)
{
    if (status == LNX_OK)
        return true;
    PyObject *errors = PyImport_ImportModule("lonnx._errors");
    if (errors)
        Py_XDECREF(PyObject_CallMethod(errors, "raise_for", "iy", (int)status, error->message));
    Py_XDECREF(errors);
    return false;
}

void *core_calloc(size_t count, size_t size)
{
    void *memory = PyMem_Calloc(count, size);
    return memory ? memory : PyErr_NoMemory();
}

PyObject *core_list(const void *owner, size_t count,
                    PyObject *(*make_item)(const void *owner, size_t index))
{
    PyObject *list = PyList_New(count);
    for (size_t i = 0; list && i < count; i++) {
        PyObject *item = make_item(owner, i);
        if (!item || PyList_SetItem(list, i, item) < 0)
            Py_CLEAR(list);
    }
    return list;
}

PyObject *core_text(const char *data, size_t size)
{
    return PyUnicode_DecodeUTF8(size ? data : "", size, "surrogateescape");
}

static PyMethodDef functions[] = {{"export", core_export, METH_VARARGS, NULL},
                                  {"cancel", core_cancel, METH_O, NULL},
                                  {"compile", core_compile, METH_VARARGS, NULL},
                                  {"inspect", core_inspect, METH_VARARGS, NULL},
                                  {"diff", core_diff, METH_VARARGS, NULL},
                                  {"quantize", core_quantize, METH_VARARGS, NULL},
                                  {0}};

static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "lonnx._core", .m_size = -1,
                                 .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void)
{
    PyObject *error_type =
        PyErr_NewExceptionWithDoc("lonnx.Error", "A model or an input was refused.", NULL, NULL);
    core_state_type = error_type ? PyType_FromSpec(&core_state_spec) : NULL;
    PyObject *model_type = core_state_type ? PyType_FromSpec(&core_model_spec) : NULL;
    PyObject *module = model_type ? PyModule_Create(&definition) : NULL;
    if (module && (PyModule_AddObjectRef(module, "Error", error_type) < 0 ||
                   PyModule_AddObjectRef(module, "Model", model_type) < 0 ||
                   PyModule_AddObjectRef(module, "State", core_state_type) < 0 ||
                   PyModule_AddStringConstant(module, "__version__", lnx_version()) < 0))
        Py_CLEAR(module);
    Py_XDECREF(model_type);
    Py_XDECREF(error_type);
    return module;
}
