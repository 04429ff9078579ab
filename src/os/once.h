/* Initialization that happens once, whichever threads ask for it. */
#pragma once

#ifdef _WIN32
typedef void *lnx_once; /* An INIT_ONCE. */
#define LNX_ONCE_INIT 0
#else
#include <pthread.h>
typedef pthread_once_t lnx_once;
#define LNX_ONCE_INIT PTHREAD_ONCE_INIT
#endif

void lnx_call_once(lnx_once *once, void (*initialize)(void));
