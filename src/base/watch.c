#include "base/watch.h"

#include "base/clock.h"
#include "base/error.h"

void lnx_watch_start(lnx_watch *watch)
{
    watch->has_stopped = false;
    watch->deadline = watch->seconds != 0 ? lnx_now() + watch->seconds : 0;
    watch->work = watch->next_look = watch->unseen_work = 0;
}

static bool is_late(const lnx_watch *watch)
{
    return watch->deadline != 0 && lnx_now() > watch->deadline;
}

bool lnx_watch_stops(lnx_watch *watch)
{
    if (watch && (watch->is_cancelled || is_late(watch)))
        watch->has_stopped = true;
    return watch && watch->has_stopped;
}

lnx_status lnx_watch_check(lnx_watch *watch, lnx_error *error)
{
    if (watch->most_work && watch->work > watch->most_work)
        watch->has_stopped = true;
    if (!lnx_watch_stops(watch)) {
        watch->next_look =
            watch->most_work ? watch->most_work : watch->work + LNX_WORK_BETWEEN_LOOKS;
        return LNX_OK;
    }
    if (is_late(watch))
        return lnx_fail(error, LNX_CANCELLED, "the run passed its time limit of %g s",
                        watch->seconds);
    return lnx_fail(error, LNX_CANCELLED, "the run was cancelled");
}
