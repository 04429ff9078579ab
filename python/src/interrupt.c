/* Runs a context without the GIL, so that Ctrl-C or another thread can stop it. */
#include "core.h"
#include "system.h"

#include <stdatomic.h>

#define CONTEXT "lonnx.context"

static _Atomic(lnx_context *) interruptible;
static atomic_bool is_interrupted;

/* Cancels the run: Python's own handler only sets a flag, which nothing reads during a run. */
static void on_interrupt(void)
{
    lnx_context *context = interruptible;
    is_interrupted = true;
    if (context)
        lnx_context_set_cancelled(context, true);
}

static lnx_status run_once(lnx_context *context, bool catches_sigint, lnx_error *error)
{
    if (catches_sigint) {
        is_interrupted = false;
        interruptible = context;
        core_catch_sigint(on_interrupt);
    }
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = lnx_context_run(context, error);
    Py_END_ALLOW_THREADS
    if (catches_sigint) {
        core_release_sigint();
        interruptible = NULL;
    }
    return status;
}

static bool run_until_done(lnx_context *context, PyObject *options, bool is_main_thread)
{
    /* A kernel in Python may start a run within a run, and then the outer one has the handler. */
    bool catches_sigint = is_main_thread && !interruptible;
    for (;;) {
        PyObject *terminate =
            options == Py_None ? Py_NewRef(Py_False) : PyObject_GetAttrString(options, "terminate");
        if (!terminate)
            return false;
        lnx_context_set_cancelled(context, terminate == Py_True);
        Py_DECREF(terminate);
        lnx_error error;
        lnx_status status = run_once(context, catches_sigint, &error);
        if (status != LNX_CANCELLED || !catches_sigint || !is_interrupted)
            return core_check(status, &error);
        if (PyErr_CheckSignals() < 0) /* If the handler raises nothing, the run starts again. */
            return false;
    }
}

bool core_run(lnx_context *context, PyObject *options, bool is_main_thread)
{
    if (options == Py_None)
        return run_until_done(context, options, is_main_thread);
    PyObject *running = PyObject_GetAttrString(options, "_running");
    PyObject *handle = running ? PyCapsule_New(context, CONTEXT, NULL) : NULL;
    bool done = handle && PySet_Add(running, handle) == 0;
    if (done) {
        done = run_until_done(context, options, is_main_thread);
        PyObject *type, *error, *traceback;
        PyErr_Fetch(&type, &error, &traceback);
        PySet_Discard(running, handle);
        PyErr_Restore(type, error, traceback);
    }
    Py_XDECREF(handle);
    Py_XDECREF(running);
    return done;
}

/* The contexts stay valid during the loop, since a run needs the GIL to return. */
PyObject *core_cancel(PyObject *Py_UNUSED(module), PyObject *running)
{
    PyObject *handles = PyObject_GetIter(running);
    for (PyObject *handle; handles && (handle = PyIter_Next(handles)); Py_DECREF(handle))
        if (PyCapsule_IsValid(handle, CONTEXT))
            lnx_context_set_cancelled(PyCapsule_GetPointer(handle, CONTEXT), true);
    Py_XDECREF(handles);
    return PyErr_Occurred() ? NULL : Py_NewRef(Py_None);
}
