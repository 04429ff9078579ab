/* Stops work that is cancelled, has run out of time, or has done all that it may. */
#pragma once

#include <stdatomic.h>

#include "base/common.h"

/* A zeroed watch lets work go on. */
typedef struct lnx_watch {
    atomic_bool is_cancelled;
    atomic_bool has_stopped; /* Some work was left undone, so no result can be trusted. */
    double seconds, deadline;
    size_t work, most_work; /* In elements read, or multiply-adds. A most of 0 is no limit. */
    size_t next_look;       /* The amount of work at which lnx_watch_spend looks up. */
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
