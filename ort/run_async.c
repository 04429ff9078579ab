/* RunAsync. A session has a queue of calls, and at most as many workers as its model has threads.
 * A worker ends when the queue is empty. */
#include <stdlib.h>

#include "run.h"

typedef struct ort_task {
    ort_call call;
    RunAsyncCallbackFn finish;
    void *user;
    struct ort_task *next;
} ort_task;

/* Gives NULL if the calling worker is to end. */
static ort_task *take_task(OrtSession *session)
{
    ort_lock();
    ort_task *task = session->first_task;
    if (task)
        session->first_task = task->next;
    else
        session->worker_count--;
    ort_unlock();
    return task;
}

static void *work(void *session)
{
    for (ort_task *task; (task = take_task(session)); free(task)) {
        OrtStatus *status = ort_run(&task->call);
        task->finish(task->user, task->call.outputs, status ? 0 : task->call.output_count, status);
    }
    ReleaseSession(session);
    return NULL;
}

/* Needs the library's lock. Fails if no worker would take the task. */
static bool enqueue(OrtSession *session, ort_task *task)
{
    if (session->worker_count < lnx_model_threads(session->model) &&
        ort_start_thread(work, session)) {
        session->worker_count++;
        session->references++;
    }
    if (!session->worker_count)
        return false;
    *(session->first_task ? &session->last_task->next : &session->first_task) = task;
    session->last_task = task;
    return true;
}

OrtStatus *RunAsync(OrtSession *session, const OrtRunOptions *options,
                    const char *const *input_names, const OrtValue *const *inputs,
                    size_t input_count, const char *const *output_names, size_t output_count,
                    OrtValue **outputs, RunAsyncCallbackFn finish, void *user)
{
    ort_task *task = malloc(sizeof *task);
    if (!task)
        return ort_no_memory();
    *task = (ort_task){
        {session, options, input_names, inputs, input_count, output_names, output_count, outputs},
        finish,
        user,
        NULL};
    ort_lock();
    const bool is_queued = enqueue(session, task);
    ort_unlock();
    if (is_queued)
        return NULL;
    free(task);
    return ort_fail(ORT_FAIL, "RunAsync cannot start a thread");
}
