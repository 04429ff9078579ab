/* The system's own threads and locks. Work on tensors goes to the pool of os/threads.h instead. */
#pragma once

#include <stdbool.h>

#ifdef _WIN32
typedef void *lnx_thread_handle, *lnx_mutex, *lnx_condition; /* windows.h's types are pointers. */
#define LNX_MUTEX_INIT 0
#else
#include <pthread.h>
typedef pthread_t lnx_thread_handle;
typedef pthread_mutex_t lnx_mutex;
typedef pthread_cond_t lnx_condition;
#define LNX_MUTEX_INIT PTHREAD_MUTEX_INITIALIZER
#endif

/* The usual size with glibc. By default musl would give 128 KB, and macOS 512 KB. */
enum { LNX_THREAD_STACK = 8 << 20 };

typedef struct lnx_thread {
    void (*run)(void *argument);
    void *argument;
    lnx_thread_handle handle;
} lnx_thread;

/* Starts a thread that takes none of the program's signals. *thread must not move until it is
 * joined. Returns false if the system refuses. */
bool lnx_thread_start(lnx_thread *thread, void (*run)(void *argument), void *argument);
void lnx_thread_join(lnx_thread *thread);

/* Lets another thread that is ready use this core. */
void lnx_thread_yield(void);

/* A number above 0, which is larger in a forked child than in its parent. */
unsigned lnx_process_epoch(void);

/* A static mutex takes LNX_MUTEX_INIT instead. */
void lnx_mutex_init(lnx_mutex *mutex);
void lnx_mutex_destroy(lnx_mutex *mutex);
void lnx_mutex_lock(lnx_mutex *mutex);
void lnx_mutex_unlock(lnx_mutex *mutex);

void lnx_condition_init(lnx_condition *condition);
void lnx_condition_destroy(lnx_condition *condition);
/* Unlocks the mutex while it waits, and may return without a cause. */
void lnx_condition_wait(lnx_condition *condition, lnx_mutex *mutex);
void lnx_condition_wake_all(lnx_condition *condition);
