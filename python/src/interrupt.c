/* Runs a context without the GIL, so that Ctrl-C stops it. */
#include "core.h"

#include <signal.h>
#include <stdatomic.h>

static _Atomic(lnx_context *) watched;
static struct sigaction former;

/* Python's own handler only sets a flag, which nobody reads during a run. */
static void on_interrupt(int number, siginfo_t *info, void *state)
{
    if (former.sa_handler == SIG_IGN)
        return;
    if (former.sa_handler == SIG_DFL) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (former.sa_flags & SA_SIGINFO) {
        former.sa_sigaction(number, info, state);
    } else {
        former.sa_handler(number);
    }
    lnx_context *context = watched;
    if (context)
        lnx_context_set_cancelled(context, true);
}

static lnx_status run_once(lnx_context *context, bool watches, lnx_error *error)
{
    lnx_context_set_cancelled(context, false);
    if (watches) {
        watched = context;
        sigaction(
            SIGINT,
            &(struct sigaction){.sa_sigaction = on_interrupt, .sa_flags = SA_SIGINFO | SA_ONSTACK},
            &former);
    }
    lnx_status status;
    Py_BEGIN_ALLOW_THREADS
    status = lnx_context_run(context, error);
    Py_END_ALLOW_THREADS
    if (watches) {
        sigaction(SIGINT, &former, NULL);
        watched = NULL;
    }
    return status;
}

bool core_run(lnx_context *context, bool is_main_thread)
{
    bool watches = is_main_thread && !watched; /* A kernel in Python may start another run. */
    lnx_error error;
    lnx_status status;
    /* A handler that raises nothing wants the work done. */
    while ((status = run_once(context, watches, &error)) == LNX_CANCELLED)
        if (PyErr_CheckSignals() < 0)
            return false;
    return core_check(status, &error);
}
