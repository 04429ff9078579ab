#include "os/native_threads.h"

#include <sched.h>
#include <signal.h>

#include "os/once.h"
#include "os/threads.h"

void lnx_call_once(lnx_once *once, void (*initialize)(void))
{
    pthread_once(once, initialize);
}

static void *thread_main(void *argument)
{
    const lnx_thread *thread = argument;
    thread->run(thread->argument);
    return NULL;
}

bool lnx_thread_start(lnx_thread *thread, void (*run)(void *argument), void *argument)
{
    *thread = (lnx_thread){.run = run, .argument = argument};
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    pthread_attr_setstacksize(&attributes, LNX_THREAD_STACK);
    sigset_t all, before; /* A new thread inherits the mask. */
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    const bool has_started = pthread_create(&thread->handle, &attributes, thread_main, thread) == 0;
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    pthread_attr_destroy(&attributes);
    return has_started;
}

void lnx_thread_join(lnx_thread *thread)
{
    pthread_join(thread->handle, NULL);
}

void lnx_thread_yield(void)
{
    sched_yield();
}

static unsigned epoch = 1;

static void after_fork_in_child(void)
{
    epoch++;
}

static void register_fork_handler(void)
{
    pthread_atfork(NULL, NULL, after_fork_in_child);
}

unsigned lnx_process_epoch(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, register_fork_handler);
    return epoch;
}

void lnx_mutex_init(lnx_mutex *mutex)
{
    pthread_mutex_init(mutex, NULL);
}

void lnx_mutex_destroy(lnx_mutex *mutex)
{
    pthread_mutex_destroy(mutex);
}

void lnx_mutex_lock(lnx_mutex *mutex)
{
    pthread_mutex_lock(mutex);
}

void lnx_mutex_unlock(lnx_mutex *mutex)
{
    pthread_mutex_unlock(mutex);
}

void lnx_condition_init(lnx_condition *condition)
{
    pthread_cond_init(condition, NULL);
}

void lnx_condition_destroy(lnx_condition *condition)
{
    pthread_cond_destroy(condition);
}

void lnx_condition_wait(lnx_condition *condition, lnx_mutex *mutex)
{
    pthread_cond_wait(condition, mutex);
}

void lnx_condition_wake_all(lnx_condition *condition)
{
    pthread_cond_broadcast(condition);
}

/* The pointer is not _Thread_local, whose first use may abort in a library that dlopen loaded. */
static pthread_key_t key;
static bool has_key;

static void create_key(void)
{
    has_key = pthread_key_create(&key, NULL) == 0;
}

static bool ensure_key(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, create_key);
    return has_key;
}

void *lnx_thread_local_get(void)
{
    return ensure_key() ? pthread_getspecific(key) : NULL;
}

bool lnx_thread_local_set(void *pointer)
{
    return ensure_key() && pthread_setspecific(key, pointer) == 0;
}
