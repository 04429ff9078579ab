/* Stops work that is cancelled, has run out of time, or has done all that it may. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* The elements that may be worked on between two looks at a watch: a few milliseconds at most. */
enum { LNX_WORK_BETWEEN_LOOKS = 1 << 16 };

/* A zeroed watch lets work go on. */
typedef struct lnx_watch {
    atomic_bool is_cancelled;
    atomic_bool has_stopped; /* Some work was left undone, so no result can be trusted. */
    double seconds, deadline;
    size_t work, most_work; /* In elements read, or multiply-adds. A most of 0 is no limit. */
    size_t next_look;       /* The amount of work at which lnx_watch_spend looks up. */
    size_t unseen_work;     /* What lnx_watch_allows has counted since it last looked up. */
} lnx_watch;

/* Begins a run, with watch->seconds to finish in, unless that is 0. */
void lnx_watch_start(lnx_watch *watch);

/* For any thread. Once it is true, it stays so until the next run. watch may be NULL. */
bool lnx_watch_stops(lnx_watch *watch);

/* Fails with LNX_CANCELLED and the reason, if the watch stops. */
lnx_status lnx_watch_check(lnx_watch *watch, lnx_error *error);

/* The same, but it counts work that is about to be done, and is cheap enough for an outer loop. Not
 * for the pool's tasks. */
static inline lnx_status lnx_watch_spend(lnx_watch *watch, size_t work, lnx_error *error)
{
    if (!watch)
        return LNX_OK;
    watch->work += lnx_min(work, SIZE_MAX - watch->work);
    return watch->work < watch->next_look ? LNX_OK : lnx_watch_check(watch, error);
}

/* A loop's condition, for work that is about to be done and that the limit on work does not count.
 * It is false from a stop on, so a later loop never reads what an earlier one left unset. Whoever
 * started the work learns of the stop from lnx_watch_check. Not for the pool's tasks. */
static inline bool lnx_watch_allows(lnx_watch *watch, size_t work)
{
    if (!watch)
        return true;
    if ((watch->unseen_work += work) < LNX_WORK_BETWEEN_LOOKS)
        return !atomic_load_explicit(&watch->has_stopped, memory_order_relaxed);
    watch->unseen_work = 0;
    return !lnx_watch_stops(watch);
}

/* For any thread: whether a loop goes on to that turn. Unlike lnx_watch_allows it keeps no count,
 * so it only serves loops that are long by themselves. */
static inline bool lnx_watch_allows_turn(lnx_watch *watch, size_t turn)
{
    return (turn + 1) % LNX_WORK_BETWEEN_LOOKS || !lnx_watch_stops(watch);
}
