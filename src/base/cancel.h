/* Stops work that is cancelled, has run out of time, or has done all that it may. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* The elements that may be worked on between two looks at a watch: a few milliseconds at most. */
enum { LNX_POLL_INTERVAL = 1 << 16 };

/* A zeroed watch lets work go on. */
typedef struct lnx_cancel_token {
    atomic_bool is_cancelled;
    atomic_bool has_stopped; /* Some work was left undone, so no result can be trusted. */
    double seconds, deadline;
    size_t work, max_work; /* In elements read, or multiply-adds. A most of 0 is no limit. */
    size_t next_look;      /* The amount of work at which lnx_cancel_count_work looks up. */
    size_t unseen_work;    /* What lnx_cancel_poll has counted since it last looked up. */
} lnx_cancel_token;

/* Begins a run, with watch->seconds to finish in, unless that is 0. */
void lnx_cancel_reset(lnx_cancel_token *cancel);

/* For any thread. Once it is true, it stays so until the next run. watch may be NULL. */
bool lnx_is_cancelled(lnx_cancel_token *cancel);

/* Fails with LNX_CANCELLED and the reason, if the watch stops. */
lnx_status lnx_check_cancelled(lnx_cancel_token *cancel, lnx_error *error);

/* The same, but it counts work that is about to be done, and is cheap enough for an outer loop. Not
 * for the pool's tasks. */
static inline lnx_status lnx_cancel_count_work(lnx_cancel_token *cancel, size_t work,
                                               lnx_error *error)
{
    if (!cancel)
        return LNX_OK;
    cancel->work += lnx_min(work, SIZE_MAX - cancel->work);
    return cancel->work < cancel->next_look ? LNX_OK : lnx_check_cancelled(cancel, error);
}

/* A loop's condition, for work that is about to be done and that the limit on work does not count.
 * It is false from a stop on, so a later loop never reads what an earlier one left unset. Whoever
 * started the work learns of the stop from lnx_check_cancelled. Not for the pool's tasks. */
static inline bool lnx_cancel_poll(lnx_cancel_token *cancel, size_t work)
{
    if (!cancel)
        return true;
    if ((cancel->unseen_work += work) < LNX_POLL_INTERVAL)
        return !atomic_load_explicit(&cancel->has_stopped, memory_order_relaxed);
    cancel->unseen_work = 0;
    return !lnx_is_cancelled(cancel);
}

/* For any thread: whether a loop goes on to that turn. Unlike lnx_cancel_poll it keeps no count,
 * so it only serves loops that are long by themselves. */
static inline bool lnx_cancel_poll_at(lnx_cancel_token *cancel, size_t turn)
{
    return (turn + 1) % LNX_POLL_INTERVAL || !lnx_is_cancelled(cancel);
}
