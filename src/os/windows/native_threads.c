#include "os/native_threads.h"

#include <process.h>

#include "os/once.h"
#include "os/threads.h"
#include "os/windows/win32.h"

static BOOL CALLBACK call_initializer(INIT_ONCE *once, void *initialize, void **result)
{
    (void)once, (void)result;
    (*(void (**)(void))initialize)();
    return TRUE;
}

void lnx_call_once(lnx_once *once, void (*initialize)(void))
{
    InitOnceExecuteOnce((INIT_ONCE *)once, call_initializer, &initialize, NULL);
}

static unsigned WINAPI thread_main(void *argument)
{
    const lnx_thread *thread = argument;
    thread->run(thread->argument);
    return 0;
}

bool lnx_thread_start(lnx_thread *thread, void (*run)(void *argument), void *argument)
{
    *thread = (lnx_thread){.run = run, .argument = argument};
    thread->handle = (HANDLE)_beginthreadex(NULL, LNX_THREAD_STACK, thread_main, thread,
                                            STACK_SIZE_PARAM_IS_A_RESERVATION, NULL);
    return thread->handle;
}

void lnx_thread_join(lnx_thread *thread)
{
    WaitForSingleObject(thread->handle, INFINITE);
    CloseHandle(thread->handle);
}

void lnx_thread_yield(void)
{
    SwitchToThread();
}

unsigned lnx_process_epoch(void)
{
    return 1; /* Windows cannot fork. */
}

void lnx_mutex_init(lnx_mutex *mutex)
{
    InitializeSRWLock((SRWLOCK *)mutex);
}

void lnx_mutex_destroy(lnx_mutex *mutex)
{
    (void)mutex;
}

void lnx_mutex_lock(lnx_mutex *mutex)
{
    AcquireSRWLockExclusive((SRWLOCK *)mutex);
}

void lnx_mutex_unlock(lnx_mutex *mutex)
{
    ReleaseSRWLockExclusive((SRWLOCK *)mutex);
}

void lnx_condition_init(lnx_condition *condition)
{
    InitializeConditionVariable((CONDITION_VARIABLE *)condition);
}

void lnx_condition_destroy(lnx_condition *condition)
{
    (void)condition;
}

void lnx_condition_wait(lnx_condition *condition, lnx_mutex *mutex)
{
    SleepConditionVariableSRW((CONDITION_VARIABLE *)condition, (SRWLOCK *)mutex, INFINITE, 0);
}

void lnx_condition_wake_all(lnx_condition *condition)
{
    WakeAllConditionVariable((CONDITION_VARIABLE *)condition);
}

/* The pointer is not _Thread_local, which gcc emulates with calls that abort without memory. */
static DWORD key;

static void create_key(void)
{
    key = TlsAlloc();
}

static bool ensure_key(void)
{
    static lnx_once once = LNX_ONCE_INIT;
    lnx_call_once(&once, create_key);
    return key != TLS_OUT_OF_INDEXES;
}

void *lnx_thread_local_get(void)
{
    return ensure_key() ? TlsGetValue(key) : NULL;
}

bool lnx_thread_local_set(void *pointer)
{
    return ensure_key() && TlsSetValue(key, pointer);
}
