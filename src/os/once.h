/* Initialization that happens once, whichever threads ask for it. */
#pragma once

#include <pthread.h>

typedef pthread_once_t lnx_once;
#define LNX_ONCE_INIT PTHREAD_ONCE_INIT

static inline void lnx_call_once(lnx_once *once, void (*initialize)(void))
{
    pthread_once(once, initialize);
}
